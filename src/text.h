/* A string that someone else owns. It may hold any bytes. */
#ifndef JOBQ_TEXT_H
#define JOBQ_TEXT_H

#include "compat.h"

typedef struct {
  const char *data;
  size_t size;
} text;

#define LITERAL(s) ((text){s, sizeof(s) - 1})

static inline int text_starts(text whole, text prefix) {
  return whole.size >= prefix.size && memcmp(whole.data, prefix.data, prefix.size) == 0;
}

static inline int text_is(text a, text b) { return a.size == b.size && text_starts(a, b); }

static inline void push_text(lua_State *L, text t) { lua_pushlstring(L, t.data, t.size); }

static inline text to_text(lua_State *L, int index) {
  text t = {NULL, 0};
  t.data = lua_tolstring(L, index, &t.size);
  return t;
}

static inline text check_text(lua_State *L, int index) {
  text t = {NULL, 0};
  t.data = luaL_checklstring(L, index, &t.size);
  return t;
}

static inline void to_hex(const unsigned char *bytes, size_t count, char *hex) {
  static const char DIGITS[] = "0123456789abcdef";
  for (size_t i = 0; i < count; i++) {
    hex[2 * i] = DIGITS[bytes[i] >> 4];
    hex[2 * i + 1] = DIGITS[bytes[i] & 15];
  }
}

#endif
