/* An encoded job, as src/job.c makes it: this head, then RESP bulk strings, which are the id, the header, and each
 * argument's field and value. */
#ifndef JOBQ_WIRE_H
#define JOBQ_WIRE_H

#include "scratch.h"

typedef struct {
  int64_t dedup; /* as in the header */
  uint32_t arguments;
  uint32_t plain; /* it goes to the end of the list, with nothing noted beside it */
} wire_head;

/* Returns the bulk strings of the encoded job at `index`. */
static inline text check_wire(lua_State *L, int index, wire_head *head) {
  text wire = check_text(L, index);
  luaL_argcheck(L, wire.size > sizeof *head, index, "not an encoded job");
  memcpy(head, wire.data, sizeof *head);
  return (text){wire.data + sizeof *head, wire.size - sizeof *head};
}

/* Takes the first bulk string off `rest`, and returns its content. */
static inline text take_bulk(text *rest) {
  const char *at = rest->data + 1;
  size_t size = 0;
  for (; *at != '\r'; at++) size = size * 10 + (size_t)(*at - '0');
  const char *end = at + 2 + size + 2;
  *rest = (text){end, rest->size - (size_t)(end - rest->data)};
  return (text){at + 2, size};
}

#endif
