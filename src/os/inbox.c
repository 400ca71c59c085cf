#include "os/inbox.h"

#ifndef JOBQ_POSIX

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* An abstract address. Containers can share those while each has pids of its own, so it names the pid namespace. */
static struct sockaddr_un address_of(const char *name) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  struct stat pids = {0};
  (void)stat("/proc/self/ns/pid", &pids);
  (void)snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "jobq/%lu/%s", (unsigned long)pids.st_ino, name);
  return address;
}

int inbox_open(const char *name) {
  struct sockaddr_un address = address_of(name);
  int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) return -1;
  if (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0 &&
      bind(fd, (void *)&address, sizeof address) == 0)
    return fd;
  int problem = errno;
  close(fd);
  errno = problem;
  return -1;
}

int inbox_signal_arrivals(int fd) {
  return fcntl(fd, F_SETOWN, getpid()) < 0 ? -1 : fcntl(fd, F_SETFL, O_NONBLOCK | O_ASYNC);
}

ssize_t inbox_send(int fd, const char *name, const char *bytes, size_t size) {
  struct sockaddr_un address = address_of(name);
  return sendto(fd, bytes, size, MSG_NOSIGNAL, (void *)&address, sizeof address);
}

/* There is room for the credentials alone, so the kernel drops any descriptors that a sender attached. */
ssize_t inbox_receive(int fd, void *buffer, size_t capacity, pid_t *sender, uid_t *user) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
  struct iovec data = {buffer, capacity};
  struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  struct ucred credentials = {.pid = 0, .uid = (uid_t)-1};
  ssize_t size = recvmsg(fd, &message, 0);
  struct cmsghdr *header = size >= 0 ? CMSG_FIRSTHDR(&message) : NULL;
  if (header && header->cmsg_type == SCM_CREDENTIALS) memcpy(&credentials, CMSG_DATA(header), sizeof credentials);
  *sender = credentials.pid;
  *user = credentials.uid;
  return size;
}

#endif
