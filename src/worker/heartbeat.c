/* The thread that keeps a worker's lease. It runs jobq.worker.heartbeat in a Lua state of its own, so it shares the
 * routing code; here is its life cycle, and the watch that it keeps over the running handler. */
#include <lualib.h>
#include <stdio.h>

#include "core.h"
#include "os/clock.h"
#include "worker/hold.h"
#include "worker/signals.h"

#define TICK 0.015
#define PARK_AFTER 1.0    /* of idleness, when ticking stops until the worker starts a batch */
#define ABANDON_AFTER 0.3 /* of an interruption that the handler has not obeyed */

static void abandon_job(hold *h) {
  char message[128];
  int size = snprintf(message, sizeof message, "0:timeout: still running after %g s", h->job.timeout);
  if (h->interrupt == TIMED_OUT) claim_mark(h->job.claim, h->job.index, MARK_FAILED, (text){message, (size_t)size});
  else claim_mark(h->job.claim, h->job.index, MARK_UNFINISHED, (text){NULL, 0});
  h->job.abandoned = true;
}

/* Returns whether there is something new to tell Redis. */
static bool watch_job(hold *h, double now) {
  if (!h->job.claim || h->job.abandoned) return false;
  if (h->interrupt) {
    if (now - h->job.interrupted_at > ABANDON_AFTER) abandon_job(h);
    return h->job.abandoned;
  }
  double stopped_at = hold_stopped_at(h);
  if (h->job.timeout > 0 && now - h->job.started >= h->job.timeout) h->interrupt = TIMED_OUT;
  else if (stopped_at > 0 && now - stopped_at >= h->grace) h->interrupt = SHUT_DOWN;
  else return false;
  h->job.interrupted_at = now;
  signals_interrupt(h);
  return false;
}

static bool watch_batch(hold *h, double now) {
  if (!h->working || h->slow || now - h->working_since <= BATCH_BUDGET) return false;
  h->slow = true;
  hold_hand_back(h);
  return true;
}

/* hold:watch(until, until_if_slow) -> nil when closing, else news, slow, stuck.
 * Sleeps, and meanwhile enforces the batch's budget, the job's timeout and the grace period. */
static int hold_watch(lua_State *L) {
  hold *h = check_hold(L);
  double until = luaL_checknumber(L, 2);
  double until_if_slow = luaL_checknumber(L, 3);
  bool news = false;
  hold_lock(h);
  while (!h->closing) {
    double now = monotonic();
    news = watch_batch(h, now);
    news = watch_job(h, now) || news;
    if (news || now >= until || (h->slow && now >= until_if_slow)) break;
    h->parked = !h->working && now - h->working_since > PARK_AFTER;
    struct timespec wake = to_timespec(h->parked || until < now + TICK ? until : now + TICK);
    pthread_cond_timedwait(&h->changed, &h->lock, &wake);
    h->parked = false;
  }
  bool answers[] = {news, h->slow, h->job.abandoned};
  bool closing = h->closing;
  hold_unlock(h);
  for (int i = 0; i < 3; i++) lua_pushboolean(L, answers[i]);
  return closing ? 0 : 3;
}

static void *beat(void *state) {
  lua_State *L = state;
  if (lua_pcall(L, 0, 0, 0) != 0) (void)fprintf(stderr, "jobq: the heartbeat failed: %s\n", lua_tostring(L, -1));
  return NULL;
}

typedef struct {
  hold *hold;
  text path, plan;
} launch;

/* Runs protected in the new state, and leaves the thread's main function. */
static int prepare(lua_State *L) {
  const launch *l = lua_touserdata(L, 1);
  luaL_openlibs(L);
  lua_getglobal(L, "package");
  push_text(L, l->path);
  lua_setfield(L, -2, "path");
  lua_getfield(L, -1, "loaded");
  luaopen_jobq_core(L);
  lua_setfield(L, -2, "jobq.core");
  lua_getglobal(L, "require");
  lua_pushliteral(L, "jobq.worker.heartbeat");
  lua_call(L, 1, 1);
  hold_handle *handle = new_object(L, HOLD, sizeof *handle);
  handle->hold = l->hold;
  push_text(L, l->plan);
  lua_call(L, 2, 1);
  return 1;
}

/* hold:start(package_path, packed_plan) */
static int hold_start(lua_State *L) {
  hold *h = check_hold(L);
  launch l = {h, check_text(L, 2), check_text(L, 3)};
  h->heartbeat = luaL_newstate();
  if (!h->heartbeat) return luaL_error(L, "not enough memory");
  lua_pushcfunction(h->heartbeat, prepare);
  lua_pushlightuserdata(h->heartbeat, &l);
  if (lua_pcall(h->heartbeat, 1, 1, 0) != 0)
    return luaL_error(L, "cannot start the heartbeat: %s", lua_tostring(h->heartbeat, -1));

  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before); /* the thread inherits this, so the host's signals go elsewhere */
  int error = pthread_create(&h->heartbeat_thread, NULL, beat, h->heartbeat);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  h->has_thread = error == 0;
  return error ? luaL_error(L, "cannot start the heartbeat: %s", strerror(error)) : 0;
}

void heartbeat_join(hold *h) {
  hold_lock(h);
  h->closing = true;
  pthread_cond_signal(&h->changed);
  hold_unlock(h);
  if (h->has_thread) pthread_join(h->heartbeat_thread, NULL);
  if (h->heartbeat) lua_close(h->heartbeat);
  h->has_thread = false;
  h->heartbeat = NULL;
}

/* hold:join(): ends the thread, and keeps the claims */
static int hold_join(lua_State *L) {
  heartbeat_join(check_hold(L));
  return 0;
}

void open_heartbeat(lua_State *L) {
  static const luaL_Reg methods[] = {{"start", hold_start}, {"watch", hold_watch}, {"join", hold_join}, {NULL, NULL}};
  add_hold_methods(L, methods);
}
