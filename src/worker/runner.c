/* The work for each job: starting it in a slot, calling its handler, and recording its outcome. */
#include "codec/details.h"
#include "codec/scalar.h"
#include "core.h"
#include "os/clock.h"
#include "worker/remarks.h"
#include "worker/signals.h"
#include "worker/status.h"
#include "worker/watchdog.h"

enum { MAX_UNREPORTED_BYTES = 8 << 20 };

static const char *const INTERRUPTIONS[] = {[TIMED_OUT] = "timeout", [SHUT_DOWN] = "shutdown"};

static double number_field(lua_State *L, int table, const char *name) {
  lua_getfield(L, table, name);
  double number = lua_tonumber(L, -1);
  lua_pop(L, 1);
  return number;
}

static void set_integer(lua_State *L, const char *name, int64_t value) {
  push_int64(L, value);
  lua_setfield(L, -2, name);
}

/* The stack of claims:start. */
enum { CLAIM = 3, IDS, DETAILS, ID, FIELDS, ARGS };

static void push_job(lua_State *L, const claim *from, int position, const details *d) {
  lua_createtable(L, 0, 8);
  lua_pushvalue(L, ID);
  lua_setfield(L, -2, "id");
  push_text(L, d->name);
  lua_setfield(L, -2, "name");
  lua_getfield(L, CLAIM, "queue");
  lua_setfield(L, -2, "queue");
  set_integer(L, "attempt", d->failures + 1);
  set_integer(L, "_claim", from->number);
  set_integer(L, "_position", position);
  lua_pushvalue(L, FIELDS);
  lua_setfield(L, -2, "_details");
  lua_getfield(L, CLAIM, "job_class");
  lua_setmetatable(L, -2);
}

static void occupy(claims *c, slot *s, double now) {
  watchdog_note_time(c, now);
  s->held_base = c->held;
  status_count_running(c, 1, now);
  if (c->watchdog_parked) pthread_cond_signal(&c->watchdog_wake);
}

/* Puts a claim's next job in a slot, and returns its position, or 0. This comes before decoding, which for a large job
 * can take longer than the budget: the job would then be handed back every time. */
static int take_job(claims *c, slot *s, partition_state *p, claim *from, double start_by) {
  double now = monotonic();
  claims_lock(c);
  bool over_budget = from->next_job > 0 && c->busy_since > 0 && now - c->busy_since > c->budget;
  if (watchdog_stopped_at(c) > 0 || over_budget) claims_hand_back(c, NULL);
  else if (now > start_by) claims_hand_back(c, p);
  job_state *job = from->next_job < from->size ? &from->jobs[from->next_job] : NULL;
  if (job && job->outcome == JOB_UNSTARTED) {
    *job = (job_state){.outcome = JOB_STARTED, .result = job->result, .in_use = true, .slot = s};
    *s = (slot){.job = job, .partition = (int)(p - c->partitions), .job_count = 1, .started = now};
    from->next_job++;
    occupy(c, s, now);
  }
  claims_unlock(c);
  return s->job ? from->next_job : 0;
}

/* claims:start(slot, claim) -> job | job, problem | job, nil, suspects | false if outcomes have to be reported first |
 * nothing if the claim has no job left to start */
static int start(lua_State *L) {
  claims *c = check_claims(L);
  slot *s = check_slot(L, c);
  partition_state *p = NULL;
  claim *from = to_claim(L, c, CLAIM, &p);
  luaL_argcheck(L, !s->job, 2, "the slot is in use");
  if (c->note_bytes > MAX_UNREPORTED_BYTES) {
    lua_pushboolean(L, false);
    return 1;
  }
  int position = from ? take_job(c, s, p, from, number_field(L, CLAIM, "start_by")) : 0;
  if (!position) return 0;

  details d;
  lua_settop(L, CLAIM);
  lua_getfield(L, CLAIM, "ids");
  lua_getfield(L, CLAIM, "details");
  lua_rawgeti(L, IDS, position);
  lua_rawgeti(L, DETAILS, position);
  bool whole = details_push(L, lua_isstring(L, FIELDS) ? to_text(L, FIELDS) : LITERAL(""), &d);
  double ready_at = (double)d.ready_us / 1e6 - number_field(L, CLAIM, "clock");
  text id = to_text(L, ID);
  claims_lock(c);
  s->id = id;
  s->name = d.name;
  s->timeout = (double)d.timeout_ms / 1000;
  s->keep = d.keep_ms > 0;
  s->batch_limit = d.batch_limit < INT32_MAX ? (int)d.batch_limit : 0;
  s->has_checkpoints = d.checkpoints.data;
  s->has_parent = d.parent.data;
  s->has_tags = d.tags.data;
  if (d.ready_us > 0) histogram_add(&p->timings.wait, s->started - ready_at);
  claims_unlock(c);

  push_job(L, from, position, &d);
  lua_pushvalue(L, ARGS);
  if (!whole) return 2;
  lua_setfield(L, -2, "args");
  if (d.suspects < 0) return 1;
  lua_pushnil(L);
  push_int64(L, d.suspects);
  return 3;
}

