/* The socket outside nginx, as Lua sees it. hiredis connects, and the bytes go through stream.c or tls.c. */
#include <errno.h>
#include <fcntl.h>
#include <hiredis/hiredis.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "core.h"
#include "net/stream.h"
#include "net/tls.h"
#include "os/clock.h"
#include "os/io.h"

enum { READ_BYTES = 32 * 1024 };

/* core.begin_connect(address, port) or core.begin_connect(path) -> socket | nil, problem, rejected */
static int begin_connect(lua_State *L) {
  text where = check_text(L, 1);
  int port = (int)luaL_optinteger(L, 2, 0);
  sock *s = new_object(L, SOCKET, sizeof *s);
  if (!port && where.size >= sizeof((struct sockaddr_un *)NULL)->sun_path) {
    s->rejected = !sock_fail(s, "the path is too long for a Unix socket");
    return return_problem(L, s);
  }
  redisContext *context = port ? redisConnectNonBlock(where.data, port) : redisConnectUnixNonBlock(where.data);
  if (!context || context->err) {
    sock_fail(s, context ? context->errstr : "not enough memory");
    redisFree(context);
    return return_problem(L, s);
  }
  if (port) redisEnableKeepAlive(context);
  s->fd = redisFreeKeepFd(context);
  s->open = true;
  s->owner = getpid();
  if (port) setsockopt(s->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  fcntl(s->fd, F_SETFD, FD_CLOEXEC);
  fcntl(s->fd, F_SETFL, fcntl(s->fd, F_GETFL) & ~O_NONBLOCK);
  bound_waits(s->fd);
  return 1;
}

/* socket:connected(deadline) -> true | nil, problem */
static int socket_connected(lua_State *L) {
  sock *s = check_socket(L, 1);
  double deadline = luaL_checknumber(L, 2);
  struct pollfd watched = {s->fd, POLLOUT, 0};
  while (poll_until(&watched, 1, deadline) <= 0)
    if (monotonic() >= deadline) return return_failure(L, "timeout", NULL);
  int error = 0;
  if (getsockopt(s->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) != 0) error = errno;
  if (error) return return_failure(L, strerror(error), NULL);
  lua_pushboolean(L, true);
  return 1;
}

/* socket:send(bytes, deadline) -> true | nil, problem, rejected */
static int socket_send(lua_State *L) {
  sock *s = check_socket(L, 1);
  if (!(s->tls ? tls_write : sock_write)(s, check_text(L, 2), luaL_checknumber(L, 3))) return return_problem(L, s);
  lua_pushboolean(L, true);
  return 1;
}

/* socket:seal(bytes) -> what to write to the connection for them | nil, problem, rejected */
static int socket_seal(lua_State *L) {
  sock *s = check_socket(L, 1);
  text bytes = check_text(L, 2);
  lua_settop(L, 2);
  return !s->tls || tls_push_sealed(L, s, bytes) ? 1 : return_problem(L, s);
}

/* socket:send_from(sealed, offset) -> the offset after what could be written without waiting | nil, problem, rejected
 */
static int socket_send_from(lua_State *L) {
  sock *s = check_socket(L, 1);
  text bytes = check_text(L, 2);
  size_t offset = (size_t)luaL_checkinteger(L, 3);
  luaL_argcheck(L, offset <= bytes.size, 3, "past the end");
  ssize_t sent = send(s->fd, bytes.data + offset, bytes.size - offset, MSG_NOSIGNAL | MSG_DONTWAIT);
  if (sent < 0 && errno != EAGAIN && errno != EINTR) {
    sock_fail(s, strerror(errno));
    return return_problem(L, s);
  }
  lua_pushinteger(L, (lua_Integer)offset + (sent > 0 ? sent : 0));
  return 1;
}

static int socket_descriptor(lua_State *L) {
  lua_pushinteger(L, check_socket(L, 1)->fd);
  return 1;
}

/* core.descriptor_limit() -> how many files and sockets this process may have open, and the words for reaching that */
static int descriptor_limit(lua_State *L) {
  struct rlimit limit = {0};
  getrlimit(RLIMIT_NOFILE, &limit);
  lua_pushinteger(L, limit.rlim_cur < INT32_MAX ? (lua_Integer)limit.rlim_cur : INT32_MAX);
  lua_pushstring(L, strerror(EMFILE));
  return 2;
}

/* socket:receive(deadline) -> some bytes | nil, problem, rejected */
static int socket_receive(lua_State *L) {
  char bytes[READ_BYTES];
  sock *s = check_socket(L, 1);
  size_t size = (s->tls ? tls_read : sock_read)(s, bytes, sizeof bytes, luaL_checknumber(L, 2));
  if (size == 0) return return_problem(L, s);
  lua_pushlstring(L, bytes, size);
  return 1;
}

/* socket:reusable() -> boolean: not inherited through a fork, and the peer has not hung up */
static int socket_reusable(lua_State *L) {
  sock *s = check_socket(L, 1);
  struct pollfd watched = {s->fd, POLLIN, 0};
  lua_pushboolean(L, s->owner == getpid() && poll(&watched, 1, 0) == 0);
  return 1;
}

static int socket_close(lua_State *L) {
  sock *s = luaL_checkudata(L, 1, SOCKET);
  SSL_free(s->tls);
  if (s->open) close(s->fd);
  s->tls = NULL;
  s->open = false;
  return 0;
}

/* core.readable(sockets, deadline) -> the positions of those with something to read; a signal ends the wait */
static int readable(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  int count = (int)lua_rawlen(L, 1);
  struct pollfd *watched = lua_newuserdata(L, (size_t)count * sizeof *watched);
  for (int i = 0; i < count; i++) {
    lua_rawgeti(L, 1, i + 1);
    watched[i] = (struct pollfd){check_socket(L, lua_gettop(L))->fd, POLLIN, 0};
    lua_pop(L, 1);
  }
  poll_until(watched, (nfds_t)count, luaL_checknumber(L, 2));
  lua_newtable(L);
  for (int i = 0, found = 0; i < count; i++) {
    if (!watched[i].revents) continue;
    lua_pushinteger(L, i + 1);
    lua_rawseti(L, -2, ++found);
  }
  return 1;
}

void open_socket(lua_State *L) {
  static const luaL_Reg methods[] = {{"connected", socket_connected}, {"seal", socket_seal},
                                     {"send_from", socket_send_from}, {"descriptor", socket_descriptor},
                                     {"send", socket_send},           {"receive", socket_receive},
                                     {"reusable", socket_reusable},   {"close", socket_close},
                                     {"__gc", socket_close},          {NULL, NULL}};
  static const luaL_Reg functions[] = {
      {"begin_connect", begin_connect}, {"descriptor_limit", descriptor_limit}, {"readable", readable}, {NULL, NULL}};
  define_class(L, SOCKET, methods);
  add_functions(L, functions);
}
