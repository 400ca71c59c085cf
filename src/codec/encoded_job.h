/* An encoded job, as src/job.c makes it: this head, then a row of the id, the header, and each
 * argument's field and value. */
#ifndef JOBQ_ENCODED_JOB_H
#define JOBQ_ENCODED_JOB_H

#include "codec/strlist.h"

typedef struct {
  int64_t dedup; /* as in the header */
  uint32_t arguments;
  uint32_t plain; /* it goes to the end of the list, with nothing noted beside it */
} encoded_head;

/* Returns the row of the encoded job at `index`. */
static inline text check_encoded_job(lua_State *L, int index, encoded_head *head) {
  text wire = check_text(L, index);
  luaL_argcheck(L, wire.size > sizeof *head, index, "not an encoded job");
  memcpy(head, wire.data, sizeof *head);
  return (text){wire.data + sizeof *head, wire.size - sizeof *head};
}

#endif
