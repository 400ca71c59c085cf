#include "scratch.h"

#include <stdlib.h>

#include "core.h"

#define SCRATCH "jobq.scratch"

scratch *scratch_push(lua_State *L) {
  scratch *s = new_object(L, SCRATCH, sizeof *s);
  for (int i = 0; i < BUF_COUNT; i++) s->buffers[i].L = L;
  return s;
}

void scratch_release(scratch *s) {
  for (int i = 0; i < BUF_COUNT; i++) free(s->buffers[i].data);
  EVP_MD_CTX_free(s->sha256);
  memset(s, 0, sizeof *s);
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
  scratch_release(luaL_checkudata(L, 1, SCRATCH));
  return 0;
}

void open_scratch(lua_State *L) {
  static const luaL_Reg methods[] = {{"__gc", scratch_gc}, {NULL, NULL}};
  define_class(L, SCRATCH, methods);
}
