/* A job, from Lua values to its id and its encoded form. */
#include <stdlib.h>

#include "codec/id.h"
#include "codec/options.h"
#include "codec/pack.h"
#include "codec/strlist.h"
#include "codec/tags.h"
#include "core.h"

/* The slots of the Lua stack. Only encode_jobs has the last three. */
enum { QUEUE = 1, DEFAULTS, NAME, ARGS, OPTS, SCRATCH, LIST, IDS, ENCODED_JOBS };

enum { MAX_ARGUMENTS = 10000 }; /* Redis writes each by itself, and does nothing else meanwhile. */

typedef struct {
  lua_State *L;
  scratch *scratch;
  packer packer;
  options defaults;
  size_t count, bytes; /* of the arguments */
  text group;          /* empty if the job has none; the stack keeps it alive */
  const char *message, *code;
} encoder;

typedef struct {
  text name;
  scalar value;
} argument;

static bool fail(encoder *e, const char *code, const char *message) {
  e->code = code;
  e->message = message;
  return false;
}

static buffer *emptied(encoder *e, int which) {
  buffer *b = &e->scratch->buffers[which];
  b->size = 0;
  return b;
}

/* Collects the arguments in their stored order. The table keeps the strings alive. */
static bool sort_arguments(encoder *e, buffer *arguments) {
  lua_State *L = e->L;
  if (lua_isnil(L, ARGS)) return true;
  if (!lua_istable(L, ARGS)) return refuse(&e->packer, "invalid", "must be a table, got ", luaL_typename(L, ARGS));
  for (lua_pushnil(L); lua_next(L, ARGS); lua_pop(L, 1)) {
    if (lua_type(L, -2) != LUA_TSTRING)
      return refuse(&e->packer, "invalid", "must have only string keys, but has a key that is a ",
                    luaL_typename(L, -2));
    if (arguments->size == MAX_ARGUMENTS * sizeof(argument))
      return refuse(&e->packer, "too_big", "is past the limit of 10,000 keys: put them in a table within it", "");
    buffer_add(arguments, &(argument){to_text(L, -2), scalar_read(L, -1)}, sizeof(argument));
  }
  size_t count = arguments->size / sizeof(argument);
  if (count > 1) qsort(arguments->data, count, sizeof(argument), text_order);
  return true;
}

/* Gives the text that a value is stored as. A table is on top of the stack. */
static bool stored_text(encoder *e, const scalar *value, text *stored) {
  buffer *b = emptied(e, BUF_VALUE);
  switch (value->kind) {
  case KIND_STRING: *stored = value->string; return true;
  case KIND_INTEGER: buffer_add_integer(b, value->integer); break;
  case KIND_FLOAT: buffer_add_float(b, value->number); break;
  case KIND_BOOLEAN: buffer_add_text(b, value->integer ? LITERAL("true") : LITERAL("false")); break;
  case KIND_NULL: buffer_add_text(b, LITERAL("null")); break;
  default:
    packer_aim(&e->packer, b, FORM_EXACT, MAX_JOB_BYTES - e->bytes);
    if (!pack_value(&e->packer, lua_gettop(e->L))) return false;
  }
  *stored = buffer_text(b);
  return true;
}

static bool add_argument(encoder *e, const argument *a, bool derive) {
  buffer *buffers = e->scratch->buffers;
  packer *p = &e->packer;
  text name = a->name;
  text stored;
  bool is_scalar = a->value.kind != KIND_TABLE && a->value.kind != KIND_OTHER;
  if (!is_scalar) {
    push_text(e->L, name);
    lua_rawget(e->L, ARGS);
  }
  if (!stored_text(e, &a->value, &stored)) return false;
  e->bytes += name.size + stored.size;
  if (e->bytes > MAX_JOB_BYTES) return refuse_size(p);

  bool reserved = text_starts(name, LITERAL(RESERVED_PREFIX));
  strlist_add2(&buffers[BUF_FIELDS], reserved ? LITERAL(ESCAPE_PREFIX) : LITERAL(""), name);
  strlist_add(&buffers[BUF_FIELDS], stored);
  buffer_add_char(&buffers[BUF_HEADER], (char)a->value.kind);
  if (derive) {
    packer_aim(p, &buffers[BUF_CANONICAL], FORM_CANONICAL, SIZE_MAX);
    pack_text(p, name);
    if (!pack_read(p, is_scalar ? 0 : lua_gettop(e->L), &a->value)) return false;
  }
  if (!is_scalar) lua_pop(e->L, 1);
  return true;
}

