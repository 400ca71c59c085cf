/* The clock, and the pid and host name that identify this process. */
#include "os/clock.h"

#include <unistd.h>

#include "core.h"

static int now(lua_State *L) {
  lua_pushnumber(L, monotonic());
  return 1;
}

/* core.sleep(seconds); a signal ends it early */
static int sleep_for(lua_State *L) {
  struct timespec span = to_timespec(luaL_checknumber(L, 1));
  nanosleep(&span, NULL);
  return 0;
}

static int pid(lua_State *L) {
  lua_pushinteger(L, getpid());
  return 1;
}

static int hostname(lua_State *L) {
  char name[256] = "";
  gethostname(name, sizeof name - 1);
  lua_pushstring(L, name);
  return 1;
}

void open_clock(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"now", now}, {"sleep", sleep_for}, {"pid", pid}, {"hostname", hostname}, {NULL, NULL}};
  add_functions(L, functions);
}
