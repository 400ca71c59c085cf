/* A list of strings in one Lua string, which costs much less than a table of them. Each is its size, its bytes
 * and a NUL. */
#ifndef JOBQ_STRLIST_H
#define JOBQ_STRLIST_H

#include "codec/scratch.h"

/* Appends one string made of two parts. */
static inline void strlist_add2(buffer *row, text first, text second) {
  uint32_t size = (uint32_t)(first.size + second.size);
  buffer_add(row, &size, sizeof size);
  buffer_add_text(row, first);
  buffer_add_text(row, second);
  buffer_add_char(row, '\0');
}

static inline void strlist_add(buffer *row, text item) { strlist_add2(row, LITERAL(""), item); }

/* Any string is safe to read as a row. */
static inline text strlist_take(text *rest) {
  uint32_t size = 0;
  if (rest->size > sizeof size) memcpy(&size, rest->data, sizeof size);
  size_t taken = sizeof size + (size_t)size + 1;
  bool whole = taken <= rest->size;
  text item = whole ? (text){rest->data + sizeof size, size} : LITERAL("");
  *rest = whole ? (text){rest->data + taken, rest->size - taken} : LITERAL("");
  return item;
}

#endif
