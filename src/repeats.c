/* Finds an id that a worker holds twice. */
#include "core.h"
#include "scratch.h"

/* Ids can come from the public, but those that collide cost no more than a scan of three batches. */
static size_t hash_of(text id) {
  uint64_t hash = 0;
  for (size_t at = 0; at < id.size; at += sizeof hash) {
    uint64_t word = 0;
    memcpy(&word, id.data + at, id.size - at < sizeof word ? id.size - at : sizeof word);
    hash = (hash ^ word ^ (hash >> 29)) * 0x9e3779b97f4a7c15U;
  }
  return (size_t)(hash >> 40);
}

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
  size_t slots = 1;
  for (int c = 1; c <= claims; c++, lua_pop(L, 1)) total += (size_t)push_ids(L, c);
  while (slots <= 2 * total) slots *= 2;
  text *seen = memset(lua_newuserdata(L, slots * sizeof *seen), 0, slots * sizeof *seen);

  bool found = false;
  for (int c = 1; c <= claims; c++, lua_pop(L, 1)) {
    for (int i = push_ids(L, c); i > 0 && !found; i--) {
      lua_rawgeti(L, -1, i);
      text id = check_text(L, -1);
      lua_pop(L, 1);
      size_t at = hash_of(id) & (slots - 1);
      while (seen[at].data && !text_is(seen[at], id)) at = (at + 1) & (slots - 1);
      found = seen[at].data != NULL;
      seen[at] = id;
    }
  }
  lua_pushboolean(L, found);
  return 1;
}

void open_repeats(lua_State *L) {
  static const luaL_Reg functions[] = {{"repeats", repeats}, {NULL, NULL}};
  add_functions(L, functions);
}
