/* The signals between a supervisor and its children. */
#include "os/process.h"
#include "process/signal_names.h"

/* process.kill_group(leader): kills what is left of a child that was spawned in its own session */
static int kill_group(lua_State *L) {
  pid_t leader = check_pid(L);
  luaL_argcheck(L, leader > 1, 1, "not a child");
  kill(-leader, SIGKILL);
  return 0;
}

/* If SIGCHLD was inherited as ignored, children would vanish unreaped. Setting the default action also discards a
 * pending SIGCHLD, so it is not set again. */
static void stop_ignoring_children(void) {
  struct sigaction current;
  if (sigaction(SIGCHLD, NULL, &current) == 0 && current.sa_handler == SIG_IGN) (void)signal(SIGCHLD, SIG_DFL);
}

/* process.await_signal(seconds) -> name, sender | nothing.
 * From the first call on, these signals stay blocked and arrive only here. */
static int await_signal(lua_State *L) {
  static const char *const NAMES[] = {"HUP", "INT", "QUIT", "TERM", "USR1", "CHLD", "IO"};
  const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGCHLD, SIGIO};
  const size_t count = sizeof numbers / sizeof *numbers;
  double seconds = luaL_checknumber(L, 1);
  sigset_t awaited;
  sigemptyset(&awaited);
  for (size_t i = 0; i < count; i++) sigaddset(&awaited, numbers[i]);
  sigprocmask(SIG_BLOCK, &awaited, NULL);
  stop_ignoring_children();
  siginfo_t info;
  int number = take_signal(&awaited, seconds, &info);
  for (size_t i = 0; i < count; i++) {
    if (number != numbers[i]) continue;
    lua_pushstring(L, NAMES[i]);
    lua_pushinteger(L, info.si_pid);
    return 2;
  }
  return 0;
}

const luaL_Reg SIGNAL_FUNCTIONS[] = {
    {"kill", send_signal}, {"kill_group", kill_group}, {"await_signal", await_signal}, {NULL, NULL}};
