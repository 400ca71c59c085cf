/* Creates a worker's claims, starts the two threads that share them, and ends both. */
#include <stdlib.h>
#include <unistd.h>

#include "core.h"
#include "os/thread.h"
#include "worker/crash.h"
#include "worker/remarks.h"
#include "worker/renewer.h"
#include "worker/signals.h"
#include "worker/watchdog.h"

static void start_thread(lua_State *L, claims *c, void *(*main)(void *)) {
  int error = thread_start(&c->threads[c->thread_count], main, c);
  if (error) luaL_error(L, "cannot start a thread: %s", strerror(error));
  c->thread_count++;
}

/* claims:start_threads(package_path, packed_plan) */
static int start_threads(lua_State *L) {
  claims *c = check_claims(L);
  renewer_prepare(L, c, check_text(L, 2), check_text(L, 3));
  start_thread(L, c, watchdog_main);
  start_thread(L, c, renewer_main);
  return 0;
}

static void join_threads(claims *c) {
  claims_lock(c);
  c->closing = true;
  pthread_cond_signal(&c->watchdog_wake);
  pthread_cond_signal(&c->renewer_wake);
  claims_unlock(c);
  while (c->thread_count > 0) pthread_join(c->threads[--c->thread_count], NULL);
  if (c->renewer) lua_close(c->renewer);
  c->renewer = NULL;
}

/* claims:stop_threads() */
static int stop_threads(lua_State *L) {
  join_threads(check_claims(L));
  return 0;
}

static void free_claims(claims *c, partition_state *p) {
  timings_clear(&p->timings);
  while (p->claims) {
    claim *first = p->claims;
    p->claims = first->next;
    for (int i = 0; i < first->size; i++) remarks_drop(c, &first->jobs[i]);
    free(first);
  }
}

static int claims_close(lua_State *L) {
  claims_handle *handle = luaL_checkudata(L, 1, CLAIMS);
  claims *c = handle->claims;
  bool frees = c && handle->is_owner && c->owner == getpid(); /* A forked child has no threads to join. */
  free(handle->report.data);
  free(handle->remarks.data);
  *handle = (claims_handle){0};
  if (!frees) return 0;
  crash_await_report(c, 0); /* os.exit can close the Lua state first. */
  join_threads(c);
  signals_forget(c);
  for (int i = 0; i < c->partition_count; i++) free_claims(c, &c->partitions[i]);
  pthread_cond_destroy(&c->watchdog_wake);
  pthread_cond_destroy(&c->renewer_wake);
  pthread_mutex_destroy(&c->lock);
  free(c->slots);
  free(c);
  return 0;
}

/* core.claims(partitions, slots, grace, about) -> claims */
static int claims_new(lua_State *L) {
  int partition_count = (int)luaL_checkinteger(L, 1);
  int slot_count = (int)luaL_checkinteger(L, 2);
  double grace = luaL_checknumber(L, 3);
  text about = check_text(L, 4);
  claims_handle *handle = new_object(L, CLAIMS, sizeof *handle);
  claims *c = calloc(1, sizeof *c + (size_t)partition_count * sizeof(partition_state));
  if (!c) return luaL_error(L, "not enough memory");
  *c = (claims){.partition_count = partition_count, .slot_count = slot_count, .grace = grace, .owner = getpid()};
  c->worker_thread = pthread_self();
  pthread_mutex_init(&c->lock, NULL);
  condition_init(&c->watchdog_wake);
  condition_init(&c->renewer_wake);
  *handle = (claims_handle){.claims = c, .is_owner = true};
  c->counted_at = monotonic();
  c->slots = calloc(1, (size_t)slot_count * sizeof(slot) + about.size);
  if (!c->slots) return luaL_error(L, "not enough memory");
  c->about = (text){memcpy(c->slots + slot_count, about.data, about.size), about.size};
  return 1;
}

void open_lifecycle(lua_State *L) {
  static const luaL_Reg methods[] = {{"start_threads", start_threads},
                                     {"stop_threads", stop_threads},
                                     {"close", claims_close},
                                     {"__gc", claims_close},
                                     {NULL, NULL}};
  static const luaL_Reg functions[] = {{"claims", claims_new}, {NULL, NULL}};
  add_claims_methods(L, methods);
  add_functions(L, functions);
}
