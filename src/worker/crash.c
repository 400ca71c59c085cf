#include "worker/crash.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "core.h"
#include "os/clock.h"

#define PATIENCE 1.0 /* The process may be too damaged to say anything, or Redis may be silent. */

void crash_await_report(claims *c, int signal) {
  if (!c || !c->current || c->thread_count == 0 || c->crash != NO_CRASH || c->owner != getpid()) return;
  c->crash_signal = signal;
  c->crash = CRASH_SEEN;
  double deadline = monotonic() + PATIENCE;
  while (c->crash != CRASH_REPORTED && monotonic() < deadline) nanosleep(&(struct timespec){0, 1000000}, NULL);
}

/* Writes a note for transitions/suspicion.lua. Of a batch it is not known which job is the cause. */
static text blame(const claims *c, char *note, size_t size) {
  int length = 0;
  if (c->current->job_count > 1) length = snprintf(note, size, "?%d", c->current->job_count);
  else if (c->crash_signal)
    length = snprintf(note, size, "gits handler crashed the worker, by signal %d", c->crash_signal);
  else length = snprintf(note, size, "gits handler made the worker exit");
  return (text){note, (size_t)length};
}

void crash_record(claims *c) {
  char note[64];
  text guilty = blame(c, note, sizeof note);
  claims_hand_back(c, NULL);
  for (partition_state *p = c->partitions; p < c->partitions + c->partition_count; p++)
    for (claim *each = p->claims; each; each = each->next)
      for (job_state *job = each->jobs; job < each->jobs + each->size; job++)
        job_set_outcome(c, job, OUTCOME_CRASHED, job->slot == c->current ? guilty : LITERAL("i"));
  c->crash = CRASH_RECORDED;
  c->news = true;
}

/* claims:end_crash(): lets the process end */
static int end_crash(lua_State *L) {
  check_claims(L)->crash = CRASH_REPORTED;
  return 0;
}

void open_crash(lua_State *L) {
  static const luaL_Reg methods[] = {{"end_crash", end_crash}, {NULL, NULL}};
  add_claims_methods(L, methods);
}