/* Writes the fields, the header's types and, for a derived id, the canonical form. */
static bool add_arguments(encoder *e, const options *o) {
  packer *p = &e->packer;
  bool derive = !o->has_id && !o->random_id;
  int64_t start = 0;
  const char *start_name = options_start(o, &start);
  buffer *arguments = emptied(e, BUF_ARGUMENTS);
  packer_init(p, e->L, e->scratch, ARGS);
  if (!sort_arguments(e, arguments)) return false;
  p->open[p->depth++] = lua_topointer(e->L, ARGS);
  e->count = arguments->size / sizeof(argument);
  e->bytes = 0;

  packer_aim(p, emptied(e, BUF_CANONICAL), FORM_CANONICAL, SIZE_MAX);
  msgpack_pack_array(&p->out, 3 + (e->group.size > 0) + (start_name != NULL));
  pack_text(p, to_text(e->L, QUEUE));
  pack_text(p, to_text(e->L, NAME));
  if (e->group.size > 0) pack_text(p, e->group);
  msgpack_pack_map(&p->out, e->count);
  for (size_t i = 0; i < e->count; i++) {
    const argument *a = (argument *)(void *)arguments->data + i;
    if (!add_argument(e, a, derive)) return refuse_under(p, &(scalar){KIND_STRING, .string = a->name});
  }
  if (derive && start_name) {
    packer_aim(p, &e->scratch->buffers[BUF_CANONICAL], FORM_CANONICAL, SIZE_MAX);
    msgpack_pack_map(&p->out, 1);
    pack_text(p, (text){start_name, strlen(start_name)});
    msgpack_pack_int64(&p->out, start);
  }
  return true;
}

/* Replaces the value on top of the stack with the id, the group or the name that it stands for. */
static bool normalize(encoder *e, const char *what) {
  const char *code = NULL;
  const char *problem = name_normalize(e->L, what, &code);
  return !problem || fail(e, code, problem);
}

static bool push_id(encoder *e, const options *o) {
  char id[ID_DIGITS];
  if (o->has_id) {
    lua_pushliteral(e->L, "id");
    lua_rawget(e->L, OPTS);
    return normalize(e, "id");
  }
  if (o->random_id) random_id(e->L, id);
  else derived_id(e->L, e->scratch, buffer_text(&e->scratch->buffers[BUF_CANONICAL]), id);
  lua_pushlstring(e->L, id, sizeof id);
  return true;
}

/* The group is the first field, where core.job_group finds it. */
static bool add_group(encoder *e, const options *o) {
  lua_pushliteral(e->L, "group");
  lua_rawget(e->L, o->group_from);
  if (!normalize(e, "group")) return false;
  e->group = to_text(e->L, -1);
  strlist_add(&e->scratch->buffers[BUF_FIELDS], LITERAL(GROUP_FIELD));
  strlist_add(&e->scratch->buffers[BUF_FIELDS], e->group);
  return true;
}

static bool add_meta(encoder *e, const options *o) {
  const char *code = NULL;
  buffer *packed = emptied(e, BUF_VALUE);
  const char *problem = options_pack_meta(o, e->scratch, packed, &code);
  if (problem) return fail(e, code, problem);
  strlist_add(&e->scratch->buffers[BUF_FIELDS], LITERAL(META_FIELD));
  strlist_add(&e->scratch->buffers[BUF_FIELDS], buffer_text(packed));
  e->bytes += packed->size;
  return true;
}

