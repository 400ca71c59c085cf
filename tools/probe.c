/* Built and run with the core's flags, before the core. It fails if a library's headers are not its own. */
#include <hiredis/hiredis.h>
#include <msgpack.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>

/* hiredis does not tell its version, but 0.14 and 1.x lay their structs out differently. */
static int hiredis_agrees(void) {
  redisReader *reader = redisReaderCreate();
  redisReply *reply = NULL;
  if (!reader || reader->maxbuf != REDIS_READER_MAX_BUF) return 0;
  redisReaderFeed(reader, "+OK\r\n", 5);
  redisReaderGetReply(reader, (void **)&reply);
  int agrees = reply && reply->len == 2 && strcmp(reply->str, "OK") == 0;
  freeReplyObject(reply);
  redisReaderFree(reader);
  return agrees;
}

static int disagrees(const char *library, int agrees) {
  if (!agrees) (void)fprintf(stderr, "jobq: the headers of %s are of another version than its library\n", library);
  return !agrees;
}

int main(void) {
  return disagrees("hiredis", hiredis_agrees()) ||
         disagrees("OpenSSL", OPENSSL_version_major() == OPENSSL_VERSION_MAJOR) ||
         disagrees("msgpack-c", msgpack_version_major() == MSGPACK_VERSION_MAJOR);
}
