/* A program that a handler runs, in a process group of its own. Only `wait` and `close` can block. */
#include "os/program.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core.h"
#include "os/io.h"

#define PROGRAM "jobq.program"

extern char **environ;

enum { CHUNK = 65536 };

/* This process keeps the program's end of the input too, so that writing to it can never raise SIGPIPE. */
enum { ITS_INPUT, INPUT, OUTPUT, ITS_OUTPUT, ERRORS, ITS_ERRORS, EXIT, DESCRIPTORS };

typedef struct {
  pid_t pid;
  int fds[DESCRIPTORS];
  lifeline line;
  size_t written;
} program;

static void close_once(int *fd) {
  if (*fd >= 0) close(*fd);
  *fd = -1;
}

static void reap(pid_t *pid) {
  while (*pid > 0 && waitpid(*pid, NULL, 0) < 0 && errno == EINTR) continue;
  *pid = 0;
}

/* The group's number cannot be used again before its leader has been reaped. */
static void end_program(program *p) {
  if (p->pid > 0) {
    kill(-p->pid, SIGKILL);
    kill(p->pid, SIGKILL); /* It may have left its group. */
  }
  for (int i = 0; i < DESCRIPTORS; i++) close_once(&p->fds[i]);
  for (int i = 0; i < 2; i++) close_once(&p->line.ends[i]);
  reap(&p->line.watcher);
  reap(&p->pid);
}

/* Returns the strings of a list, with NULL after them. The list keeps them alive. */
static char **to_words(lua_State *L, int index) {
  int count = (int)lua_rawlen(L, index);
  char **words = (char **)lua_newuserdata(L, ((size_t)count + 1) * sizeof *words);
  for (int i = 0; i < count; i++) {
    lua_rawgeti(L, index, i + 1);
    luaL_argcheck(L, lua_type(L, -1) == LUA_TSTRING, index, "a list of strings expected");
    words[i] = (char *)lua_tostring(L, -1);
    lua_pop(L, 1);
  }
  words[count] = NULL;
  return words;
}

static int start(program *p, char **argv, char **envp, const char *folder) {
  launch what = {argv, envp, folder, {p->fds[ITS_INPUT], p->fds[ITS_OUTPUT], p->fds[ITS_ERRORS]}};
  int problem = start_tied(&what, &p->line, &p->pid);
  close_once(&p->fds[ITS_OUTPUT]);
  close_once(&p->fds[ITS_ERRORS]);
  return problem;
}

/* core.program() -> a program that has not started, so that it can be registered before it has anything to clean up */
static int new_program(lua_State *L) {
  program *p = new_object(L, PROGRAM, sizeof *p);
  for (int i = 0; i < DESCRIPTORS; i++) p->fds[i] = -1;
  p->line.ends[0] = p->line.ends[1] = -1;
  return 1;
}

/* program:start(argv, environment?, folder?) -> true | nil, problem, whether a file is missing */
static int start_program(lua_State *L) {
  program *p = luaL_checkudata(L, 1, PROGRAM);
  luaL_checktype(L, 2, LUA_TTABLE);
  const char *folder = luaL_optstring(L, 4, NULL);
  char **envp = lua_istable(L, 3) ? to_words(L, 3) : environ;
  char **argv = to_words(L, 2);
  if (!argv[0]) return luaL_argerror(L, 2, "no program named");
  bool has_pipes = !(open_pipe(&p->fds[ITS_INPUT]) || open_pipe(&p->fds[OUTPUT]) || open_pipe(&p->fds[ERRORS]));
  int problem = has_pipes ? start(p, argv, envp, folder) : errno;
  if (problem) {
    end_program(p);
    lua_pushnil(L);
    lua_pushstring(L, strerror(problem));
    lua_pushboolean(L, problem == ENOENT);
    return 3;
  }
  fcntl(p->fds[INPUT], F_SETFL, O_NONBLOCK);
  fcntl(p->fds[OUTPUT], F_SETFL, O_NONBLOCK);
  fcntl(p->fds[ERRORS], F_SETFL, O_NONBLOCK);
  p->fds[EXIT] = watch_exit(p->pid);
  lua_pushboolean(L, true);
  return 1;
}