static bool add_tags(encoder *e, const options *o) {
  const char *code = NULL;
  buffer *packed = emptied(e, BUF_VALUE);
  const char *problem = tags_pack(e->L, o->tags_from, packed, &code);
  if (problem) return fail(e, code, problem);
  strlist_add(&e->scratch->buffers[BUF_FIELDS], LITERAL(TAGS_FIELD));
  strlist_add(&e->scratch->buffers[BUF_FIELDS], buffer_text(packed));
  e->bytes += packed->size;
  return true;
}

static void finish_header(encoder *e, const options *o, buffer *header) {
  buffer_add_char(header, '|');
  options_write(o, header);
  if (e->bytes >= LARGE_JOB_BYTES) {
    buffer_add_char(header, LETTER_KIB);
    buffer_add_integer(header, (int64_t)(e->bytes / 1024));
  }
  buffer_add_char(header, '|');
  buffer_add_text(header, to_text(e->L, NAME));
}

/* Pushes the id and the encoded form of the job in the slots NAME, ARGS and OPTS. */
static bool push_job(encoder *e) {
  lua_State *L = e->L;
  options o = e->defaults;
  if (lua_type(L, NAME) != LUA_TSTRING)
    return fail(e, "misuse", lua_pushfstring(L, "the job name must be a string, got %s", luaL_typename(L, NAME)));
  const char *misuse = options_merge(L, OPTS, &o);
  if (misuse || (misuse = options_check(&o))) return fail(e, "misuse", misuse);
  lua_pushvalue(L, NAME);
  if (!normalize(e, "job name")) return false;

  buffer *header = emptied(e, BUF_HEADER);
  buffer *fields = emptied(e, BUF_FIELDS);
  buffer_add_text(header, LITERAL(FORMAT_VERSION "|"));
  e->group = LITERAL("");
  if (o.group_from && !add_group(e, &o)) return false;
  if (!add_arguments(e, &o)) return fail(e, e->packer.code, push_refusal(&e->packer, "args"));
  if (o.meta_from && !add_meta(e, &o)) return false;
  if (o.tags_from && !add_tags(e, &o)) return false;
  finish_header(e, &o, header);
  if (!push_id(e, &o)) return false;

  buffer *out = emptied(e, BUF_OUT);
  strlist_add(out, to_text(L, -1));
  strlist_add(out, buffer_text(header));
  buffer_add_text(out, buffer_text(fields));
  push_text(L, buffer_text(out));
  return true;
}

static void start(encoder *e, lua_State *L) {
  lua_settop(L, OPTS);
  e->L = L;
  e->code = NULL;
  e->scratch = scratch_push(L);
  options_init(&e->defaults);
  options_merge(L, DEFAULTS, &e->defaults); /* checked when the queue was made */
}

/* Returns that many results, or the failure if there was one. */
static int finish(encoder *e, int results) {
  scratch_release(e->scratch);
  return e->code ? return_failure(e->L, e->message, e->code) : results;
}

/* An encoded job is a strlist of the id, the header, and the field and value of `group`, each argument, `meta` and
 * `tags`. core.encode_job(queue, defaults, name, args, opts) -> id, encoded job | nil, message, code */
static int encode_job(lua_State *L) {
  encoder e;
  luaL_checkstring(L, QUEUE);
  start(&e, L);
  push_job(&e);
  return finish(&e, 2);
}

static int count_keys(lua_State *L, int table) {
  int count = 0;
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) count++;
  return count;
}

