/* Job options: from a Lua table to the letters of a job's header. */
#ifndef JOBQ_OPTIONS_H
#define JOBQ_OPTIONS_H

#include "codec/scalar.h"

enum {
  OPT_ATTEMPTS,
  OPT_BACKOFF,
  OPT_BACKOFF_MAX,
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
  OPT_DEADLINE,
  OPT_COUNT
};

typedef struct {
  int64_t values[OPT_COUNT]; /* times in milliseconds */
  bool has_id, random_id, has_dedup;
  bool has_delay; /* It was given, perhaps as 0. */
  /* The stack index of the options that have `meta`, `group`, any `tags`, and a list as `backoff`; or 0. */
  int meta_from, group_from, tags_from, pauses_from;
} options;

void options_init(options *o);
/* These return NULL, or a message about misuse. */
const char *options_merge(lua_State *L, int index, options *o);
const char *options_check(const options *o);
void options_write(const options *o, buffer *header);
/* Returns the name of the option `delay` or `at` and gives its value, if one puts the start off. */
const char *options_start(const options *o, int64_t *milliseconds);
/* Appends the MessagePack of option `meta`. Returns NULL, or a message and its code. */
const char *options_pack_meta(const options *o, scratch *s, buffer *out, const char **code);

/* Splits off the first option of a header's letters, which must not be empty. Returns false if it is malformed. */
static inline bool options_take(text *letters, char *letter, int64_t *value) {
  size_t end = 1;
  while (end < letters->size && letters->data[end] <= '9') end++;
  text digits = {letters->data + 1, end - 1};
  *letter = letters->data[0];
  *letters = (text){letters->data + end, letters->size - end};
  return parse_integer(digits, value);
}

/* Pushes the options that a header's letters stand for, as q:enqueue takes them, with the defaults. */
void options_push(lua_State *L, text letters);

#endif
