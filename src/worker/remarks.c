#include "worker/remarks.h"

#include <stdlib.h>

#include "codec/scalar.h"
#include "core.h"
#include "os/clock.h"
#include "worker/status.h"

enum { MAX_IN_REPORT = 200 }; /* Remarks that go with an outcome are not held back by this. */

#define SLOW_STEP 0.035 /* Redis hears of a step once it has run for this long. */

struct remarks {
  char *step;
  size_t step_size;
  double step_since;
  bool is_step_news;
  int64_t sent_with; /* the last report that had them as they are now */
  size_t id_size;
  char id[];
};

void remarks_write(remarks_writer *w, job_state *job, int64_t claim_number, char outcome) {
  remarks *r = job->remarks;
  if (!r || is_success(outcome) || outcome == JOB_CONFIRMED) return;
  /* The two threads' syncs can cross, so an outcome always brings its step along. */
  bool is_due =
      outcome != JOB_STARTED || (r->is_step_news && w->now - r->step_since >= SLOW_STEP && w->count < MAX_IN_REPORT);
  if (!is_due) return;
  w->count++;
  r->sent_with = w->number;
  msgpack_pack_array(&w->out, 3);
  put_text(&w->out, (text){r->id, r->id_size});
  msgpack_pack_int64(&w->out, claim_number);
  put_text(&w->out, (text){r->step ? r->step : "", r->step_size});
}

void remarks_confirm(partition_state *p, int64_t number) {
  for (claim *each = p->claims; each; each = each->next)
    for (job_state *job = each->jobs; job < each->jobs + each->size; job++)
      if (job->remarks && job->remarks->sent_with == number) job->remarks->is_step_news = false;
}

void remarks_drop(claims *c, job_state *job) {
  free(job->note);
  c->note_bytes -= job->note_size;
  job->note = NULL;
  job->note_size = 0;
  if (job->remarks) free(job->remarks->step);
  free(job->remarks);
  job->remarks = NULL;
}

/* Returns a running job's remarks, or NULL if it has ended or there is no memory. It needs the lock. */
static remarks *remarks_of(job_state *job, text id) {
  if (!job || job->outcome != JOB_STARTED) return NULL;
  if (job->remarks) return job->remarks;
  job->remarks = calloc(1, sizeof(remarks) + id.size);
  if (!job->remarks) return NULL;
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
    r->sent_with = 0;
  }
  claims_unlock(c);
  return 0;
}

void open_remarks(lua_State *L) {
  static const luaL_Reg methods[] = {{"set_step", set_step}, {NULL, NULL}};
  add_claims_methods(L, methods);
}
