# `make` builds the core for both runtimes into build/. LuaRocks calls `core` and `install` with its own variables.
.PHONY: all core core-5.4 core-jit install rock demo test lint sanitize browser chaos fuzz compat bench clean
.DELETE_ON_ERROR:

LUA ?= lua5.4
LUA_INCDIR ?= /usr/include/lua5.4
BUILD ?= build/rock-$(subst /,_,$(LUA_INCDIR))
OUT ?= build
CFLAGS ?= -O2 -g
LIBFLAG ?= -shared

# msgpack-c changed its package's name in version 6.
PACKAGES = hiredis openssl $(shell pkg-config --exists msgpack-c && echo msgpack-c || echo msgpack)
CORE_CFLAGS = -std=c11 -D_GNU_SOURCE -Wall -Wextra $(WERROR) -fPIC -fvisibility=hidden -pthread \
	-Isrc -I$(BUILD) -isystem $(LUA_INCDIR) $(shell pkg-config --cflags $(PACKAGES))
# A signal handler or a background thread can outlive lua_close, so the module is never unloaded.
CORE_LIBS = -Wl,-z,nodelete $(shell pkg-config --libs $(PACKAGES)) -pthread -lm

SOURCES = $(wildcard src/*.c src/*/*.c)
OBJECTS = $(SOURCES:src/%.c=$(BUILD)/%.o)
PROCESS_OBJECTS = $(filter $(BUILD)/process/%,$(OBJECTS)) $(BUILD)/os/process.o $(BUILD)/os/inbox.o
MODULES = $(BUILD)/jobq/core.so $(BUILD)/jobq/process.so
SCRIPTS = $(sort $(wildcard src/scripts/*.lua src/scripts/admin/*.lua src/scripts/read/*.lua))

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

$(BUILD)/%.o: src/%.c $(wildcard src/*.h src/*/*.h)
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(CORE_CFLAGS) -c -o $@ $<

$(BUILD)/core.o: $(BUILD)/scripts.inc

$(BUILD)/scripts.inc: tools/embed.lua $(SCRIPTS) $(wildcard src/scripts/lib/*.lua src/scripts/lib/*/*.lua) $(wildcard lua/jobq/storage/*.lua)
	@mkdir -p $(@D)
	@$(LUA) tools/embed.lua $(SCRIPTS) > $@

install: core
	mkdir -p "$(INST_LIBDIR)/jobq" "$(INST_LUADIR)"
	cp $(MODULES) "$(INST_LIBDIR)/jobq/"
	cp -R lua/jobq.lua lua/jobq "$(INST_LUADIR)/"

# A rockspec that names this clone by its URL, and the source rock of what is committed in it.
rock:
	@mkdir -p build
	sed 's|git+file://\.|git+file://$(CURDIR)|' jobq-scm-1.rockspec > build/jobq-scm-1.rockspec
	cd build && luarocks pack jobq-scm-1.rockspec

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

sanitize:
	@tools/need build test
	@$(MAKE) --no-print-directory -j2 all OUT=build/sanitize WERROR=-Werror \
		CFLAGS="-O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all"
	@tools/sanitize

browser:
	@tools/need build test browser
	@$(MAKE) --no-print-directory -j2 all
	@spec/browser/run

chaos:
	@tools/need build test
	@$(MAKE) --no-print-directory -j2 all
	@tools/run lua5.4 spec/chaos/main.lua $(ARGS)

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
