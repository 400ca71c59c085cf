/* The thread that talks to Redis while the worker's own is held up. It runs jobq.worker.renewer in a Lua state of its
 * own, so that it shares the routing code. */
#include "worker/renewer.h"

#include <lualib.h>
#include <stdio.h>

#include "core.h"
#include "os/thread.h"

typedef struct {
  claims *claims;
  text package_path, plan;
} launch;

/* Runs protected in the new state, and leaves the thread's main function on the stack. */
static int load_program(lua_State *L) {
  const launch *l = lua_touserdata(L, 1);
  luaL_openlibs(L);
  lua_getglobal(L, "package");
  push_text(L, l->package_path);
  lua_setfield(L, -2, "path");
  lua_getfield(L, -1, "loaded");
  luaopen_jobq_core(L);
  lua_setfield(L, -2, "jobq.core");
  lua_getglobal(L, "require");
  lua_pushliteral(L, "jobq.worker.renewer");
  lua_call(L, 1, 1);
  claims_handle *handle = new_object(L, CLAIMS, sizeof *handle);
  handle->claims = l->claims;
  push_text(L, l->plan);
  lua_call(L, 2, 1);
  return 1;
}

void renewer_prepare(lua_State *L, claims *c, text package_path, text plan) {
  c->renewer = luaL_newstate();
  if (!c->renewer) luaL_error(L, "not enough memory");
  lua_pushcfunction(c->renewer, load_program);
  lua_pushlightuserdata(c->renewer, &(launch){c, package_path, plan});
  if (lua_pcall(c->renewer, 1, 1, 0) != 0) luaL_error(L, "cannot start the renewer: %s", lua_tostring(c->renewer, -1));
}

void *renewer_main(void *shared) {
  lua_State *L = ((claims *)shared)->renewer;
  if (lua_pcall(L, 0, 0, 0) != 0) (void)fprintf(stderr, "jobq: the renewer failed: %s\n", lua_tostring(L, -1));
  return NULL;
}

/* claims:await(deadline, deadline_if_slow) -> {news, slow, stuck, crashed} | nothing once the worker is closing */
static int await(lua_State *L) {
  claims *c = check_claims(L);
  double deadline = luaL_checknumber(L, 2);
  double if_slow = luaL_checknumber(L, 3);
  claims_lock(c);
  if (!c->closing && !c->news) condition_wait(&c->renewer_wake, &c->lock, c->slow ? if_slow : deadline);
  bool flags[] = {c->news, c->slow, c->current && c->current->abandoned, c->crash == CRASH_RECORDED};
  bool closing = c->closing;
  c->news = false;
  claims_unlock(c);
  lua_createtable(L, 0, 4);
  for (int i = 0; i < 4; i++) {
    lua_pushboolean(L, flags[i]);
    lua_setfield(L, -2, (const char *[]){"news", "slow", "stuck", "crashed"}[i]);
  }
  return closing ? 0 : 1;
}

/* core.report_stuck(pid): tells the supervisor that a handler cannot be interrupted */
static int report_stuck(lua_State *L) {
  kill((pid_t)luaL_checkinteger(L, 1), SIGUSR1);
  return 0;
}

void open_renewer(lua_State *L) {
  static const luaL_Reg methods[] = {{"await", await}, {NULL, NULL}};
  static const luaL_Reg functions[] = {{"report_stuck", report_stuck}, {NULL, NULL}};
  add_claims_methods(L, methods);
  add_functions(L, functions);
}
