/* Reads strict JSON with exact numbers. The JSON libraries of Lua round integers, and are too slow for the outbox. */
#include <math.h>

#include "codec/scalar.h"
#include "core.h"

/* An exported table with keys that are no strings takes three levels. */
enum { MAX_NESTING = 128, MAX_WORD_SHOWN = 30 };

/* The stack of core.read_json. */
enum { SOURCE = 1, OBJECT_CLASS, ARRAY_CLASS };

typedef struct {
  lua_State *L;
  const char *start, *at, *end; /* A NUL follows the end, so one more byte can always be read. */
  buffer *bytes;
  const char *problem;
} reader;

static bool refuse_at(reader *r, const char *at, const char *problem) {
  r->problem = lua_pushfstring(r->L, "%s at byte %d", problem, (int)(at - r->start) + 1);
  return false;
}

static char skip_space(reader *r) {
  while (*r->at == ' ' || *r->at == '\t' || *r->at == '\r' || *r->at == '\n') r->at++;
  return *r->at;
}

/* Returns the size of the UTF-8 character that starts with a byte above 127, or 0 if there is none. */
static size_t character_size(const unsigned char *at) {
  size_t size = 2 + (at[0] >= 0xe0) + (at[0] >= 0xf0);
  unsigned least = 0x80;
  unsigned most = 0xbf;
  if (at[0] == 0xe0) least = 0xa0;
  if (at[0] == 0xf0) least = 0x90;
  if (at[0] == 0xed) most = 0x9f;
  if (at[0] == 0xf4) most = 0x8f;
  if (at[0] < 0xc2 || at[0] > 0xf4 || at[1] < least || at[1] > most) return 0;
  for (size_t i = 2; i < size; i++)
    if ((at[i] & 0xc0) != 0x80) return 0;
  return size;
}

static void add_character(buffer *b, uint32_t code) {
  static const uint32_t FIRST_BYTES[] = {0, 0xc0, 0xe0, 0xf0};
  int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  buffer_add_char(b, (char)(FIRST_BYTES[more] | code >> (6 * more)));
  while (more-- > 0) buffer_add_char(b, (char)(0x80 | ((code >> (6 * more)) & 0x3f)));
}

/* Reads an escape of the form \uXXXX. */
static bool take_code_unit(reader *r, uint32_t *unit) {
  static const char DIGITS[] = "0123456789abcdef0123456789ABCDEF";
  if (r->at[0] != '\\' || r->at[1] != 'u') return false;
  *unit = 0;
  for (int i = 2; i < 6; i++) {
    const char *digit = memchr(DIGITS, r->at[i], sizeof DIGITS - 1);
    if (!digit) return false;
    *unit = *unit << 4 | (uint32_t)(digit - DIGITS) % 16;
  }
  r->at += 6;
  return true;
}

static bool take_escape(reader *r, const char *string_start) {
  static const char LETTERS[] = "\"\\/bfnrt";
  static const char MEANINGS[] = "\"\\/\b\f\n\r\t";
  const char *letter = memchr(LETTERS, r->at[1], sizeof LETTERS - 1);
  uint32_t code = 0;
  uint32_t low = 0;
  if (letter) {
    buffer_add_char(r->bytes, MEANINGS[letter - LETTERS]);
    r->at += 2;
    return true;
  }
  if (!take_code_unit(r, &code)) return refuse_at(r, r->at, "a backslash must be doubled");
  if (code >= 0xd800 && code <= 0xdfff) {
    bool is_pair = code < 0xdc00 && take_code_unit(r, &low) && low >= 0xdc00 && low <= 0xdfff;
    if (!is_pair) return refuse_at(r, string_start, "a string is not UTF-8");
    code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
  }
  add_character(r->bytes, code);
  return true;
}

static bool read_string(reader *r) {
  const char *start = r->at++;
  const char *uncopied = r->at;
  r->bytes->size = 0;
  while (*r->at != '"') {
    unsigned char byte = (unsigned char)*r->at;
    if (r->at == r->end) return refuse_at(r, start, "a string is not closed");
    if (byte < ' ') return refuse_at(r, r->at, "a string has an unescaped control character");
    if (byte == '\\') {
      buffer_add(r->bytes, uncopied, (size_t)(r->at - uncopied));
      if (!take_escape(r, start)) return false;
      uncopied = r->at;
      continue;
    }
    size_t size = byte < 0x80 ? 1 : character_size((const unsigned char *)r->at);
    if (size == 0) return refuse_at(r, start, "a string is not UTF-8");
    r->at += size;
  }
  text rest = {uncopied, (size_t)(r->at++ - uncopied)};
  if (r->bytes->size > 0) buffer_add_text(r->bytes, rest);
  push_text(r->L, r->bytes->size > 0 ? buffer_text(r->bytes) : rest);
  return true;
}

static const char *skip_digits(const char *at) {
  while (*at >= '0' && *at <= '9') at++;
  return at;
}

