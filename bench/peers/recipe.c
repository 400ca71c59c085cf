/* The three-key recipe, pipelined by hand with its trim corrected. See bench/peers.lua for the usage. */
#include <hiredis/hiredis.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../src/os/clock.h"

enum { BATCH = 100, KEY_BYTES = 64 };

static redisContext *redis;

static redisReply *next_reply(void) {
  void *reply = NULL;
  if (redisGetReply(redis, &reply) != REDIS_OK || ((redisReply *)reply)->type == REDIS_REPLY_ERROR) exit(1);
  return reply;
}

static long enqueue(long count, long batch) {
  for (long i = 0; i < count; i += batch) {
    for (long n = i; n < i + batch; n++) {
      char id[KEY_BYTES];
      (void)snprintf(id, sizeof id, "%032ld", n);
      redisAppendCommand(redis, "SET job:%s v NX EX 10", id);
      redisAppendCommand(redis, "RPUSH bench %s", id);
      redisAppendCommand(redis, "HSET jobDetails:%s user %ld kind pdf pages 7", id, n);
    }
    for (long n = 0; n < 3 * batch; n++) freeReplyObject(next_reply());
  }
  return count;
}

/* Two round trips a batch: the details; then the trim, with the next ids. */
static long drain(void) {
  static char keys[BATCH][KEY_BYTES];
  const char *words[BATCH + 1] = {"DEL"};
  long ran = 0;
  redisAppendCommand(redis, "LRANGE bench 0 %d", BATCH - 1);
  for (;;) {
    redisReply *ids = next_reply();
    int count = (int)ids->elements;
    for (int i = 0; i < count; i++) {
      (void)snprintf(keys[i], KEY_BYTES, "jobDetails:%s", ids->element[i]->str);
      words[i + 1] = keys[i];
      redisAppendCommand(redis, "HGETALL %s", keys[i]);
    }
    freeReplyObject(ids);
    if (count == 0) return ran;
    for (int i = 0; i < count; i++) {
      redisReply *details = next_reply();
      ran += details->elements == 6;
      freeReplyObject(details);
    }
    redisAppendCommand(redis, "LTRIM bench %d -1", count);
    redisAppendCommandArgv(redis, count + 1, words, NULL);
    redisAppendCommand(redis, "LRANGE bench 0 %d", BATCH - 1);
    freeReplyObject(next_reply());
    freeReplyObject(next_reply());
  }
}

int main(int argc, char **argv) {
  if (argc < 4) return 2;
  long count = strtol(argv[3], NULL, 10);
  redis = redisConnect("127.0.0.1", (int)strtol(argv[2], NULL, 10));
  if (!redis || redis->err) return 1;
  double started = monotonic();
  count = strcmp(argv[1], "drain") == 0 ? drain() : enqueue(count, strcmp(argv[1], "bulk") == 0 ? BATCH : 1);
  printf("result %ld %f\n", count, monotonic() - started);
  redisFree(redis);
  return 0;
}
