#include "worker/signals.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "core.h"
#include "os/clock.h"
#include "worker/crash.h"

#define TRAP "jobq.trap"

enum { SIGNAL_COUNT = 4 };
static const int SIGNALS[SIGNAL_COUNT] = {SIGTERM, SIGINT, SIGQUIT, SIGURG};

enum { FATAL_COUNT = 5 };
static const int FATAL_SIGNALS[FATAL_COUNT] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};

/* Handlers belong to the process, so the first trap installs them and the last restores the old ones. */
static pthread_mutex_t traps_lock = PTHREAD_MUTEX_INITIALIZER;
static int traps;
static struct sigaction previous[SIGNAL_COUNT];
static _Atomic double stopped_at;
static _Thread_local claims *volatile running;

double signals_stopped_at(void) { return stopped_at; }

claims *signals_aim(claims *c) {
  claims *before = running;
  running = c;
  return before;
}

void signals_forget(const claims *c) {
  if (running == c) running = NULL;
}

void signals_interrupt(claims *c) { pthread_kill(c->worker_thread, SIGURG); }

static bool is_interrupted(const claims *c) { return c && c->current && c->current->interruption; }

/* Raises at every instruction, so that a pcall in the handler cannot swallow it. */
static void raise_interruption(lua_State *L, lua_Debug *where) {
  (void)where;
  if (!is_interrupted(running)) { /* This is a coroutine that inherited the hook. */
    lua_sethook(L, NULL, 0, 0);
    return;
  }
  lua_pushliteral(L, "interrupted by jobq");
  lua_error(L);
}

/* lua_sethook is safe in a signal handler of the state's own thread, but not from another thread. */
static void on_signal(int number) {
  int saved = errno;
  claims *c = number == SIGURG ? running : NULL;
  if (is_interrupted(c)) lua_sethook(c->current_thread, raise_interruption, LUA_MASKCOUNT, 1);
  if (number != SIGURG && stopped_at == 0) stopped_at = monotonic();
  errno = saved;
}

/* The default action is back by now, and ends the process when this returns. Another process's signal blames no job. */
static void on_fatal_signal(int number, siginfo_t *info, void *context) {
  (void)context;
  if (info->si_code > 0 || info->si_pid == getpid()) crash_await_report(running, number);
  (void)raise(number);
}

static void on_exit_of_process(void) { crash_await_report(running, 0); }

/* A program that has its own handler for a fatal signal keeps it. */
static void catch_fatal_signals(void) {
  struct sigaction action = {.sa_sigaction = on_fatal_signal, .sa_flags = SA_SIGINFO | SA_RESETHAND};
  sigemptyset(&action.sa_mask);
  for (int i = 0; i < FATAL_COUNT; i++) {
    struct sigaction current;
    sigaction(FATAL_SIGNALS[i], NULL, &current);
    if (current.sa_handler == SIG_DFL) sigaction(FATAL_SIGNALS[i], &action, NULL);
  }
}

static void restore_handlers(void) {
  for (int i = 0; i < SIGNAL_COUNT; i++) sigaction(SIGNALS[i], &previous[i], NULL);
  for (int i = 0; i < FATAL_COUNT; i++) {
    struct sigaction current;
    sigaction(FATAL_SIGNALS[i], NULL, &current);
    if (current.sa_sigaction == on_fatal_signal) (void)signal(FATAL_SIGNALS[i], SIG_DFL);
  }
}

/* A child that a handler forks is no worker, and has to be stoppable. */
static void after_fork(void) {
  if (traps > 0) restore_handlers();
  traps = 0;
}

static void watch_process(void) {
  pthread_atfork(NULL, NULL, after_fork);
  (void)atexit(on_exit_of_process);
}

/* core.trap() -> trap: catches the signals until it is closed */
static int trap_new(lua_State *L) {
  bool *open = new_object(L, TRAP, sizeof *open);
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
  sigemptyset(&action.sa_mask);
  pthread_mutex_lock(&traps_lock);
  if (traps++ == 0) {
    stopped_at = 0;
    for (int i = 0; i < SIGNAL_COUNT; i++) sigaction(SIGNALS[i], &action, &previous[i]);
    catch_fatal_signals();
  }
  pthread_mutex_unlock(&traps_lock);
  *open = true;
  return 1;
}

static int trap_close(lua_State *L) {
  bool *open = luaL_checkudata(L, 1, TRAP);
  pthread_mutex_lock(&traps_lock);
  if (*open && traps > 0 && --traps == 0) restore_handlers();
  pthread_mutex_unlock(&traps_lock);
  *open = false;
  return 0;
}

void open_signals(lua_State *L) {
  static const luaL_Reg methods[] = {{"close", trap_close}, {"__gc", trap_close}, {NULL, NULL}};
  static const luaL_Reg functions[] = {{"trap", trap_new}, {NULL, NULL}};
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_process);
  define_class(L, TRAP, methods);
  add_functions(L, functions);
}
