/* Constants of the stored format; see docs/format.md. */
#ifndef JOBQ_FORMAT_H
#define JOBQ_FORMAT_H

#include "text.h"

/* The letters and defaults of a header, generated from lua/jobq/protocol/options.lua. */
#include "options.inc"

#define FORMAT_VERSION "1"
#define RESERVED_PREFIX "jobq:"
#define ESCAPE_PREFIX "jobq:arg:"
#define META_FIELD "jobq:meta"
#define TAGS_FIELD "jobq:tags"
#define GROUP_FIELD "jobq:group"

enum {
  MAX_JOB_BYTES = 16 << 20,
  MAX_META_BYTES = 8 << 10,
  MAX_DEPTH = 32,
  MAX_NAME_BYTES = 512,
  LARGE_JOB_BYTES = 2048, /* from here on the header gives the size, so that a fetch can bound its bytes */
};

/* The order of arguments, for qsort over structs that begin with a text: shorter names first, then by bytes.
 * It is also the order of their MessagePack encodings. */
static inline int text_order(const void *left, const void *right) {
  const text *a = left;
  const text *b = right;
  if (a->size != b->size) return a->size < b->size ? -1 : 1;
  return memcmp(a->data, b->data, a->size);
}

#endif
