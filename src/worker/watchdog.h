#ifndef JOBQ_WATCHDOG_H
#define JOBQ_WATCHDOG_H

#include "worker/claims.h"

void *watchdog_main(void *shared);

/* The following need the lock. */
/* Returns when the worker was told to stop, or 0. */
double watchdog_stopped_at(const claims *c);
/* Notes that the worker's thread begins to run users' code at a time, or with 0 that it has returned from that. */
void watchdog_set_busy(claims *c, double since);

/* The following need the lock. They keep one handler's time in the process from counting towards another's timeout. */
/* Called before and after a slot's thread runs. */
void watchdog_resume(claims *c, double now);
void watchdog_yield(claims *c, slot *s, double now);
/* Called whenever a job starts or ends. nginx does not say which thread it runs, so there only long gaps are left out.
 */
void watchdog_note_time(claims *c, double now);

#endif
