#include "worker/hold.h"

#include <stdlib.h>
#include <unistd.h>

#include "codec/scalar.h"
#include "core.h"
#include "os/clock.h"
#include "worker/signals.h"

hold *check_hold(lua_State *L) {
  hold_handle *handle = luaL_checkudata(L, 1, HOLD);
  luaL_argcheck(L, handle->hold, 1, "the worker has stopped");
  return handle->hold;
}

shard *check_shard(lua_State *L, hold *h, int index) {
  lua_Integer number = luaL_checkinteger(L, index);
  luaL_argcheck(L, number >= 1 && number <= h->shard_count, index, "no such shard");
  return &h->shards[number - 1];
}

int check_shard_index(lua_State *L, hold *h, int index) { return (int)(check_shard(L, h, index) - h->shards); }

void add_hold_methods(lua_State *L, const luaL_Reg *methods) {
  luaL_getmetatable(L, HOLD);
  add_functions(L, methods);
  lua_pop(L, 1);
}

claim *hold_find(hold *h, int64_t number) {
  claim *c = h->claims;
  while (c && c->number != number) c = c->next;
  return c;
}

void hold_hand_back(hold *h) {
  h->accounted = h->issued;
  for (claim *c = h->claims; c; c = c->next)
    for (int i = 0; i < c->size; i++)
      if (c->marks[i] == MARK_UNSTARTED) c->marks[i] = MARK_BACK;
}

void hold_set_working(hold *h, bool working) {
  h->working = working;
  h->slow = false;
  h->working_since = monotonic();
  if (h->parked) pthread_cond_signal(&h->changed);
}

double hold_stopped_at(const hold *h) { return h->stopped_at > 0 ? h->stopped_at : signals_stopped_at(); }

void claim_mark(claim *c, int index, char mark, text remark) {
  if (c->marks[index] != MARK_UNSTARTED && c->marks[index] != MARK_RUNNING) return;
  c->marks[index] = mark;
  char *copy = remark.data ? malloc(remark.size + 1) : NULL;
  if (copy) c->notes[index] = (note){memcpy(copy, remark.data, remark.size), remark.size};
}

void claim_free(claim *c) {
  for (int i = 0; i < c->size; i++) free(c->notes[i].data);
  free(c);
}

/* hold:issue() -> the number for the next fetch's claim */
static int hold_issue(lua_State *L) {
  hold *h = check_hold(L);
  hold_lock(h);
  int64_t number = ++h->issued;
  hold_unlock(h);
  push_int64(L, number);
  return 1;
}

/* hold:add(number, shard, size) -> whether the claim is held: not if it is empty, or was given up on its way */
static int hold_add(lua_State *L) {
  hold *h = check_hold(L);
  int64_t number = luaL_checkinteger(L, 2);
  int shard_index = check_shard_index(L, h, 3);
  size_t size = (size_t)luaL_checkinteger(L, 4);
  claim *c = calloc(1, sizeof *c + size * (sizeof(note) + 2));
  if (!c) return luaL_error(L, "not enough memory");
  *c = (claim){.number = number, .shard = shard_index, .size = (int)size};
  c->marks = memset(c->notes + size, MARK_UNSTARTED, size);
  c->verdicts = memset(c->marks + size, VERDICT_OPEN, size);

  hold_lock(h);
  bool held = number > h->accounted && size > 0;
  if (number > h->accounted) h->accounted = number;
  claim **end = &h->claims;
  while (*end) end = &(*end)->next;
  if (held) *end = c;
  hold_unlock(h);
  if (!held) free(c);
  lua_pushboolean(L, held);
  return 1;
}

/* hold:hand_back(): gives up every unstarted job, and the fetch on its way */
static int hand_back(lua_State *L) {
  hold *h = check_hold(L);
  hold_lock(h);
  hold_hand_back(h);
  hold_unlock(h);
  return 0;
}

/* hold:working(boolean): whether the worker is about to run users' code */
static int hold_working(lua_State *L) {
  hold *h = check_hold(L);
  bool working = lua_toboolean(L, 2);
  hold_lock(h);
  hold_set_working(h, working);
  hold_unlock(h);
  return 0;
}