static void write_input(program *p, const char *input, size_t size) {
  ssize_t count =
      p->fds[INPUT] >= 0 && p->written < size ? write(p->fds[INPUT], input + p->written, size - p->written) : 0;
  if (count > 0) p->written += (size_t)count;
  if (p->written == size) close_once(&p->fds[INPUT]);
}

/* Pushes what can be read now, and returns whether that is anything. */
static bool push_chunk(lua_State *L, int *fd) {
  char chunk[CHUNK];
  ssize_t count = *fd >= 0 ? read(*fd, chunk, sizeof chunk) : -1;
  if (count == 0) close_once(fd);
  lua_pushlstring(L, chunk, count > 0 ? (size_t)count : 0);
  return count > 0;
}

/* program:pump(input) -> some output, some errors, and at the end "exit" and the status, or "signal" and its number */
static int pump(lua_State *L) {
  program *p = luaL_checkudata(L, 1, PROGRAM);
  size_t size = 0;
  const char *input = luaL_checklstring(L, 2, &size);
  siginfo_t end = {0};
  luaL_argcheck(L, p->pid > 0, 1, "the program has been ended");
  if (waitid(P_PID, (id_t)p->pid, &end, WEXITED | WNOHANG | WNOWAIT) != 0)
    return luaL_error(L, "jobq: cannot wait for a program, as when SIGCHLD is ignored: %s", strerror(errno));
  if (end.si_pid != 0) kill(-p->pid, SIGKILL);
  write_input(p, input, size);
  bool has_output = push_chunk(L, &p->fds[OUTPUT]);
  if (push_chunk(L, &p->fds[ERRORS]) || has_output || end.si_pid == 0) return 2;
  lua_pushstring(L, end.si_code == CLD_EXITED ? "exit" : "signal");
  lua_pushinteger(L, end.si_status);
  return 4;
}

static nfds_t to_watch(const program *p, struct pollfd *watched) {
  static const int WATCHED[] = {INPUT, OUTPUT, ERRORS, EXIT};
  nfds_t count = 0;
  for (size_t i = 0; i < sizeof WATCHED / sizeof *WATCHED; i++)
    if (p->fds[WATCHED[i]] >= 0)
      watched[count++] = (struct pollfd){p->fds[WATCHED[i]], WATCHED[i] == INPUT ? POLLOUT : POLLIN, 0};
  return count;
}

/* program:descriptors() -> for each that is worth waiting for, {pollfd, events = "r" | "w"} */
static int descriptors(lua_State *L) {
  struct pollfd watched[DESCRIPTORS];
  nfds_t count = to_watch(luaL_checkudata(L, 1, PROGRAM), watched);
  lua_newtable(L);
  for (nfds_t i = 0; i < count; i++) {
    lua_newtable(L);
    lua_pushinteger(L, watched[i].fd);
    lua_setfield(L, -2, "pollfd");
    lua_pushstring(L, watched[i].events == POLLOUT ? "w" : "r");
    lua_setfield(L, -2, "events");
    lua_rawseti(L, -2, (int)i + 1);
  }
  return 1;
}

/* program:wait(deadline): until one of those is ready */
static int wait_for(lua_State *L) {
  struct pollfd watched[DESCRIPTORS];
  poll_until(watched, to_watch(luaL_checkudata(L, 1, PROGRAM), watched), luaL_checknumber(L, 2));
  return 0;
}

/* program:close(): ends all of its group */
static int close_program(lua_State *L) {
  end_program(luaL_checkudata(L, 1, PROGRAM));
  return 0;
}

/* core.environment() -> a list of NAME=VALUE */
static int environment(lua_State *L) {
  lua_newtable(L);
  for (int i = 0; environ[i]; i++) {
    lua_pushstring(L, environ[i]);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

void open_program(lua_State *L) {
  static const luaL_Reg methods[] = {{"start", start_program},
                                     {"pump", pump},
                                     {"descriptors", descriptors},
                                     {"wait", wait_for},
                                     {"close", close_program},
                                     {"__gc", close_program},
                                     {NULL, NULL}};
  static const luaL_Reg functions[] = {{"program", new_program}, {"environment", environment}, {NULL, NULL}};
  define_class(L, PROGRAM, methods);
  add_functions(L, functions);
}
