#include "worker/remarks.h"

#include <stdlib.h>

#include "codec/scalar.h"
#include "core.h"
#include "os/clock.h"
#include "worker/log_lines.h"
#include "worker/status.h"

/* Remarks that go with an outcome are not held back by these. */
enum { MAX_IN_REPORT = 200, MAX_BYTES_IN_REPORT = 512 << 10 };

#define SLOW_STEP 0.035   /* Redis hears of a step once it has run for this long. */
#define LOG_INTERVAL 0.15 /* It hears of a running job's lines at most this often. */

struct remarks {
  char *step;
  size_t step_size;
  double step_since;
  bool is_step_news;
  int64_t step_sent_with; /* the last report that had the step as it is now */
  log_lines log;
  double log_sent_at;
  int64_t log_sent_with, log_sent_through; /* the last report that had lines, and the number of its last */
  size_t id_size;
  char id[];
};

void remarks_write(remarks_writer *w, job_state *job, int64_t claim_number, char outcome) {
  remarks *r = job->remarks;
  if (!r || outcome == JOB_CONFIRMED) return;
  bool has_room = w->count < MAX_IN_REPORT && w->log_bytes < MAX_BYTES_IN_REPORT;
  /* The two threads' syncs can cross, so an outcome always brings its step along. */
  bool has_step = outcome == JOB_STARTED ? has_room && r->is_step_news && w->now - r->step_since >= SLOW_STEP
                                         : r->step_since > 0 && !is_success(outcome);
  bool has_lines =
      r->log.count > 0 && (outcome != JOB_STARTED || (has_room && w->now - r->log_sent_at >= LOG_INTERVAL));
  if (!has_step && !has_lines) return;
  w->count++;
  msgpack_pack_array(&w->out, has_lines ? 6 : 3);
  put_text(&w->out, (text){r->id, r->id_size});
  msgpack_pack_int64(&w->out, claim_number);
  if (has_step) put_text(&w->out, (text){r->step ? r->step : "", r->step_size});
  else msgpack_pack_false(&w->out);
  if (has_step) r->step_sent_with = w->number;
  if (!has_lines) return;
  put_text(&w->out, log_lines_text(&r->log));
  msgpack_pack_int(&w->out, r->log.count);
  msgpack_pack_int64(&w->out, r->log.last);
  w->log_bytes += log_lines_text(&r->log).size;
  r->log_sent_at = w->now;
  r->log_sent_with = w->number;
  r->log_sent_through = r->log.last;
}

void remarks_confirm(partition_state *p, int64_t number) {
  for (claim *each = p->claims; each; each = each->next) {
    for (job_state *job = each->jobs; job < each->jobs + each->size; job++) {
      remarks *r = job->remarks;
      if (r && r->step_sent_with == number) r->is_step_news = false;
      if (r && r->log_sent_with == number) log_lines_confirm(&r->log, r->log_sent_through);
    }
  }
}

void remarks_drop(claims *c, job_state *job) {
  free(job->note);
  c->note_bytes -= job->note_size;
  job->note = NULL;
  job->note_size = 0;
  remarks_forget(job);
}

void remarks_forget(job_state *job) {
  if (!job->remarks) return;
  free(job->remarks->step);
  free(job->remarks->log.data);
  free(job->remarks);
  job->remarks = NULL;
}

/* Returns a running job's remarks, or NULL if it has ended or there is no memory. It needs the lock. */
static remarks *remarks_of(job_state *job, text id) {
  if (!job || job->outcome != JOB_STARTED) return NULL;
  if (job->remarks) return job->remarks;
  job->remarks = calloc(1, sizeof(remarks) + id.size);
  if (!job->remarks) return NULL;
  job->remarks->log_sent_at = monotonic();
  job->remarks->id_size = id.size;
  memcpy(job->remarks->id, id.data, id.size);
  return job->remarks;
}

/* claims:set_step(claim, position, id, step): the step is "" outside any */
static int set_step(lua_State *L) {
  claims *c = check_claims(L);
  job_state *job = to_job(L, c, NULL);
  text id = check_text(L, 4);
  text step = check_text(L, 5);
  char *copy = step.size > 0 ? malloc(step.size) : NULL;
  if (copy) memcpy(copy, step.data, step.size);
  claims_lock(c);
  remarks *r = remarks_of(job, id);
  free(r ? r->step : copy);
  if (r) {
    r->step = copy;
    r->step_size = copy ? step.size : 0;
    r->step_since = monotonic();
    r->is_step_news = true;
    r->step_sent_with = 0;
  }
  claims_unlock(c);
  return 0;
}

/* claims:log(claim, position, id, attempt, message) */
static int log_line(lua_State *L) {
  claims *c = check_claims(L);
  job_state *job = to_job(L, c, NULL);
  text id = check_text(L, 4);
  uint32_t attempt = (uint32_t)luaL_checkinteger(L, 5);
  text message = check_text(L, 6);
  lua_getfield(L, 2, "clock");
  int64_t microseconds = (int64_t)((monotonic() + lua_tonumber(L, -1)) * 1e6);
  claims_lock(c);
  remarks *r = remarks_of(job, id);
  if (r) log_lines_add(&r->log, microseconds, attempt, message);
  claims_unlock(c);
  return 0;
}

void open_remarks(lua_State *L) {
  static const luaL_Reg methods[] = {{"set_step", set_step}, {"log", log_line}, {NULL, NULL}};
  add_claims_methods(L, methods);
}
