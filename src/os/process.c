#include "os/process.h"

#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "os/clock.h"

void signal_at_parent_death(int number) { prctl(PR_SET_PDEATHSIG, number); }

int take_signal(const sigset_t *set, double seconds, siginfo_t *info) {
  struct timespec span = to_timespec(seconds);
  return sigtimedwait(set, info, &span);
}

long usable_cores(void) {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
}
