/* Looks a host name up with the system's resolver, at once or in a thread, so that every runtime finds the same. */
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core.h"
#include "os/thread.h"

#define LOOKUP "jobq.lookup"

enum { MOST_ADDRESSES = 16, ADDRESS_BYTES = 128, NAME_BYTES = 256 };

typedef struct {
  int error, system_error, count;
  char addresses[MOST_ADDRESSES][ADDRESS_BYTES];
} answer;

/* The thread may outlive the Lua object, so whichever lets go last frees this. */
typedef struct {
  atomic_int holders;
  atomic_bool ended;
  int write_end; /* The thread writes to it at its end. */
  char host[NAME_BYTES];
  answer found;
} search;

typedef struct {
  search *search;
  int read_end;
} lookup;

/* The addresses of IPv4 come first. */
static void find(const char *host, int flags, answer *found) {
  struct addrinfo *list = NULL;
  found->count = 0;
  errno = 0;
  found->error = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM, .ai_flags = flags}, &list);
  found->system_error = found->error == EAI_SYSTEM || errno == EMFILE ? errno : 0;
  if (found->error) return;
  for (int pass = 0; pass < 2; pass++)
    for (const struct addrinfo *a = list; a && found->count < MOST_ADDRESSES; a = a->ai_next)
      if (a->ai_family == (pass == 0 ? AF_INET : AF_INET6))
        found->count += !getnameinfo(a->ai_addr, a->ai_addrlen, found->addresses[found->count], ADDRESS_BYTES, NULL, 0,
                                     NI_NUMERICHOST);
  freeaddrinfo(list);
}

static int push_answer(lua_State *L, const answer *found) {
  if (found->error)
    return return_failure(L, found->system_error ? strerror(found->system_error) : gai_strerror(found->error), NULL);
  lua_newtable(L);
  for (int i = 0; i < found->count; i++) {
    lua_pushstring(L, found->addresses[i]);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

/* core.resolve(host, is_numeric) -> its numeric addresses | nil, problem. With `is_numeric` it never waits, and fails
 * for a name. */
static int resolve(lua_State *L) {
  answer found;
  find(luaL_checkstring(L, 1), lua_toboolean(L, 2) ? AI_NUMERICHOST : 0, &found);
  return push_answer(L, &found);
}

static void let_go(search *s) {
  if (atomic_fetch_sub(&s->holders, 1) == 1) free(s);
}

static void *search_main(void *shared) {
  search *s = shared;
  find(s->host, 0, &s->found);
  atomic_store(&s->ended, true);
  (void)send(s->write_end, "", 1, MSG_NOSIGNAL);
  close(s->write_end);
  let_go(s);
  return NULL;
}

/* core.begin_lookup(host) -> lookup | nil, problem */
static int begin_lookup(lua_State *L) {
  const char *host = luaL_checkstring(L, 1);
  lookup *l = new_object(L, LOOKUP, sizeof *l);
  int ends[2];
  if (strlen(host) >= NAME_BYTES) return return_failure(L, gai_strerror(EAI_NONAME), NULL);
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) return return_errno(L);
  for (int i = 0; i < 2; i++) fcntl(ends[i], F_SETFD, FD_CLOEXEC);
  search *s = calloc(1, sizeof *s);
  pthread_t thread;
  int error = ENOMEM;
  if (s) {
    atomic_init(&s->holders, 2);
    s->write_end = ends[1];
    (void)snprintf(s->host, sizeof s->host, "%s", host);
    error = thread_start(&thread, search_main, s);
  }
  if (error) {
    free(s);
    close(ends[0]);
    close(ends[1]);
    return return_failure(L, strerror(error), NULL);
  }
  pthread_detach(thread);
  *l = (lookup){s, ends[0]};
  return 1;
}

/* lookup:descriptor() -> one that becomes readable at its end */
static int lookup_descriptor(lua_State *L) {
  lua_pushinteger(L, ((lookup *)luaL_checkudata(L, 1, LOOKUP))->read_end);
  return 1;
}

/* lookup:result() -> as core.resolve | nothing if it has not ended */
static int lookup_result(lua_State *L) {
  const lookup *l = luaL_checkudata(L, 1, LOOKUP);
  return l->search && atomic_load(&l->search->ended) ? push_answer(L, &l->search->found) : 0;
}

static int lookup_close(lua_State *L) {
  lookup *l = luaL_checkudata(L, 1, LOOKUP);
  if (!l->search) return 0;
  close(l->read_end);
  let_go(l->search);
  l->search = NULL;
  return 0;
}

void open_lookup(lua_State *L) {
  static const luaL_Reg methods[] = {{"descriptor", lookup_descriptor},
                                     {"result", lookup_result},
                                     {"close", lookup_close},
                                     {"__gc", lookup_close},
                                     {NULL, NULL}};
  static const luaL_Reg functions[] = {{"resolve", resolve}, {"begin_lookup", begin_lookup}, {NULL, NULL}};
  define_class(L, LOOKUP, methods);
  add_functions(L, functions);
}
