/* Job options: from a Lua table to the letters of a job's header. */
#ifndef JOBQ_OPTIONS_H
#define JOBQ_OPTIONS_H

#include "codec/scratch.h"

enum {
  OPT_ATTEMPTS,
  OPT_BACKOFF,
  OPT_DEDUP,
  OPT_EXPIRES,
  OPT_KEEP,
  OPT_DEBOUNCE_MAX,
  OPT_DEBOUNCE,
  OPT_PRIORITY,
  OPT_REPLACE,
  OPT_AT,
  OPT_TIMEOUT,
  OPT_UNIQUE_UNTIL,
  OPT_DELAY,
  OPT_COUNT
};

typedef struct {
  int64_t values[OPT_COUNT]; /* times in milliseconds */
  bool has_id, random_id;
} options;

void options_init(options *o);
/* These return NULL, or a message about misuse. */
const char *options_merge(lua_State *L, int index, options *o);
const char *options_check(const options *o);
void options_write(const options *o, buffer *header);

#endif
