/* What a worker holds: its claims, and how far each job in them has come. The worker's thread and the heartbeat
 * thread share it under `lock`, and no Lua call that can raise is made while that is held. */
#ifndef JOBQ_HOLD_H
#define JOBQ_HOLD_H

#include <pthread.h>
#include <signal.h>

#include "codec/scratch.h"
#include "worker/timings.h"

#define HOLD "jobq.hold"

/* Seconds that a batch may run before its unstarted jobs are handed back. */
#define BATCH_BUDGET 0.035

/* What the worker says of a job; src/scripts/shared/outcome.lua reads these. */
enum {
  MARK_UNSTARTED = '.',
  MARK_RUNNING = '>',
  MARK_DONE = 'd',
  MARK_BACK = 'b',
  MARK_UNFINISHED = 'u',
  MARK_FAILED = 'f',
  MARK_SETTLED = '-',
};

/* What Redis says of a job, besides the letters of the settled ones. */
enum { VERDICT_OPEN = '.', VERDICT_CANCELLING = '?', VERDICT_STALE = '!' };

typedef enum { UNINTERRUPTED, TIMED_OUT, SHUT_DOWN } interruption;

typedef struct {
  char *data;
  size_t size;
} note;

/* The jobs of one fetch. Only the worker's thread frees one. */
typedef struct claim {
  struct claim *next;
  int64_t number;
  int shard, size;
  char *marks, *verdicts;
  note notes[];
} claim;

typedef struct {
  bool blocked; /* the worker has a BLPOP waiting there, which would swallow a wake-up meant for an idle one */
  timings timings;
} shard;

typedef struct {
  pthread_mutex_t lock;
  pthread_cond_t changed;
  claim *claims;
  int64_t issued;    /* the last claim number sent with a fetch */
  int64_t accounted; /* a claim up to this number is in `claims`, or else unwanted */

  bool working, slow; /* the worker is away from Redis; and has been for longer than BATCH_BUDGET */
  double working_since;

  struct {
    claim *claim; /* NULL between handlers */
    int index;
    double started, timeout, interrupted_at;
    bool abandoned;
  } job;
  volatile sig_atomic_t interrupt; /* an `interruption` that the running handler has to get */
  lua_State *volatile runner;

  double stopped_at, grace;
  bool parked, closing, has_thread;
  pthread_t worker_thread, heartbeat_thread;
  lua_State *heartbeat;
  pid_t owner;

  int shard_count;
  shard shards[];
} hold;

typedef struct {
  hold *hold;
  bool owned; /* the heartbeat's handle is not */
} hold_handle;

hold *check_hold(lua_State *L);
shard *check_shard(lua_State *L, hold *h, int index);
int check_shard_index(lua_State *L, hold *h, int index);
void claim_free(claim *c);
void add_hold_methods(lua_State *L, const luaL_Reg *methods);

static inline void hold_lock(hold *h) { pthread_mutex_lock(&h->lock); }
static inline void hold_unlock(hold *h) { pthread_mutex_unlock(&h->lock); }

/* These need the lock. */
claim *hold_find(hold *h, int64_t number);
void hold_hand_back(hold *h);
void hold_set_working(hold *h, bool working);
/* When the worker was told to stop, or 0. */
double hold_stopped_at(const hold *h);
/* Ignored once the job has an outcome. The note, if any, is copied. */
void claim_mark(claim *c, int index, char mark, text remark);

void heartbeat_join(hold *h);

#endif