/* Describing an error runs users' __tostring, so the message handler is protected in turn. */
static int describe_error(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushvalue(L, 1);
  if (lua_pcall(L, 1, 1, 0) != 0) lua_settop(L, 1);
  return 1;
}

/* core.protect(message_handler) -> a message handler that cannot fail */
static int protect(lua_State *L) {
  lua_settop(L, 1);
  lua_pushcclosure(L, describe_error, 1);
  return 1;
}

/* claims:call(slot, message_handler, fn, ...) -> as xpcall. The watchdog can interrupt the call.
 * claims:call(slot, thread, fn, ...) is for a function that resumes the thread in which a slot runs its handlers. */
static int call(lua_State *L) {
  enum { MESSAGE_HANDLER = 3, FUNCTION };
  claims *c = check_claims(L);
  slot *s = check_slot(L, c);
  lua_Hook hook = lua_gethook(L);
  int hook_mask = lua_gethookmask(L);
  int hook_count = lua_gethookcount(L);
  lua_State *thread = lua_tothread(L, MESSAGE_HANDLER);
  claims *outer = signals_aim(c);
  claims_lock(c);
  c->current_thread = thread ? thread : L;
  c->current = s;
  if (thread) watchdog_resume(c, monotonic());
  claims_unlock(c);
  bool returned = lua_pcall(L, lua_gettop(L) - FUNCTION, LUA_MULTRET, thread ? 0 : MESSAGE_HANDLER) == 0;
  claims_lock(c);
  c->current = NULL;
  if (thread) watchdog_yield(c, s, monotonic());
  claims_unlock(c);
  signals_aim(outer);
  if (lua_gethook(L) != hook) lua_sethook(L, hook, hook_mask, hook_count);
  lua_pushboolean(L, returned);
  lua_replace(L, MESSAGE_HANDLER);
  return lua_gettop(L) - MESSAGE_HANDLER + 1;
}

static bool is_bare_success(lua_State *L, int first) {
  if (!lua_toboolean(L, first)) return lua_isnoneornil(L, first + 1);
  return !lua_istable(L, first) || !lua_getmetatable(L, first);
}

static void release_job(claims *c, job_state *job, char outcome, text note) {
  job_set_outcome(c, job, outcome, note);
  if (job->outcome == OUTCOME_DONE || job->outcome == OUTCOME_DONE_WITH_TIES) remarks_forget(job);
  job->in_use = false;
  job->slot = NULL;
}

/* Frees a slot, and returns what it was. It needs the lock. */
static slot vacate(claims *c, slot *s, double now) {
  slot was = *s;
  watchdog_note_time(c, now);
  s->job->slot = NULL;
  s->job = NULL;
  s->interruption = UNINTERRUPTED;
  s->abandoned = false;
  status_count_running(c, -1, now);
  return was;
}

static void set_flag(lua_State *L, const char *name, bool value) {
  lua_pushboolean(L, value);
  lua_setfield(L, -2, name);
}

/* Pushes a jobq.Run. */
static int push_run(lua_State *L, const slot *was) {
  lua_createtable(L, 0, 4);
  set_flag(L, "keep", was->keep);
  if (was->batch_limit > 0) set_integer(L, "batch_limit", was->batch_limit);
  if (was->abandoned && was->job_count == 1) set_flag(L, "abandoned", true);
  if (was->has_checkpoints) set_flag(L, "has_checkpoints", true);
  if (was->has_parent) set_flag(L, "has_parent", true);
  if (was->has_tags) set_flag(L, "has_tags", true);
  lua_pushnumber(L, was->timeout);
  lua_setfield(L, -2, "timeout");
  lua_pushstring(L, INTERRUPTIONS[was->interruption]);
  lua_setfield(L, -2, "interruption");
  return 1;
}

/* claims:finish(slot, may_record, first, second) -> run | nothing: frees the slot after a handler. If it may, it
 * records a success that leaves no record and concerns no workflow, and returns nothing. Any other outcome is left to
 * claims:record. */
static int finish(lua_State *L) {
  claims *c = check_claims(L);
  slot *s = check_slot(L, c);
  luaL_argcheck(L, s->job, 2, "the slot is free");
  bool done = lua_toboolean(L, 3) && !(s->keep || s->has_checkpoints || s->has_parent) && is_bare_success(L, 4);
  double now = monotonic();
  partition_state *p = &c->partitions[s->partition];
  claims_lock(c);
  slot was = vacate(c, s, now);
  done = done && !was.interruption && was.job->outcome == JOB_STARTED;
  if (done) release_job(c, was.job, was.has_tags ? OUTCOME_DONE_WITH_TIES : OUTCOME_DONE, (text){NULL, 0});
  for (int i = 0; i < was.job_count; i++) histogram_add(&p->timings.run, now - was.started);
  timings_count(&p->timings, was.name, (name_count){was.job_count, 0, (now - was.started) * was.job_count});
  claims_unlock(c);
  p->finished += was.job_count;
  p->seconds += now - was.started;
  return done ? 0 : push_run(L, &was);
}

