/* Encoded jobs to one call that adds them; src/scripts/transitions/requests.lua reads it. Redis takes one string of
 * MessagePack much faster than as many words. */
#include <string.h>

#include "codec/id.h"
#include "codec/pack.h"
#include "codec/strlist.h"
#include "core.h"
#include "redis/command.h"

/* One call takes this much at most. A larger job goes alone. */
enum { SLICE_JOBS = 500, SLICE_BYTES = 1000000, SLICE_WORDS = 10000 };

/* The stack of core.slice. */
enum { HEAD = 1, RECEIPT_PREFIX, TAIL, ENCODED_JOBS, FIRST };

/* The ids of a slice, in a hash table that stays at most half full. */
enum { ID_SLOTS = 1024 };
typedef struct {
  text ids[SLICE_JOBS];
  uint16_t slots[ID_SLOTS]; /* A slot has a position in `ids` plus one, or 0. */
} id_set;

/* Adds the id of the job at a position, and tells whether an earlier job has it. */
static bool is_repeated(id_set *seen, int position, text id) {
  uint32_t hash = 0;
  for (size_t i = 0; i < id.size; i++) hash = hash * 31 + (unsigned char)id.data[i];
  uint32_t slot = hash % ID_SLOTS;
  for (; seen->slots[slot]; slot = (slot + 1) % ID_SLOTS) {
    if (text_is(seen->ids[seen->slots[slot] - 1], id)) return true;
  }
  seen->ids[position] = id;
  seen->slots[slot] = (uint16_t)(position + 1);
  return false;
}

/* Writes the jobs that fit into one call, and returns how many. The list keeps their bytes alive. */
static int put_jobs(lua_State *L, packer *p, int first, int most) {
  text last_header = LITERAL("");
  size_t all_bytes = 0;
  size_t all_words = 0;
  id_set seen;
  memset(seen.slots, 0, sizeof seen.slots);
  for (int count = 0; count < most; count++) {
    lua_rawgeti(L, ENCODED_JOBS, first + count);
    text fields = check_text(L, -1);
    lua_pop(L, 1);
    all_bytes += fields.size;
    text id = strlist_take(&fields);
    text header = strlist_take(&fields);
    size_t words = strlist_count(fields);
    all_words += words;
    if (count > 0 && (all_bytes > SLICE_BYTES || all_words > SLICE_WORDS)) return count;
    msgpack_pack_uint64(&p->out, words + is_repeated(&seen, count, id));
    pack_text(p, id);
    if (count > 0 && text_is(header, last_header)) msgpack_pack_false(&p->out);
    else pack_text(p, header);
    last_header = header;
    while (fields.size > 0) pack_text(p, strlist_take(&fields));
  }
  return most;
}

/* core.slice(head, receipt_prefix, tail, encoded_jobs, first) -> bytes, last: a command of the words of `head`, a new
 * receipt's key, the words of `tail`, and the jobs from `first` to `last` */
static int make_slice(lua_State *L) {
  luaL_checktype(L, HEAD, LUA_TTABLE);
  luaL_checktype(L, TAIL, LUA_TTABLE);
  luaL_checktype(L, ENCODED_JOBS, LUA_TTABLE);
  int first = (int)luaL_checkinteger(L, FIRST);
  int left = (int)lua_rawlen(L, ENCODED_JOBS) - first + 1;
  luaL_argcheck(L, first > 0 && left > 0, FIRST, "no such job");

  scratch *memory = scratch_push(L);
  packer p;
  packer_aim(&p, &memory->buffers[BUF_FIELDS], FORM_EXACT, SIZE_MAX);
  int last = first + put_jobs(L, &p, first, left < SLICE_JOBS ? left : SLICE_JOBS) - 1;

  char token[ID_DIGITS];
  buffer *out = &memory->buffers[BUF_OUT];
  random_id(L, token);
  command_begin(memory, lua_rawlen(L, HEAD) + lua_rawlen(L, TAIL) + 2);
  command_add_list(L, memory, HEAD);
  buffer_add_bulk2(out, check_text(L, RECEIPT_PREFIX), (text){token, sizeof token});
  command_add_list(L, memory, TAIL);
  buffer_add_bulk(out, buffer_text(&memory->buffers[BUF_FIELDS]));
  command_push(L, memory);
  lua_pushinteger(L, last);
  return 2;
}

void open_slice(lua_State *L) {
  static const luaL_Reg functions[] = {{"slice", make_slice}, {NULL, NULL}};
  add_functions(L, functions);
}
