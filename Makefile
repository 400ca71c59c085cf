# `make` builds the core for both runtimes into build/. LuaRocks calls `core` and `install` with its own variables.
.PHONY: all core core-5.4 core-jit install rock demo test lint types sanitize portable browser chaos pairs soak fuzz compat bench clean always
.DELETE_ON_ERROR:

LUA ?= lua5.4
LUA_INCDIR ?= /usr/include/lua5.4
BUILD ?= build/rock-$(subst /,_,$(LUA_INCDIR))
OUT ?= build
CFLAGS ?= -O2 -g
LIBFLAG ?= -shared

# msgpack-c changed its name in version 6.
ifdef HIREDIS_LIBDIR
# LuaRocks has found each library. Linking by path keeps one library's folder from supplying another.
library = $(firstword $(wildcard $(foreach name,$(2),$(1)/lib$(name).so $(1)/lib$(name).a)))
FOLDERS = $(filter-out /lib% /usr/lib%,$(HIREDIS_LIBDIR) $(OPENSSL_LIBDIR) $(MSGPACK_LIBDIR))
DEP_CFLAGS = -I$(HIREDIS_INCDIR) -I$(OPENSSL_INCDIR) -I$(MSGPACK_INCDIR)
DEP_LIBS = $(call library,$(HIREDIS_LIBDIR),hiredis) $(call library,$(OPENSSL_LIBDIR),ssl) \
	$(call library,$(OPENSSL_LIBDIR),crypto) $(call library,$(MSGPACK_LIBDIR),msgpack-c msgpackc) \
	$(FOLDERS:%=-Wl,-rpath,%)
else
PACKAGES = hiredis openssl $(shell pkg-config --exists msgpack-c && echo msgpack-c || echo msgpack)
DEP_CFLAGS = $(shell pkg-config --cflags $(PACKAGES))
DEP_LIBS = $(shell pkg-config --libs $(PACKAGES))
endif

# A binary rock has hiredis and msgpack-c inside, and shows their symbols to no other module.
ifdef JOBQ_STATIC
DEP_LIBS = -Wl,--exclude-libs,ALL,-Bstatic $(shell pkg-config --libs $(filter-out openssl,$(PACKAGES))) -Wl,-Bdynamic \
	$(shell pkg-config --libs openssl)
endif

# JOBQ_POSIX=1 takes the POSIX way of each call in src/os, and hides the C library's extensions.
PLATFORM = $(if $(JOBQ_POSIX),-DJOBQ_POSIX -D_XOPEN_SOURCE=700,-D_GNU_SOURCE)
CORE_CFLAGS = -std=c11 $(PLATFORM) -Wall -Wextra $(WERROR) -fPIC -fvisibility=hidden -pthread \
	-Isrc -I$(BUILD) -isystem $(LUA_INCDIR) $(DEP_CFLAGS)
# A signal handler or a worker's thread can outlive lua_close, so the module is never unloaded.
CORE_LIBS = -Wl,-z,nodelete $(DEP_LIBS) -pthread -lm

