#ifndef JOBQ_OS_PROCESS_H
#define JOBQ_OS_PROCESS_H

#include <signal.h>
#include <sys/types.h>

/* As fork, but the child gets this signal when its parent ends. */
pid_t fork_child(int death_signal);
/* Takes one pending signal of a set that is blocked. Returns its number, or -1 if none came in time. */
int take_signal(const sigset_t *set, double seconds, siginfo_t *info);
/* Only in the POSIX way: a wait in take_signal then ends with SIGIO while this descriptor has input. */
void signal_input(int fd);
/* How many processors this process may run on. */
long usable_cores(void);

#endif
