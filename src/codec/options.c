#include "codec/options.h"

#include <float.h>
#include <math.h>

#include "codec/pack.h"
#include "codec/tags.h"
#include "core.h"

#define MAX_SECONDS 1e9 /* about 30 years; microsecond times stay exact in a double */
#define MAX_UNIX_SECONDS 8e9
#define MAX_INTEGER 2147483647
enum { UNSET = -2, MAX_PAUSES = 100 };

typedef enum { SECONDS, BACKOFF, POSITIVE_SECONDS, TIMEOUT, DEDUP, MOMENT, COUNT, INTEGER, FLAG, UNTIL } rule;

static const char *const EXPECTED[] = {
    [SECONDS] = "a number of seconds from 0 to 1e9",
    [BACKOFF] = "a number of seconds from 0 to 1e9, or a list of 1 to 100 of them",
    [POSITIVE_SECONDS] = "a number of seconds above 0, at most 1e9",
    [TIMEOUT] = "a number of seconds above 0, or math.huge",
    [DEDUP] = "a number of seconds from 0 to 1e9, math.huge or false",
    [MOMENT] = "a Unix time in seconds (not milliseconds)",
    [COUNT] = "a whole number from 1 to 2147483647",
    [INTEGER] = "a whole number from -2147483647 to 2147483647",
    [FLAG] = "true or false",
    [UNTIL] = "\"started\" or \"finished\"",
};

/* How each option is checked. One that has no default is off at UNSET or 0. */
static const struct {
  const char *name;
  char letter;
  rule rule;
  int64_t fallback;
} OPTIONS[OPT_COUNT] = {
    [OPT_ATTEMPTS] = {"attempts", LETTER_ATTEMPTS, COUNT, DEFAULT_ATTEMPTS},
    [OPT_BACKOFF] = {"backoff", LETTER_BACKOFF, BACKOFF, DEFAULT_BACKOFF},
    [OPT_BACKOFF_MAX] = {"backoff_max", LETTER_BACKOFF_MAX, SECONDS, UNSET},
    [OPT_DEDUP] = {"dedup", LETTER_DEDUP, DEDUP, DEFAULT_DEDUP},
    [OPT_EXPIRES] = {"expires", LETTER_EXPIRES, POSITIVE_SECONDS, UNSET},
    [OPT_KEEP] = {"keep", LETTER_KEEP, SECONDS, DEFAULT_KEEP},
    [OPT_DEBOUNCE_MAX] = {"debounce_max", LETTER_DEBOUNCE_MAX, POSITIVE_SECONDS, UNSET},
    [OPT_DEBOUNCE] = {"debounce", LETTER_DEBOUNCE, POSITIVE_SECONDS, UNSET},
    [OPT_PRIORITY] = {"priority", LETTER_PRIORITY, INTEGER, DEFAULT_PRIORITY},
    [OPT_REPLACE] = {"replace", LETTER_REPLACE, FLAG, 0},
    [OPT_AT] = {"at", LETTER_AT, MOMENT, UNSET},
    [OPT_TIMEOUT] = {"timeout", LETTER_TIMEOUT, TIMEOUT, DEFAULT_TIMEOUT},
    [OPT_UNIQUE_UNTIL] = {"unique_until", LETTER_UNIQUE_UNTIL, UNTIL, 0},
    [OPT_DELAY] = {"delay", LETTER_DELAY, SECONDS, 0},
    [OPT_DEADLINE] = {"deadline", LETTER_DEADLINE, POSITIVE_SECONDS, UNSET},
};

#define BIT(option) (1U << (unsigned)(option))
static const int START_OPTIONS[] = {OPT_DELAY, OPT_AT, OPT_DEBOUNCE};

void options_init(options *o) {
  for (int i = 0; i < OPT_COUNT; i++) o->values[i] = OPTIONS[i].fallback;
  o->has_id = o->random_id = o->has_dedup = o->has_delay = false;
  o->meta_from = o->group_from = o->tags_from = o->pauses_from = 0;
}

