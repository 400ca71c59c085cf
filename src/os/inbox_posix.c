/* POSIX has neither abstract addresses nor a sender's credentials. So an inbox is a file in a directory that only its
 * user can enter, and a datagram starts with the pid that its sender gives. */
#include "os/inbox.h"

#ifdef JOBQ_POSIX

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "os/process.h"

enum { BOUND_WITHIN_SECONDS = 5 };

/* With an empty name, the directory. It does not follow $TMPDIR, since every process has to find the same one. */
static struct sockaddr_un address_of(const char *name) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  int start = snprintf(address.sun_path, sizeof address.sun_path, "/tmp/jobq-inboxes-%lu", (unsigned long)geteuid());
  if (!*name) return address;
  (void)snprintf(address.sun_path + start, sizeof address.sun_path - (size_t)start, "/%.64s", name);
  for (char *slash = address.sun_path + start + 1; (slash = strchr(slash, '/'));) *slash = '-';
  return address;
}

static void remove_if_closed(struct sockaddr_un address) {
  int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
  if (fd < 0) return;
  if (connect(fd, (void *)&address, sizeof address) != 0 && errno == ECONNREFUSED) unlink(address.sun_path);
  close(fd);
}

/* Makes the directory, and removes the files that ended processes have left. A new file may not be bound yet. */
static int prepare_directory(void) {
  struct sockaddr_un home = address_of("");
  struct stat found;
  (void)mkdir(home.sun_path, 0700);
  if (lstat(home.sun_path, &found) != 0) return -1;
  errno = EACCES;
  DIR *directory =
      S_ISDIR(found.st_mode) && found.st_uid == geteuid() && !(found.st_mode & 077) ? opendir(home.sun_path) : NULL;
  if (!directory) return -1;
  for (const struct dirent *entry = NULL; (entry = readdir(directory));) {
    struct sockaddr_un other = address_of(entry->d_name);
    if (lstat(other.sun_path, &found) == 0 && S_ISSOCK(found.st_mode) &&
        time(NULL) - found.st_mtime > BOUND_WITHIN_SECONDS)
      remove_if_closed(other);
  }
  return closedir(directory);
}

int inbox_open(const char *name) {
  struct sockaddr_un address = address_of(name);
  if (prepare_directory() != 0) return -1;
  remove_if_closed(address);
  int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
  if (fd < 0) return -1;
  if (fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0 &&
      bind(fd, (void *)&address, sizeof address) == 0)
    return fd;
  int problem = errno;
  close(fd);
  errno = problem;
  return -1;
}

int inbox_signal_arrivals(int fd) {
  errno = EMFILE;
  if (fd >= FD_SETSIZE) return -1;
  signal_input(fd);
  return 0;
}

ssize_t inbox_send(int fd, const char *name, const char *bytes, size_t size) {
  struct sockaddr_un address = address_of(name);
  pid_t self = getpid();
  struct iovec parts[] = {{&self, sizeof self}, {(void *)bytes, size}};
  struct msghdr message = {.msg_name = &address, .msg_namelen = sizeof address, .msg_iov = parts, .msg_iovlen = 2};
  return sendmsg(fd, &message, MSG_NOSIGNAL) < 0 ? -1 : (ssize_t)size;
}

ssize_t inbox_receive(int fd, void *buffer, size_t capacity, pid_t *sender, uid_t *user) {
  struct iovec parts[] = {{sender, sizeof *sender}, {buffer, capacity}};
  ssize_t size = readv(fd, parts, 2);
  *user = getuid();
  return size < 0 ? -1 : size < (ssize_t)sizeof *sender ? 0 : size - (ssize_t)sizeof *sender;
}

#endif
