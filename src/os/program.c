/* The child ties itself to the lifeline before it becomes the program. posix_spawn cannot do that, and a program that
 * is tied afterwards outlives a worker that is killed in between. */
#include "os/program.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/platform.h"

/* The child writes its error's number to this descriptor, which an exec closes. */
enum { REPORT_FILENO = STDERR_FILENO + 1 };

#ifdef JOBQ_POSIX

#include <spawn.h>

#define FORK fork

int open_pipe(int ends[2]) {
  if (pipe(ends) != 0) return -1;
  for (int i = 0; i < 2; i++) fcntl(ends[i], F_SETFD, FD_CLOEXEC);
  return 0;
}

/* A shell reads the group's number from the pipe, and then waits for the pipe to be closed. */
static int watch_lifeline(lifeline *line) {
  char *argv[] = {"sh", "-c", "read -r group || exit; read -r _; kill -s KILL -- -$group 2>&-", NULL};
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, line->ends[0], STDIN_FILENO);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  int problem = posix_spawn(&line->watcher, "/bin/sh", &actions, &attributes, argv, (char *[]){NULL});
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return problem;
}

static int tie_own_group(const lifeline *line) {
  char number[sizeof "-9223372036854775808\n"];
  int size = snprintf(number, sizeof number, "%ld\n", (long)getpid());
  return write(line->ends[1], number, (size_t)size) == size ? 0 : -1;
}

int watch_exit(pid_t child) {
  (void)child;
  return -1;
}

#else

#include <sys/syscall.h>

#define FORK vfork /* Its cost does not grow with the heap. */

int open_pipe(int ends[2]) { return pipe2(ends, O_CLOEXEC); }

static int watch_lifeline(lifeline *line) {
  (void)line;
  return 0;
}

/* When one end of a pipe is closed, the kernel signals the owner of the other. The worker's end closes both. */
static int tie_own_group(const lifeline *line) {
  for (int i = 0; i < 2; i++) {
    int end = line->ends[i];
    if (fcntl(end, F_SETOWN, -getpid()) || fcntl(end, F_SETSIG, SIGKILL) || fcntl(end, F_SETFL, O_ASYNC)) return -1;
  }
  return 0;
}

int watch_exit(pid_t child) { return (int)syscall(SYS_pidfd_open, child, 0); }

#endif

static void close_other_descriptors(void) {
#if defined(__GLIBC__) && !defined(JOBQ_POSIX)
#if __GLIBC_PREREQ(2, 34)
  closefrom(REPORT_FILENO + 1);
#endif
#endif
}

static void reset_signals(void) {
  struct sigaction action = {.sa_handler = SIG_DFL};
  for (int number = 1; number <= SIGRTMAX; number++) sigaction(number, &action, NULL);
  sigemptyset(&action.sa_mask);
  sigprocmask(SIG_SETMASK, &action.sa_mask, NULL);
}

/* Returns only with an error's number. execvp would hand a file that is no program to a shell. */
static int execute(const launch *what, const char *folders) {
  const char *name = what->argv[0];
  int problem = ENOENT;
  for (folders = strchr(name, '/') || !*name ? "" : folders;; folders++) {
    char path[PATH_MAX];
    int size = (int)strcspn(folders, ":");
    if (snprintf(path, sizeof path, "%.*s%s%s", size, folders, size ? "/" : "", name) >= PATH_MAX) return ENAMETOOLONG;
    execve(path, what->argv, what->envp);
    if (errno == EACCES) problem = errno;
    else if (errno != ENOENT && errno != ENOTDIR) return errno;
    folders += size;
    if (!*folders) return problem;
  }
}

/* This runs in the child, which may share the worker's memory. It allocates nothing. */
_Noreturn static void become_program(const launch *what, const lifeline *line, const char *folders, int report) {
  int failed = setpgid(0, 0) || tie_own_group(line) || (what->folder && chdir(what->folder));
  for (int i = 0; i < REPORT_FILENO && !failed; i++) failed = dup2(what->streams[i], i) < 0 || fcntl(i, F_SETFD, 0);
  int problem = failed || dup2(report, REPORT_FILENO) < 0 ? errno : 0;
  if (!problem) {
    report = REPORT_FILENO;
    fcntl(report, F_SETFD, FD_CLOEXEC);
    close_other_descriptors();
    reset_signals();
    problem = execute(what, folders);
  }
  _exit(write(report, &problem, sizeof problem) < 0);
}

/* Signals are blocked meanwhile, so that none of the worker's handlers runs in the child. */
static pid_t start_child(const launch *what, const lifeline *line, int report) {
  const char *folders = getenv("PATH");
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pid_t child = FORK(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
  /* NOLINTNEXTLINE(clang-analyzer-unix.Vfork) */
  if (child == 0) become_program(what, line, folders ? folders : "/bin:/usr/bin", report);
  int problem = errno;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  errno = problem;
  return child;
}

int start_tied(const launch *what, lifeline *line, pid_t *pid) {
  int report[2];
  int problem = open_pipe(line->ends) == 0 ? watch_lifeline(line) : errno;
  if (problem) return problem;
  if (open_pipe(report) != 0) return errno;
  *pid = start_child(what, line, report[1]);
  problem = *pid < 0 ? errno : 0;
  close(report[1]);
  while (read(report[0], &problem, sizeof problem) < 0 && errno == EINTR) continue;
  close(report[0]);
  return problem;
}
