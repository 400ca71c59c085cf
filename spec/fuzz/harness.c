/* Gives libFuzzer's inputs to the function that spec/fuzz/targets.lua returns, in a Lua state with the core linked in.
 */
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>

#include "core.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void must(lua_State *L, int status) {
  if (status == 0) return;
  (void)fprintf(stderr, "%s\n", lua_tostring(L, -1));
  abort();
}

/* LuaJIT's own allocator hides its heap from the sanitizers. */
static void *allocate(void *unused, void *block, size_t old_size, size_t size) {
  (void)unused;
  (void)old_size;
  if (size > 0) return realloc(block, size);
  free(block);
  return NULL;
}

static lua_State *open_targets(void) {
  lua_State *L = lua_newstate(allocate, NULL);
  luaL_openlibs(L);
  must(L, luaL_loadfile(L, "spec/fuzz/targets.lua"));
  lua_pushcfunction(L, luaopen_jobq_core);
  must(L, lua_pcall(L, 0, 1, 0));
  must(L, lua_pcall(L, 1, 1, 0));
  return L;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static lua_State *L;
  if (!L) L = open_targets();
  lua_pushvalue(L, -1);
  lua_pushlstring(L, (const char *)data, size);
  must(L, lua_pcall(L, 1, 0, 0));
  return 0;
}