/* Tells whether a word is a number, and whether that is written as an integer. */
static bool is_number(text word, bool *is_integer) {
  const char *digits = word.data + (*word.data == '-');
  const char *at = skip_digits(digits);
  if (at == digits || (*digits == '0' && at > digits + 1)) return false;
  *is_integer = at == word.data + word.size;
  if (*at == '.' && skip_digits(at + 1) > at + 1) at = skip_digits(at + 1);
  if (*at == 'e' || *at == 'E') {
    digits = at + 1 + (at[1] == '+' || at[1] == '-');
    if (skip_digits(digits) > digits) at = skip_digits(digits);
  }
  return at == word.data + word.size;
}

static bool read_number(reader *r, text word) {
  bool is_integer = false;
  int64_t integer = 0;
  double number = 0;
  if (word.size == 0) return refuse_at(r, word.data, "expected a value");
  if (!is_number(word, &is_integer)) {
    lua_pushlstring(r->L, word.data, word.size < MAX_WORD_SHOWN ? word.size : MAX_WORD_SHOWN);
    return refuse_at(r, word.data, lua_pushfstring(r->L, "'%s' is not a JSON value", lua_tostring(r->L, -1)));
  }
  if (is_integer) {
    if (!parse_integer(word, &integer)) return refuse_at(r, word.data, "an integer does not fit in 64 bits (quote it)");
    push_int64(r->L, integer);
    return true;
  }
  r->bytes->size = 0;
  buffer_add_text(r->bytes, word);
  buffer_add_char(r->bytes, '\0');
  if (!parse_float((text){r->bytes->data, word.size}, &number) || isinf(number))
    return refuse_at(r, word.data, "a number is too large");
  push_float(r->L, number);
  return true;
}

static bool is_in_word(char c) {
  return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '.' || c == '+' || c == '-';
}

static bool read_word(reader *r) {
  text word = {r->at, 0};
  while (is_in_word(word.data[word.size])) word.size++;
  r->at += word.size;
  if (text_is(word, LITERAL("null"))) lua_pushlightuserdata(r->L, NULL);
  else if (text_is(word, LITERAL("true")) || text_is(word, LITERAL("false"))) lua_pushboolean(r->L, *word.data == 't');
  else return read_number(r, word);
  return true;
}

/* Pushes the next key of the object on top of the stack, and passes its colon. */
static bool read_key(reader *r) {
  const char *start = r->at;
  if (*r->at != '"') return refuse_at(r, r->at, "expected a key in double quotes");
  if (!read_string(r)) return false;
  if (skip_space(r) != ':') return refuse_at(r, r->at, "expected ':'");
  r->at++;
  lua_pushvalue(r->L, -1);
  lua_rawget(r->L, -3);
  if (!lua_isnil(r->L, -1)) return refuse_at(r, start, "a key is repeated");
  lua_pop(r->L, 1);
  return true;
}

static bool pass_comma(reader *r, char closer) {
  if (*r->at != ',') return refuse_at(r, r->at, closer == '}' ? "expected ',' or '}'" : "expected ',' or ']'");
  r->at++;
  return skip_space(r) != closer || refuse_at(r, r->at, "a comma comes before the closing bracket");
}

static bool read_value(reader *r, int depth) { /* NOLINT(misc-no-recursion): MAX_NESTING bounds it. */
  char first = skip_space(r);
  if (depth > MAX_NESTING) return refuse_at(r, r->at, "the nesting is too deep");
  if (first != '{' && first != '[') return first == '"' ? read_string(r) : read_word(r);
  char closer = first == '{' ? '}' : ']';
  luaL_checkstack(r->L, 8, "JSON");
  lua_createtable(r->L, 0, first == '{' ? 8 / depth : 0);
  lua_pushvalue(r->L, first == '{' ? OBJECT_CLASS : ARRAY_CLASS);
  lua_setmetatable(r->L, -2);
  r->at++;
  for (int count = 0; skip_space(r) != closer; count++) {
    if (count > 0 && !pass_comma(r, closer)) return false;
    if (first == '[') lua_pushinteger(r->L, count + 1);
    else if (!read_key(r)) return false;
    if (!read_value(r, depth + 1)) return false;
    lua_rawset(r->L, -3);
  }
  r->at++;
  return true;
}

/* core.read_json(text, metatable of objects, metatable of arrays) -> value | nil, message */
static int read_json(lua_State *L) {
  text source = check_text(L, SOURCE);
  luaL_checktype(L, OBJECT_CLASS, LUA_TTABLE);
  luaL_checktype(L, ARRAY_CLASS, LUA_TTABLE);
  scratch *s = scratch_push(L);
  reader r = {L, source.data, source.data, source.data + source.size, &s->buffers[BUF_VALUE], NULL};
  if (text_starts(source, LITERAL("\xef\xbb\xbf"))) r.at += 3;
  if (read_value(&r, 1) && (skip_space(&r) || r.at < r.end))
    refuse_at(&r, r.at, *r.at == ',' ? "a comma follows the value" : "more follows the value");
  scratch_release(s);
  if (!r.problem) return 1;
  lua_pushnil(L);
  lua_pushstring(L, r.problem);
  return 2;
}

void open_json(lua_State *L) {
  static const luaL_Reg functions[] = {{"read_json", read_json}, {NULL, NULL}};
  add_functions(L, functions);
}
