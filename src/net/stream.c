/* hiredis's own reads and writes are not used, because they raise SIGPIPE and have no overall deadline. */
#include "net/stream.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>

#include "os/clock.h"
#include "os/io.h"

/* With this much time left a read first blocks briefly in recv, so that most replies need no poll. */
#define AMPLE_SECONDS 0.05

bool sock_fail(sock *s, const char *problem) {
  (void)snprintf(s->problem, sizeof s->problem, "%s", problem);
  return false;
}

static bool await(sock *s, short event, double deadline) {
  for (;;) {
    struct pollfd watched = {s->fd, event, 0};
    int ready = poll_until(&watched, 1, deadline);
    if (ready > 0) return true;
    if (ready == 0) return sock_fail(s, "timeout");
    if (errno != EINTR) return sock_fail(s, strerror(errno));
  }
}

bool sock_write(sock *s, text bytes, double deadline) {
  while (bytes.size > 0) {
    ssize_t sent = send(s->fd, bytes.data, bytes.size, MSG_NOSIGNAL | NO_WAIT);
    if (sent >= 0) bytes = (text){bytes.data + sent, bytes.size - (size_t)sent};
    else if (errno != EAGAIN && errno != EINTR) return sock_fail(s, strerror(errno));
    else if (!await(s, POLLOUT, deadline)) return false;
  }
  return true;
}

size_t sock_read(sock *s, char *bytes, size_t room, double deadline) {
  bool blocking = deadline - monotonic() > AMPLE_SECONDS;
  for (; blocking || await(s, POLLIN, deadline); blocking = false) {
    ssize_t got = recv(s->fd, bytes, room, blocking ? 0 : NO_WAIT);
    if (got > 0) return (size_t)got;
    if (got == 0) return sock_fail(s, "closed");
    if (errno != EAGAIN && errno != EINTR) return sock_fail(s, strerror(errno));
  }
  return 0;
}

sock *check_socket(lua_State *L, int index) {
  sock *s = luaL_checkudata(L, index, SOCKET);
  luaL_argcheck(L, s->open, index, "the socket is closed");
  return s;
}

int return_problem(lua_State *L, const sock *s) {
  lua_pushnil(L);
  lua_pushstring(L, s->problem);
  lua_pushboolean(L, s->rejected);
  return 3;
}