SOURCES = $(wildcard src/*.c src/*/*.c)
OBJECTS = $(SOURCES:src/%.c=$(BUILD)/%.o)
PROCESS_OBJECTS = $(filter $(BUILD)/process/%,$(OBJECTS)) $(BUILD)/os/process.o $(BUILD)/os/inbox.o $(BUILD)/os/inbox_posix.o
MODULES = $(BUILD)/jobq/core.so $(BUILD)/jobq/process.so
ENTRIES = $(sort $(wildcard src/scripts/entries/*.lua src/scripts/features/*/entries/*.lua))

all: core-5.4 core-jit

core-5.4:
	@$(MAKE) --no-print-directory core BUILD=$(OUT)/5.4 LUA=lua5.4 LUA_INCDIR=/usr/include/lua5.4

core-jit:
	@$(MAKE) --no-print-directory core BUILD=$(OUT)/jit LUA=luajit LUA_INCDIR=/usr/include/luajit-2.1

core: $(MODULES)
	@:

$(BUILD)/jobq/core.so: LIBS = $(CORE_LIBS)
$(BUILD)/jobq/core.so: $(filter-out $(PROCESS_OBJECTS),$(OBJECTS))
$(BUILD)/jobq/process.so: $(PROCESS_OBJECTS) $(BUILD)/os/io.o

$(MODULES):
	@mkdir -p $(@D)
	@echo "link $@"
	@$(CC) $(CFLAGS) $(LIBFLAG) $(LDFLAGS) -o $@.new $^ $(LIBS) && mv $@.new $@

# This file changes when the flags do, so that no object is left from other headers.
$(BUILD)/flags: always
	@mkdir -p $(@D)
	@flags='$(CC) $(CFLAGS) $(CORE_CFLAGS) $(LDFLAGS) $(CORE_LIBS)'; [ "$$flags" = "$$(cat $@ 2>/dev/null)" ] || echo "$$flags" > $@

# It runs for each build, since a library can be replaced in place.
$(BUILD)/probe: tools/probe.c always | $(BUILD)/flags
	@$(CC) $(DEP_CFLAGS) $(LDFLAGS) -o $@ $< $(DEP_LIBS) && $@ || { \
		echo "jobq needs hiredis, OpenSSL 3 and msgpack-c, each with its own headers; the cause is above." >&2; \
		echo "It used: $(DEP_CFLAGS) $(DEP_LIBS)" >&2; exit 1; }

$(BUILD)/%.o: src/%.c $(wildcard src/*.h src/*/*.h) $(BUILD)/options.inc $(BUILD)/flags | $(BUILD)/probe
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(CORE_CFLAGS) -c -o $@ $<

$(BUILD)/core.o: $(BUILD)/scripts.inc

$(BUILD)/scripts.inc: tools/embed.lua tools/linker.lua tools/statements.lua $(shell find src/scripts lua/jobq/protocol)
	@mkdir -p $(@D)
	@$(LUA) tools/embed.lua $(ENTRIES) > $@

$(BUILD)/options.inc: tools/embed_options.lua lua/jobq/protocol/options.lua
	@mkdir -p $(@D)
	@$(LUA) tools/embed_options.lua > $@

# The rocks for all runtimes have the same `jobq`. LuaRocks would keep the other's as `jobq~`, so that goes first.
install: core
	mkdir -p "$(INST_BINDIR)"
	cp bin/jobq "$(INST_BINDIR)/jobq-$$($(LUA) -e 'io.write(_VERSION:match("5%.[45]") or "luajit")')"
	cp bin/jobq.sh "$(INST_BINDIR)/jobq"
	! grep -Eqs 'rocks-5\.[145]/jobq/|jobq-luajit' "$(SCRIPTS_DIR)/jobq" || rm "$(SCRIPTS_DIR)/jobq"
	mkdir -p "$(INST_LIBDIR)/jobq" "$(INST_LUADIR)"
	cp $(MODULES) "$(INST_LIBDIR)/jobq/"
	cp -R lua/jobq.lua lua/jobq "$(INST_LUADIR)/"

rock:
	@tools/rock $(ARGS)

demo:
	@tools/need build
	@$(MAKE) --no-print-directory -j2 core-5.4
	@tools/run lua5.4 examples/demo/demo.lua

test:
	@tools/need build test
	@$(MAKE) --no-print-directory -j2 all
	@tools/test

lint:
	@tools/need build lint
	@tools/lint

types:
	@tools/need build test
	@$(MAKE) --no-print-directory -j2 core-5.4
	@PATH=$$(tools/checkers):$$PATH tools/run lua5.4 "$$(command -v busted)" spec/types/editor.lua

sanitize:
	@tools/need build test
	@$(MAKE) --no-print-directory -j2 all OUT=build/sanitize WERROR=-Werror \
		CFLAGS="-O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all"
	@tools/sanitize

portable:
	@tools/need build test musl
	@JOBQ_POSIX=1 $(MAKE) --no-print-directory -j2 all OUT=build/posix
	@tools/portable

browser:
	@tools/need build test browser
	@$(MAKE) --no-print-directory -j2 all
	@spec/browser/run

chaos:
	@tools/need build test
	@$(MAKE) --no-print-directory -j2 all
	@tools/run lua5.4 spec/chaos/main.lua $(ARGS)

pairs:
	@tools/need build test
	@$(MAKE) --no-print-directory -j2 all
	@tools/run lua5.4 spec/pairs/main.lua $(ARGS)

soak:
	@tools/need build test
	@$(MAKE) --no-print-directory -j2 all
	@tools/run lua5.4 spec/chaos/soak.lua $(ARGS)

fuzz:
	@tools/need build fuzz
	@spec/fuzz/run $(ARGS)

compat:
	@tools/need build test
	@tools/compat $(ARGS)

bench:
	@tools/need build bench
	@$(MAKE) --no-print-directory -j2 all
	@bench/run $(ARGS)

clean:
	rm -rf build
