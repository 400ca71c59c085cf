#ifndef JOBQ_IO_H
#define JOBQ_IO_H

#include <poll.h>
#include <sys/socket.h>

#include "os/platform.h"

#ifdef JOBQ_POSIX
#define NO_WAIT 0
#else
#define NO_WAIT MSG_DONTWAIT
#endif

/* After this, send and recv never block if given NO_WAIT. Without it recv may block, for 20 ms and a kernel tick. */
void bound_waits(int fd);
/* As poll, until a deadline on the monotonic clock. */
int poll_until(struct pollfd *watched, nfds_t count, double deadline);
/* Whether a read would give at least one byte now. The POSIX way uses up that byte if it comes from a pipe. */
int has_input(int fd);

#endif
