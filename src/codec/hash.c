/* The hashes that Redis itself uses. */
#include <openssl/evp.h>

#include "core.h"
#include "text.h"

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

void open_hash(lua_State *L) {
  static const luaL_Reg functions[] = {{"sha1", sha1}, {"crc16", crc16}, {NULL, NULL}};
  add_functions(L, functions);
}
