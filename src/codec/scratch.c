#include "codec/scratch.h"

#include <stdlib.h>

#include "core.h"

#define SCRATCH "jobq.scratch"

enum { KEPT_BYTES = 128 * 1024, MAX_DIGITS = 20 };

/* The registry key of the idle scratch. A call that raises never returns its scratch, which is then collected. */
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

/* Writes the digits, and returns their end. */
static char *put_digits(char *at, uint64_t value) {
  char *end = at + 1;
  for (uint64_t rest = value; rest >= 10; rest /= 10) end++;
  for (char *digit = end; digit > at; value /= 10) *--digit = (char)('0' + value % 10);
  return end;
}

static char *put_text(char *at, text t) { return t.size ? (char *)memcpy(at, t.data, t.size) + t.size : at; }

void buffer_add_integer(buffer *b, int64_t value) {
  char *at = buffer_room(b, MAX_DIGITS);
  if (value < 0) *at++ = '-';
  b->size = (size_t)(put_digits(at, value < 0 ? 0 - (uint64_t)value : (uint64_t)value) - b->data);
}

void buffer_add_bulk2(buffer *b, text first, text second) {
  size_t size = first.size + second.size;
  char *at = buffer_room(b, size + MAX_DIGITS + sizeof "$\r\n\r\n");
  *at++ = '$';
  at = put_text(put_digits(at, size), LITERAL("\r\n"));
  at = put_text(put_text(put_text(at, first), second), LITERAL("\r\n"));
  b->size = (size_t)(at - b->data);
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
