#ifndef JOBQ_IO_H
#define JOBQ_IO_H

#include <poll.h>

/* As poll, until a deadline on the monotonic clock. */
int poll_until(struct pollfd *watched, nfds_t count, double deadline);
/* Whether a read would give at least one byte now. */
int has_input(int fd);

#endif
