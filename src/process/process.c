/* Child processes that never outlive their parent, and what running them takes, for jobq.testing and the jobq command.
 */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core.h"
#include "os/system.h"

enum { CANNOT_RUN = 127 };

static int check_signal(lua_State *L, int index, const char *fallback) {
  static const char *const NAMES[] = {"NONE", "HUP",  "INT",  "QUIT", "KILL", "TERM",
                                      "STOP", "CONT", "USR1", "USR2", NULL};
  static const int NUMBERS[] = {0, SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGTERM, SIGSTOP, SIGCONT, SIGUSR1, SIGUSR2};
  return NUMBERS[luaL_checkoption(L, index, fallback, NAMES)];
}

static int return_errno(lua_State *L) { return return_failure(L, strerror(errno), NULL); }

static void become(char *const argv[], const char *output, pid_t parent, int death_signal) {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  prctl(PR_SET_PDEATHSIG, death_signal);
  if (getppid() != parent) _exit(CANNOT_RUN);
  if (output) {
    int fd = open(output, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0 || dup2(fd, STDOUT_FILENO) < 0 || dup2(fd, STDERR_FILENO) < 0) _exit(CANNOT_RUN);
  }
  execvp(argv[0], argv);
  perror(argv[0]);
  _exit(CANNOT_RUN);
}

/* The list at index 1. Its strings stay on the stack. */
static char **check_argv(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  int count = (int)lua_rawlen(L, 1);
  luaL_argcheck(L, count > 0, 1, "no program named");
  luaL_checkstack(L, count + 4, NULL);
  char **argv = (char **)lua_newuserdata(L, ((size_t)count + 1) * sizeof *argv);
  int i = 0;
  do {
    lua_rawgeti(L, 1, i + 1);
    argv[i] = (char *)luaL_checkstring(L, -1);
  } while (++i < count);
  argv[i] = NULL;
  return argv;
}

/* core.spawn(argv, output_path?, signal_at_parent_death = "KILL", own_session?) -> pid | nil, problem */
static int spawn(lua_State *L) {
  const char *output = luaL_optstring(L, 2, NULL);
  int death_signal = check_signal(L, 3, "KILL");
  bool own_session = lua_toboolean(L, 4);
  char **argv = check_argv(L);
  pid_t parent = getpid();
  pid_t child = fork();
  if (child < 0) return return_errno(L);
  if (child == 0 && own_session) setsid();
  if (child == 0) become(argv, output, parent, death_signal);
  lua_pushinteger(L, child);
  return 1;
}

/* jobq_exec(argv) -> nil, problem. For bin/jobq to move to LuaJIT from plain Lua 5.1, where the module cannot open. */
__attribute__((visibility("default"))) int jobq_exec(lua_State *L) {
  char **argv = check_argv(L);
  execvp(argv[0], argv);
  return return_errno(L);
}

static pid_t check_pid(lua_State *L) {
  lua_Integer pid = luaL_checkinteger(L, 1);
  luaL_argcheck(L, pid > 0 && pid <= INT32_MAX, 1, "not a process id");
  return (pid_t)pid;
}

