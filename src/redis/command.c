/* Encodes commands in RESP. hiredis's formatter is not used, because it allocates for every command. */
#include "redis/command.h"

#include "codec/scalar.h"
#include "core.h"

void command_begin(scratch *s, size_t words) {
  buffer *out = &s->buffers[BUF_OUT];
  buffer_add_char(out, '*');
  buffer_add_integer(out, (int64_t)words);
  buffer_add(out, "\r\n", 2);
}

static void add_word(lua_State *L, scratch *s) {
  scalar word = scalar_read(L, -1);
  buffer *digits = &s->buffers[BUF_VALUE];
  digits->size = 0;
  if (word.kind == KIND_INTEGER) buffer_add_integer(digits, word.integer);
  else if (word.kind == KIND_FLOAT) buffer_add_float(digits, word.number);
  else if (word.kind != KIND_STRING) luaL_error(L, "a command cannot hold a %s", luaL_typename(L, -1));
  buffer_add_bulk(&s->buffers[BUF_OUT], word.kind == KIND_STRING ? word.string : buffer_text(digits));
}

static size_t count_words(lua_State *L, int list) { return lua_istable(L, list) ? lua_rawlen(L, list) : 0; }

void command_add_list(lua_State *L, scratch *s, int index) {
  for (int i = 1, count = (int)count_words(L, index); i <= count; i++) {
    lua_rawgeti(L, index, i);
    add_word(L, s);
    lua_pop(L, 1);
  }
}

void command_push(lua_State *L, scratch *s) {
  push_text(L, buffer_text(&s->buffers[BUF_OUT]));
  scratch_release(s);
}

/* core.command(words, ...) -> bytes of one command, made of the words of all the lists */
static int command(lua_State *L) {
  int lists = lua_gettop(L);
  size_t words = 0;
  scratch *s = scratch_push(L);
  for (int i = 1; i <= lists; i++) words += count_words(L, i);
  command_begin(s, words);
  for (int i = 1; i <= lists; i++) command_add_list(L, s, i);
  command_push(L, s);
  return 1;
}

/* core.read_details(ids, prefix, exceptions?, their_prefix) -> bytes of one HGETALL for each id */
static int read_details(lua_State *L) {
  text prefixes[] = {check_text(L, 2), check_text(L, 4)};
  luaL_checktype(L, 1, LUA_TTABLE);
  scratch *s = scratch_push(L);
  buffer *out = &s->buffers[BUF_OUT];
  for (int i = 1, count = (int)lua_rawlen(L, 1); i <= count; i++) {
    if (lua_istable(L, 3)) lua_rawgeti(L, 3, i);
    else lua_pushnil(L);
    lua_rawgeti(L, 1, i);
    buffer_add_text(out, LITERAL("*2\r\n$7\r\nHGETALL\r\n"));
    buffer_add_bulk2(out, prefixes[lua_toboolean(L, -2)], check_text(L, -1));
    lua_pop(L, 2);
  }
  command_push(L, s);
  return 1;
}

void open_command(lua_State *L) {
  static const luaL_Reg functions[] = {{"command", command}, {"read_details", read_details}, {NULL, NULL}};
  add_functions(L, functions);
}
