/* Wire bytes to Lua values, on hiredis's reader. A nil reply is false, and an error is a table {err = text}.
 * The reader's callbacks make the Lua values directly: a tree of redisReply objects would cost a worker a quarter of
 * its time. With `replies.strlists`, each array is a strlist and may hold only strings. */
#include <hiredis/hiredis.h>
#include <stdlib.h>

#include "codec/scalar.h"
#include "codec/strlist.h"
#include "core.h"

#define READER "jobq.reader"

#if HIREDIS_MAJOR >= 1
typedef size_t element_count;
#else
typedef int element_count;
#endif

/* hiredis moves its whole buffer after each reply, so one large feed takes quadratic time. */
enum { FEED_BYTES = 16 * 1024, MAX_NESTING = 16, MAX_PRESIZED = 1024 };

/* The stack of reader:feed. From OPEN on it has the reply being read, then the open array at each depth in it. */
enum { BYTES = 2, REPLIES, OPEN, TOP = OPEN + MAX_NESTING - 1 };

typedef struct {
  redisReader *hiredis;
  lua_State *L;
  bool partial, is_error; /* of the reply being read */
  bool strlists, in_strlist;
  buffer strlist;
} reader;

/* What hiredis holds for a value is the place of its depth in here. */
static char depths[MAX_NESTING];

static lua_State *state_of(const redisReadTask *task) { return ((reader *)task->privdata)->L; }

/* Moves the value on top of the stack to its place. */
static void *place(const redisReadTask *task, bool is_array) {
  reader *r = task->privdata;
  lua_State *L = r->L;
  int depth = task->parent ? (int)((char *)task->parent->obj - depths) + 1 : 0;
  if (depth == MAX_NESTING || r->in_strlist || (depth > 0 && !lua_istable(L, OPEN + depth - 1))) {
    lua_pop(L, 1);
    return NULL;
  }
  if (depth == 0) {
    r->partial = true;
    r->is_error = task->type == REDIS_REPLY_ERROR;
  } else if (is_array) {
    lua_pushvalue(L, -1);
  }
  if (depth > 0) lua_rawseti(L, OPEN + depth - 1, task->idx + 1);
  if (depth == 0 || is_array) lua_replace(L, OPEN + depth);
  return &depths[depth];
}

static void *make_string(const redisReadTask *task, char *bytes, size_t size) {
  reader *r = task->privdata;
  lua_State *L = r->L;
  if (r->in_strlist) {
    strlist_add(&r->strlist, (text){bytes, size});
    return &depths[1];
  }
  if (task->type == REDIS_REPLY_ERROR) lua_createtable(L, 0, 1);
  lua_pushlstring(L, bytes, size);
  if (task->type == REDIS_REPLY_ERROR) lua_setfield(L, -2, "err");
  return place(task, false);
}

static void *make_array(const redisReadTask *task, element_count count) {
  reader *r = task->privdata;
  if (r->strlists && !r->in_strlist) {
    r->in_strlist = true;
    return depths;
  }
  lua_createtable(r->L, count < MAX_PRESIZED ? (int)count : MAX_PRESIZED, 0);
  return place(task, true);
}

static void *make_integer(const redisReadTask *task, long long value) {
  push_int64(state_of(task), value);
  return place(task, false);
}

static void *make_nil(const redisReadTask *task) {
  lua_pushboolean(state_of(task), false);
  return place(task, false);
}

/* RESP3's doubles and booleans have no callback, since jobq never asks for that protocol. */
static redisReplyObjectFunctions makers = {
    .createString = make_string, .createArray = make_array, .createInteger = make_integer, .createNil = make_nil};

