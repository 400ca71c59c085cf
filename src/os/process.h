#ifndef JOBQ_OS_PROCESS_H
#define JOBQ_OS_PROCESS_H

#include <signal.h>

/* For a child between fork and exec: it gets this signal when its parent ends. */
void signal_at_parent_death(int number);
/* Takes one pending signal of a set that is blocked. Returns its number, or -1 if none came in time. */
int take_signal(const sigset_t *set, double seconds, siginfo_t *info);
/* How many processors this process may run on. */
long usable_cores(void);

#endif