/* hold:blocked(shard, boolean) -> what it was before */
static int hold_blocked(lua_State *L) {
  hold *h = check_hold(L);
  shard *s = check_shard(L, h, 2);
  bool blocked = lua_toboolean(L, 3);
  hold_lock(h);
  bool before = s->blocked;
  s->blocked = blocked;
  hold_unlock(h);
  lua_pushboolean(L, before);
  return 1;
}

/* hold:involved(shard) -> whether the worker has a claim there */
static int hold_involved(lua_State *L) {
  hold *h = check_hold(L);
  int shard_index = check_shard_index(L, h, 2);
  hold_lock(h);
  const claim *c = h->claims;
  while (c && c->shard != shard_index) c = c->next;
  hold_unlock(h);
  lua_pushboolean(L, c != NULL);
  return 1;
}

/* hold:cancelled() -> whether the running job's outcome would be discarded */
static int hold_cancelled(lua_State *L) {
  hold *h = check_hold(L);
  hold_lock(h);
  bool cancelled = h->job.claim && (h->interrupt || h->job.claim->verdicts[h->job.index] != VERDICT_OPEN);
  hold_unlock(h);
  lua_pushboolean(L, cancelled);
  return 1;
}

/* hold:stopping(stop?) -> whether the worker has been told to stop */
static int hold_stopping(lua_State *L) {
  hold *h = check_hold(L);
  bool stop = lua_toboolean(L, 2);
  hold_lock(h);
  if (stop && hold_stopped_at(h) == 0) h->stopped_at = monotonic();
  bool stopping = hold_stopped_at(h) > 0;
  hold_unlock(h);
  lua_pushboolean(L, stopping);
  return 1;
}

static int hold_close(lua_State *L) {
  hold_handle *handle = luaL_checkudata(L, 1, HOLD);
  hold *h = handle->hold;
  handle->hold = NULL;
  if (!h || !handle->owned || h->owner != getpid()) return 0; /* a forked child has no thread to join */
  heartbeat_join(h);
  signals_forget(h);
  while (h->claims) {
    claim *c = h->claims;
    h->claims = c->next;
    claim_free(c);
  }
  pthread_cond_destroy(&h->changed);
  pthread_mutex_destroy(&h->lock);
  free(h);
  return 0;
}

/* core.hold(shard_count, grace) -> hold */
static int hold_new(lua_State *L) {
  int shard_count = (int)luaL_checkinteger(L, 1);
  double grace = luaL_checknumber(L, 2);
  hold_handle *handle = new_object(L, HOLD, sizeof *handle);
  hold *h = calloc(1, sizeof *h + (size_t)shard_count * sizeof(shard));
  if (!h) return luaL_error(L, "not enough memory");
  pthread_condattr_t clock;
  pthread_condattr_init(&clock);
  pthread_condattr_setclock(&clock, CLOCK_MONOTONIC);
  pthread_cond_init(&h->changed, &clock);
  pthread_condattr_destroy(&clock);
  pthread_mutex_init(&h->lock, NULL);
  h->shard_count = shard_count;
  h->grace = grace;
  h->owner = getpid();
  h->worker_thread = pthread_self();
  *handle = (hold_handle){h, true};
  return 1;
}

void open_hold(lua_State *L) {
  static const luaL_Reg methods[] = {{"issue", hold_issue},
                                     {"add", hold_add},
                                     {"hand_back", hand_back},
                                     {"working", hold_working},
                                     {"blocked", hold_blocked},
                                     {"involved", hold_involved},
                                     {"cancelled", hold_cancelled},
                                     {"stopping", hold_stopping},
                                     {"close", hold_close},
                                     {"__gc", hold_close},
                                     {NULL, NULL}};
  static const luaL_Reg functions[] = {{"hold", hold_new}, {NULL, NULL}};
  define_class(L, HOLD, methods);
  add_functions(L, functions);
}
