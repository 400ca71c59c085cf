#include "codec/id.h"

#include <openssl/rand.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include <inttypes.h>
#include <stdio.h>

#include "codec/format.h"
#include "codec/scalar.h"
#include "core.h"

static EVP_MD *sha256;
static uint64_t secret[2];

/* The algorithm is fetched once, since EVP_sha256() looks it up at each use, which costs more than the hash. */
static void set_up(void) {
  if (RAND_bytes((unsigned char *)secret, sizeof secret) == 1) sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
}

static void require_set_up(lua_State *L) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, set_up);
  if (!sha256) luaL_error(L, "OpenSSL gives no random bytes or no SHA-256");
}

void derived_id(lua_State *L, scratch *s, text canonical, char id[ID_DIGITS]) {
  unsigned char hash[EVP_MAX_MD_SIZE] = {0};
  require_set_up(L);
  if (!s->sha256) s->sha256 = EVP_MD_CTX_new();
  if (!s->sha256 || !EVP_DigestInit_ex(s->sha256, sha256, NULL) ||
      !EVP_DigestUpdate(s->sha256, canonical.data, canonical.size) || !EVP_DigestFinal_ex(s->sha256, hash, NULL))
    luaL_error(L, "OpenSSL cannot compute SHA-256");
  to_hex(hash, ID_DIGITS / 2, id);
}

/* Hashing a secret with a counter costs less than drawing random bytes. The pid keeps forked processes apart, and
 * the time keeps the clones of a virtual machine apart. */
void random_id(lua_State *L, char id[ID_DIGITS]) {
  static _Atomic uint64_t counter;
  unsigned char hash[EVP_MAX_MD_SIZE] = {0};
  struct timespec now;
  require_set_up(L);
  clock_gettime(CLOCK_REALTIME, &now);
  uint64_t input[] = {secret[0], secret[1], counter++, (uint64_t)getpid(), (uint64_t)now.tv_sec, (uint64_t)now.tv_nsec};
  if (!EVP_Digest(input, sizeof input, hash, NULL, sha256, NULL)) luaL_error(L, "OpenSSL cannot compute SHA-256");
  to_hex(hash, ID_DIGITS / 2, id);
}

/* core.token() -> 32 random hex digits */
static int token(lua_State *L) {
  char id[ID_DIGITS];
  random_id(L, id);
  lua_pushlstring(L, id, sizeof id);
  return 1;
}

const char *name_normalize(lua_State *L, const char *what, const char **code) {
  scalar name = scalar_read(L, -1);
  *code = "invalid";
  if (name.kind == KIND_STRING) {
    if (name.string.size == 0) return lua_pushfstring(L, "the %s is empty", what);
    if (name.string.size <= MAX_NAME_BYTES) return NULL;
    *code = "too_big";
    return lua_pushfstring(L, "the %s is longer than the limit of 512 bytes", what);
  }
  /* JSON decoders give 42.0 for 42. Past 2^53 a float may already be another number. */
  bool whole = name.kind == KIND_FLOAT && name.number > -0x1p53 && name.number < 0x1p53 &&
               float_is_whole(name.number, &name.integer);
  if (name.kind != KIND_INTEGER && !whole) {
    const char *got = name.kind == KIND_FLOAT ? "an inexact number" : luaL_typename(L, -1);
    return lua_pushfstring(L, "the %s must be a string or an integer, got %s", what, got);
  }
  char digits[24];
  int size = snprintf(digits, sizeof digits, "%" PRId64, name.integer);
  lua_pop(L, 1);
  lua_pushlstring(L, digits, (size_t)size);
  return NULL;
}

void open_id(lua_State *L) {
  static const luaL_Reg functions[] = {{"token", token}, {NULL, NULL}};
  add_functions(L, functions);
}
