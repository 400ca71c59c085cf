/* A set of ids for one call, in a scratch buffer. It does not copy them. */
#ifndef JOBQ_IDSET_H
#define JOBQ_IDSET_H

#include "codec/scratch.h"

typedef struct {
  text *slots;
  size_t mask;
} idset;

static inline idset idset_new(buffer *room, size_t most) {
  size_t slots = 1;
  while (slots <= 2 * most) slots *= 2;
  return (idset){memset(buffer_room(room, slots * sizeof(text)), 0, slots * sizeof(text)), slots - 1};
}

/* Returns whether the id is new. Ids can come from the public, but those that collide cost no more than a scan of
 * one call's. */
static inline bool idset_add(idset set, text id) {
  uint64_t hash = 0;
  for (size_t at = 0; at < id.size; at += sizeof hash) {
    uint64_t word = 0;
    memcpy(&word, id.data + at, id.size - at < sizeof word ? id.size - at : sizeof word);
    hash = (hash ^ word ^ (hash >> 29)) * 0x9e3779b97f4a7c15U;
  }
  size_t at = (size_t)(hash >> 40) & set.mask;
  while (set.slots[at].data && !text_is(set.slots[at], id)) at = (at + 1) & set.mask;
  bool added = !set.slots[at].data;
  set.slots[at] = id;
  return added;
}

#endif
