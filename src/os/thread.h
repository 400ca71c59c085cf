/* Background threads, and condition variables that wait by the monotonic clock. */
#ifndef JOBQ_THREAD_H
#define JOBQ_THREAD_H

#include <pthread.h>
#include <signal.h>

#include "os/clock.h"

/* Returns 0 or an error number. The thread has every signal blocked, so that the host's signals go elsewhere. */
static inline int thread_start(pthread_t *thread, void *(*main)(void *), void *argument) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int error = pthread_create(thread, NULL, main, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return error;
}

static inline void condition_init(pthread_cond_t *condition) {
  pthread_condattr_t clock;
  pthread_condattr_init(&clock);
  pthread_condattr_setclock(&clock, CLOCK_MONOTONIC);
  pthread_cond_init(condition, &clock);
  pthread_condattr_destroy(&clock);
}

static inline void condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline) {
  struct timespec until = to_timespec(deadline);
  pthread_cond_timedwait(condition, lock, &until);
}

#endif