/* claims:suspend(slot) -> run: frees the slot of a job whose handler has not been called */
static int suspend(lua_State *L) {
  claims *c = check_claims(L);
  slot *s = check_slot(L, c);
  luaL_argcheck(L, s->job, 2, "the slot is free");
  claims_lock(c);
  slot was = vacate(c, s, monotonic());
  claims_unlock(c);
  was.interruption = UNINTERRUPTED;
  return push_run(L, &was);
}

/* claims:join(slot, claim, position, id, name, timeout) -> whether it is still to run: adds a suspended job to
 * the batch in a slot. The caller keeps the two strings alive. */
static int join(lua_State *L) {
  claims *c = check_claims(L);
  slot *s = check_slot(L, c);
  partition_state *p = NULL;
  claim *owner = to_claim(L, c, 3, &p);
  lua_Integer position = luaL_checkinteger(L, 4);
  luaL_argcheck(L, owner && position >= 1 && position <= owner->size, 4, "no such job");
  job_state *job = &owner->jobs[position - 1];
  slot first = {job, check_text(L, 5), check_text(L, 6), (int)(p - c->partitions), .started = monotonic()};
  double timeout = luaL_checknumber(L, 7);
  claims_lock(c);
  bool joins = job->outcome == JOB_STARTED && job->result == RESULT_OPEN;
  if (joins && !s->job) {
    *s = first;
    occupy(c, s, s->started);
  }
  if (joins) {
    job->slot = s;
    s->job_count++;
    if (timeout > 0 && (s->timeout <= 0 || timeout < s->timeout)) s->timeout = timeout;
  }
  claims_unlock(c);
  lua_pushboolean(L, joins);
  return 1;
}

/* claims:record(claim, position, outcome, note?) */
static int record(lua_State *L) {
  claims *c = check_claims(L);
  claim *owner = NULL;
  job_state *job = to_job(L, c, &owner);
  char outcome = *luaL_checkstring(L, 4);
  text note = to_text(L, 5);
  luaL_argcheck(L, job, 3, "no such job");
  claims_lock(c);
  release_job(c, job, outcome, note);
  owner->changed = owner->changed || job->outcome == JOB_CONFIRMED;
  claims_unlock(c);
  return 0;
}

/* claims:count_failure(partition, name) */
static int count_failure(lua_State *L) {
  claims *c = check_claims(L);
  partition_state *p = check_partition(L, c, 2);
  text name = check_text(L, 3);
  claims_lock(c);
  timings_count(&p->timings, name, (name_count){.failures = 1});
  claims_unlock(c);
  return 0;
}

/* claims:cancelled(claim, position) -> whether the job is running, and its outcome would be discarded */
static int cancelled(lua_State *L) {
  claims *c = check_claims(L);
  const job_state *job = to_job(L, c, NULL);
  claims_lock(c);
  bool discarded = job && job->in_use && (job->result != RESULT_OPEN || (job->slot && job->slot->interruption));
  claims_unlock(c);
  lua_pushboolean(L, discarded);
  return 1;
}

/* claims:slot_of(claim, position) -> the slot in which the job is running | nothing */
static int slot_of(lua_State *L) {
  claims *c = check_claims(L);
  const job_state *job = to_job(L, c, NULL);
  if (!job || !job->slot) return 0; /* Only this thread writes it. */
  lua_pushinteger(L, job->slot - c->slots + 1);
  return 1;
}

/* claims:usage(partition) -> the jobs finished since the last call, and the seconds that they took */
static int usage(lua_State *L) {
  partition_state *p = check_partition(L, check_claims(L), 2);
  lua_pushinteger(L, p->finished);
  lua_pushnumber(L, p->seconds);
  p->finished = 0;
  p->seconds = 0;
  return 2;
}

void open_runner(lua_State *L) {
  static const luaL_Reg methods[] = {{"suspend", suspend},
                                     {"join", join},
                                     {"start", start},
                                     {"call", call},
                                     {"finish", finish},
                                     {"record", record},
                                     {"cancelled", cancelled},
                                     {"usage", usage},
                                     {"slot_of", slot_of},
                                     {"count_failure", count_failure},
                                     {NULL, NULL}};
  static const luaL_Reg functions[] = {{"protect", protect}, {NULL, NULL}};
  add_claims_methods(L, methods);
  add_functions(L, functions);
}
