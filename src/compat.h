/* The differences between the C APIs of Lua 5.4 or 5.5 and LuaJIT. The 5.1 side uses only what PUC Lua 5.1's
 * headers declare, because LuaRocks builds LuaJIT's modules against those. */
#ifndef JOBQ_COMPAT_H
#define JOBQ_COMPAT_H

#include <errno.h>
#include <lauxlib.h>
#include <lua.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if LUA_VERSION_NUM != 501 && LUA_VERSION_NUM != 504 && LUA_VERSION_NUM != 505
#error "jobq runs on Lua 5.4, 5.5 and LuaJIT (5.1), and these headers are of another version"
#endif

#if LUA_VERSION_NUM == 501
#define lua_rawlen lua_objlen
#define add_functions(L, list) luaL_register(L, NULL, list)
#else
#define add_functions(L, list) luaL_setfuncs(L, list, 0)
#endif

/* Registers a metatable that is its own __index. */
static inline void define_class(lua_State *L, const char *name, const luaL_Reg *methods) {
  luaL_newmetatable(L, name);
  add_functions(L, methods);
  lua_pushvalue(L, -1);
  lua_setfield(L, -2, "__index");
  lua_pop(L, 1);
}

/* Pushes a zeroed object, so that __gc finds it closed if opening it raises. */
static inline void *new_object(lua_State *L, const char *class_name, size_t size) {
  void *object = memset(lua_newuserdata(L, size), 0, size);
  luaL_getmetatable(L, class_name);
  lua_setmetatable(L, -2);
  return object;
}

/* Returns `nil, message, code` to Lua. */
static inline int return_failure(lua_State *L, const char *message, const char *code) {
  lua_pushnil(L);
  lua_pushstring(L, message);
  lua_pushstring(L, code);
  return 3;
}

static inline int return_errno(lua_State *L) { return return_failure(L, strerror(errno), NULL); }

#endif
