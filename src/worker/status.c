#include "worker/status.h"

enum { MAX_SHOWN = 20 };

#define SLOW_JOB 0.035 /* A job is shown once it has run for this long. */
#define INTERVAL 0.15
#define IDLE_INTERVAL 0.5 /* With no job running, only `busy` changes. */
#define BUSY_WINDOW 2.0   /* `busy` is an average over about this long. */

void status_count_running(claims *c, int change, double now) {
  double span = now - c->counted_at;
  double weight = span > 0 ? span / (span + BUSY_WINDOW / 2) : 0;
  c->busy += ((double)c->running / c->slot_count - c->busy) * weight;
  c->counted_at = now;
  c->running += change;
}

static bool is_shown_before(const slot *a, const slot *b) {
  return a->abandoned != b->abandoned ? a->abandoned : a->started < b->started;
}

/* Finds the partition's oldest slow jobs, a stuck one first, and returns how many there are. */
static int find_oldest(const claims *c, int partition, double now, const slot *oldest[MAX_SHOWN + 1]) {
  int count = 0;
  for (const slot *s = c->slots; s < c->slots + c->slot_count; s++) {
    if (!s->job || !s->name.data || s->partition != partition || s->started > now - SLOW_JOB) continue;
    int at = count;
    for (; at > 0 && is_shown_before(s, oldest[at - 1]); at--) oldest[at] = oldest[at - 1];
    oldest[at] = s;
    count += count < MAX_SHOWN;
  }
  return count;
}

static void put_job(msgpack_packer *out, const slot *s, double now) {
  msgpack_pack_map(out, 4);
  put_text(out, LITERAL("id"));
  put_text(out, s->id);
  put_text(out, LITERAL("name"));
  put_text(out, s->name);
  put_text(out, LITERAL("age"));
  msgpack_pack_int64(out, (int64_t)((now - s->started) * 1e6));
  put_text(out, LITERAL("stuck"));
  (s->abandoned ? msgpack_pack_true : msgpack_pack_false)(out);
}

bool status_write(msgpack_packer *out, claims *c, partition_state *p, double now) {
  const slot *oldest[MAX_SHOWN + 1];
  bool is_unanswered = p->synced_at < p->status_sent_at; /* The sync that had the last status may have failed. */
  bool due = is_unanswered || now - p->status_sent_at >= (c->running > 0 ? INTERVAL : IDLE_INTERVAL);
  /* Where one job comes or goes, that is told at once. Many are told at intervals. */
  bool few = c->running <= 1;
  int count = due || few ? find_oldest(c, (int)(p - c->partitions), now, oldest) : 0;
  if (!due && !(few && (count > 0 || p->showed_jobs))) return false;
  p->status_sent_at = now;
  p->showed_jobs = count > 0 || c->running > 0;
  status_count_running(c, 0, now);
  msgpack_pack_map(out, 4);
  put_text(out, LITERAL("about"));
  put_text(out, c->about);
  put_text(out, LITERAL("running"));
  msgpack_pack_int(out, c->running);
  put_text(out, LITERAL("busy"));
  msgpack_pack_double(out, c->busy);
  put_text(out, LITERAL("jobs"));
  msgpack_pack_array(out, (size_t)count);
  for (int i = 0; i < count; i++) put_job(out, oldest[i], now);
  return true;
}
