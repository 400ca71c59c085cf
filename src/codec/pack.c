#include "codec/pack.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core.h"

/* A value with this many tables is measured before more of it is written: shared ones can expand exponentially. */
enum { MEASURE_AFTER_TABLES = 256, MAX_KEY_SHOWN = 32 };

/* One key and its value, as written in the output. */
typedef struct {
  text key; /* `data` is set just before sorting, since the output may move */
  size_t offset, size;
} entry;

bool refuse(packer *p, const char *code, const char *reason, const char *detail) {
  p->code = code;
  p->path[0] = '\0';
  (void)snprintf(p->reason, sizeof p->reason, "%s%s", reason, detail);
  return false;
}

bool refuse_size(packer *p) { return refuse(p, "too_big", "takes the job past the limit of 16 MiB", ""); }

static void show_string_key(char *out, size_t room, text key) {
  char shown[MAX_KEY_SHOWN + 1] = "";
  bool word = key.size > 0 && key.size <= MAX_KEY_SHOWN && !isdigit((unsigned char)key.data[0]);
  for (size_t i = 0; i < key.size && i < MAX_KEY_SHOWN; i++) {
    unsigned char c = (unsigned char)key.data[i];
    word = word && c < 128 && (isalnum(c) || c == '_');
    shown[i] = (char)(c >= ' ' && c < 127 ? c : '?');
  }
  if (word) (void)snprintf(out, room, ".%s", shown);
  else (void)snprintf(out, room, "[\"%s%s\"]", shown, key.size > MAX_KEY_SHOWN ? "..." : "");
}

bool refuse_under(packer *p, const scalar *key) {
  char step[MAX_KEY_SHOWN + 16];
  if (key->kind == KIND_STRING) show_string_key(step, sizeof step, key->string);
  else if (key->kind == KIND_INTEGER) (void)snprintf(step, sizeof step, "[%" PRId64 "]", key->integer);
  else if (key->kind == KIND_FLOAT) (void)snprintf(step, sizeof step, "[%g]", key->number);
  else (void)snprintf(step, sizeof step, "[%s]", key->integer ? "true" : "false");
  size_t size = strlen(step);
  memmove(p->path + size, p->path, sizeof p->path - size - 1);
  memcpy(p->path, step, size);
  p->path[sizeof p->path - 1] = '\0';
  return false;
}

const char *push_refusal(const packer *p, const char *root_name) {
  return lua_pushfstring(p->L, "%s%s %s", root_name, p->path, p->reason);
}

/* A lower bound of the encoded size, visiting each table once. `sizes` maps tables to their bounds. */
static double least_size(lua_State *L, int index, int sizes, int depth) {
  if (lua_type(L, index) == LUA_TSTRING) return 1 + (double)lua_rawlen(L, index);
  if (!lua_istable(L, index) || depth > MAX_DEPTH) return 1;
  luaL_checkstack(L, 6, NULL);
  lua_pushvalue(L, index);
  lua_rawget(L, sizes);
  double size = lua_tonumber(L, -1);
  lua_pop(L, 1);
  if (size > 0) return size;

  size = 1;
  lua_pushvalue(L, index);
  lua_pushnumber(L, size); /* so that a cycle ends here */
  lua_rawset(L, sizes);
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    int top = lua_gettop(L);
    if (lua_type(L, top - 1) == LUA_TSTRING) size += least_size(L, top - 1, sizes, depth);
    size += least_size(L, top, sizes, depth + 1);
  }
  lua_pushvalue(L, index);
  lua_pushnumber(L, size);
  lua_rawset(L, sizes);
  return size;
}

static bool root_is_too_big(packer *p) {
  lua_newtable(p->L);
  double size = least_size(p->L, p->root, lua_gettop(p->L), 1);
  lua_pop(p->L, 1);
  return size > MAX_JOB_BYTES;
}

static int write_bytes(void *out, const char *data, size_t size) {
  if (size == 1) buffer_add_char(out, *data); /* most writes are one byte, and need no call of memcpy */
  else buffer_add(out, data, size);
  return 0;
}

static buffer *output(const packer *p) { return p->out.data; }

void packer_init(packer *p, lua_State *L, scratch *s, int root) {
  p->L = L;
  p->scratch = s;
  p->root = root;
  p->depth = 0;
  p->tables = 0;
  p->code = NULL;
}

void packer_aim(packer *p, buffer *out, pack_form form, size_t limit) {
  msgpack_packer_init(&p->out, out, write_bytes);
  p->form = form;
  p->limit = limit;
}

void pack_text(packer *p, text t) {
  msgpack_pack_str(&p->out, t.size);
  msgpack_pack_str_body(&p->out, t.data, t.size);
}

static void pack_float(packer *p, double number) {
  int64_t whole = 0;
  if (p->form == FORM_CANONICAL && float_is_whole(number, &whole)) msgpack_pack_int64(&p->out, whole);
  else msgpack_pack_double(&p->out, isnan(number) ? (double)NAN : number);
}

static bool pack_array(packer *p, int index, size_t count) {
  msgpack_pack_array(&p->out, count);
  for (size_t i = 1; i <= count; i++) {
    lua_rawgeti(p->L, index, (int)i);
    if (!pack_value(p, lua_gettop(p->L))) return refuse_under(p, &(scalar){KIND_INTEGER, .integer = (int64_t)i});
    lua_pop(p->L, 1);
  }
  return true;
}

