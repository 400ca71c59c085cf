#include "codec/scalar.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core.h"

#define VERBATIM "jobq.verbatim"
#define WHOLE_FLOAT "jobq.float"

bool float_is_whole(double number, int64_t *integer) {
  if (!(number >= -0x1p63 && number < 0x1p63) || floor(number) != number) return false;
  *integer = (int64_t)number;
  return true;
}

#if LUA_VERSION_NUM == 501

#define EXACT_LIMIT ((int64_t)1 << 53)
#define INT64_HELPER "jobq.int64"
enum { LUAJIT_TCDATA = 10 };

/* The C API cannot make or inspect cdata. With no argument this makes an int64_t; with one it tells whether that
 * is a 64-bit integer in the signed range. */
static const char INT64_SOURCE[] = "local ffi = require 'ffi'\n"
                                   "local signed, unsigned = ffi.typeof 'int64_t', ffi.typeof 'uint64_t'\n"
                                   "return function(v)\n"
                                   "  if type(v) == 'nil' then return signed() end\n"
                                   "  return ffi.istype(signed, v) or ffi.istype(unsigned, v) and signed(v) >= 0\n"
                                   "end";

static void read_number(lua_State *L, int index, scalar *s) {
  s->number = lua_tonumber(L, index);
  bool negative_zero = s->number == 0 && signbit(s->number);
  bool whole = fabs(s->number) <= (double)EXACT_LIMIT && !negative_zero && float_is_whole(s->number, &s->integer);
  s->kind = whole ? KIND_INTEGER : KIND_FLOAT;
}

static void read_other(lua_State *L, int index, scalar *s) {
  if (lua_type(L, index) == LUA_TUSERDATA && lua_getmetatable(L, index)) {
    luaL_getmetatable(L, WHOLE_FLOAT);
    bool boxed = lua_rawequal(L, -1, -2);
    lua_pop(L, 2);
    if (boxed) *s = (scalar){KIND_FLOAT, .number = *(double *)lua_touserdata(L, index)};
  }
  if (lua_type(L, index) != LUAJIT_TCDATA) return;
  lua_pushvalue(L, index);
  lua_getfield(L, LUA_REGISTRYINDEX, INT64_HELPER);
  lua_insert(L, -2);
  lua_call(L, 1, 1);
  bool is_integer = lua_toboolean(L, -1);
  lua_pop(L, 1);
  if (!is_integer) return;
  s->kind = KIND_INTEGER;
  memcpy(&s->integer, lua_topointer(L, index), sizeof s->integer);
}

void push_int64(lua_State *L, int64_t value) {
  if (value >= -EXACT_LIMIT && value <= EXACT_LIMIT) {
    lua_pushnumber(L, (lua_Number)value);
    return;
  }
  lua_getfield(L, LUA_REGISTRYINDEX, INT64_HELPER);
  lua_call(L, 0, 1);
  memcpy((void *)lua_topointer(L, -1), &value, sizeof value);
}

/* LuaJIT has one kind of number, so under core.verbatim a whole float becomes an object that prints and is stored
 * as a float. */
void push_float(lua_State *L, double value) {
  lua_getfield(L, LUA_REGISTRYINDEX, VERBATIM);
  bool boxed = lua_toboolean(L, -1) && floor(value) == value && fabs(value) <= (double)EXACT_LIMIT;
  lua_pop(L, 1);
  if (boxed) *(double *)new_object(L, WHOLE_FLOAT, sizeof value) = value;
  else lua_pushnumber(L, value);
}

static void open_int64(lua_State *L) {
  if (luaL_dostring(L, INT64_SOURCE)) luaL_error(L, "jobq needs Lua 5.4 or LuaJIT, and this is plain Lua 5.1");
  lua_setfield(L, LUA_REGISTRYINDEX, INT64_HELPER);
}

#else

static void read_number(lua_State *L, int index, scalar *s) {
  s->kind = lua_isinteger(L, index) ? KIND_INTEGER : KIND_FLOAT;
  if (s->kind == KIND_INTEGER) s->integer = lua_tointeger(L, index);
  s->number = lua_tonumber(L, index);
}

