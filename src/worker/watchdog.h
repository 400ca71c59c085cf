#ifndef JOBQ_WATCHDOG_H
#define JOBQ_WATCHDOG_H

#include "worker/claims.h"

void *watchdog_main(void *shared);

/* The following need the lock. */
/* Returns when the worker was told to stop, or 0. */
double watchdog_stopped_at(const claims *c);
/* Notes that the worker's thread begins to run users' code at a time, or with 0 that it has returned from that. */
void watchdog_set_busy(claims *c, double since);

#endif
