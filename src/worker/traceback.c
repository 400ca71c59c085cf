/* The traceback of a handler's error, without the worker's own frames below the handler. Lua 5.4's debug.traceback
 * searches every loaded module for each frame's name, which costs more than all the rest of a failed job. */
#include "core.h"

enum { MAX_FRAMES = 30 };

#define DRIVERS "/worker/drivers/"

/* Returns the level of the driver's protected call, or else the level after the last frame that can be shown. */
static int find_end(lua_State *L, int first) {
  lua_Debug frame;
  int level = first;
  for (; level < first + MAX_FRAMES && lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "S", &frame);
    if (strstr(frame.source, DRIVERS)) return level - 1;
  }
  return level;
}

static void add_line_number(luaL_Buffer *out, int line) {
  char digits[sizeof ":2147483647"];
  char *start = digits + sizeof digits;
  do *--start = (char)('0' + line % 10);
  while ((line /= 10) > 0);
  *--start = ':';
  luaL_addlstring(out, start, (size_t)(digits + sizeof digits - start));
}

static void add_frame(luaL_Buffer *out, const lua_Debug *frame) {
  luaL_addstring(out, "\n\t");
  luaL_addstring(out, frame->short_src);
  if (frame->currentline > 0) add_line_number(out, frame->currentline);
  if (frame->name) {
    luaL_addstring(out, ": in function '");
    luaL_addstring(out, frame->name);
    luaL_addstring(out, "'");
  } else if (strcmp(frame->what, "Lua") == 0) {
    luaL_addstring(out, ": in function <");
    luaL_addstring(out, frame->short_src);
    add_line_number(out, frame->linedefined > 0 ? frame->linedefined : 0);
    luaL_addstring(out, ">");
  } else {
    luaL_addstring(out, strcmp(frame->what, "main") == 0 ? ": in main chunk" : ": in ?");
  }
}

/* core.traceback(level) -> text: the level to start at is as for debug.traceback */
static int traceback(lua_State *L) {
  int first = (int)luaL_checkinteger(L, 1);
  int end = find_end(L, first);
  lua_Debug frame;
  luaL_Buffer out;
  luaL_buffinit(L, &out);
  luaL_addstring(&out, "stack traceback:");
  for (int level = first; level < end && lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "Sln", &frame);
    add_frame(&out, &frame);
  }
  if (end == first + MAX_FRAMES) luaL_addstring(&out, "\n\t...");
  luaL_pushresult(&out);
  return 1;
}

void open_traceback(lua_State *L) {
  static const luaL_Reg functions[] = {{"traceback", traceback}, {NULL, NULL}};
  add_functions(L, functions);
}
