/* Encoded jobs to one call of src/scripts/enqueue.lua, which describes the words. Whatever can be worked out here is,
 * because Redis pays many times as much for it. */
#include "codec/encoded_job.h"
#include "codec/id.h"
#include "codec/pack.h"
#include "core.h"
#include "redis/command.h"
#include "redis/idset.h"

/* What one call takes at most; a larger job goes alone. */
enum { SLICE_JOBS = 500, SLICE_BYTES = 1 << 20, SLICE_WORDS = 7000 /* Lua's stack holds 8,000 */ };
enum { RUN_WORDS = 5 };

/* The stack of core.slice. */
enum { HEAD = 1, LEAD, RECEIPTS, WIRES, FIRST };

typedef struct {
  encoded_head head;
  text id, header, fields;
  int run; /* how many jobs from this one on are alike; 0 within a run */
} job;

static bool is_alike(const job *a, const job *b) {
  if (a->head.plain != b->head.plain || !text_is(a->header, b->header)) return false;
  for (text left = a->fields, right = b->fields; left.size > 0; strlist_take(&left), strlist_take(&right))
    if (!text_is(strlist_take(&left), strlist_take(&right))) return false;
  return true;
}

/* Reads the jobs that fit into one call, and returns how many do. The list keeps their bytes alive. */
static int read_jobs(lua_State *L, job *jobs, int first, int most) {
  size_t bytes = 0;
  size_t words = 0;
  for (int i = 0; i < most; i++) {
    job *j = &jobs[i];
    lua_rawgeti(L, WIRES, first + i);
    j->fields = check_encoded_job(L, -1, &j->head);
    lua_pop(L, 1);
    bytes += j->fields.size;
    words += 1 + RUN_WORDS + 2 * (size_t)j->head.arguments;
    if (i > 0 && (bytes > SLICE_BYTES || words > SLICE_WORDS)) return i;
    j->id = strlist_take(&j->fields);
    j->header = strlist_take(&j->fields);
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

/* Redis takes small words faster as one string of MessagePack, and large ones without that copy. */
typedef struct {
  scratch *scratch;
  packer packer;
  bool packed;
} writer;

static void put(writer *w, text word) {
  if (w->packed) pack_text(&w->packer, word);
  else buffer_add_bulk(&w->scratch->buffers[BUF_OUT], word);
}

static void put_integer(writer *w, int64_t value) {
  buffer *digits = &w->scratch->buffers[BUF_VALUE];
  digits->size = 0;
  buffer_add_integer(digits, value);
  put(w, buffer_text(digits));
}

static void put_lead(writer *w, lua_State *L) {
  for (int i = 1, count = (int)lua_rawlen(L, LEAD); i <= count; i++) {
    lua_rawgeti(L, LEAD, i);
    put(w, check_text(L, -1));
    lua_pop(L, 1);
  }
  buffer *receipt = &w->scratch->buffers[BUF_HEADER];
  char token[ID_DIGITS];
  random_id(L, token);
  buffer_add_text(receipt, check_text(L, RECEIPTS));
  buffer_add(receipt, token, sizeof token);
  put(w, buffer_text(receipt));
}

static void put_job(writer *w, const job *j) {
  if (j->run) {
    size_t before_options = strlen(FORMAT_VERSION "||") + j->head.arguments;
    put_integer(w, j->run);
    put_integer(w, j->head.arguments);
    if (j->head.plain) put_integer(w, j->head.dedup);
    else put(w, LITERAL(""));
    put(w, (text){j->header.data, before_options});
    put(w, (text){j->header.data + before_options, j->header.size - before_options});
  }
  for (text rest = j->fields; rest.size > 0;) {
    text field = strlist_take(&rest);
    if (j->run) put(w, field);
    put(w, strlist_take(&rest));
  }
}

/* core.slice(head, lead, receipts, wires, first) -> bytes, last: the command `head` with the words of `lead`, a new key
 * under the prefix `receipts`, and the encoded jobs from `first` to `last` */
static int slice(lua_State *L) {
  luaL_checktype(L, HEAD, LUA_TTABLE);
  luaL_checktype(L, LEAD, LUA_TTABLE);
  luaL_checktype(L, WIRES, LUA_TTABLE);
  int first = (int)luaL_checkinteger(L, FIRST);
  int left = (int)lua_rawlen(L, WIRES) - first + 1;
  luaL_argcheck(L, first > 0 && left > 0, FIRST, "no such job");
  int most = left < SLICE_JOBS ? left : SLICE_JOBS;

  scratch *s = scratch_push(L);
  job *jobs = buffer_room(&s->buffers[BUF_ENTRIES], (size_t)most * sizeof *jobs);
  int count = read_jobs(L, jobs, first, most);
  writer w;
  w.scratch = s;
  w.packed = true;
  size_t words = lua_rawlen(L, LEAD) + 2 + find_runs(s, jobs, count, &w.packed);
  packer_aim(&w.packer, &s->buffers[BUF_FIELDS], false, SIZE_MAX);

  command_begin(s, lua_rawlen(L, HEAD) + (w.packed ? 1 : words));
  command_add_list(L, s, HEAD);
  put_lead(&w, L);
  put_integer(&w, count);
  for (int i = 0; i < count; i++) put(&w, jobs[i].id);
  for (int i = 0; i < count; i++) put_job(&w, &jobs[i]);
  if (w.packed) buffer_add_bulk(&s->buffers[BUF_OUT], buffer_text(&s->buffers[BUF_FIELDS]));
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
