/* Commands to wire bytes. Written here rather than by hiredis's formatter, which allocates for every command and
 * cannot take jobs that are encoded already. */
#include "core.h"
#include "scalar.h"

/* What one enqueue script call takes at most; a larger job goes alone. */
enum { SLICE_JOBS = 500, SLICE_BYTES = 1 << 20 };

static void add_count(buffer *out, size_t count) {
  buffer_add_char(out, '*');
  buffer_add_integer(out, (int64_t)count);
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

static void add_words(lua_State *L, scratch *s, int list) {
  for (int i = 1, count = (int)count_words(L, list); i <= count; i++) {
    lua_rawgeti(L, list, i);
    add_word(L, s);
    lua_pop(L, 1);
  }
}

static int return_bytes(lua_State *L, scratch *s) {
  push_text(L, buffer_text(&s->buffers[BUF_OUT]));
  scratch_release(s);
  return 1;
}

/* core.command(words, ...) -> bytes of one command, made of the words of all the lists */
static int command(lua_State *L) {
  int lists = lua_gettop(L);
  size_t words = 0;
  scratch *s = scratch_push(L);
  for (int i = 1; i <= lists; i++) words += count_words(L, i);
  add_count(&s->buffers[BUF_OUT], words);
  for (int i = 1; i <= lists; i++) add_words(L, s, i);
  return return_bytes(L, s);
}

static text wire_at(lua_State *L, int list, int i, uint32_t *words) {
  lua_rawgeti(L, list, i);
  text wire = to_text(L, -1);
  lua_pop(L, 1);
  if (wire.size < sizeof *words) {
    luaL_error(L, "not an encoded job");
    return LITERAL("");
  }
  memcpy(words, wire.data, sizeof *words);
  return (text){wire.data + sizeof *words, wire.size - sizeof *words};
}

/* core.slice(head, words, wires, first) -> bytes, last: one command of both lists of words, then the encoded jobs
 * from `first` to `last` */
static int slice(lua_State *L) {
  enum { HEAD = 1, WORDS, WIRES, FIRST };
  luaL_checktype(L, WIRES, LUA_TTABLE);
  int first = (int)luaL_checkinteger(L, FIRST);
  int end = first;
  size_t words = count_words(L, HEAD) + count_words(L, WORDS);
  size_t bytes = 0;
  uint32_t job_words = 0;
  for (int count = (int)lua_rawlen(L, WIRES); end <= count && end - first < SLICE_JOBS; end++) {
    size_t size = wire_at(L, WIRES, end, &job_words).size;
    if (end > first && bytes + size > SLICE_BYTES) break;
    bytes += size;
    words += job_words;
  }
  scratch *s = scratch_push(L);
  buffer *out = &s->buffers[BUF_OUT];
  buffer_grow(out, bytes + 256);
  add_count(out, words);
  add_words(L, s, HEAD);
  add_words(L, s, WORDS);
  for (int i = first; i < end; i++) buffer_add_text(out, wire_at(L, WIRES, i, &job_words));
  return_bytes(L, s);
  lua_pushinteger(L, end - 1);
  return 2;
}

/* core.read_details(prefix, ids) -> bytes of one HGETALL for each id */
static int read_details(lua_State *L) {
  text prefix = check_text(L, 1);
  luaL_checktype(L, 2, LUA_TTABLE);
  scratch *s = scratch_push(L);
  buffer *out = &s->buffers[BUF_OUT];
  for (int i = 1, count = (int)lua_rawlen(L, 2); i <= count; i++) {
    lua_rawgeti(L, 2, i);
    buffer_add_text(out, LITERAL("*2\r\n$7\r\nHGETALL\r\n"));
    buffer_add_bulk2(out, prefix, check_text(L, -1));
    lua_pop(L, 1);
  }
  return return_bytes(L, s);
}

void open_command(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"command", command}, {"slice", slice}, {"read_details", read_details}, {NULL, NULL}};
  add_functions(L, functions);
}
