#include "worker/claims.h"

#include <stdlib.h>

#include "codec/scalar.h"
#include "core.h"

claims_handle *check_handle(lua_State *L) {
  claims_handle *handle = luaL_checkudata(L, 1, CLAIMS);
  luaL_argcheck(L, handle->claims, 1, "the worker has stopped");
  return handle;
}

partition_state *check_partition(lua_State *L, claims *c, int index) {
  lua_Integer number = luaL_checkinteger(L, index);
  luaL_argcheck(L, number >= 1 && number <= c->partition_count, index, "no such partition");
  return &c->partitions[number - 1];
}

slot *check_slot(lua_State *L, claims *c) {
  lua_Integer number = luaL_checkinteger(L, 2);
  luaL_argcheck(L, number >= 1 && number <= c->slot_count, 2, "no such slot");
  return &c->slots[number - 1];
}

claim *to_claim(lua_State *L, claims *c, int index, partition_state **p) {
  lua_getfield(L, index, "partition");
  *p = check_partition(L, c, -1);
  lua_getfield(L, index, "number");
  int64_t number = (int64_t)lua_tonumber(L, -1);
  lua_pop(L, 2);
  return claims_find(*p, number);
}

job_state *to_job(lua_State *L, claims *c, claim **owner) {
  partition_state *p = NULL;
  claim *found = to_claim(L, c, 2, &p);
  lua_Integer position = luaL_checkinteger(L, 3);
  if (owner) *owner = found;
  return found && position >= 1 && position <= found->size ? &found->jobs[position - 1] : NULL;
}

void add_claims_methods(lua_State *L, const luaL_Reg *methods) { define_class(L, CLAIMS, methods); }

claim *claims_find(const partition_state *p, int64_t number) {
  claim *found = p->claims;
  while (found && found->number != number) found = found->next;
  return found;
}

void claims_hand_back(claims *c, partition_state *only) {
  for (partition_state *p = c->partitions; p < c->partitions + c->partition_count; p++) {
    if (only && p != only) continue;
    p->accounted = p->issued;
    for (claim *each = p->claims; each; each = each->next)
      for (; each->next_job < each->size; each->next_job++)
        job_set_outcome(c, &each->jobs[each->next_job], OUTCOME_UNSTARTED, (text){NULL, 0});
  }
}

void job_set_outcome(claims *c, job_state *job, char outcome, text note) {
  if (job->outcome != JOB_UNSTARTED && job->outcome != JOB_STARTED) return;
  job->outcome = outcome;
  job->note = note.data ? malloc(note.size + 1) : NULL;
  if (!job->note) return;
  memcpy(job->note, note.data, note.size);
  c->note_bytes += job->note_size = note.size;
}

/* claims:issue(partition) -> the number for the next fetch's claim */
static int issue(lua_State *L) {
  claims *c = check_claims(L);
  partition_state *p = check_partition(L, c, 2);
  claims_lock(c);
  int64_t number = p->issued = ++c->last_number;
  claims_unlock(c);
  push_int64(L, number);
  return 1;
}

/* claims:add(partition, number, size) -> whether the claim is held: not if it is empty, or was given up on its way */
static int add(lua_State *L) {
  claims *c = check_claims(L);
  partition_state *p = check_partition(L, c, 2);
  int64_t number = luaL_checkinteger(L, 3);
  lua_Integer size = luaL_checkinteger(L, 4);
  luaL_argcheck(L, size >= 0 && size <= MAX_CLAIM_JOBS, 4, "not the size of a claim");
  claim *added = malloc(sizeof *added + (size_t)size * sizeof(job_state));
  if (!added) return luaL_error(L, "not enough memory");
  *added = (claim){.next = p->claims, .number = number, .size = (int)size};
  for (int i = 0; i < size; i++) added->jobs[i] = (job_state){.outcome = JOB_UNSTARTED, .result = RESULT_OPEN};

  claims_lock(c);
  bool held = number > p->accounted && size > 0;
  if (number > p->accounted) p->accounted = number;
  if (held) p->claims = added;
  claims_unlock(c);
  if (!held) free(added);
  lua_pushboolean(L, held);
  return 1;
}

/* claims:hand_back(partition?) */
static int hand_back(lua_State *L) {
  claims *c = check_claims(L);
  partition_state *only = lua_isnoneornil(L, 2) ? NULL : check_partition(L, c, 2);
  claims_lock(c);
  claims_hand_back(c, only);
  claims_unlock(c);
  return 0;
}

/* claims:count(partition) -> jobs that are unstarted, that are started, and that have an outcome to report */
static int count(lua_State *L) {
  claims *c = check_claims(L);
  const partition_state *p = check_partition(L, c, 2);
  int counts[3] = {0};
  claims_lock(c);
  for (const claim *each = p->claims; each; each = each->next) {
    for (const job_state *job = each->jobs; job < each->jobs + each->size; job++) {
      counts[0] += job->outcome == JOB_UNSTARTED;
      counts[1] += job->in_use;
      counts[2] += has_outcome(job);
    }
  }
  claims_unlock(c);
  for (int i = 0; i < 3; i++) lua_pushinteger(L, counts[i]);
  return 3;
}

/* claims:swap_blocked(partition, boolean) -> whether the worker had a BLPOP waiting there */
static int swap_blocked(lua_State *L) {
  claims *c = check_claims(L);
  partition_state *p = check_partition(L, c, 2);
  claims_lock(c);
  bool before = p->blocked;
  p->blocked = lua_toboolean(L, 3);
  claims_unlock(c);
  lua_pushboolean(L, before);
  return 1;
}

void open_claims(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"issue", issue}, {"add", add}, {"hand_back", hand_back}, {"count", count}, {"swap_blocked", swap_blocked},
      {NULL, NULL}};
  add_claims_methods(L, methods);
}