/* Notes the position of an error reply in replies.errors. */
static void note_error(lua_State *L, int position) {
  lua_getfield(L, REPLIES, "errors");
  if (lua_isnil(L, -1)) {
    lua_pop(L, 1);
    lua_newtable(L);
    lua_pushvalue(L, -1);
    lua_setfield(L, REPLIES, "errors");
  }
  lua_pushinteger(L, position);
  lua_rawseti(L, -2, (int)lua_rawlen(L, -2) + 1);
  lua_pop(L, 1);
}

/* A reply that spans feeds waits in replies.open. */
static void suspend(lua_State *L) {
  lua_createtable(L, MAX_NESTING, 0);
  for (int depth = 0; depth < MAX_NESTING; depth++) {
    lua_pushvalue(L, OPEN + depth);
    lua_rawseti(L, -2, depth + 1);
  }
  lua_setfield(L, REPLIES, "open");
}

static void resume(lua_State *L) {
  lua_getfield(L, REPLIES, "open");
  for (int depth = 0; depth < MAX_NESTING && lua_istable(L, -1); depth++) {
    lua_rawgeti(L, -1, depth + 1);
    lua_replace(L, OPEN + depth);
  }
  lua_pop(L, 1);
  lua_pushnil(L);
  lua_setfield(L, REPLIES, "open");
}

static void free_strlist(reader *r) {
  free(r->strlist.data);
  r->strlist = (buffer){.L = r->L};
}

/* Pushes the reply that has just been completed. */
static void push_reply(reader *r) {
  if (r->in_strlist) push_text(r->L, buffer_text(&r->strlist));
  else if (r->partial) lua_pushvalue(r->L, OPEN);
  else lua_pushboolean(r->L, false);
  if (r->strlist.capacity > FEED_BYTES) free_strlist(r);
  r->strlist.size = 0;
  r->in_strlist = false;
}

/* reader:feed(bytes, replies) -> #replies | nil, message. Appends every reply that is now complete. */
static int reader_feed(lua_State *L) {
  reader *r = luaL_checkudata(L, 1, READER);
  text bytes = check_text(L, BYTES);
  luaL_checktype(L, REPLIES, LUA_TTABLE);
  luaL_argcheck(L, r->hiredis, 1, "the reader is closed");
  int count = (int)lua_rawlen(L, REPLIES);
  void *reply = NULL;
  r->L = r->strlist.L = L;
  lua_getfield(L, REPLIES, "strlists");
  r->strlists = lua_toboolean(L, -1);
  lua_settop(L, REPLIES);
  lua_settop(L, TOP);
  if (r->partial) resume(L);
  for (size_t at = 0; at < bytes.size; at += FEED_BYTES) {
    redisReaderFeed(r->hiredis, bytes.data + at, bytes.size - at < FEED_BYTES ? bytes.size - at : FEED_BYTES);
    while (redisReaderGetReply(r->hiredis, &reply) == REDIS_OK && reply) {
      push_reply(r);
      lua_rawseti(L, REPLIES, ++count);
      if (r->partial && r->is_error) note_error(L, count);
      r->partial = false;
    }
    if (r->hiredis->err) return return_failure(L, r->hiredis->errstr, NULL);
  }
  if (r->partial) suspend(L);
  lua_pushinteger(L, count);
  return 1;
}

static int reader_close(lua_State *L) {
  reader *r = luaL_checkudata(L, 1, READER);
  if (r->hiredis) redisReaderFree(r->hiredis);
  r->hiredis = NULL;
  free_strlist(r);
  return 0;
}

static int reader_new(lua_State *L) {
  reader *r = new_object(L, READER, sizeof *r);
  r->hiredis = redisReaderCreateWithFunctions(&makers);
  if (!r->hiredis) return luaL_error(L, "not enough memory");
  r->hiredis->privdata = r;
  return 1;
}

void open_reader(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"feed", reader_feed}, {"close", reader_close}, {"__gc", reader_close}, {NULL, NULL}};
  static const luaL_Reg functions[] = {{"reader", reader_new}, {NULL, NULL}};
  define_class(L, READER, methods);
  add_functions(L, functions);
}
