/* Starting another program so that it cannot outlive this process. */
#ifndef JOBQ_OS_PROGRAM_H
#define JOBQ_OS_PROGRAM_H

#include <sys/types.h>

/* While it is open, it ends a process group when this process ends, in whatever way. */
typedef struct {
  int ends[2];
  pid_t watcher;
} lifeline;

typedef struct {
  char **argv, **envp;
  const char *folder; /* NULL for this process's own */
  int streams[3];     /* its standard input, output and error */
} launch;

/* As pipe, and both ends are closed on exec. */
int open_pipe(int ends[2]);
/* Starts a program as the leader of a new process group, and returns 0 or an error's number. In either case the caller
 * closes the lifeline's ends, and waits for its watcher and for `pid` if those are set. */
int start_tied(const launch *what, lifeline *line, pid_t *pid);
/* Returns a descriptor that becomes readable when a child exits, or -1 if it has to be polled. */
int watch_exit(pid_t child);

#endif