/* Moves the parts of the list entry on top of the stack to their slots. */
static bool unpack_entry(encoder *e) {
  static const char *const EXPECTED = "must be a list {name, args, opts}";
  lua_State *L = e->L;
  int entry = lua_gettop(L);
  if (!lua_istable(L, entry)) return fail(e, "misuse", EXPECTED);
  int parts = 0;
  for (int slot = NAME; slot <= OPTS; slot++) {
    lua_rawgeti(L, entry, slot - NAME + 1);
    parts += !lua_isnil(L, -1);
    lua_replace(L, slot);
  }
  if (count_keys(L, entry) != parts) return fail(e, "misuse", EXPECTED);
  return true;
}

/* core.encode_jobs(queue, defaults, list) -> ids, encoded jobs | nil, message, code */
static int encode_jobs(lua_State *L) {
  encoder e;
  luaL_checkstring(L, QUEUE);
  luaL_checktype(L, 3, LUA_TTABLE);
  start(&e, L);
  lua_pushvalue(L, 3);
  int count = count_keys(L, LIST); /* a hole or a named key fails below */
  lua_createtable(L, count, 0);
  lua_createtable(L, count, 0);
  for (int i = 1; i <= count; i++) {
    lua_rawgeti(L, LIST, i);
    if (!unpack_entry(&e) || !push_job(&e)) {
      e.message = lua_pushfstring(L, "job %d: %s", i, e.message);
      break;
    }
    lua_rawseti(L, ENCODED_JOBS, i);
    lua_rawseti(L, IDS, i);
    lua_settop(L, ENCODED_JOBS);
  }
  return finish(&e, 2);
}

/* core.check_id(value, what = "id") -> id | nil, message, code. A group has the same rules. */
static int check_id(lua_State *L) {
  const char *what = luaL_optstring(L, 2, "id");
  lua_settop(L, 2);
  encoder e = {.L = L, .scratch = scratch_push(L)};
  lua_pushvalue(L, 1);
  normalize(&e, what);
  return finish(&e, 1);
}

/* core.job_words(encoded job) -> {id, header, field, value, ...} */
static int job_words(lua_State *L) {
  text rest = check_text(L, 1);
  lua_newtable(L);
  for (int i = 1; rest.size > 0; i++) {
    push_text(L, strlist_take(&rest));
    lua_rawseti(L, -2, i);
  }
  return 1;
}

/* core.job_group(encoded job) -> group | nil */
static int job_group(lua_State *L) {
  text rest = check_text(L, 1);
  strlist_take(&rest);
  strlist_take(&rest);
  if (rest.size > 0 && text_is(strlist_take(&rest), LITERAL(GROUP_FIELD))) push_text(L, strlist_take(&rest));
  else lua_pushnil(L);
  return 1;
}

static bool has_brace(text encoded) {
  text id = strlist_take(&encoded);
  strlist_take(&encoded);
  bool grouped = encoded.size > 0 && text_is(strlist_take(&encoded), LITERAL(GROUP_FIELD));
  text group = grouped ? strlist_take(&encoded) : LITERAL("");
  return memchr(id.data, '}', id.size) || (grouped && memchr(group.data, '}', group.size));
}

/* core.has_brace(encoded job | list of them) -> whether an id or a group has a "}" */
static int any_has_brace(lua_State *L) {
  bool found = !lua_istable(L, 1) && has_brace(check_text(L, 1));
  for (int i = lua_istable(L, 1) ? (int)lua_rawlen(L, 1) : 0; i > 0 && !found; i--, lua_pop(L, 1)) {
    lua_rawgeti(L, 1, i);
    found = has_brace(check_text(L, -1));
  }
  lua_pushboolean(L, found);
  return 1;
}

void open_job(lua_State *L) {
  static const luaL_Reg functions[] = {{"encode_job", encode_job},
                                       {"encode_jobs", encode_jobs},
                                       {"check_id", check_id},
                                       {"job_words", job_words},
                                       {"job_group", job_group},
                                       {"has_brace", any_has_brace},
                                       {NULL, NULL}};
  add_functions(L, functions);
}