static bool read_seconds(double number, double least, double most, int64_t *value) {
  if (!(number >= least && number <= most)) return false;
  *value = llround(number * 1000);
  if (*value == 0 && number > 0) *value = 1;
  return true;
}

static bool read_value(lua_State *L, rule r, int64_t *value) {
  double number = lua_type(L, -1) == LUA_TNUMBER ? lua_tonumber(L, -1) : NAN;
  if ((r == TIMEOUT || r == DEDUP) && number == INFINITY) {
    *value = FOREVER;
    return true;
  }
  switch (r) {
  case DEDUP: return read_seconds(lua_toboolean(L, -1) ? number : 0, 0, MAX_SECONDS, value);
  case BACKOFF:
  case SECONDS: return read_seconds(number, 0, MAX_SECONDS, value);
  case TIMEOUT:
  case POSITIVE_SECONDS: return read_seconds(number, DBL_TRUE_MIN, MAX_SECONDS, value);
  case MOMENT: return read_seconds(number, 0, MAX_UNIX_SECONDS, value);
  case COUNT: return number >= 1 && number <= MAX_INTEGER && float_is_whole(number, value);
  case INTEGER: return fabs(number) <= MAX_INTEGER && float_is_whole(number, value);
  case FLAG: *value = lua_toboolean(L, -1); return lua_isboolean(L, -1);
  case UNTIL:
    if (lua_type(L, -1) != LUA_TSTRING) return false;
    *value = text_is(to_text(L, -1), LITERAL("finished"));
    return *value || text_is(to_text(L, -1), LITERAL("started"));
  }
  return false;
}

/* Tells whether the table on top of the stack is a list of pauses, and nothing else. */
static bool is_pause_list(lua_State *L) {
  int list = lua_gettop(L);
  int count = 0;
  int64_t pause = 0;
  bool valid = true;
  for (lua_pushnil(L); valid && lua_next(L, list); lua_pop(L, 2)) {
    lua_rawgeti(L, list, ++count);
    valid = count <= MAX_PAUSES && read_value(L, SECONDS, &pause);
  }
  lua_settop(L, list);
  return valid && count > 0;
}

/* Reads the value on top of the stack, which is from the options at `index`. */
static bool read_option(lua_State *L, int index, int option, options *o) {
  if (option == OPT_BACKOFF) {
    o->pauses_from = lua_istable(L, -1) ? index : 0;
    o->values[option] = OPTIONS[option].fallback;
    if (o->pauses_from) return is_pause_list(L);
  }
  return read_value(L, OPTIONS[option].rule, &o->values[option]);
}

/* Tells whether the table on top of the stack has no key. */
static bool is_empty(lua_State *L) {
  lua_pushnil(L);
  if (!lua_next(L, -2)) return true;
  lua_pop(L, 2);
  return false;
}

static int find_option(text name) {
  for (int i = 0; i < OPT_COUNT; i++)
    if (text_is(name, (text){OPTIONS[i].name, strlen(OPTIONS[i].name)})) return i;
  return -1;
}

/* A table may give one of delay, at and debounce. It replaces whichever of them the queue's defaults have. */
static const char *choose_start(options *o, unsigned given) {
  int chosen = 0;
  for (int i = 0; i < 3; i++) chosen += (given & BIT(START_OPTIONS[i])) != 0;
  if (chosen > 1) return "options 'delay', 'at' and 'debounce' exclude each other";
  for (int i = 0; i < 3 && chosen; i++)
    if (!(given & BIT(START_OPTIONS[i]))) o->values[START_OPTIONS[i]] = OPTIONS[START_OPTIONS[i]].fallback;
  if (chosen && !(given & (BIT(OPT_DEBOUNCE) | BIT(OPT_DEBOUNCE_MAX)))) o->values[OPT_DEBOUNCE_MAX] = UNSET;
  return NULL;
}

