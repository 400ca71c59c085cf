/* A list of strings in one Lua string, which costs much less than a table of them. Each is its size, its bytes
 * and a NUL. */
#ifndef JOBQ_STRLIST_H
#define JOBQ_STRLIST_H

#include "codec/scratch.h"

/* Appends one string made of two parts. */
static inline void strlist_add2(buffer *list, text first, text second) {
  uint32_t size = (uint32_t)(first.size + second.size);
  buffer_add(list, &size, sizeof size);
  buffer_add_text(list, first);
  buffer_add_text(list, second);
  buffer_add_char(list, '\0');
}

static inline void strlist_add(buffer *list, text item) { strlist_add2(list, LITERAL(""), item); }

/* Removes the first item and returns it. Malformed input gives an empty one, so any string is safe to read. */
static inline text strlist_take(text *rest) {
  uint32_t size = 0;
  if (rest->size > sizeof size) memcpy(&size, rest->data, sizeof size);
  size_t taken = sizeof size + (size_t)size + 1;
  bool whole = taken <= rest->size;
  text item = whole ? (text){rest->data + sizeof size, size} : LITERAL("");
  *rest = whole ? (text){rest->data + taken, rest->size - taken} : LITERAL("");
  return item;
}

static inline size_t strlist_count(text list) {
  size_t count = 0;
  for (; list.size > 0; count++) strlist_take(&list);
  return count;
}

#endif
