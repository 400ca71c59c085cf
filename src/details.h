/* A job's details, from the fields of its hash to Lua values. */
#ifndef JOBQ_DETAILS_H
#define JOBQ_DETAILS_H

#include "scratch.h"

/* The texts point into the strings of the list that was read. */
typedef struct {
  text name, tags;
  int64_t failures, timeout_ms, keep_ms, ready_us;
} details;

/* Reads the list of fields and values at `index`. Pushes the arguments and returns true, or pushes what is wrong. */
bool details_push(lua_State *L, int index, details *d);

#endif