#define read_other(L, index, s) ((void)0)
#define open_int64(L) ((void)0)

void push_int64(lua_State *L, int64_t value) { lua_pushinteger(L, value); }
void push_float(lua_State *L, double value) { lua_pushnumber(L, value); }

#endif

scalar scalar_read(lua_State *L, int index) {
  scalar s = {.kind = KIND_OTHER};
  switch (lua_type(L, index)) {
  case LUA_TSTRING:
    s.kind = KIND_STRING;
    s.string = to_text(L, index);
    break;
  case LUA_TNUMBER: read_number(L, index, &s); break;
  case LUA_TBOOLEAN:
    s.kind = KIND_BOOLEAN;
    s.integer = lua_toboolean(L, index);
    break;
  case LUA_TTABLE: s.kind = KIND_TABLE; break;
  case LUA_TLIGHTUSERDATA:
    if (!lua_touserdata(L, index)) s.kind = KIND_NULL;
    break;
  default: read_other(L, index, &s);
  }
  return s;
}

/* The host may have set a locale with a decimal comma. */
static locale_t enter_c_locale(void) { return uselocale(newlocale(LC_ALL_MASK, "C", NULL)); }
static void leave_c_locale(locale_t previous) { freelocale(uselocale(previous)); }

void buffer_add_float(buffer *b, double number) {
  char digits[32] = "nan";
  locale_t previous = enter_c_locale();
  for (int precision = 15; precision <= 17 && !isnan(number); precision++) {
    (void)snprintf(digits, sizeof digits, "%.*g", precision, number);
    if (strtod(digits, NULL) == number) break;
  }
  leave_c_locale(previous);
  buffer_add(b, digits, strlen(digits));
}

bool parse_float(text t, double *value) {
  char *end = NULL;
  locale_t previous = enter_c_locale();
  *value = strtod(t.data, &end);
  leave_c_locale(previous);
  if (isnan(*value)) *value = NAN; /* LuaJIT reads other NaN payloads as pointers */
  return t.size > 0 && end == t.data + t.size;
}

bool parse_integer(text t, int64_t *value) {
  bool negative = t.size > 0 && t.data[0] == '-';
  int64_t sum = 0; /* kept negative, to reach INT64_MIN */
  if (t.size == (size_t)negative) return false;
  for (size_t i = negative; i < t.size; i++) {
    int digit = t.data[i] - '0';
    if (digit < 0 || digit > 9) return false;
    if (__builtin_mul_overflow(sum, 10, &sum) || __builtin_sub_overflow(sum, digit, &sum)) return false;
  }
  if (!negative && sum == INT64_MIN) return false;
  *value = negative ? sum : -sum;
  return true;
}

static int whole_float_text(lua_State *L) {
  char digits[32];
  (void)snprintf(digits, sizeof digits, "%.0f.0", *(double *)luaL_checkudata(L, 1, WHOLE_FLOAT));
  lua_pushstring(L, digits);
  return 1;
}

/* core.verbatim(decode, ...) -> what decode(...) returns first. It must not yield. */
static int verbatim(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_pushboolean(L, true);
  lua_setfield(L, LUA_REGISTRYINDEX, VERBATIM);
  int failed = lua_pcall(L, lua_gettop(L) - 1, 1, 0);
  lua_pushboolean(L, false);
  lua_setfield(L, LUA_REGISTRYINDEX, VERBATIM);
  return failed ? lua_error(L) : 1;
}

void open_scalar(lua_State *L) {
  static const luaL_Reg methods[] = {{"__tostring", whole_float_text}, {NULL, NULL}};
  static const luaL_Reg functions[] = {{"verbatim", verbatim}, {NULL, NULL}};
  define_class(L, WHOLE_FLOAT, methods);
  add_functions(L, functions);
  open_int64(L);
  lua_pushlightuserdata(L, NULL);
  lua_setfield(L, -2, "null");
}
