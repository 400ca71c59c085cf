#include "codec/details.h"

#include <stdlib.h>

#include "codec/options.h"
#include "codec/pack.h"
#include "codec/strlist.h"
#include "core.h"

enum { FEW_FIELDS = 32, MAX_VERSION_SHOWN = 16 };

typedef struct {
  text name, value;
} field;

static bool damaged(lua_State *L, const char *why) {
  lua_pushfstring(L, "damaged details: %s", why);
  return false;
}

/* Splits off the text before the next bar. */
static bool cut(text *rest, text *part) {
  const char *bar = memchr(rest->data, '|', rest->size);
  if (!bar) return false;
  *part = (text){rest->data, (size_t)(bar - rest->data)};
  *rest = (text){bar + 1, rest->size - part->size - 1};
  return true;
}

static bool read_options(text letters, details *d) {
  char letter = 0;
  int64_t value = 0;
  while (letters.size > 0) {
    if (!options_take(&letters, &letter, &value)) return false;
    if (letter == LETTER_TIMEOUT) d->timeout_ms = value;
    if (letter == LETTER_STAMP && !d->enqueued_us) d->enqueued_us = value;
    if (letter == LETTER_KEEP) d->keep_ms = value;
  }
  return true;
}

static bool read_header(lua_State *L, text rest, details *d) {
  text version;
  int64_t number = 0;
  if (!rest.data) return damaged(L, "no jobq:job field (to run other programs' jobs, configure 'foreign')");
  if (!cut(&rest, &version) || version.size > MAX_VERSION_SHOWN || !parse_integer(version, &number))
    return damaged(L, "the jobq:job field has no format version");
  if (!text_is(version, LITERAL(FORMAT_VERSION))) {
    push_text(L, version);
    lua_pushfstring(L, "the job has format version %s, and this jobq reads " FORMAT_VERSION, lua_tostring(L, -1));
    return false;
  }
  if (!cut(&rest, &d->types) || !cut(&rest, &d->letters) || !read_options(d->letters, d))
    return damaged(L, "the jobq:job field is malformed");
  d->name = rest;
  return true;
}

static void read_reserved(const field *f, text *header, details *d) {
  int64_t number = 0;
  if (text_is(f->name, LITERAL("jobq:job"))) *header = f->value;
  else if (text_is(f->name, LITERAL(META_FIELD))) d->meta = f->value;
  else if (text_is(f->name, LITERAL(TAGS_FIELD))) d->tags = f->value;
  else if (text_is(f->name, LITERAL(GROUP_FIELD))) d->group = f->value;
  else if (text_is(f->name, LITERAL("jobq:memory"))) d->checkpoints = f->value;
  else if (text_is(f->name, LITERAL("jobq:parent"))) d->parent = f->value;
  else if (text_is(f->name, LITERAL("jobq:ticket"))) d->ticket = f->value;
  else if (text_is(f->name, LITERAL("jobq:lineage"))) d->lineage = f->value;
  else if (!parse_integer(f->value, &number) || number < 0) return;
  else if (text_is(f->name, LITERAL("jobq:failures"))) d->failures = number < INT32_MAX ? number : INT32_MAX;
  else if (text_is(f->name, LITERAL("jobq:alone"))) d->batch_limit = number;
  else if (text_is(f->name, LITERAL("jobq:suspects"))) d->suspects = number;
  else if (text_is(f->name, LITERAL("jobq:replaced"))) d->replaced_us = number;
  else if (text_is(f->name, LITERAL("jobq:at"))) d->enqueued_us = number;
  else if (text_is(f->name, LITERAL("jobq:run_at"))) d->ready_us = number;
}

/* Keeps the arguments in `fields`, in the order of their types, and returns how many there are. */
static size_t gather(text *list, size_t pairs, field *fields, text *header, details *d) {
  size_t count = 0;
  bool sorted = true;
  for (size_t i = 0; i < pairs; i++) {
    field f = {.name = strlist_take(list)};
    f.value = strlist_take(list);
    if (text_starts(f.name, LITERAL(RESERVED_PREFIX))) {
      const size_t skip = sizeof ESCAPE_PREFIX - 1;
      if (!text_starts(f.name, LITERAL(ESCAPE_PREFIX))) {
        read_reserved(&f, header, d);
        continue;
      }
      f.name = (text){f.name.data + skip, f.name.size - skip};
    }
    sorted = sorted && (count == 0 || text_order(&fields[count - 1], &f) < 0);
    fields[count++] = f;
  }
  if (!sorted) qsort(fields, count, sizeof *fields, text_order);
  return count;
}

static bool push_value(lua_State *L, const field *f, char type) {
  int64_t integer = 0;
  double number = 0;
  bool valid = true;
  switch (type) {
  case KIND_STRING: push_text(L, f->value); break;
  case KIND_INTEGER:
    valid = parse_integer(f->value, &integer);
    push_int64(L, integer);
    break;
  case KIND_FLOAT:
    valid = parse_float(f->value, &number);
    push_float(L, number);
    break;
  case KIND_BOOLEAN:
    lua_pushboolean(L, text_is(f->value, LITERAL("true")));
    return lua_toboolean(L, -1) || text_is(f->value, LITERAL("false"));
  case KIND_NULL: lua_pushlightuserdata(L, NULL); return text_is(f->value, LITERAL("null"));
  case KIND_TABLE: return unpack_value(L, f->value) && lua_istable(L, -1);
  default: return false;
  }
  return valid;
}

