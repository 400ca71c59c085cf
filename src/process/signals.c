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

/* process.notify(pid, number): sends a real-time signal, since ordinary ones from several senders would merge */
static int notify(lua_State *L) {
  sigqueue(check_pid(L), SIGRTMIN, (union sigval){.sival_int = (int)luaL_checkinteger(L, 2)});
  return 0;
}

/* process.await_signal(seconds) -> name, sender, notify's number | nothing.
 * From the first call on, these signals stay blocked and arrive only here. */
static int await_signal(lua_State *L) {
  static const char *const NAMES[] = {"HUP", "INT", "TERM", "USR1", "CHLD", "NOTIFY"};
  const int numbers[] = {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGCHLD, SIGRTMIN};
  const size_t count = sizeof numbers / sizeof *numbers;
  double seconds = luaL_checknumber(L, 1);
  sigset_t awaited;
  sigemptyset(&awaited);
  for (size_t i = 0; i < count; i++) sigaddset(&awaited, numbers[i]);
  sigprocmask(SIG_BLOCK, &awaited, NULL);
  (void)signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, children would vanish unreaped */
  siginfo_t info;
  int number = take_signal(&awaited, seconds, &info);
  for (size_t i = 0; i < count; i++) {
    if (number != numbers[i]) continue;
    lua_pushstring(L, NAMES[i]);
    lua_pushinteger(L, info.si_pid);
    lua_pushinteger(L, info.si_value.sival_int);
    return 3;
  }
  return 0;
}

const luaL_Reg SIGNAL_FUNCTIONS[] = {{"kill", send_signal},
                                     {"kill_group", kill_group},
                                     {"notify", notify},
                                     {"await_signal", await_signal},
                                     {NULL, NULL}};
