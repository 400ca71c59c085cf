/* Reads and writes on a socket that has been secured. They fail as those of stream.h do. */
#ifndef JOBQ_TLS_H
#define JOBQ_TLS_H

#include "net/stream.h"

bool tls_write(sock *s, text bytes, double deadline);
/* Pushes the encrypted form of the bytes. */
bool tls_push_sealed(lua_State *L, sock *s, text bytes);
size_t tls_read(sock *s, char *bytes, size_t room, double deadline);

#endif
