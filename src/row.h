/* A list of strings in one Lua string, which costs a worker much less than a table of them. Each is its size, its bytes
 * and a NUL. */
#ifndef JOBQ_ROW_H
#define JOBQ_ROW_H

#include "scratch.h"

static inline void row_add(buffer *row, text item) {
  uint32_t size = (uint32_t)item.size;
  buffer_add(row, &size, sizeof size);
  buffer_add_text(row, item);
  buffer_add_char(row, '\0');
}

/* Any string is safe to read as a row. */
static inline text row_take(text *rest) {
  uint32_t size = 0;
  if (rest->size > sizeof size) memcpy(&size, rest->data, sizeof size);
  size_t taken = sizeof size + (size_t)size + 1;
  bool whole = taken <= rest->size;
  text item = whole ? (text){rest->data + sizeof size, size} : LITERAL("");
  *rest = whole ? (text){rest->data + taken, rest->size - taken} : LITERAL("");
  return item;
}

#endif