static bool push_arguments(lua_State *L, const field *fields, size_t count, text types) {
  bool foreign = text_is(types, LITERAL("*"));
  if (!foreign && types.size != count) return damaged(L, "an argument is missing, or one was added");
  lua_createtable(L, 0, (int)count);
  for (size_t i = 0; i < count; i++) {
    const field *f = &fields[i];
    push_text(L, f->name);
    if (!push_value(L, f, (char)(foreign ? KIND_STRING : types.data[i])))
      return damaged(L, lua_pushfstring(L, "argument '%s' does not hold its type", f->name.data));
    lua_rawset(L, -3);
  }
  return true;
}

bool details_push(lua_State *L, text list, details *d) {
  int top = lua_gettop(L);
  size_t pairs = strlist_count(list) / 2;
  field few[FEW_FIELDS];
  field *fields = pairs <= FEW_FIELDS ? few : lua_newuserdata(L, pairs * sizeof *fields);
  text header = {NULL, 0};
  *d = (details){.name = LITERAL(""), .timeout_ms = DEFAULT_TIMEOUT, .suspects = -1};
  size_t count = gather(&list, pairs, fields, &header, d);
  bool whole = read_header(L, header, d) && push_arguments(L, fields, count, d->types);
  if (d->ready_us < d->enqueued_us) d->ready_us = d->enqueued_us;
  if (lua_gettop(L) > top + 1) {
    lua_replace(L, top + 1);
    lua_settop(L, top + 1);
  }
  return whole;
}

static void set_text(lua_State *L, const char *name, text value) {
  if (!value.data) return;
  push_text(L, value);
  lua_setfield(L, -2, name);
}

/* Sets enqueued_at, opts, meta, tags and group in the table on top of the stack. */
static void describe(lua_State *L, const details *d) {
  if (d->enqueued_us > 0) lua_pushnumber(L, (double)d->enqueued_us / 1e6);
  else lua_pushnil(L);
  lua_setfield(L, -2, "enqueued_at");
  options_push(L, d->letters);
  lua_setfield(L, -2, "opts");
  if (d->meta.data && unpack_value(L, d->meta)) lua_setfield(L, -2, "meta");
  if (d->tags.data && unpack_value(L, d->tags)) lua_setfield(L, -2, "tags");
  set_text(L, "group", d->group);
}

/* core.describe(strlist) -> {enqueued_at, opts, meta, tags, group, _checkpoints, _parent, _lineage, _ticket, version},
 * without decoding the arguments. The version is when it got those, in microseconds. */
static int describe_details(lua_State *L) {
  text header = {NULL, 0};
  details d = {.letters = LITERAL("")};
  for (text list = check_text(L, 1); list.size > 0;) {
    field f = {.name = strlist_take(&list)};
    f.value = strlist_take(&list);
    read_reserved(&f, &header, &d);
  }
  read_header(L, header, &d);
  lua_createtable(L, 0, 4);
  describe(L, &d);
  set_text(L, "_checkpoints", d.checkpoints);
  set_text(L, "_parent", d.parent);
  set_text(L, "_lineage", d.lineage);
  set_text(L, "_ticket", d.ticket);
  lua_pushnumber(L, (double)(d.replaced_us ? d.replaced_us : d.enqueued_us));
  lua_setfield(L, -2, "version");
  return 1;
}

/* Returns the strings of the list at index 1 as a strlist in the scratch space. */
static text to_strlist(lua_State *L, scratch *s) {
  buffer *list = &s->buffers[BUF_OUT];
  for (int i = 1, count = (int)lua_rawlen(L, 1); i <= count; i++) {
    lua_rawgeti(L, 1, i);
    strlist_add(list, check_text(L, -1));
    lua_pop(L, 1);
  }
  return buffer_text(list);
}

/* core.strlist(strings) -> strlist */
static int strlist(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  scratch *s = scratch_push(L);
  push_text(L, to_strlist(L, s));
  scratch_release(s);
  return 1;
}

/* core.decode(fields) -> {name, args | problem, failures, enqueued_at, opts, meta, tags, group}, from a list of a
 * hash's fields and values */
static int decode(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTABLE);
  scratch *s = scratch_push(L);
  text list = to_strlist(L, s);
  details d;
  lua_createtable(L, 0, 4);
  bool whole = details_push(L, list, &d);
  lua_setfield(L, -2, whole ? "args" : "problem");
  push_text(L, d.name);
  lua_setfield(L, -2, "name");
  push_int64(L, d.failures);
  lua_setfield(L, -2, "failures");
  describe(L, &d);
  scratch_release(s);
  return 1;
}

void open_details(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"decode", decode}, {"describe", describe_details}, {"strlist", strlist}, {NULL, NULL}};
  add_functions(L, functions);
}
