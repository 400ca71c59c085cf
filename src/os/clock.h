#ifndef JOBQ_CLOCK_H
#define JOBQ_CLOCK_H

#include <time.h>

/* Seconds on the monotonic clock, which every deadline uses. Safe in a signal handler. */
static inline double monotonic(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline struct timespec to_timespec(double seconds) {
  const double most = 1e9;
  seconds = seconds > 0 ? seconds : 0;
  seconds = seconds < most ? seconds : most;
  time_t whole = (time_t)seconds;
  return (struct timespec){whole, (long)((seconds - (double)whole) * 1e9)};
}

#endif
