/* The jobs that a worker holds, and the state of each. The worker's thread, the watchdog and the renewer share this
 * under `lock`, and no Lua call that can raise is made while that is held. */
#ifndef JOBQ_CLAIMS_H
#define JOBQ_CLAIMS_H

#include <msgpack.h>
#include <pthread.h>
#include <signal.h>

#include "codec/scratch.h"
#include "worker/timings.h"

#define CLAIMS "jobq.claims"

enum { MAX_CLAIM_JOBS = 1000 };

/* Outcomes are the lower-case letters of lua/jobq/protocol/letters.lua. The other three say that there is none. */
enum {
  JOB_UNSTARTED = '.',
  JOB_STARTED = '>',
  JOB_CONFIRMED = '-', /* Redis has given its result. */
  OUTCOME_DONE = 'd',
  OUTCOME_DONE_WITH_RECORD = 'k',
  OUTCOME_DONE_WITH_TIES = 'r',
  OUTCOME_ABANDONED = 'a',
  OUTCOME_CRASHED = 'c',
  OUTCOME_FAILED_TOGETHER = 'g',
  OUTCOME_UNSTARTED = 'b',
  OUTCOME_INTERRUPTED = 'u',
};
enum { RESULT_OPEN = '.', RESULT_CANCELLING = '?', RESULT_STALE = '!' };

typedef enum { UNINTERRUPTED, TIMED_OUT, SHUT_DOWN } interruption;

enum { NO_CRASH, CRASH_SEEN, CRASH_RECORDED, CRASH_REPORTED }; /* See worker/crash.h. */

typedef struct job_state job_state;
typedef struct remarks remarks; /* See worker/remarks.h. */

/* Where one handler runs. */
typedef struct {
  job_state *job;           /* NULL while the slot is free */
  text id, name;            /* The claim's Lua table keeps these alive. */
  int partition, job_count; /* A batch has several jobs, and `job` is its first. */
  double started, timeout, interrupted_at;
  double held_base; /* The claims' `held`, less this, is the time in which others have held the process. */
  int batch_limit;
  volatile sig_atomic_t interruption;
  bool abandoned; /* It has not obeyed an interruption, and its outcome was recorded without it. */
  bool keep, has_checkpoints, has_parent, has_tags;
} slot;

struct job_state {
  char outcome, result;
  bool in_use; /* The worker's thread has started it, and has yet to record its outcome. */
  slot *slot;
  char *note;
  size_t note_size;
  remarks *remarks;
};

/* The jobs of one fetch. Only the worker's thread adds or frees a claim. */
typedef struct claim {
  struct claim *next;
  int64_t number;
  int size, next_job;
  bool changed; /* since it was last collected */
  job_state jobs[];
} claim;

typedef struct {
  claim *claims;     /* newest first */
  int64_t issued;    /* the last claim number sent with a fetch */
  int64_t accounted; /* A claim up to this number is in `claims`, or else unwanted. */
  bool blocked;      /* The worker has a BLPOP waiting there. */
  bool showed_jobs;
  double synced_at, due, timings_sent_at, status_sent_at;
  timings timings;
  int finished; /* jobs since claims:usage was called */
  double seconds;
} partition_state;

typedef struct {
  pthread_mutex_t lock;
  pthread_cond_t watchdog_wake, renewer_wake;
  int64_t last_number, last_report;
  size_t note_bytes;

  slot *slots;
  int slot_count, running;
  double busy, counted_at; /* the recent share of the slots in use, as of that time */
  text about;              /* what never changes in the status, in MessagePack */
  slot *volatile current;  /* the one whose handler the worker's thread is in */
  lua_State *volatile current_thread;

  double held;               /* all the time in which a handler has kept the others from running */
  double resumed_at;         /* when the current slot's thread was resumed, or 0 */
  double seen_at;            /* Without threads, this is when a handler last let jobq run. */
  double busy_since, budget; /* The worker's thread has run users' code since then, or 0. */
  bool slow;                 /* It has done so for longer than the budget. */
  bool news;                 /* The watchdog has changed something that Redis has to hear. */
  double stopped_at, grace;
  _Atomic int crash, crash_signal;

  bool watchdog_parked, closing;
  pthread_t worker_thread, threads[2];
  int thread_count;
  lua_State *renewer;
  pid_t owner;

  int partition_count;
  partition_state partitions[];
} claims;

/* Each Lua state has a handle of its own, and the worker's owns the claims. */
typedef struct {
  claims *claims;
  bool is_owner;
  msgpack_sbuffer report, remarks;
} claims_handle;

claims_handle *check_handle(lua_State *L);
static inline claims *check_claims(lua_State *L) { return check_handle(L)->claims; }
partition_state *check_partition(lua_State *L, claims *c, int index);
slot *check_slot(lua_State *L, claims *c);
/* Finds the claim whose Lua table is at `index`. Only the worker's thread changes the list, so it needs no lock. */
claim *to_claim(lua_State *L, claims *c, int index, partition_state **p);
/* Finds the job given by a claim's table and a position, or returns NULL if the claim has been collected. */
job_state *to_job(lua_State *L, claims *c, claim **owner);
void add_claims_methods(lua_State *L, const luaL_Reg *methods);

static inline void claims_lock(claims *c) { pthread_mutex_lock(&c->lock); }
static inline void claims_unlock(claims *c) { pthread_mutex_unlock(&c->lock); }
static inline bool has_outcome(const job_state *job) { return job->outcome >= 'a'; }
static inline bool is_success(char outcome) {
  return outcome == OUTCOME_DONE || outcome == OUTCOME_DONE_WITH_RECORD || outcome == OUTCOME_DONE_WITH_TIES;
}

/* The following need the lock. */
claim *claims_find(const partition_state *p, int64_t number);
/* Gives up the unstarted jobs, and a fetch that is on its way: on one partition, or with NULL on all. */
void claims_hand_back(claims *c, partition_state *only);
/* Does nothing if the job has an outcome already. The note, if there is one, is copied. */
void job_set_outcome(claims *c, job_state *job, char outcome, text note);

#endif