/* No MessagePack value is a prefix of another, so the shorter size is enough to compare. */
static int entry_order(const void *left, const void *right) {
  const text *a = left;
  const text *b = right;
  return memcmp(a->data, b->data, a->size < b->size ? a->size : b->size);
}

static bool sort_entries(packer *p, entry *entries, size_t count) {
  buffer *out = output(p);
  buffer *swap = &p->scratch->buffers[BUF_SWAP];
  size_t start = entries[0].offset;
  for (size_t i = 0; i < count; i++) entries[i].key.data = out->data + entries[i].offset;
  qsort(entries, count, sizeof *entries, entry_order);
  swap->size = 0;
  for (size_t i = 0; i < count; i++) {
    if (i > 0 && entry_order(&entries[i - 1], &entries[i]) == 0) return refuse(p, "invalid", "has a key twice", "");
    buffer_add(swap, entries[i].key.data, entries[i].size);
  }
  memcpy(out->data + start, swap->data, swap->size);
  return true;
}

static bool pack_map(packer *p, int index, size_t count) {
  lua_State *L = p->L;
  buffer *entries = &p->scratch->buffers[BUF_ENTRIES];
  size_t first = entries->size;
  msgpack_pack_map(&p->out, count);
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    int top = lua_gettop(L);
    scalar key = scalar_read(L, top - 1);
    if (key.kind == KIND_OTHER || key.kind == KIND_TABLE || key.kind == KIND_NULL)
      return refuse(p, "invalid", "has a key that is a ", luaL_typename(L, top - 1));
    entry e = {.offset = output(p)->size};
    if (!pack_value(p, top - 1)) return false;
    e.key.size = output(p)->size - e.offset;
    if (!pack_value(p, top)) return refuse_under(p, &key);
    e.size = output(p)->size - e.offset;
    buffer_add(entries, &e, sizeof e);
  }
  size_t written = (entries->size - first) / sizeof(entry);
  entries->size = first;
  return written < 2 || sort_entries(p, (entry *)(void *)(entries->data + first), written);
}

/* Counts the keys, and tells whether they are exactly 1 to that count. */
static bool is_sequence(lua_State *L, int index, size_t *count) {
  double length = (double)lua_rawlen(L, index);
  bool sequence = true;
  *count = 0;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    double key = lua_type(L, -2) == LUA_TNUMBER ? lua_tonumber(L, -2) : 0;
    sequence = sequence && key >= 1 && key <= length && floor(key) == key;
    ++*count;
  }
  return sequence && *count > 0 && (double)*count == length;
}

static bool pack_table(packer *p, int index) {
  const void *table = lua_topointer(p->L, index);
  for (int i = 0; i < p->depth; i++)
    if (p->open[i] == table) return refuse(p, "invalid", "is a cycle: a table that contains itself", "");
  if (p->depth == MAX_DEPTH) return refuse(p, "too_big", "is nested deeper than the limit of 32 levels", "");
  luaL_checkstack(p->L, 8, NULL);
  if (++p->tables == MEASURE_AFTER_TABLES && root_is_too_big(p)) return refuse_size(p);

  size_t count = 0;
  p->open[p->depth++] = table;
  bool packed = is_sequence(p->L, index, &count) ? pack_array(p, index, count) : pack_map(p, index, count);
  p->depth--;
  return packed;
}

bool pack_value(packer *p, int index) {
  scalar s = scalar_read(p->L, index);
  return pack_read(p, index, &s);
}

bool pack_read(packer *p, int index, const scalar *s) {
  if (output(p)->size + s->string.size > p->limit) return refuse_size(p);
  switch (s->kind) {
  case KIND_STRING: pack_text(p, s->string); break;
  case KIND_INTEGER: msgpack_pack_int64(&p->out, s->integer); break;
  case KIND_FLOAT: pack_float(p, s->number); break;
  case KIND_BOOLEAN: (s->integer ? msgpack_pack_true : msgpack_pack_false)(&p->out); break;
  case KIND_NULL: msgpack_pack_nil(&p->out); break;
  case KIND_TABLE: return pack_table(p, index);
  case KIND_OTHER: return refuse(p, "invalid", "cannot be stored: it is a ", luaL_typename(p->L, index));
  }
  return true;
}

/* core.pack(value, name) -> bytes | nil, message, code */
static int pack(lua_State *L) {
  const char *name = luaL_checkstring(L, 2);
  scratch *s = scratch_push(L);
  packer p;
  packer_init(&p, L, s, 1);
  packer_aim(&p, &s->buffers[BUF_OUT], FORM_EXACT, MAX_JOB_BYTES);
  bool packed = pack_value(&p, 1);
  if (packed) push_text(L, buffer_text(output(&p)));
  scratch_release(s);
  return packed ? 1 : return_failure(L, push_refusal(&p, name), p.code);
}

void open_pack(lua_State *L) {
  static const luaL_Reg functions[] = {{"pack", pack}, {NULL, NULL}};
  add_functions(L, functions);
}