const char *options_merge(lua_State *L, int index, options *o) {
  if (lua_isnoneornil(L, index)) return NULL;
  if (!lua_istable(L, index)) return lua_pushfstring(L, "job options must be a table, got %s", luaL_typename(L, index));
  unsigned given = 0;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    if (lua_type(L, -2) != LUA_TSTRING) return "job options must have names as keys";
    text name = to_text(L, -2);
    if (text_is(name, LITERAL("id"))) {
      o->has_id = true;
      continue;
    }
    if (text_is(name, LITERAL("group"))) {
      o->group_from = index;
      continue;
    }
    if (text_is(name, LITERAL("meta"))) {
      if (!lua_istable(L, -1)) return lua_pushfstring(L, "option 'meta' must be a table, got %s", luaL_typename(L, -1));
      o->meta_from = index;
      continue;
    }
    if (text_is(name, LITERAL("tags"))) {
      if (!lua_istable(L, -1)) return lua_pushfstring(L, "option 'tags' must be a list, got %s", luaL_typename(L, -1));
      o->tags_from = is_empty(L) ? 0 : index;
      continue;
    }
    int i = find_option(name);
    if (i < 0) return lua_pushfstring(L, "unknown job option '%s'", name.data);
    if (!read_option(L, index, i, o))
      return lua_pushfstring(L, "option '%s' must be %s", name.data, EXPECTED[OPTIONS[i].rule]);
    if (i == OPT_DEDUP) o->random_id = !lua_toboolean(L, -1);
    given |= BIT(i);
  }
  if (given & BIT(OPT_DEDUP)) o->has_dedup = true;
  if (given & BIT(OPT_DELAY)) o->has_delay = true;
  else if (given & (BIT(OPT_AT) | BIT(OPT_DEBOUNCE))) o->has_delay = false;
  return choose_start(o, given);
}

const char *options_check(const options *o) {
  bool debounced = o->values[OPT_DEBOUNCE] != UNSET;
  if (o->values[OPT_REPLACE] && !o->has_id && !debounced) return "option 'replace' needs option 'id'";
  if (o->values[OPT_DEBOUNCE_MAX] != UNSET && !debounced) return "option 'debounce_max' needs option 'debounce'";
  if (debounced && o->random_id && !o->has_id) return "option 'debounce' needs a stable id, but 'dedup' is false";
  return NULL;
}

const char *options_start(const options *o, int64_t *milliseconds) {
  int option = o->values[OPT_AT] != UNSET ? OPT_AT : OPT_DELAY;
  *milliseconds = o->values[option];
  return o->values[option] == OPTIONS[option].fallback ? NULL : OPTIONS[option].name;
}

static void push_given(lua_State *L, int index, const char *name) {
  lua_pushstring(L, name);
  lua_rawget(L, index);
}

static void write_pauses(lua_State *L, int index, buffer *header) {
  push_given(L, index, "backoff");
  for (int i = 1, count = (int)lua_rawlen(L, -1); i <= count; i++, lua_pop(L, 1)) {
    int64_t pause = 0;
    lua_rawgeti(L, -1, i);
    read_value(L, SECONDS, &pause);
    buffer_add_char(header, LETTER_PAUSE);
    buffer_add_integer(header, pause);
  }
  lua_pop(L, 1);
}

void options_write(const options *o, buffer *header) {
  if (o->group_from) {
    buffer_add_char(header, LETTER_GROUPED);
    buffer_add_integer(header, 1);
  }
  if (o->group_from && !o->has_id && !o->has_dedup && o->values[OPT_DEBOUNCE] == UNSET) {
    buffer_add_char(header, LETTER_IN_TURN);
    buffer_add_integer(header, 1);
  }
  if (o->tags_from) {
    buffer_add_char(header, LETTER_TAGGED);
    buffer_add_integer(header, 1);
  }
  if (o->pauses_from) write_pauses(header->L, o->pauses_from, header);
  for (int i = 0; i < OPT_COUNT; i++) {
    bool moves_start = i == OPT_DELAY && o->has_delay && o->values[OPT_REPLACE];
    if (o->values[i] == OPTIONS[i].fallback && !moves_start) continue;
    buffer_add_char(header, OPTIONS[i].letter);
    buffer_add_integer(header, o->values[i]);
  }
}