static int push_ending(lua_State *L, int status) {
  lua_pushstring(L, WIFEXITED(status) ? "exit" : "signal");
  lua_pushinteger(L, WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
  return 2;
}

/* core.reap(pid, block?) -> "exit", status | "signal", number | false while it runs | nil, problem */
static int reap(lua_State *L) {
  int status = 0;
  pid_t found = 0;
  do found = waitpid(check_pid(L), &status, lua_toboolean(L, 2) ? 0 : WNOHANG);
  while (found < 0 && errno == EINTR);
  if (found < 0) return return_errno(L);
  if (found == 0) {
    lua_pushboolean(L, false);
    return 1;
  }
  return push_ending(L, status);
}

/* core.reap_any() -> pid, "exit", status | pid, "signal", number | nothing if no child has ended */
static int reap_any(lua_State *L) {
  int status = 0;
  pid_t found = waitpid(-1, &status, WNOHANG);
  if (found <= 0) return 0;
  lua_pushinteger(L, found);
  return 1 + push_ending(L, status);
}

/* core.kill(pid, signal = "TERM") -> true | nil, problem */
static int send_signal(lua_State *L) {
  if (kill(check_pid(L), check_signal(L, 2, "TERM")) != 0) return return_errno(L);
  lua_pushboolean(L, true);
  return 1;
}

/* core.kill_group(leader): kills what is left of a child that was spawned in its own session */
static int kill_group(lua_State *L) {
  pid_t leader = check_pid(L);
  luaL_argcheck(L, leader > 1, 1, "not a child");
  kill(-leader, SIGKILL);
  return 0;
}

/* core.notify(pid, number): a real-time signal, so that those of several senders do not merge */
static int notify(lua_State *L) {
  sigqueue(check_pid(L), SIGRTMIN, (union sigval){.sival_int = (int)luaL_checkinteger(L, 2)});
  return 0;
}

/* core.await_signal(seconds) -> name, sender, notify's number | nothing.
 * From the first call on, these signals stay blocked and arrive only here. */
static int await_signal(lua_State *L) {
  static const char *const NAMES[] = {"HUP", "INT", "TERM", "USR1", "CHLD", "NOTIFY"};
  const int numbers[] = {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGCHLD, SIGRTMIN};
  const size_t count = sizeof numbers / sizeof *numbers;
  struct timespec span = to_timespec(luaL_checknumber(L, 1));
  sigset_t awaited;
  sigemptyset(&awaited);
  for (size_t i = 0; i < count; i++) sigaddset(&awaited, numbers[i]);
  sigprocmask(SIG_BLOCK, &awaited, NULL);
  (void)signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, children would vanish unreaped */
  siginfo_t info;
  int number = sigtimedwait(&awaited, &info, &span);
  for (size_t i = 0; i < count; i++) {
    if (number != numbers[i]) continue;
    lua_pushstring(L, NAMES[i]);
    lua_pushinteger(L, info.si_pid);
    lua_pushinteger(L, info.si_value.sival_int);
    return 3;
  }
  return 0;
}

/* core.setenv(name, value | nil) */
static int set_variable(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  const char *value = luaL_optstring(L, 2, NULL);
  if ((value ? setenv(name, value, 1) : unsetenv(name)) != 0) return luaL_error(L, "%s", strerror(errno));
  return 0;
}

/* core.cores() -> how many this process may run on */
static int cores(lua_State *L) {
  cpu_set_t allowed;
  bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  lua_pushinteger(L, known ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN));
  return 1;
}

/* core.stream(descriptor, seconds?) -> whether it is a terminal; the bytes ready to be read, once there are some, it
 * has ended, or that time is up */
static int stream(lua_State *L) {
  int fd = (int)luaL_checkinteger(L, 1);
  int ready = 0;
  int milliseconds = (int)(luaL_optnumber(L, 2, 0) * 1000);
  bool terminal = isatty(fd);
  poll(&(struct pollfd){fd, POLLIN, 0}, 1, terminal ? 0 : milliseconds);
  lua_pushboolean(L, terminal);
  lua_pushinteger(L, ioctl(fd, FIONREAD, &ready) == 0 ? ready : 0);
  return 2;
}

/* core.free_port() -> a loopback port that nothing listens on now | nil, problem */
static int free_port(lua_State *L) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t size = sizeof address;
  int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return return_errno(L);
  bool bound = bind(fd, (void *)&address, size) == 0 && getsockname(fd, (void *)&address, &size) == 0;
  close(fd);
  if (!bound) return return_errno(L);
  lua_pushinteger(L, ntohs(address.sin_port));
  return 1;
}

/* core.temp_dir() -> the path of a new private directory | nil, problem */
static int temp_dir(lua_State *L) {
  char path[4096];
  const char *base = getenv("TMPDIR");
  (void)snprintf(path, sizeof path, "%s/jobq-XXXXXX", base && *base ? base : "/tmp");
  if (!mkdtemp(path)) return return_errno(L);
  lua_pushstring(L, path);
  return 1;
}

void open_process(lua_State *L) {
  static const luaL_Reg functions[] = {{"spawn", spawn},
                                       {"reap", reap},
                                       {"kill", send_signal},
                                       {"reap_any", reap_any},
                                       {"kill_group", kill_group},
                                       {"notify", notify},
                                       {"await_signal", await_signal},
                                       {"setenv", set_variable},
                                       {"cores", cores},
                                       {"stream", stream},
                                       {"free_port", free_port},
                                       {"temp_dir", temp_dir},
                                       {NULL, NULL}};
  add_functions(L, functions);
}
