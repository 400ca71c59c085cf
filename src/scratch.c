#include "scratch.h"

#include <stdlib.h>

#include "core.h"

#define SCRATCH "jobq.scratch"

enum { KEPT_BYTES = 16 * 1024 };

/* The registry key of the one that is not in use. A call that raises leaves its own to the collector. */
static char spare;

static void set_spare(lua_State *L) {
  lua_pushlightuserdata(L, &spare);
  lua_insert(L, -2);
  lua_rawset(L, LUA_REGISTRYINDEX);
}

scratch *scratch_push(lua_State *L) {
  lua_pushlightuserdata(L, &spare);
  lua_rawget(L, LUA_REGISTRYINDEX);
  scratch *s = lua_touserdata(L, -1);
  if (s) {
    lua_pushboolean(L, false);
    set_spare(L);
  } else {
    lua_pop(L, 1);
    s = new_object(L, SCRATCH, sizeof *s);
  }
  s->slot = lua_gettop(L);
  for (int i = 0; i < BUF_COUNT; i++) s->buffers[i].L = L;
  return s;
}

static void trim_buffers(scratch *s, size_t kept) {
  for (buffer *b = s->buffers; b < s->buffers + BUF_COUNT; b++) {
    b->size = 0;
    if (b->capacity <= kept) continue;
    free(b->data);
    b->data = NULL;
    b->capacity = 0;
  }
}

void scratch_release(scratch *s) {
  lua_State *L = s->buffers[0].L;
  trim_buffers(s, KEPT_BYTES);
  lua_pushvalue(L, s->slot);
  set_spare(L);
}

void buffer_grow(buffer *b, size_t more) {
  size_t capacity = b->capacity * 2 + more + 256;
  char *data = realloc(b->data, capacity);
  if (!data) {
    luaL_error(b->L, "not enough memory");
    abort(); /* not reached */
  }
  b->data = data;
  b->capacity = capacity;
}

void *buffer_reserve(buffer *b, size_t size) {
  b->size = 0;
  if (b->capacity < size) buffer_grow(b, size);
  return b->data;
}

void buffer_add_integer(buffer *b, int64_t value) {
  char digits[24];
  size_t at = sizeof digits;
  uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
  do {
    digits[--at] = (char)('0' + rest % 10);
    rest /= 10;
  } while (rest);
  if (value < 0) digits[--at] = '-';
  buffer_add(b, digits + at, sizeof digits - at);
}

void buffer_add_bulk2(buffer *b, text first, text second) {
  buffer_add_char(b, '$');
  buffer_add_integer(b, (int64_t)(first.size + second.size));
  buffer_add(b, "\r\n", 2);
  buffer_add_text(b, first);
  buffer_add_text(b, second);
  buffer_add(b, "\r\n", 2);
}

static int scratch_gc(lua_State *L) {
  scratch *s = luaL_checkudata(L, 1, SCRATCH);
  trim_buffers(s, 0);
  EVP_MD_CTX_free(s->sha256);
  s->sha256 = NULL;
  return 0;
}

void open_scratch(lua_State *L) {
  static const luaL_Reg methods[] = {{"__gc", scratch_gc}, {NULL, NULL}};
  define_class(L, SCRATCH, methods);
}
