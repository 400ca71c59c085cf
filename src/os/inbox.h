/* Datagrams between the processes of one machine. An inbox has a name but no file, and ends with its process.
 * Any user can send to one, so each datagram comes with its sender as the kernel knows it.
 * The POSIX way differs: see inbox_posix.c.
 * These calls never block, and return -1 with errno set when they fail. */
#ifndef JOBQ_OS_INBOX_H
#define JOBQ_OS_INBOX_H

#include <sys/types.h>

#include "os/platform.h"

/* Returns the descriptor. */
int inbox_open(const char *name);
/* From now on this process gets SIGIO when a datagram arrives. */
int inbox_signal_arrivals(int fd);
ssize_t inbox_send(int fd, const char *name, const char *bytes, size_t size);
ssize_t inbox_receive(int fd, void *buffer, size_t capacity, pid_t *sender, uid_t *user);

#endif
