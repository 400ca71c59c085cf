/* What a process finds around it: variables, processors, standard streams, ports and directories. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "compat.h"
#include "os/clock.h"
#include "os/io.h"
#include "os/process.h"

/* process.setenv(name, value | nil) */
static int set_variable(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  const char *value = luaL_optstring(L, 2, NULL);
  if ((value ? setenv(name, value, 1) : unsetenv(name)) != 0) return luaL_error(L, "%s", strerror(errno));
  return 0;
}

/* process.raise_descriptor_limit(): makes the soft limit the hard one, for its children too */
static int raise_descriptor_limit(lua_State *L) {
  (void)L;
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return 0;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  return 0;
}

/* process.cores() -> how many this process may run on */
static int cores(lua_State *L) {
  lua_pushinteger(L, usable_cores());
  return 1;
}

/* process.is_terminal(descriptor) -> boolean */
static int is_terminal(lua_State *L) {
  lua_pushboolean(L, isatty((int)luaL_checkinteger(L, 1)));
  return 1;
}

/* process.await_input(seconds) -> whether standard input has data within that time */
static int await_input(lua_State *L) {
  poll_until(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, monotonic() + luaL_checknumber(L, 1));
  lua_pushboolean(L, has_input(STDIN_FILENO));
  return 1;
}

/* process.free_port() -> a loopback port that nothing listens on now | nil, problem */
static int free_port(lua_State *L) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t size = sizeof address;
  int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (fd < 0) return return_errno(L);
  bool bound = bind(fd, (void *)&address, size) == 0 && getsockname(fd, (void *)&address, &size) == 0;
  close(fd);
  if (!bound) return return_errno(L);
  lua_pushinteger(L, ntohs(address.sin_port));
  return 1;
}

/* process.temp_dir() -> the path of a new private directory | nil, problem */
static int temp_dir(lua_State *L) {
  char path[4096];
  const char *base = getenv("TMPDIR");
  (void)snprintf(path, sizeof path, "%s/jobq-XXXXXX", base && *base ? base : "/tmp");
  if (!mkdtemp(path)) return return_errno(L);
  lua_pushstring(L, path);
  return 1;
}

const luaL_Reg ENVIRONMENT_FUNCTIONS[] = {{"setenv", set_variable},
                                          {"cores", cores},
                                          {"raise_descriptor_limit", raise_descriptor_limit},
                                          {"is_terminal", is_terminal},
                                          {"await_input", await_input},
                                          {"free_port", free_port},
                                          {"temp_dir", temp_dir},
                                          {NULL, NULL}};
