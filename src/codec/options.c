#include "codec/options.h"

#include <float.h>
#include <math.h>

#include "codec/scalar.h"
#include "core.h"

#define MAX_SECONDS 1e9 /* about 30 years; microsecond times stay exact in a double */
#define MAX_UNIX_SECONDS 8e9
#define MAX_INTEGER 2147483647
enum { FOREVER = -1, UNSET = -2 };

typedef enum { SECONDS, POSITIVE_SECONDS, TIMEOUT, DEDUP, MOMENT, COUNT, INTEGER, FLAG, UNTIL } rule;

static const char *const EXPECTED[] = {
    [SECONDS] = "a number of seconds from 0 to 1e9",
    [POSITIVE_SECONDS] = "a number of seconds above 0, at most 1e9",
    [TIMEOUT] = "a number of seconds above 0, or math.huge",
    [DEDUP] = "a number of seconds from 0 to 1e9, math.huge or false",
    [MOMENT] = "a Unix time in seconds (not milliseconds)",
    [COUNT] = "a whole number from 1 to 2147483647",
    [INTEGER] = "a whole number from -2147483647 to 2147483647",
    [FLAG] = "true or false",
    [UNTIL] = "\"started\" or \"finished\"",
};

/* A header leaves out the defaults, so they are part of the stored format: scripts/lib/header.lua has the same. */
static const struct {
  const char *name;
  char letter;
  rule rule;
  int64_t fallback;
} OPTIONS[OPT_COUNT] = {
    [OPT_ATTEMPTS] = {"attempts", 'a', COUNT, 3},
    [OPT_BACKOFF] = {"backoff", 'b', SECONDS, 1000},
    [OPT_DEDUP] = {"dedup", 'd', DEDUP, 10000},
    [OPT_EXPIRES] = {"expires", 'e', POSITIVE_SECONDS, UNSET},
    [OPT_KEEP] = {"keep", 'k', SECONDS, 0},
    [OPT_DEBOUNCE_MAX] = {"debounce_max", 'm', POSITIVE_SECONDS, UNSET},
    [OPT_DEBOUNCE] = {"debounce", 'n', POSITIVE_SECONDS, UNSET},
    [OPT_PRIORITY] = {"priority", 'p', INTEGER, 0},
    [OPT_REPLACE] = {"replace", 'r', FLAG, 0},
    [OPT_AT] = {"at", 's', MOMENT, UNSET},
    [OPT_TIMEOUT] = {"timeout", 't', TIMEOUT, DEFAULT_TIMEOUT_MS},
    [OPT_UNIQUE_UNTIL] = {"unique_until", 'u', UNTIL, 0},
    [OPT_DELAY] = {"delay", 'w', SECONDS, 0},
};

#define BIT(option) (1U << (unsigned)(option))
static const int START_OPTIONS[] = {OPT_DELAY, OPT_AT, OPT_DEBOUNCE};

void options_init(options *o) {
  for (int i = 0; i < OPT_COUNT; i++) o->values[i] = OPTIONS[i].fallback;
  o->has_id = o->random_id = false;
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
    int i = find_option(name);
    if (i < 0) return lua_pushfstring(L, "unknown job option '%s'", name.data);
    if (!read_value(L, OPTIONS[i].rule, &o->values[i]))
      return lua_pushfstring(L, "option '%s' must be %s", name.data, EXPECTED[OPTIONS[i].rule]);
    if (i == OPT_DEDUP) o->random_id = !lua_toboolean(L, -1);
    given |= BIT(i);
  }
  return choose_start(o, given);
}

const char *options_check(const options *o) {
  bool debounced = o->values[OPT_DEBOUNCE] != UNSET;
  if (o->values[OPT_REPLACE] && !o->has_id && !debounced) return "option 'replace' needs option 'id'";
  if (o->values[OPT_DEBOUNCE_MAX] != UNSET && !debounced) return "option 'debounce_max' needs option 'debounce'";
  if (debounced && o->random_id && !o->has_id) return "option 'debounce' needs a stable id, but 'dedup' is false";
  return NULL;
}

void options_write(const options *o, buffer *header) {
  for (int i = 0; i < OPT_COUNT; i++) {
    if (o->values[i] == OPTIONS[i].fallback) continue;
    buffer_add_char(header, OPTIONS[i].letter);
    buffer_add_integer(header, o->values[i]);
  }
}

/* core.check_defaults(options) -> message | nil */
static int check_defaults(lua_State *L) {
  options o;
  options_init(&o);
  const char *problem = options_merge(L, 1, &o);
  lua_pushstring(L, !problem && o.has_id ? "option 'id' belongs to one job, so it cannot be given here" : problem);
  return 1;
}

void open_options(lua_State *L) {
  static const luaL_Reg functions[] = {{"check_defaults", check_defaults}, {NULL, NULL}};
  add_functions(L, functions);
}
