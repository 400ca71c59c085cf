/* A connected socket, and its plain reads and writes under a deadline. */
#ifndef JOBQ_STREAM_H
#define JOBQ_STREAM_H

#include <openssl/ssl.h>
#include <sys/types.h>

#include "codec/scratch.h"

#define SOCKET "jobq.socket"

typedef struct {
  bool open;
  int fd;
  pid_t owner;
  SSL *tls;
  bool rejected; /* the last problem is final, as a refused certificate is */
  char problem[256];
} sock;

/* All of these give false or 0 with `problem` set. A timeout's problem is "timeout", as with nginx's sockets. */
bool sock_fail(sock *s, const char *problem);
bool sock_write(sock *s, text bytes, double deadline);
size_t sock_read(sock *s, char *bytes, size_t room, double deadline);

sock *check_socket(lua_State *L, int index);
/* Returns `nil, problem, rejected` to Lua. */
int return_problem(lua_State *L, const sock *s);

#endif
