#include "os/io.h"

#include <fcntl.h>
#include <unistd.h>

#include "os/clock.h"

#ifdef JOBQ_POSIX

void bound_waits(int fd) { fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK); }

int poll_until(struct pollfd *watched, nfds_t count, double deadline) {
  const time_t longest = 1000000; /* its milliseconds fit in an int */
  struct timespec left = to_timespec(deadline - monotonic());
  time_t seconds = left.tv_sec < longest ? left.tv_sec : longest;
  return poll(watched, count, (int)(seconds * 1000 + (left.tv_nsec + 999999) / 1000000));
}

int has_input(int fd) {
  char byte = 0;
  if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) != 1 || read(fd, &byte, 1) != 1) return 0;
  (void)lseek(fd, -1, SEEK_CUR);
  return 1;
}

#else

#include <sys/ioctl.h>
#include <sys/time.h>

void bound_waits(int fd) {
  setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 20000}, sizeof(struct timeval));
}

int poll_until(struct pollfd *watched, nfds_t count, double deadline) {
  struct timespec left = to_timespec(deadline - monotonic());
  return ppoll(watched, count, &left, NULL);
}

int has_input(int fd) {
  int bytes = 0;
  return ioctl(fd, FIONREAD, &bytes) == 0 && bytes > 0;
}

#endif
