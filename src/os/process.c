#include "os/process.h"

#include <unistd.h>

#include "os/clock.h"
#include "os/platform.h"

#ifdef JOBQ_POSIX

#include <fcntl.h>
#include <poll.h>
#include <sys/select.h>
#include <sys/wait.h>

enum { MAX_SIGNAL = 64, MAX_DESCRIPTOR = 65536, WATCH_MILLISECONDS = 100 };

static siginfo_t taken;
static fd_set watched;
static int watched_count;

void signal_input(int fd) {
  FD_SET(fd, &watched);
  watched_count = fd < watched_count ? watched_count : fd + 1;
}

static void note_signal(int number, siginfo_t *info, void *context) {
  (void)number, (void)context;
  taken = *info;
}

/* Each child has a process of its own that does this. Only the parent has the pipe's other end, and never writes. */
static void watch_parent(int pipe_end, pid_t child, int death_signal) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, NULL);
  for (long fd = 0, count = sysconf(_SC_OPEN_MAX); fd < count && fd < MAX_DESCRIPTOR; fd++)
    if (fd != pipe_end) close((int)fd);
  while (kill(child, 0) == 0 && poll(&(struct pollfd){pipe_end, POLLIN, 0}, 1, WATCH_MILLISECONDS) <= 0) continue;
  if (poll(&(struct pollfd){pipe_end, POLLIN, 0}, 1, 0) > 0) kill(child, death_signal);
  _exit(0);
}

pid_t fork_child(int death_signal) {
  static int ends[2];
  static pid_t owner;
  if (owner != getpid()) {
    if (pipe(ends) != 0) return -1;
    for (int i = 0; i < 2; i++) fcntl(ends[i], F_SETFD, FD_CLOEXEC);
    owner = getpid();
  }
  pid_t child = fork();
  if (child != 0) return child;
  for (int number = 1; number <= MAX_SIGNAL; number++) { /* or a signal sent before the exec would be lost */
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_sigaction == note_signal) (void)signal(number, SIG_DFL);
  }
  pid_t self = getpid();
  pid_t starter = fork(); /* it exits at once, so that the program finds no child that it did not start */
  if (starter == 0) {
    pid_t watcher = fork();
    if (watcher == 0) watch_parent(ends[0], self, death_signal);
    _exit(watcher < 0);
  }
  int status = 0;
  if (starter < 0 || (waitpid(starter, &status, 0) > 0 && status != 0)) _exit(1);
  return 0;
}

/* The handler blocks every signal and pselect then restores the mask, so each call takes at most one. */
int take_signal(const sigset_t *set, double seconds, siginfo_t *info) {
  struct timespec span = to_timespec(seconds);
  struct sigaction action = {.sa_sigaction = note_signal, .sa_flags = SA_SIGINFO};
  sigset_t meanwhile;
  sigfillset(&action.sa_mask);
  sigprocmask(SIG_BLOCK, NULL, &meanwhile);
  for (int number = 1; number <= MAX_SIGNAL; number++)
    if (sigismember(set, number) == 1 && sigaction(number, &action, NULL) == 0) sigdelset(&meanwhile, number);
  taken.si_signo = -1;
  /* Unread input is reported only by a real wait, or a caller that collects all pending signals would never finish. */
  fd_set readable = watched;
  if (pselect(seconds > 0 ? watched_count : 0, &readable, NULL, NULL, &span, &meanwhile) > 0 && taken.si_signo < 0)
    taken.si_signo = SIGIO;
  *info = taken;
  return taken.si_signo;
}

long usable_cores(void) { return sysconf(_SC_NPROCESSORS_ONLN); }

#else

#include <sched.h>
#include <sys/prctl.h>

pid_t fork_child(int death_signal) {
  pid_t parent = getpid();
  pid_t child = fork();
  if (child == 0 && (prctl(PR_SET_PDEATHSIG, death_signal) != 0 || getppid() != parent)) _exit(1);
  return child;
}

int take_signal(const sigset_t *set, double seconds, siginfo_t *info) {
  struct timespec span = to_timespec(seconds);
  return sigtimedwait(set, info, &span);
}

long usable_cores(void) {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
}

#endif