const char *options_pack_meta(const options *o, scratch *s, buffer *out, const char **code) {
  lua_State *L = out->L;
  packer p;
  push_given(L, o->meta_from, "meta");
  packer_init(&p, L, s, lua_gettop(L));
  packer_aim(&p, out, FORM_EXACT, MAX_META_BYTES);
  bool packed = pack_value(&p, p.root);
  if (packed && out->size <= MAX_META_BYTES) {
    lua_pop(L, 1);
    return NULL;
  }
  *code = packed ? "too_big" : p.code;
  bool too_long = packed || strstr(p.reason, "16 MiB");
  return too_long ? "option 'meta' is larger than the limit of 8 KiB" : push_refusal(&p, "meta");
}

static void push_value(lua_State *L, rule r, int64_t value) {
  if (r == FLAG) lua_pushboolean(L, value != 0);
  else if (r == UNTIL) lua_pushstring(L, value ? "finished" : "started");
  else if (r == COUNT || r == INTEGER) push_int64(L, value);
  else if (value == FOREVER) lua_pushnumber(L, INFINITY);
  else if (value % 1000 == 0) push_int64(L, value / 1000);
  else lua_pushnumber(L, (double)value / 1000);
}

void options_push(lua_State *L, text letters) {
  options o;
  int pauses = 0;
  char letter = 0;
  int64_t value = 0;
  options_init(&o);
  lua_createtable(L, 0, OPT_COUNT);
  while (letters.size > 0 && options_take(&letters, &letter, &value)) {
    for (int i = 0; i < OPT_COUNT; i++)
      if (OPTIONS[i].letter == letter && (value >= FOREVER || OPTIONS[i].rule == INTEGER)) o.values[i] = value;
    if (letter != LETTER_PAUSE) continue;
    if (pauses == 0) lua_newtable(L);
    push_value(L, SECONDS, value);
    lua_rawseti(L, -2, ++pauses);
  }
  if (pauses > 0) lua_setfield(L, -2, "backoff");
  for (int i = 0; i < OPT_COUNT; i++) {
    /* A delay of 0 is left out, since it could not be given beside `at` or `debounce`. */
    bool unset = o.values[i] == UNSET && OPTIONS[i].rule != INTEGER;
    if (unset || (i == OPT_BACKOFF && pauses > 0) || (i == OPT_DELAY && o.values[i] == 0)) continue;
    push_value(L, OPTIONS[i].rule, o.values[i]);
    lua_setfield(L, -2, OPTIONS[i].name);
  }
}

/* core.check_defaults(options) -> message | nil, the letters that a header would have */
static int check_defaults(lua_State *L) {
  options o;
  const char *code = NULL;
  lua_settop(L, 1);
  scratch *s = scratch_push(L);
  buffer *letters = &s->buffers[BUF_HEADER];
  options_init(&o);
  const char *problem = options_merge(L, 1, &o);
  if (!problem && o.has_id) problem = "option 'id' belongs to one job, so it cannot be given here";
  if (!problem && o.meta_from) problem = options_pack_meta(&o, s, &s->buffers[BUF_VALUE], &code);
  if (!problem && o.tags_from) problem = tags_pack(L, o.tags_from, &s->buffers[BUF_VALUE], &code);
  if (!problem) options_write(&o, letters);
  lua_pushstring(L, problem);
  push_text(L, buffer_text(letters));
  scratch_release(s);
  return 2;
}

/* core.read_options(letters) -> options */
static int read_options(lua_State *L) {
  options_push(L, check_text(L, 1));
  return 1;
}

void open_options(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"check_defaults", check_defaults}, {"read_options", read_options}, {NULL, NULL}};
  add_functions(L, functions);
}
