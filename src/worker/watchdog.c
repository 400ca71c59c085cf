/* Enforces timeouts and the grace period, and hands back the jobs that wait behind a slow handler. It goes by the local
 * clock and does no I/O, so a silent Redis cannot delay it. The renewer tells Redis what it has changed. */
#include "worker/watchdog.h"

#include <math.h>
#include <stdio.h>

#include "core.h"
#include "os/thread.h"
#include "worker/crash.h"
#include "worker/signals.h"

#define TICK 0.015
#define PARK_AFTER 1.0    /* With nothing to watch for this long, it sleeps until there is. */
#define LONGEST_TICK 0.05 /* Without threads, a longer gap means that a handler has held the process. */
#define ABANDON_AFTER 0.3 /* A handler gets this long to obey an interruption. */

double watchdog_stopped_at(const claims *c) { return c->stopped_at > 0 ? c->stopped_at : signals_stopped_at(); }

void watchdog_set_busy(claims *c, double since) {
  c->busy_since = since;
  c->slow = false;
  if (c->watchdog_parked) pthread_cond_signal(&c->watchdog_wake);
}

void watchdog_note_time(claims *c, double now) {
  if (c->thread_count > 0) return;
  if (c->running > 1 && now - c->seen_at > LONGEST_TICK) c->held += now - c->seen_at - LONGEST_TICK;
  c->seen_at = now;
}

void watchdog_resume(claims *c, double now) {
  c->resumed_at = now;
  watchdog_set_busy(c, now);
}

void watchdog_yield(claims *c, slot *s, double now) {
  c->held += now - c->resumed_at;
  s->held_base += now - c->resumed_at;
  c->resumed_at = 0;
  watchdog_set_busy(c, 0);
}

/* Returns how long a slot's handler has run, without the time in which others have held the process. */
static double own_time(const claims *c, const slot *s, double now) {
  double held = c->held - s->held_base;
  if (c->resumed_at > 0 && s != c->current) held += now - c->resumed_at;
  return now - s->started - held;
}

/* Records the outcome of a slot's jobs without waiting for their handler. */
static void abandon(claims *c, slot *s) {
  char message[128];
  int size = snprintf(message, sizeof message, "0!:timeout: still running after %g s", s->timeout);
  text note = s->interruption == TIMED_OUT ? (text){message, (size_t)size} : (text){NULL, 0};
  char outcome = s->job_count > 1 ? OUTCOME_FAILED_TOGETHER : OUTCOME_ABANDONED;
  if (!note.data) outcome = OUTCOME_INTERRUPTED;
  for (partition_state *p = c->partitions; p < c->partitions + c->partition_count; p++)
    for (claim *each = p->claims; each; each = each->next)
      for (job_state *job = each->jobs; job < each->jobs + each->size; job++)
        if (job->slot == s) job_set_outcome(c, job, outcome, note);
  s->abandoned = c->news = true;
}

static void watch_slot(claims *c, slot *s, double now) {
  double stopped_at = watchdog_stopped_at(c);
  if (!s->interruption) {
    s->interrupted_at = now;
    if (s->timeout > 0 && own_time(c, s, now) >= s->timeout) s->interruption = TIMED_OUT;
    else if (stopped_at > 0 && now - stopped_at >= c->grace) s->interruption = SHUT_DOWN;
  }
  if (s->interruption && now - s->interrupted_at > ABANDON_AFTER) abandon(c, s);
  else if (s->interruption && s == c->current) signals_interrupt(c);
}

static void check(claims *c, double now) {
  if (c->crash == CRASH_SEEN) crash_record(c);
  for (slot *s = c->slots; s < c->slots + c->slot_count; s++)
    if (s->job && !s->abandoned) watch_slot(c, s, now);
  if (c->busy_since > 0 && !c->slow && now - c->busy_since > c->budget) {
    c->slow = c->news = true;
    claims_hand_back(c, NULL);
  }
  if (c->news) pthread_cond_signal(&c->renewer_wake);
}

void *watchdog_main(void *shared) {
  claims *c = shared;
  claims_lock(c);
  for (double active_at = 0; !c->closing;) {
    double now = monotonic();
    check(c, now);
    if (c->watchdog_parked || c->running > 0 || c->busy_since > 0) active_at = now;
    c->watchdog_parked = now - active_at > PARK_AFTER;
    condition_wait(&c->watchdog_wake, &c->lock, c->watchdog_parked ? INFINITY : now + TICK);
  }
  claims_unlock(c);
  return NULL;
}

/* claims:interrupted() -> the slots whose handlers have to end. Without threads, as in nginx, this is the watchdog. */
static int interrupted(lua_State *L) {
  claims *c = check_claims(L);
  double now = monotonic();
  claims_lock(c);
  watchdog_note_time(c, now);
  check(c, now);
  claims_unlock(c);
  lua_newtable(L);
  for (int i = 0, found = 0; i < c->slot_count; i++) {
    if (!c->slots[i].job || !c->slots[i].interruption) continue;
    lua_pushinteger(L, i + 1);
    lua_rawseti(L, -2, ++found);
  }
  return 1;
}

/* claims:retime(slot, timeout, used) -> the slot's timeout so far, and how much of that it had used: gives a running
 * handler another. One that has been interrupted keeps the timeout that it has passed. */
static int retime(lua_State *L) {
  claims *c = check_claims(L);
  slot *s = check_slot(L, c);
  double timeout = luaL_checknumber(L, 3);
  double used = luaL_checknumber(L, 4);
  claims_lock(c);
  double timeout_before = s->timeout;
  double used_before = own_time(c, s, monotonic());
  if (!s->interruption) {
    s->timeout = timeout;
    s->held_base += used - used_before;
  }
  claims_unlock(c);
  lua_pushnumber(L, timeout_before);
  lua_pushnumber(L, used_before);
  return 2;
}

/* claims:set_budget(seconds): how long users' code may keep the worker's thread before it counts as slow */
static int set_budget(lua_State *L) {
  claims *c = check_claims(L);
  double budget = luaL_checknumber(L, 2);
  claims_lock(c);
  c->budget = budget;
  claims_unlock(c);
  return 0;
}

/* claims:set_busy(boolean) -> whether the worker was slow: says whether its thread is about to run users' code */
static int set_busy(lua_State *L) {
  claims *c = check_claims(L);
  claims_lock(c);
  bool was_slow = c->slow;
  watchdog_set_busy(c, lua_toboolean(L, 2) ? monotonic() : 0);
  claims_unlock(c);
  lua_pushboolean(L, was_slow);
  return 1;
}

/* claims:stop() */
static int stop(lua_State *L) {
  claims *c = check_claims(L);
  claims_lock(c);
  if (watchdog_stopped_at(c) == 0) c->stopped_at = monotonic();
  claims_unlock(c);
  return 0;
}

/* claims:stopping() -> whether the worker has been told to stop */
static int stopping(lua_State *L) {
  lua_pushboolean(L, watchdog_stopped_at(check_claims(L)) > 0); /* Only this thread writes the time. */
  return 1;
}

void open_watchdog(lua_State *L) {
  static const luaL_Reg methods[] = {{"interrupted", interrupted},
                                     {"set_budget", set_budget},
                                     {"set_busy", set_busy},
                                     {"stop", stop},
                                     {"stopping", stopping},
                                     {"retime", retime},
                                     {NULL, NULL}};
  add_claims_methods(L, methods);
}
