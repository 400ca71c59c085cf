/* Finds an id that a worker holds twice. */
#include "core.h"
#include "redis/idset.h"

/* Pushes the ids of a claim, and returns how many there are. */
static int push_ids(lua_State *L, int claim) {
  lua_rawgeti(L, 1, claim);
  lua_getfield(L, -1, "ids");
  lua_remove(L, -2);
  luaL_checktype(L, -1, LUA_TTABLE);
  return (int)lua_rawlen(L, -1);
}

/* core.repeats(claims) -> whether an id is in them twice */
static int repeats(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  int claims = (int)lua_rawlen(L, 1);
  size_t total = 0;
  for (int c = 1; c <= claims; c++, lua_pop(L, 1)) total += (size_t)push_ids(L, c);
  scratch *s = scratch_push(L);
  idset seen = idset_new(&s->buffers[BUF_SWAP], total);

  bool found = false;
  for (int c = 1; c <= claims; c++, lua_pop(L, 1)) {
    for (int i = push_ids(L, c); i > 0 && !found; i--) {
      lua_rawgeti(L, -1, i);
      found = !idset_add(seen, check_text(L, -1));
      lua_pop(L, 1);
    }
  }
  scratch_release(s);
  lua_pushboolean(L, found);
  return 1;
}

void open_repeats(lua_State *L) {
  static const luaL_Reg functions[] = {{"repeats", repeats}, {NULL, NULL}};
  add_functions(L, functions);
}
