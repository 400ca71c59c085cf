#include "os/program.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "os/platform.h"

#ifdef JOBQ_POSIX

/* POSIX has had this since 2024, without the suffix. Every C library has it under this name. */
int posix_spawn_file_actions_addchdir_np(posix_spawn_file_actions_t *actions, const char *folder);

int open_pipe(int ends[2]) {
  if (pipe(ends) != 0) return -1;
  for (int i = 0; i < 2; i++) fcntl(ends[i], F_SETFD, FD_CLOEXEC);
  return 0;
}

/* A shell in the group reads a pipe that only this process could write to. */
int tie_lifeline(lifeline *line, pid_t group) {
  char *argv[] = {"sh", "-c", "read -r _; kill -s KILL 0", NULL};
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  if (open_pipe(line->ends) != 0) return errno;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, line->ends[0], STDIN_FILENO);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setpgroup(&attributes, group);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  int problem = posix_spawn(&line->watcher, "/bin/sh", &actions, &attributes, argv, (char *[]){NULL});
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return problem;
}

int watch_exit(pid_t child) {
  (void)child;
  return -1;
}

#else

#include <sys/syscall.h>

int open_pipe(int ends[2]) { return pipe2(ends, O_CLOEXEC); }

/* When one end of a pipe is closed, the kernel signals the owner of the other. It closes both when this process ends.
 */
int tie_lifeline(lifeline *line, pid_t group) {
  if (open_pipe(line->ends) != 0) return errno;
  for (int i = 0; i < 2; i++) {
    int end = line->ends[i];
    if (fcntl(end, F_SETOWN, -group) || fcntl(end, F_SETSIG, SIGKILL) || fcntl(end, F_SETFL, O_ASYNC)) return errno;
  }
  return 0;
}

int watch_exit(pid_t child) { return (int)syscall(SYS_pidfd_open, child, 0); }

#endif

int confine(posix_spawn_file_actions_t *actions, const char *folder) {
  int problem = folder ? posix_spawn_file_actions_addchdir_np(actions, folder) : 0;
#if defined(__GLIBC__) && !defined(JOBQ_POSIX)
#if __GLIBC_PREREQ(2, 34)
  if (!problem) problem = posix_spawn_file_actions_addclosefrom_np(actions, STDERR_FILENO + 1);
#endif
#endif
  return problem;
}
