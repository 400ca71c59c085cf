/* The inboxes through which a supervisor talks with its children and with jobq reload. */
#include "os/inbox.h"

#include <unistd.h>

#include "compat.h"

#define INBOX "jobq.inbox"

enum { MAX_DATAGRAM = 256 * 1024 };

typedef struct {
  bool open;
  int fd;
  char buffer[MAX_DATAGRAM];
} inbox;

static inbox *check_inbox(lua_State *L) {
  inbox *self = luaL_checkudata(L, 1, INBOX);
  luaL_argcheck(L, self->open, 1, "the inbox is closed");
  return self;
}

static int return_status(lua_State *L, ssize_t status) {
  if (status < 0) return return_failure(L, strerror(errno), errno == EAGAIN ? "full" : NULL);
  lua_pushboolean(L, true);
  return 1;
}

/* inbox:signal_arrivals() -> true | nil, problem. Afterwards process.await_signal gives "IO" for them. */
static int signal_arrivals(lua_State *L) { return return_status(L, inbox_signal_arrivals(check_inbox(L)->fd)); }

/* inbox:send(name, bytes) -> true | nil, problem, "full" if the other inbox has no room now */
static int send_datagram(lua_State *L) {
  size_t size = 0;
  const char *bytes = luaL_checklstring(L, 3, &size);
  return return_status(L, inbox_send(check_inbox(L)->fd, luaL_checkstring(L, 2), bytes, size));
}

/* inbox:receive() -> bytes, the sender's pid, whether it is this user or root | nothing if none has come */
static int receive_datagram(lua_State *L) {
  inbox *self = check_inbox(L);
  pid_t sender = 0;
  uid_t user = 0;
  ssize_t size = inbox_receive(self->fd, self->buffer, sizeof self->buffer, &sender, &user);
  if (size < 0) return 0;
  lua_pushlstring(L, self->buffer, (size_t)size);
  lua_pushinteger(L, sender);
  lua_pushboolean(L, user == 0 || user == getuid());
  return 3;
}

static int close_inbox(lua_State *L) {
  inbox *self = luaL_checkudata(L, 1, INBOX);
  if (self->open) close(self->fd);
  self->open = false;
  return 0;
}

static const luaL_Reg METHODS[] = {{"signal_arrivals", signal_arrivals},
                                   {"send", send_datagram},
                                   {"receive", receive_datagram},
                                   {"__gc", close_inbox},
                                   {NULL, NULL}};

/* process.inbox(name) -> inbox | nil, problem */
static int open_inbox(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  define_class(L, INBOX, METHODS);
  inbox *self = new_object(L, INBOX, sizeof *self);
  self->fd = inbox_open(name);
  self->open = self->fd >= 0;
  return self->open ? 1 : return_errno(L);
}

const luaL_Reg INBOX_FUNCTIONS[] = {{"inbox", open_inbox}, {NULL, NULL}};
