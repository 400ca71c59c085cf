/* Wire bytes to Lua values, on hiredis's reader. A nil reply is false, and an error is a table {err = text}. */
#include <hiredis/hiredis.h>

#include "core.h"
#include "scalar.h"

#define READER "jobq.reader"

/* hiredis moves its whole buffer after each reply, so one large feed takes quadratic time. */
enum { FEED_BYTES = 16 * 1024, MAX_NESTING = 8 };

typedef struct {
  redisReader *hiredis;
  void *reply; /* owned here while it is converted, which can raise */
} reader;

static void push_reply(lua_State *L, const redisReply *reply, int depth) {
  switch (reply->type) {
  case REDIS_REPLY_STRING:
  case REDIS_REPLY_STATUS: lua_pushlstring(L, reply->str, reply->len); break;
  case REDIS_REPLY_INTEGER: push_int64(L, reply->integer); break;
  case REDIS_REPLY_ERROR:
    lua_createtable(L, 0, 1);
    lua_pushlstring(L, reply->str, reply->len);
    lua_setfield(L, -2, "err");
    break;
  case REDIS_REPLY_ARRAY:
    lua_createtable(L, (int)reply->elements, 0);
    for (size_t i = 0; i < reply->elements && depth < MAX_NESTING; i++) {
      push_reply(L, reply->element[i], depth + 1);
      lua_rawseti(L, -2, (int)i + 1);
    }
    break;
  default: lua_pushboolean(L, false);
  }
}

static void drop_reply(reader *r) {
  if (r->reply) freeReplyObject(r->reply);
  r->reply = NULL;
}

/* Notes the position of an error reply in replies.errors. */
static void note_error(lua_State *L, int replies, int position) {
  lua_getfield(L, replies, "errors");
  if (lua_isnil(L, -1)) {
    lua_pop(L, 1);
    lua_newtable(L);
    lua_pushvalue(L, -1);
    lua_setfield(L, replies, "errors");
  }
  lua_pushinteger(L, position);
  lua_rawseti(L, -2, (int)lua_rawlen(L, -2) + 1);
  lua_pop(L, 1);
}

/* reader:feed(bytes, replies) -> #replies | nil, message. Appends every reply that is now complete. */
static int reader_feed(lua_State *L) {
  enum { REPLIES = 3 };
  reader *r = luaL_checkudata(L, 1, READER);
  text bytes = check_text(L, 2);
  luaL_checktype(L, REPLIES, LUA_TTABLE);
  luaL_argcheck(L, r->hiredis, 1, "the reader is closed");
  int count = (int)lua_rawlen(L, REPLIES);
  for (size_t at = 0; at < bytes.size; at += FEED_BYTES) {
    redisReaderFeed(r->hiredis, bytes.data + at, bytes.size - at < FEED_BYTES ? bytes.size - at : FEED_BYTES);
    while (redisReaderGetReply(r->hiredis, &r->reply) == REDIS_OK && r->reply) {
      const redisReply *reply = r->reply;
      push_reply(L, reply, 0);
      lua_rawseti(L, REPLIES, ++count);
      if (reply->type == REDIS_REPLY_ERROR) note_error(L, REPLIES, count);
      drop_reply(r);
    }
    if (r->hiredis->err) return return_failure(L, r->hiredis->errstr, NULL);
  }
  lua_pushinteger(L, count);
  return 1;
}

static int reader_close(lua_State *L) {
  reader *r = luaL_checkudata(L, 1, READER);
  drop_reply(r);
  if (r->hiredis) redisReaderFree(r->hiredis);
  r->hiredis = NULL;
  return 0;
}

static int reader_new(lua_State *L) {
  reader *r = new_object(L, READER, sizeof *r);
  r->hiredis = redisReaderCreate();
  return r->hiredis ? 1 : luaL_error(L, "not enough memory");
}

void open_reader(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"feed", reader_feed}, {"close", reader_close}, {"__gc", reader_close}, {NULL, NULL}};
  static const luaL_Reg functions[] = {{"reader", reader_new}, {NULL, NULL}};
  define_class(L, READER, methods);
  add_functions(L, functions);
}
