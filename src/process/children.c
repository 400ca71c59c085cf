/* jobq.process, for the command and jobq.testing. This part starts children that never outlive their parent. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/process.h"
#include "process/signal_names.h"

extern const luaL_Reg SIGNAL_FUNCTIONS[], ENVIRONMENT_FUNCTIONS[], INBOX_FUNCTIONS[];

enum { CANNOT_RUN = 127 };

/* A parent ends its child with SIGTERM or SIGUSR1, so the child must not inherit those as ignored or blocked. */
static void exec_child(char *const argv[], const char *output) {
  sigset_t none;
  (void)signal(SIGTERM, SIG_DFL);
  (void)signal(SIGUSR1, SIG_DFL);
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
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

/* process.spawn(argv, output_path?, signal_at_parent_death = "KILL", "same_session" | "new_session")
 * -> pid | nil, problem */
static int spawn(lua_State *L) {
  static const char *const SESSIONS[] = {"same_session", "new_session", NULL};
  const char *output = luaL_optstring(L, 2, NULL);
  int death_signal = check_signal(L, 3, "KILL");
  bool own_session = luaL_checkoption(L, 4, SESSIONS[0], SESSIONS) == 1;
  char **argv = check_argv(L);
  pid_t child = fork_child(death_signal);
  if (child < 0) return return_errno(L);
  if (child == 0 && own_session) setsid();
  if (child == 0) exec_child(argv, output);
  lua_pushinteger(L, child);
  return 1;
}

/* jobq_exec(argv) -> nil, problem. With this bin/jobq replaces plain Lua 5.1 by LuaJIT. */
__attribute__((visibility("default"))) int jobq_exec(lua_State *L) {
  char **argv = check_argv(L);
  execvp(argv[0], argv);
  return return_errno(L);
}

static int push_exit(lua_State *L, int status) {
  lua_pushstring(L, WIFEXITED(status) ? "exit" : "signal");
  lua_pushinteger(L, WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
  return 2;
}

static int wait_with(lua_State *L, int flags) {
  int status = 0;
  pid_t found = 0;
  do found = waitpid(check_pid(L), &status, flags);
  while (found < 0 && errno == EINTR);
  if (found < 0) return return_errno(L);
  if (found == 0) {
    lua_pushboolean(L, false);
    return 1;
  }
  return push_exit(L, status);
}

/* process.wait(pid) -> "exit", status | "signal", number | nil, problem */
static int wait_for(lua_State *L) { return wait_with(L, 0); }

/* process.reap(pid) -> the same, or false while it runs */
static int reap(lua_State *L) { return wait_with(L, WNOHANG); }

/* process.next_child_change() -> pid, then as process.wait, or "stopped" or "continued" | nothing if there is none */
static int next_child_change(lua_State *L) {
  int status = 0;
  pid_t found = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED);
  if (found <= 0) return 0;
  lua_pushinteger(L, found);
  if (WIFEXITED(status) || WIFSIGNALED(status)) return 1 + push_exit(L, status);
  lua_pushstring(L, WIFSTOPPED(status) ? "stopped" : "continued");
  return 2;
}

static const luaL_Reg CHILD_FUNCTIONS[] = {
    {"spawn", spawn}, {"wait", wait_for}, {"reap", reap}, {"next_child_change", next_child_change}, {NULL, NULL}};

__attribute__((visibility("default"))) int luaopen_jobq_process(lua_State *L) {
  lua_newtable(L);
  add_functions(L, CHILD_FUNCTIONS);
  add_functions(L, SIGNAL_FUNCTIONS);
  add_functions(L, INBOX_FUNCTIONS);
  add_functions(L, ENVIRONMENT_FUNCTIONS);
  return 1;
}
