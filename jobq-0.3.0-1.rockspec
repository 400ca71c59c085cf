rockspec_format = "3.0"
package = "jobq"
version = "0.3.0-1"
source = {
  -- `luarocks make` needs no URL. `make rock` writes a copy of this file with the clone's own.
  url = "git+file://.",
  tag = "v0.3.0",
}
description = {
  summary = "A Redis job queue for Lua 5.4, Lua 5.5, LuaJIT and OpenResty",
  detailed = "Equal requests become one job, and a worker's crash loses none. The core is in C, on hiredis.",
  license = "MIT",
  labels = { "redis", "queue", "openresty" },
}
supported_platforms = { "linux" }
-- The command also needs argparse, and says so. That is not listed here because LuaRocks cannot see the system's copy,
-- and the library does not need it.
dependencies = { "lua >= 5.1, < 5.6, ~= 5.2, ~= 5.3" }
external_dependencies = {
  HIREDIS = { header = "hiredis/hiredis.h", library = "hiredis" },
  OPENSSL = { header = "openssl/ssl.h", library = "ssl" },
  MSGPACK = { header = "msgpack.h", library = "msgpack*c" },
}
build = {
  type = "make",
  build_target = "core",
  variables = {
    CFLAGS = "$(CFLAGS)",
    HIREDIS_INCDIR = "$(HIREDIS_INCDIR)",
    HIREDIS_LIBDIR = "$(HIREDIS_LIBDIR)",
    OPENSSL_INCDIR = "$(OPENSSL_INCDIR)",
    OPENSSL_LIBDIR = "$(OPENSSL_LIBDIR)",
    MSGPACK_INCDIR = "$(MSGPACK_INCDIR)",
    MSGPACK_LIBDIR = "$(MSGPACK_LIBDIR)",
    LIBFLAG = "$(LIBFLAG)",
    LUA = "$(LUA)",
    LUA_INCDIR = "$(LUA_INCDIR)",
    SCRIPTS_DIR = "$(SCRIPTS_DIR)",
    INST_BINDIR = "$(BINDIR)",
    INST_LIBDIR = "$(LIBDIR)",
    INST_LUADIR = "$(LUADIR)",
  },
  copy_directories = {},
}
