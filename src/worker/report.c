/* The core's side of a sync: the report that goes to Redis, and the results that come back. */
#include <stdlib.h>

#include "codec/scalar.h"
#include "core.h"
#include "os/clock.h"
#include "worker/remarks.h"
#include "worker/status.h"

/* A report takes outcomes up to this weight, and no further note once it has that many bytes. The rest waits. */
enum { MAX_WEIGHT = 3000, MAX_NOTE_BYTES = 8 << 20, KEPT_BYTES = 128 << 10 };

#define TIMINGS_INTERVAL 1 /* The histograms go out this often. */

typedef struct {
  msgpack_packer out;
  int weight;
  size_t note_bytes;
  remarks_writer remarks;
} writer;

/* Returns about how long Redis takes over an outcome, compared with a bare success. */
static int weight_of(char outcome) {
  if (outcome == OUTCOME_DONE) return 1;
  return is_success(outcome) ? 3 : 6;
}

/* Jobs that are handed back go to the front, so the last ones are reported first, and all keep their order.
 * Writes three values: the number, a letter for each job, and the notes by position or false. */
static void put_claim(writer *w, claim *each) {
  char letters[MAX_CLAIM_JOBS];
  size_t notes = 0;
  for (int i = each->size - 1; i >= 0; i--) {
    job_state *job = &each->jobs[i];
    bool waits =
        has_outcome(job) && (w->weight >= MAX_WEIGHT || w->note_bytes + w->remarks.log_bytes >= MAX_NOTE_BYTES);
    w->weight += has_outcome(job) ? weight_of(job->outcome) : 0;
    letters[i] = (char)(waits ? JOB_STARTED : job->outcome);
    notes += !waits && job->note;
    w->note_bytes += job->note_size;
    remarks_write(&w->remarks, job, each->number, letters[i]);
  }
  msgpack_pack_int64(&w->out, each->number);
  put_text(&w->out, (text){letters, (size_t)each->size});
  if (notes > 0) msgpack_pack_map(&w->out, notes);
  else msgpack_pack_false(&w->out);
  for (int i = 0; notes > 0 && i < each->size; i++) {
    if (!each->jobs[i].note || letters[i] == JOB_STARTED) continue;
    msgpack_pack_int(&w->out, i + 1);
    put_text(&w->out, (text){each->jobs[i].note, each->jobs[i].note_size});
  }
}

/* claims:report(partition, "last"?) -> bytes: MessagePack values, which are the highest claim number accounted for, the
 * increments of the histograms or false, and then the claims, newest first. Also returns the status or false, and
 * if there are remarks, those and the number with which to confirm them. */
static int report(lua_State *L) {
  claims_handle *handle = check_handle(L);
  claims *c = handle->claims;
  partition_state *p = check_partition(L, c, 2);
  double now = monotonic();
  writer w = {.remarks.now = now};
  handle->report.size = handle->remarks.size = 0;
  msgpack_packer_init(&w.remarks.out, &handle->remarks, msgpack_sbuffer_write);
  msgpack_packer_init(&w.out, &handle->report, msgpack_sbuffer_write);

  claims_lock(c);
  w.remarks.number = ++c->last_report;
  msgpack_pack_int64(&w.out, p->accounted);
  bool with_timings = lua_toboolean(L, 3) || now - p->timings_sent_at >= TIMINGS_INTERVAL;
  if (with_timings) timings_take(&p->timings, &w.out);
  else msgpack_pack_false(&w.out);
  if (with_timings) p->timings_sent_at = now;
  for (claim *each = p->claims; each; each = each->next) put_claim(&w, each);
  size_t report_size = handle->report.size;
  bool has_status = status_write(&w.out, c, p, now);
  claims_unlock(c);

  lua_pushlstring(L, handle->report.data, report_size);
  if (has_status) lua_pushlstring(L, handle->report.data + report_size, handle->report.size - report_size);
  else lua_pushboolean(L, false);
  if (handle->report.alloc > KEPT_BYTES) free(msgpack_sbuffer_release(&handle->report));
  if (w.remarks.count == 0) return 2;
  lua_pushlstring(L, handle->remarks.data, handle->remarks.size);
  push_int64(L, w.remarks.number);
  if (handle->remarks.alloc > KEPT_BYTES) free(msgpack_sbuffer_release(&handle->remarks));
  return 4;
}

static void confirm_claim(claims *c, claim *each, text results) {
  for (int i = 0; i < each->size; i++) {
    job_state *job = &each->jobs[i];
    char result = (char)((size_t)i < results.size ? results.data[i] : RESULT_STALE);
    /* The two threads' replies can cross. One that finds the claim gone must not hide an earlier one's results. */
    bool is_final = result != RESULT_OPEN && result != RESULT_CANCELLING;
    if (result == RESULT_OPEN || (job->outcome == JOB_CONFIRMED && !(job->result == RESULT_STALE && is_final)))
      continue;
    job->result = result;
    if (!is_final) continue;
    job->outcome = JOB_CONFIRMED;
    remarks_drop(c, job);
    each->changed = true;
  }
}

/* claims:confirm(partition, results, due, remarks?): takes in a sync's results by claim number, the time of the next
 * sync, and the number of the remarks that it had */
static int confirm(lua_State *L) {
  claims *c = check_claims(L);
  partition_state *p = check_partition(L, c, 2);
  double due = luaL_checknumber(L, 4);
  lua_Integer remarks_number = luaL_optinteger(L, 5, 0);
  luaL_checktype(L, 3, LUA_TTABLE);
  claims_lock(c);
  if (remarks_number) remarks_confirm(p, remarks_number);
  for (claim *each = p->claims; each; each = each->next) {
    lua_pushnumber(L, (lua_Number)each->number);
    lua_rawget(L, 3);
    if (lua_type(L, -1) == LUA_TSTRING) confirm_claim(c, each, to_text(L, -1));
    lua_pop(L, 1);
  }
  p->synced_at = monotonic();
  p->due = due;
  claims_unlock(c);
  return 0;
}

/* claims:last_sync(partition) -> when either thread last had a reply there, and when the next sync is due */
static int last_sync(lua_State *L) {
  claims *c = check_claims(L);
  const partition_state *p = check_partition(L, c, 2);
  claims_lock(c);
  lua_pushnumber(L, p->synced_at);
  lua_pushnumber(L, p->due);
  claims_unlock(c);
  return 2;
}

/* claims:collect(partition) -> number, results, complete | nothing: gives a claim that has new results, and forgets it
 * if it is complete */
static int collect(lua_State *L) {
  claims *c = check_claims(L);
  claim **link = &check_partition(L, c, 2)->claims;
  char results[MAX_CLAIM_JOBS];
  bool complete = true;
  claims_lock(c);
  while (*link && !(*link)->changed) link = &(*link)->next;
  claim *found = *link;
  for (int i = 0; found && i < found->size; i++) {
    bool confirmed = found->jobs[i].outcome == JOB_CONFIRMED && !found->jobs[i].in_use;
    results[i] = (char)(confirmed ? found->jobs[i].result : RESULT_OPEN);
    complete = complete && confirmed;
  }
  if (found) found->changed = false;
  if (found && complete) *link = found->next;
  claims_unlock(c);
  if (!found) return 0;
  size_t size = (size_t)found->size;
  push_int64(L, found->number);
  if (complete) free(found);
  lua_pushlstring(L, results, size);
  lua_pushboolean(L, complete);
  return 3;
}

void open_report(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"report", report}, {"confirm", confirm}, {"last_sync", last_sync}, {"collect", collect}, {NULL, NULL}};
  add_claims_methods(L, methods);
}
