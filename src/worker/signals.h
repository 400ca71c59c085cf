/* The signals of a running worker: SIGTERM, SIGINT and SIGQUIT ask it to stop, and SIGURG interrupts its handler.
 * A fatal signal or an exit goes to worker/crash.h first. */
#ifndef JOBQ_SIGNALS_H
#define JOBQ_SIGNALS_H

#include "worker/claims.h"

/* When the first stop signal came, or 0. */
double signals_stopped_at(void);
/* Names the claims whose handler this thread is running, and returns those before. */
claims *signals_aim(claims *c);
void signals_forget(const claims *c);
void signals_interrupt(claims *c);

#endif
