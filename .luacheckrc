-- Everything runs on both Lua 5.4 and LuaJIT, so the globals are those of either.
std = "max"
read_globals = { "ngx" }
max_line_length = 120
files["spec"] = { std = "+busted" }
files["src/scripts"] = { std = "lua51", read_globals = { "redis", "cmsgpack", "struct" } }
files["bench/floor/library.lua"] = files["src/scripts"]
files["lua/jobq/types"] = { ignore = { "212", "241" } } -- Its functions have no bodies.
files["*.rockspec"] = { std = "rockspec" }
