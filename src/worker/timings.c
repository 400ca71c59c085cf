#include "worker/timings.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core.h"

/* Upper bounds in seconds, with the names that they are stored under. */
static const struct {
  double bound;
  const char *name;
} BUCKETS[BUCKET_COUNT] = {{0.001, "0.001"}, {0.005, "0.005"},  {0.01, "0.01"}, {0.025, "0.025"}, {0.05, "0.05"},
                           {0.1, "0.1"},     {0.25, "0.25"},    {0.5, "0.5"},   {1, "1"},         {2.5, "2.5"},
                           {5, "5"},         {10, "10"},        {30, "30"},     {60, "60"},       {300, "300"},
                           {1800, "1800"},   {INFINITY, "+Inf"}};

void histogram_add(histogram *h, double seconds) {
  int i = 0;
  seconds = seconds > 0 ? seconds : 0;
  while (seconds > BUCKETS[i].bound) i++;
  h->counts[i]++;
  h->sum += seconds;
}

enum { MAX_NAMES = 200 }; /* Redis keeps fewer, which need not be the first that a worker meets. */

struct named_count {
  named_count *next;
  name_count count;
  size_t size;
  char name[];
};

void timings_count(timings *t, text name, name_count more) {
  named_count **link = &t->names;
  while (*link && !text_is(name, (text){(*link)->name, (*link)->size})) link = &(*link)->next;
  named_count *found = *link;
  if (found) {
    *link = found->next;
  } else {
    found = t->name_total < MAX_NAMES ? calloc(1, sizeof *found + name.size) : NULL;
    if (!found) return;
    found->size = name.size;
    memcpy(found->name, name.data, name.size);
    t->name_total++;
  }
  found->next = t->names;
  t->names = found;
  found->count.runs += more.runs;
  found->count.failures += more.failures;
  found->count.seconds += more.seconds;
}

void timings_clear(timings *t) {
  while (t->names) {
    named_count *first = t->names;
    t->names = first->next;
    free(first);
  }
  *t = (timings){0};
}

static void put_names(msgpack_packer *out, const timings *t) {
  msgpack_pack_str_with_body(out, "names", strlen("names"));
  msgpack_pack_array(out, 4 * (size_t)t->name_total);
  for (const named_count *each = t->names; each; each = each->next) {
    msgpack_pack_str_with_body(out, each->name, each->size);
    msgpack_pack_int64(out, each->count.runs);
    msgpack_pack_int64(out, each->count.failures);
    msgpack_pack_int64(out, llround(each->count.seconds * 1e6));
  }
}

static void put_increment(msgpack_packer *out, const char *prefix, const char *name, int64_t amount) {
  char field[32];
  size_t size = (size_t)snprintf(field, sizeof field, "%s:%s", prefix, name);
  msgpack_pack_str(out, size);
  msgpack_pack_str_body(out, field, size);
  msgpack_pack_int64(out, amount);
}

static void put_histogram(msgpack_packer *out, const char *name, const histogram *h) {
  for (int i = 0; i < BUCKET_COUNT; i++)
    if (h->counts[i]) put_increment(out, name, BUCKETS[i].name, h->counts[i]);
  if (h->sum > 0) put_increment(out, name, "sum", llround(h->sum * 1e6));
}

void timings_take(timings *t, msgpack_packer *out) {
  size_t fields = (size_t)(t->wait.sum > 0) + (t->run.sum > 0) + (t->names != NULL);
  for (int i = 0; i < BUCKET_COUNT; i++) fields += (size_t)(t->wait.counts[i] > 0) + (t->run.counts[i] > 0);
  msgpack_pack_map(out, fields);
  put_histogram(out, "wait", &t->wait);
  put_histogram(out, "run", &t->run);
  if (t->names) put_names(out, t);
  timings_clear(t);
}

void open_timings(lua_State *L) {
  lua_createtable(L, BUCKET_COUNT, 0);
  for (int i = 0; i < BUCKET_COUNT; i++) {
    lua_pushstring(L, BUCKETS[i].name);
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, "buckets");
}
