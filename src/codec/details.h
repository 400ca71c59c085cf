/* A job's details, from the fields of its hash to Lua values. */
#ifndef JOBQ_DETAILS_H
#define JOBQ_DETAILS_H

#include "codec/scratch.h"

/* The texts point into the strings that were read. */
typedef struct {
  text name, types, letters, meta, group, tags;
  text checkpoints, parent, lineage; /* for steps and children; see docs/format.md */
  text ticket;                       /* its place in the lines of limiters */
  int64_t failures, timeout_ms, keep_ms, enqueued_us, ready_us;
  int64_t replaced_us; /* when it last got other arguments, or 0 */
  int64_t batch_limit; /* the size of the largest batch that it may join since one has failed, or 0 */
  int64_t suspects;    /* see lua/jobq/worker/suspects.lua; it is -1 if the job is under no suspicion */
} details;

/* Reads a strlist of fields and values. Pushes the arguments and returns true, or pushes what is wrong. */
bool details_push(lua_State *L, text list, details *d);

#endif
