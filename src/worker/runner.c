/* Runs the jobs of one claim: details to arguments, the handler, the outcome. A plain success never leaves C. */
#include "codec/details.h"
#include "codec/scalar.h"
#include "core.h"
#include "os/clock.h"
#include "worker/hold.h"
#include "worker/signals.h"

/* The stack of hold:run. */
enum {
  CLAIM = 2, /* {number, ids, details, clock} */
  CONTEXT,   /* the fields that follow */
  HANDLERS,
  FALLBACK,
  JOB_CLASS,
  QUEUE,
  JUDGE,
  DESCRIBE,
  IDS,
  DETAILS,
  KEY_ID,
  KEY_NAME,
  KEY_QUEUE,
  KEY_ATTEMPT,
  /* for each job */
  FIELDS,
  ARGS,
  JOB,
  FIRST_RESULT,
  SECOND_RESULT,
};

typedef struct {
  lua_State *L;
  hold *hold;
  claim *claim;
  double clock; /* Redis's time minus the monotonic clock */
  double now;
  bool judge_all;
  int ran;
} runner;

static const text NO_NOTE = {NULL, 0};

/* The message handler. Describing an error runs users' __tostring, so that is protected in turn. */
static int describe_error(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushvalue(L, 1);
  if (lua_pcall(L, 1, 1, 0) != 0) lua_settop(L, 1);
  return 1;
}

static void push_job(lua_State *L, int index, const details *d) {
  lua_createtable(L, 0, 4);
  lua_pushvalue(L, KEY_ID);
  lua_rawgeti(L, IDS, index + 1);
  lua_rawset(L, JOB);
  lua_pushvalue(L, KEY_NAME);
  push_text(L, d->name);
  lua_rawset(L, JOB);
  lua_pushvalue(L, KEY_QUEUE);
  lua_pushvalue(L, QUEUE);
  lua_rawset(L, JOB);
  lua_pushvalue(L, KEY_ATTEMPT);
  push_int64(L, d->failures + 1);
  lua_rawset(L, JOB);
  lua_pushvalue(L, JOB_CLASS);
  lua_setmetatable(L, JOB);
}

static void push_handler(lua_State *L) {
  lua_pushvalue(L, KEY_NAME);
  lua_rawget(L, JOB);
  lua_rawget(L, HANDLERS);
  if (!lua_isnil(L, -1)) return;
  lua_pop(L, 1);
  lua_pushvalue(L, FALLBACK);
}

static void mark(runner *r, int index, char outcome, text remark) {
  hold_lock(r->hold);
  claim_mark(r->claim, index, outcome, remark);
  hold_unlock(r->hold);
}

/* Asks Lua: judge(claim, position, job, how, first, second, keep, timeout) -> mark, note */
static void judge(runner *r, int index, const char *how, const details *d) {
  lua_State *L = r->L;
  lua_pushvalue(L, JUDGE);
  lua_pushvalue(L, CLAIM);
  lua_pushinteger(L, index + 1);
  lua_pushvalue(L, JOB);
  lua_pushstring(L, how);
  lua_pushvalue(L, FIRST_RESULT);
  lua_pushvalue(L, SECOND_RESULT);
  lua_pushboolean(L, d->keep_ms > 0);
  lua_pushnumber(L, (double)d->timeout_ms / 1000);
  lua_call(L, 8, 2);
  mark(r, index, *luaL_checkstring(L, -2), to_text(L, -1));
}

/* Starts the job, unless the batch is over. This comes before decoding, which for a large job can outlast the budget.
 */
static bool begin(runner *r, int index) {
  hold *h = r->hold;
  hold_lock(h);
  if (hold_stopped_at(h) > 0 || (index > 0 && r->now - h->working_since > BATCH_BUDGET)) hold_hand_back(h);
  bool start = r->claim->marks[index] == MARK_UNSTARTED;
  if (start) {
    r->claim->marks[index] = MARK_RUNNING;
    h->job.claim = r->claim;
    h->job.index = index;
    h->job.started = r->now;
    h->job.timeout = 0;
  }
  hold_unlock(h);
  return start;
}

static interruption end(runner *r, const details *d) {
  hold *h = r->hold;
  timings *t = &h->shards[r->claim->shard].timings;
  r->now = monotonic();
  hold_lock(h);
  interruption why = (interruption)h->interrupt;
  h->interrupt = UNINTERRUPTED;
  h->job.claim = NULL;
  h->job.abandoned = false;
  if (d->ready_us > 0) histogram_add(&t->wait, h->job.started + r->clock - (double)d->ready_us / 1e6);
  histogram_add(&t->run, r->now - h->job.started);
  hold_unlock(h);
  return why;
}

