#include "os/io.h"

#include <sys/ioctl.h>

#include "os/clock.h"

int poll_until(struct pollfd *watched, nfds_t count, double deadline) {
  struct timespec left = to_timespec(deadline - monotonic());
  return ppoll(watched, count, &left, NULL);
}

int has_input(int fd) {
  int bytes = 0;
  return ioctl(fd, FIONREAD, &bytes) == 0 && bytes > 0;
}
