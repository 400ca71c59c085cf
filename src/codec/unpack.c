/* MessagePack to Lua values. The bytes come from Redis, so nothing about them is trusted. */
#include <math.h>

#include "codec/pack.h"
#include "core.h"

#define UNPACKED "jobq.unpacked"

static bool push_object(lua_State *L, const msgpack_object *o);

static bool push_array(lua_State *L, const msgpack_object_array *array) {
  lua_createtable(L, (int)array->size, 0);
  for (uint32_t i = 0; i < array->size; i++) {
    if (!push_object(L, &array->ptr[i])) return false;
    lua_rawseti(L, -2, (int)i + 1);
  }
  return true;
}

static bool push_map(lua_State *L, const msgpack_object_map *map) {
  lua_createtable(L, 0, (int)map->size);
  for (uint32_t i = 0; i < map->size; i++) {
    if (!push_object(L, &map->ptr[i].key)) return false;
    if (lua_type(L, -1) == LUA_TNUMBER && isnan(lua_tonumber(L, -1))) return false;
    if (!push_object(L, &map->ptr[i].val)) return false;
    lua_rawset(L, -3);
  }
  return true;
}

/* msgpack-c stops at 32 levels, which bounds this recursion. */
static bool push_object(lua_State *L, const msgpack_object *o) {
  luaL_checkstack(L, 4, NULL);
  switch (o->type) {
  case MSGPACK_OBJECT_NIL: lua_pushlightuserdata(L, NULL); return true;
  case MSGPACK_OBJECT_BOOLEAN: lua_pushboolean(L, o->via.boolean); return true;
  case MSGPACK_OBJECT_POSITIVE_INTEGER: push_int64(L, o->via.i64); return o->via.u64 <= INT64_MAX;
  case MSGPACK_OBJECT_NEGATIVE_INTEGER: push_int64(L, o->via.i64); return true;
  case MSGPACK_OBJECT_FLOAT32:
  case MSGPACK_OBJECT_FLOAT64: push_float(L, isnan(o->via.f64) ? (double)NAN : o->via.f64); return true;
  case MSGPACK_OBJECT_STR: lua_pushlstring(L, o->via.str.ptr, o->via.str.size); return true;
  case MSGPACK_OBJECT_BIN: lua_pushlstring(L, o->via.bin.ptr, o->via.bin.size); return true;
  case MSGPACK_OBJECT_ARRAY: return push_array(L, &o->via.array);
  case MSGPACK_OBJECT_MAP: return push_map(L, &o->via.map);
  default: return false;
  }
}

bool unpack_value(lua_State *L, text bytes) {
  msgpack_unpacked *tree = new_object(L, UNPACKED, sizeof *tree);
  int owner = lua_gettop(L);
  size_t used = 0;
  bool whole = msgpack_unpack_next(tree, bytes.data, bytes.size, &used) == MSGPACK_UNPACK_SUCCESS &&
               used == bytes.size && push_object(L, &tree->data);
  msgpack_unpacked_destroy(tree);
  if (whole) lua_remove(L, owner);
  else lua_settop(L, owner - 1);
  return whole;
}

static int unpacked_gc(lua_State *L) {
  msgpack_unpacked_destroy(luaL_checkudata(L, 1, UNPACKED));
  return 0;
}

/* core.unpack(bytes) -> value | nothing */
static int unpack(lua_State *L) { return unpack_value(L, check_text(L, 1)) ? 1 : 0; }

void open_unpack(lua_State *L) {
  static const luaL_Reg methods[] = {{"__gc", unpacked_gc}, {NULL, NULL}};
  static const luaL_Reg functions[] = {{"unpack", unpack}, {NULL, NULL}};
  define_class(L, UNPACKED, methods);
  add_functions(L, functions);
}
