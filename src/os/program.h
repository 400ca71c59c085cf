/* Starting another program so that it cannot outlive this process. */
#ifndef JOBQ_OS_PROGRAM_H
#define JOBQ_OS_PROGRAM_H

#include <spawn.h>
#include <sys/types.h>

/* While it is open, it ends a process group when this process ends, in whatever way. */
typedef struct {
  int ends[2];
  pid_t watcher;
} lifeline;

/* As pipe, and both ends are closed on exec. */
int open_pipe(int ends[2]);
/* Has a program start in a folder, unless that is NULL, and with no descriptor above 2. Returns 0 or an error's number.
 */
int confine(posix_spawn_file_actions_t *actions, const char *folder);
/* The caller closes the ends, and waits for the watcher if there is one. Returns 0 or an error's number. */
int tie_lifeline(lifeline *line, pid_t group);
/* Returns a descriptor that becomes readable when a child exits, or -1 if it has to be polled. */
int watch_exit(pid_t child);

#endif