static bool is_plain_success(lua_State *L) {
  if (!lua_toboolean(L, FIRST_RESULT)) return lua_isnil(L, SECOND_RESULT);
  return !lua_istable(L, FIRST_RESULT) || !lua_getmetatable(L, FIRST_RESULT);
}

static void call_handler(runner *r, int index, const details *d) {
  lua_State *L = r->L;
  lua_Hook hook = lua_gethook(L);
  int hook_mask = lua_gethookmask(L);
  int hook_count = lua_gethookcount(L);
  push_handler(L);
  lua_pushvalue(L, ARGS);
  lua_pushvalue(L, JOB);
  hold *outer = signals_aim(r->hold);
  hold_lock(r->hold);
  r->hold->job.timeout = (double)d->timeout_ms / 1000;
  hold_unlock(r->hold);
  bool returned = lua_pcall(L, 2, 2, DESCRIBE) == 0;
  signals_aim(outer);
  interruption why = end(r, d);
  if (why) lua_sethook(L, hook, hook_mask, hook_count);
  lua_settop(L, SECOND_RESULT);
  r->ran++;

  if (why) judge(r, index, why == TIMED_OUT ? "timed out" : "shut down", d);
  else if (!returned) judge(r, index, "raised", d);
  else if (r->judge_all || d->keep_ms > 0 || !is_plain_success(L)) judge(r, index, "returned", d);
  else mark(r, index, MARK_DONE, NO_NOTE);
}

/* Returns false when the rest of the claim is not to be started. */
static bool run_job(runner *r, int index) {
  lua_State *L = r->L;
  details d;
  if (!begin(r, index)) return false;
  lua_settop(L, FIELDS - 1);
  lua_rawgeti(L, DETAILS, index + 1);
  bool whole = details_push(L, FIELDS, &d);
  push_job(L, index, &d);
  if (!whole) {
    end(r, &d);
    lua_pushvalue(L, ARGS); /* what is wrong */
    lua_pushvalue(L, FIELDS);
    judge(r, index, "unreadable", &d);
    return true;
  }
  call_handler(r, index, &d);
  return true;
}

static double claim_number(lua_State *L, const char *name) {
  lua_getfield(L, CLAIM, name);
  double number = luaL_checknumber(L, -1);
  lua_pop(L, 1);
  return number;
}

static void lay_out_stack(lua_State *L) {
  static const char *const CONTEXT_FIELDS[] = {"handlers", "fallback", "job_class", "queue", "judge", "describe"};
  static const char *const JOB_KEYS[] = {"id", "name", "queue", "attempt"};
  lua_settop(L, CONTEXT);
  luaL_checkstack(L, SECOND_RESULT + LUA_MINSTACK, NULL);
  for (int slot = HANDLERS; slot <= DESCRIBE; slot++) lua_getfield(L, CONTEXT, CONTEXT_FIELDS[slot - HANDLERS]);
  lua_pushcclosure(L, describe_error, 1);
  lua_getfield(L, CLAIM, "ids");
  lua_getfield(L, CLAIM, "details");
  for (int slot = KEY_ID; slot <= KEY_ATTEMPT; slot++) lua_pushstring(L, JOB_KEYS[slot - KEY_ID]);
}

/* hold:run(claim, context) -> handlers called, whether the claim was run to its end, seconds taken */
static int hold_run(lua_State *L) {
  hold *h = check_hold(L);
  runner r = {.L = L, .hold = h, .clock = claim_number(L, "clock")};
  int64_t number = (int64_t)claim_number(L, "number");
  lua_getfield(L, CONTEXT, "judge_all");
  r.judge_all = lua_toboolean(L, -1);
  lay_out_stack(L);

  hold_lock(h);
  r.claim = hold_find(h, number);
  h->runner = L;
  hold_set_working(h, true);
  double started = r.now = h->working_since;
  hold_unlock(h);
  int index = 0;
  while (r.claim && index < r.claim->size && run_job(&r, index)) index++;
  hold_lock(h);
  bool whole = r.claim && index == r.claim->size && !h->slow;
  hold_set_working(h, false);
  hold_unlock(h);

  lua_pushinteger(L, r.ran);
  lua_pushboolean(L, whole);
  lua_pushnumber(L, r.now - started);
  return 3;
}

void open_runner(lua_State *L) {
  static const luaL_Reg methods[] = {{"run", hold_run}, {NULL, NULL}};
  add_hold_methods(L, methods);
}
