rockspec_format = "3.0"
package = "jobq"
version = "scm-1"
source = {
  -- `luarocks make` needs no URL. `make rock` writes a copy of this file with the clone's own.
  url = "git+file://.",
}
description = {
  summary = "A Redis job queue for Lua 5.4, LuaJIT and OpenResty",
  detailed = "Equal requests become one job, and a worker's crash loses none. The core is in C, on hiredis.",
  license = "MIT",
  labels = { "redis", "queue", "openresty" },
}
supported_platforms = { "linux" }
dependencies = {
  "lua >= 5.1, < 5.5",
  -- For the command and the dashboard; the library loads neither.
  "argparse >= 0.7",
  "dkjson >= 2.5",
}
external_dependencies = {
  HIREDIS = { header = "hiredis/hiredis.h" },
  OPENSSL = { header = "openssl/ssl.h" },
  MSGPACK = { header = "msgpack.h" },
}
build = {
  type = "make",
  build_target = "core",
  variables = {
    CFLAGS = "$(CFLAGS) -I$(HIREDIS_INCDIR) -I$(OPENSSL_INCDIR) -I$(MSGPACK_INCDIR)",
    LIBFLAG = "$(LIBFLAG)",
    LUA = "$(LUA)",
    LUA_INCDIR = "$(LUA_INCDIR)",
    INST_LIBDIR = "$(LIBDIR)",
    INST_LUADIR = "$(LUADIR)",
  },
  install = { bin = { jobq = "bin/jobq" } },
  copy_directories = {},
}
