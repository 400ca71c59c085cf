#include "codec/tags.h"

#include "codec/format.h"
#include "codec/id.h"
#include "codec/pack.h"

enum { MAX_TAGS = 10 };

static bool is_among(text tag, const text *others, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (text_is(tag, others[i])) return true;
  return false;
}

const char *tags_pack(lua_State *L, int index, buffer *out, const char **code) {
  text tags[MAX_TAGS];
  size_t count = 0;
  int given = 0;
  luaL_checkstack(L, MAX_TAGS + 8, "tags");
  lua_pushliteral(L, "tags");
  lua_rawget(L, index);
  int list = lua_gettop(L);
  for (lua_pushnil(L); lua_next(L, list); lua_pop(L, 1)) given++;
  for (int position = 1; position <= given; position++) {
    lua_rawgeti(L, list, position);
    *code = "invalid";
    if (lua_isnil(L, -1)) return "option 'tags' must be a list, as in {\"user:42\"}";
    const char *problem = name_normalize(L, "tag", code);
    if (problem) return lua_pushfstring(L, "tag %d: %s", position, problem);
    if (is_among(to_text(L, -1), tags, count)) {
      lua_pop(L, 1);
      continue;
    }
    *code = "too_big";
    if (count == MAX_TAGS) return "option 'tags' is past the limit of 10 tags, with those that a job inherits";
    tags[count++] = to_text(L, -1);
  }
  packer p;
  packer_aim(&p, out, FORM_EXACT, SIZE_MAX);
  msgpack_pack_array(&p.out, count);
  for (size_t i = 0; i < count; i++) pack_text(&p, tags[i]);
  lua_settop(L, list - 1);
  return NULL;
}
