/* Encoded jobs to one call of src/scripts/enqueue.lua, which describes its words. Redis takes one string of MessagePack
 * much faster than as many words. */
#include "codec/id.h"
#include "codec/pack.h"
#include "codec/strlist.h"
#include "core.h"
#include "redis/command.h"

/* One call takes this much at most. A larger job goes alone. */
enum { SLICE_JOBS = 500, SLICE_BYTES = 1000000, SLICE_ARGUMENTS = 5000 };
enum { MAX_SEARCHED = 32 }; /* A job is compared with this many of the latest templates. */

/* The stack of core.slice. */
enum { HEAD = 1, LIFE, ENCODED_JOBS, FIRST };

typedef struct {
  text id, header, fields;
  size_t arguments;
  int template; /* from 1 */
} job;

typedef struct {
  job jobs[SLICE_JOBS];
  const job *templates[SLICE_JOBS]; /* the first job of each */
  int count, template_count;
  size_t arguments;
} slice;

static bool has_same_template(const job *a, const job *b) {
  if (!text_is(a->header, b->header)) return false;
  for (text left = a->fields, right = b->fields; left.size > 0; strlist_take(&left), strlist_take(&right))
    if (!text_is(strlist_take(&left), strlist_take(&right))) return false;
  return true;
}

static int find_template(slice *s, const job *j) {
  for (int i = s->template_count; i > 0 && i > s->template_count - MAX_SEARCHED; i--)
    if (s->templates[i - 1]->arguments == j->arguments && has_same_template(s->templates[i - 1], j)) return i;
  s->templates[s->template_count] = j;
  return ++s->template_count;
}

/* Reads the jobs that fit into one call. The list keeps their bytes alive. */
static void read_jobs(lua_State *L, slice *s, int first, int most) {
  for (size_t bytes = 0; s->count < most; s->count++) {
    job *j = &s->jobs[s->count];
    lua_rawgeti(L, ENCODED_JOBS, first + s->count);
    *j = (job){.fields = check_text(L, -1)};
    lua_pop(L, 1);
    bytes += j->fields.size;
    j->id = strlist_take(&j->fields);
    j->header = strlist_take(&j->fields);
    j->arguments = strlist_count(j->fields) / 2;
    if (s->count > 0 && (bytes > SLICE_BYTES || s->arguments + j->arguments > SLICE_ARGUMENTS)) return;
    s->arguments += j->arguments;
    j->template = find_template(s, j);
  }
}

/* Writes every other item of a strlist, starting with the first. */
static void put_alternate(packer *p, text list) {
  for (; list.size > 0; strlist_take(&list)) pack_text(p, strlist_take(&list));
}

static void put_slice(packer *p, const slice *s) {
  msgpack_pack_array(&p->out, (size_t)s->template_count);
  for (int i = 0; i < s->template_count; i++) {
    msgpack_pack_array(&p->out, 1 + s->templates[i]->arguments);
    pack_text(p, s->templates[i]->header);
    put_alternate(p, s->templates[i]->fields);
  }
  msgpack_pack_array(&p->out, 2 * (size_t)s->count + s->arguments);
  for (const job *j = s->jobs; j < s->jobs + s->count; j++) {
    text values = j->fields;
    strlist_take(&values);
    msgpack_pack_int(&p->out, j->template);
    pack_text(p, j->id);
    put_alternate(p, values);
  }
}

/* core.slice(head, receipt_life, encoded_jobs, first) -> bytes, last: the command `head` with a new token, and the jobs
 * from `first` to `last` */
static int make_slice(lua_State *L) {
  luaL_checktype(L, HEAD, LUA_TTABLE);
  luaL_checktype(L, ENCODED_JOBS, LUA_TTABLE);
  int first = (int)luaL_checkinteger(L, FIRST);
  int left = (int)lua_rawlen(L, ENCODED_JOBS) - first + 1;
  luaL_argcheck(L, first > 0 && left > 0, FIRST, "no such job");

  scratch *memory = scratch_push(L);
  slice *s = buffer_room(&memory->buffers[BUF_ENTRIES], sizeof *s);
  s->count = s->template_count = 0;
  s->arguments = 0;
  read_jobs(L, s, first, left < SLICE_JOBS ? left : SLICE_JOBS);
  int last = first + s->count - 1;
  packer p;
  packer_aim(&p, &memory->buffers[BUF_FIELDS], FORM_EXACT, SIZE_MAX);
  put_slice(&p, s);

  char token[ID_DIGITS];
  buffer *out = &memory->buffers[BUF_OUT];
  random_id(L, token);
  command_begin(memory, lua_rawlen(L, HEAD) + 3);
  command_add_list(L, memory, HEAD);
  buffer_add_bulk(out, (text){token, sizeof token});
  buffer_add_bulk(out, check_text(L, LIFE));
  buffer_add_bulk(out, buffer_text(&memory->buffers[BUF_FIELDS]));
  command_push(L, memory);
  lua_pushinteger(L, last);
  return 2;
}

void open_slice(lua_State *L) {
  static const luaL_Reg functions[] = {{"slice", make_slice}, {NULL, NULL}};
  add_functions(L, functions);
}
