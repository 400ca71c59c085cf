#include "worker/timings.h"

#include <math.h>

#include "core.h"
#include "worker/hold.h"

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

static void add_increment(buffer *out, const char *histogram_name, const char *field, int64_t amount) {
  if (amount == 0) return;
  buffer_add(out, histogram_name, strlen(histogram_name));
  buffer_add(out, field, strlen(field));
  buffer_add_char(out, '=');
  buffer_add_integer(out, amount);
  buffer_add_char(out, ' ');
}

static void add_histogram(buffer *out, const char *name, const histogram *h) {
  for (int i = 0; i < BUCKET_COUNT; i++) add_increment(out, name, BUCKETS[i].name, h->counts[i]);
  add_increment(out, name, "sum", llround(h->sum * 1e6));
}

/* hold:timings(shard) -> "field=increment ...", and starts afresh */
static int take_timings(lua_State *L) {
  hold *h = check_hold(L);
  shard *s = check_shard(L, h, 2);
  hold_lock(h);
  timings taken = s->timings;
  memset(&s->timings, 0, sizeof s->timings);
  hold_unlock(h);

  scratch *memory = scratch_push(L);
  buffer *out = &memory->buffers[BUF_OUT];
  add_histogram(out, "wait:", &taken.wait);
  add_histogram(out, "run:", &taken.run);
  push_text(L, buffer_text(out));
  scratch_release(memory);
  return 1;
}

void open_timings(lua_State *L) {
  static const luaL_Reg methods[] = {{"timings", take_timings}, {NULL, NULL}};
  add_hold_methods(L, methods);
  lua_createtable(L, BUCKET_COUNT, 0);
  for (int i = 0; i < BUCKET_COUNT; i++) {
    lua_pushstring(L, BUCKETS[i].name);
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, "buckets");
}
