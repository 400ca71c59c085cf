#include "codec/digest.h"

#include <pthread.h>
#include <sys/random.h>
#include <time.h>

#include "core.h"

static void to_hex(const unsigned char *bytes, size_t count, char *hex) {
  static const char DIGITS[] = "0123456789abcdef";
  for (size_t i = 0; i < count; i++) {
    hex[2 * i] = DIGITS[bytes[i] >> 4];
    hex[2 * i + 1] = DIGITS[bytes[i] & 15];
  }
}

static EVP_MD *sha256;

/* EVP_sha256() has OpenSSL look the algorithm up at each use, which costs more than the hash. */
static void fetch_sha256(void) { sha256 = EVP_MD_fetch(NULL, "SHA256", NULL); }

void derived_id(lua_State *L, scratch *s, text canonical, char id[ID_DIGITS]) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  unsigned char hash[EVP_MAX_MD_SIZE] = {0};
  pthread_once(&once, fetch_sha256);
  if (!s->sha256) s->sha256 = EVP_MD_CTX_new();
  if (!s->sha256 || !EVP_DigestInit_ex(s->sha256, sha256, NULL) ||
      !EVP_DigestUpdate(s->sha256, canonical.data, canonical.size) || !EVP_DigestFinal_ex(s->sha256, hash, NULL))
    luaL_error(L, "OpenSSL cannot compute SHA-256");
  to_hex(hash, ID_DIGITS / 2, id);
}

static void draw(lua_State *L, void *bytes, size_t size) {
  if (getentropy(bytes, size) != 0) luaL_error(L, "the system gives no random bytes");
}

/* Straight from the kernel, so forked processes share no generator. */
void random_id(lua_State *L, char id[ID_DIGITS]) {
  unsigned char bytes[ID_DIGITS / 2] = {0};
  draw(L, bytes, sizeof bytes);
  to_hex(bytes, sizeof bytes, id);
}

static _Thread_local uint64_t last_token[2];

static void forget_token(void) { last_token[0] = 0; }
static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_token); }

/* A system call for each would be a thirtieth of an enqueue. Adding the time sets apart the clones of a snapshot. */
void new_token(lua_State *L, char token[ID_DIGITS]) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  struct timespec now;
  if (!last_token[0]) {
    pthread_once(&once, watch_forks);
    draw(L, last_token, sizeof last_token);
  }
  clock_gettime(CLOCK_REALTIME, &now);
  last_token[1] += 1 + (uint64_t)now.tv_nsec;
  to_hex((unsigned char *)last_token, sizeof last_token, token);
}

/* core.token() -> 32 random hex digits */
static int token(lua_State *L) {
  char id[ID_DIGITS];
  random_id(L, id);
  lua_pushlstring(L, id, sizeof id);
  return 1;
}

/* core.sha1(bytes) -> hex digits: the name that Redis gives a script */
static int sha1(lua_State *L) {
  text bytes = check_text(L, 1);
  unsigned char hash[EVP_MAX_MD_SIZE] = {0};
  char hex[2 * EVP_MAX_MD_SIZE];
  unsigned size = 0;
  if (!EVP_Digest(bytes.data, bytes.size, hash, &size, EVP_sha1(), NULL)) luaL_error(L, "OpenSSL cannot compute SHA-1");
  to_hex(hash, size, hex);
  lua_pushlstring(L, hex, 2 * (size_t)size);
  return 1;
}

/* core.crc16(bytes) -> integer: CRC-16/XMODEM, which Redis Cluster maps keys with */
static int crc16(lua_State *L) {
  text bytes = check_text(L, 1);
  unsigned crc = 0;
  for (size_t i = 0; i < bytes.size; i++) {
    unsigned x = (crc >> 8) ^ (unsigned char)bytes.data[i];
    x ^= x >> 4;
    crc = ((crc << 8) ^ (x << 12) ^ (x << 5) ^ x) & 0xffff;
  }
  lua_pushinteger(L, crc);
  return 1;
}

void open_digest(lua_State *L) {
  static const luaL_Reg functions[] = {{"token", token}, {"sha1", sha1}, {"crc16", crc16}, {NULL, NULL}};
  add_functions(L, functions);
}
