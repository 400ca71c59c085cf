/* The signals of a running worker: SIGTERM and SIGINT ask it to stop, and SIGURG interrupts its handler. */
#ifndef JOBQ_SIGNALS_H
#define JOBQ_SIGNALS_H

#include "worker/hold.h"

/* When the first stop signal came, or 0. */
double signals_stopped_at(void);
/* Makes `h` the hold whose handler this thread is running, and returns the one before. */
hold *signals_aim(hold *h);
void signals_forget(const hold *h);
void signals_interrupt(hold *h);

#endif
