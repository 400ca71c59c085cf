#include "worker/timings.h"

#include <math.h>
#include <stdio.h>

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
  size_t fields = (size_t)(t->wait.sum > 0) + (t->run.sum > 0);
  for (int i = 0; i < BUCKET_COUNT; i++) fields += (size_t)(t->wait.counts[i] > 0) + (t->run.counts[i] > 0);
  msgpack_pack_map(out, fields);
  put_histogram(out, "wait", &t->wait);
  put_histogram(out, "run", &t->run);
  *t = (timings){0};
}

void open_timings(lua_State *L) {
  lua_createtable(L, BUCKET_COUNT, 0);
  for (int i = 0; i < BUCKET_COUNT; i++) {
    lua_pushstring(L, BUCKETS[i].name);
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, "buckets");
}
