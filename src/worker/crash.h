/* A handler that ends its process, by os.exit or a fatal signal, is the only one on the CPU, and so is known. The
 * process lives on for a moment, in which the other threads charge that job and hand the others back. */
#ifndef JOBQ_CRASH_H
#define JOBQ_CRASH_H

#include "worker/claims.h"

/* Called on the worker's thread as the process ends, with the signal or 0. It is safe in a signal handler. */
void crash_await_report(claims *c, int signal);
/* Gives every job in hand its outcome, once the worker's thread waits in that function. It needs the lock. */
void crash_record(claims *c);

#endif
