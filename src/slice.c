/* Encoded jobs to one call of src/scripts/enqueue.lua, which describes the words. Whatever can be worked out here is,
 * because Redis pays many times as much for it. */
#include "command.h"
#include "core.h"
#include "digest.h"
#include "idset.h"
#include "wire.h"

/* What one call takes at most; a larger job goes alone. */
enum { SLICE_JOBS = 500, SLICE_BYTES = 1 << 20 };
enum { SLICE_WORDS = 3, RUN_WORDS = 5 };

/* The stack of core.slice. */
enum { HEAD = 1, RECEIPTS, WIRES, FIRST };

typedef struct {
  wire_head head;
  text id, header, fields;
  int run; /* how many jobs from this one on are alike; 0 within a run */
} job;

static bool is_alike(const job *a, const job *b) {
  if (a->head.plain != b->head.plain || !text_is(a->header, b->header)) return false;
  for (text left = a->fields, right = b->fields; left.size > 0; take_bulk(&left), take_bulk(&right))
    if (!text_is(take_bulk(&left), take_bulk(&right))) return false;
  return true;
}

/* Reads the jobs that fit into one call, and returns how many do. The list keeps their bytes alive. */
static int read_jobs(lua_State *L, job *jobs, int first, int most) {
  size_t bytes = 0;
  for (int i = 0; i < most; i++) {
    job *j = &jobs[i];
    lua_rawgeti(L, WIRES, first + i);
    j->fields = check_wire(L, -1, &j->head);
    lua_pop(L, 1);
    bytes += j->fields.size;
    if (i > 0 && bytes > SLICE_BYTES) return i;
    j->id = take_bulk(&j->fields);
    j->header = take_bulk(&j->fields);
  }
  return most;
}

/* Groups the jobs into runs, and returns the words that they take. An id's second job is not plain. */
static size_t find_runs(scratch *s, job *jobs, int count, bool *all_plain) {
  idset ids = idset_new(&s->buffers[BUF_SWAP], (size_t)count);
  size_t words = 0;
  for (job *j = jobs, *leader = NULL; j < jobs + count; j++) {
    j->head.plain = idset_add(ids, j->id) && j->head.plain;
    *all_plain = *all_plain && j->head.plain;
    j->run = 0;
    if (!leader || !is_alike(leader, j)) {
      leader = j;
      words += RUN_WORDS + j->head.arguments;
    }
    leader->run++;
    words += 1 + j->head.arguments;
  }
  return words;
}

static void add_leader(scratch *s, const job *j) {
  buffer *out = &s->buffers[BUF_OUT];
  const size_t version = sizeof FORMAT_VERSION;
  size_t before_options = version + j->head.arguments + 1;
  command_add_integer(s, j->run);
  command_add_integer(s, j->head.arguments);
  if (j->head.plain) command_add_integer(s, j->head.dedup);
  else buffer_add_bulk(out, LITERAL(""));
  buffer_add_bulk(out, (text){j->header.data, before_options});
  buffer_add_bulk(out, (text){j->header.data + before_options, j->header.size - before_options});
  buffer_add_text(out, j->fields);
}

static void add_values(buffer *out, text fields) {
  while (fields.size > 0) {
    take_bulk(&fields);
    const char *value = fields.data;
    take_bulk(&fields);
    buffer_add(out, value, (size_t)(fields.data - value));
  }
}

/* core.slice(head, receipts, wires, first) -> bytes, last: the command for the encoded jobs from `first` to `last`.
 * It starts with the words of `head`, and a new key under the prefix `receipts`. */
static int slice(lua_State *L) {
  luaL_checktype(L, HEAD, LUA_TTABLE);
  text receipts = check_text(L, RECEIPTS);
  luaL_checktype(L, WIRES, LUA_TTABLE);
  int first = (int)luaL_checkinteger(L, FIRST);
  int left = (int)lua_rawlen(L, WIRES) - first + 1;
  luaL_argcheck(L, first > 0 && left > 0, FIRST, "no such job");
  int most = left < SLICE_JOBS ? left : SLICE_JOBS;

  scratch *s = scratch_push(L);
  buffer *out = &s->buffers[BUF_OUT];
  job *jobs = buffer_room(&s->buffers[BUF_ENTRIES], (size_t)most * sizeof *jobs);
  int count = read_jobs(L, jobs, first, most);
  bool all_plain = true;
  char token[ID_DIGITS];
  new_token(L, token);

  command_begin(s, lua_rawlen(L, HEAD) + SLICE_WORDS + find_runs(s, jobs, count, &all_plain));
  command_add_list(L, s, HEAD);
  buffer_add_bulk2(out, receipts, (text){token, sizeof token});
  command_add_integer(s, count);
  command_add_integer(s, all_plain);
  for (int i = 0; i < count; i++) buffer_add_bulk(out, jobs[i].id);
  for (int i = 0; i < count; i++) {
    if (jobs[i].run) add_leader(s, &jobs[i]);
    else add_values(out, jobs[i].fields);
  }
  command_push(L, s);
  lua_pushinteger(L, first + count - 1);
  return 2;
}

void open_slice(lua_State *L) {
  static const luaL_Reg functions[] = {{"slice", slice}, {NULL, NULL}};
  add_functions(L, functions);
  lua_pushinteger(L, SLICE_JOBS);
  lua_setfield(L, -2, "SLICE_JOBS");
}
