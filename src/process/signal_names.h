/* Sending a signal by its name. */
#ifndef JOBQ_SIGNAL_NAMES_H
#define JOBQ_SIGNAL_NAMES_H

#include <signal.h>

#include "compat.h"

static inline int check_signal(lua_State *L, int index, const char *fallback) {
  static const char *const NAMES[] = {"NONE", "HUP",  "INT",  "QUIT", "KILL", "TERM",
                                      "STOP", "CONT", "USR1", "USR2", NULL};
  static const int NUMBERS[] = {0, SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGTERM, SIGSTOP, SIGCONT, SIGUSR1, SIGUSR2};
  return NUMBERS[luaL_checkoption(L, index, fallback, NAMES)];
}

static inline pid_t check_pid(lua_State *L) {
  lua_Integer pid = luaL_checkinteger(L, 1);
  luaL_argcheck(L, pid > 0 && pid <= INT32_MAX, 1, "not a process id");
  return (pid_t)pid;
}

/* process.kill(pid, signal = "TERM") -> true | nil, problem */
static inline int send_signal(lua_State *L) {
  if (kill(check_pid(L), check_signal(L, 2, "TERM")) != 0) return return_errno(L);
  lua_pushboolean(L, true);
  return 1;
}

#endif
