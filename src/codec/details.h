/* A job's details, from the fields of its hash to Lua values. */
#ifndef JOBQ_DETAILS_H
#define JOBQ_DETAILS_H

#include "codec/scratch.h"

/* The texts point into the strings that were read. */
typedef struct {
  text name, tags, letters, meta, group;
  text checkpoints, parent, lineage; /* for steps and children; see docs/format.md */
  int64_t failures, timeout_ms, keep_ms, enqueued_us, ready_us;
  bool alone; /* It has failed in a batch, and runs in one of its own. */
} details;

/* Reads a strlist of fields and values. Pushes the arguments and returns true, or pushes what is wrong. */
bool details_push(lua_State *L, text list, details *d);

#endif
