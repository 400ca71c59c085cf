/* TLS for the blocking socket. OpenSSL works on memory buffers, so that stream.c does all the I/O. */
#include "net/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdio.h>

#include "core.h"

#define CONTEXT "jobq.tls"

enum { RECORD_BYTES = 16 * 1024, WRITE_BYTES = 16 * RECORD_BYTES };

static const char *openssl_reason(void) {
  unsigned long code = ERR_get_error();
  const char *reason =
      ERR_GET_LIB(code) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
  ERR_clear_error();
  return reason ? reason : "unknown error";
}

static bool reject(sock *s) {
  long verified = SSL_get_verify_result(s->tls);
  const char *reason = openssl_reason();
  if (verified != X509_V_OK && SSL_get_verify_mode(s->tls) != SSL_VERIFY_NONE)
    (void)snprintf(s->problem, sizeof s->problem, "TLS certificate not accepted: %s",
                   X509_verify_cert_error_string(verified));
  else (void)snprintf(s->problem, sizeof s->problem, "TLS failed: %s", reason);
  s->rejected = true;
  return false;
}

static bool flush(sock *s, double deadline) {
  char *data = NULL;
  BIO *out = SSL_get_wbio(s->tls);
  long size = BIO_get_mem_data(out, &data);
  if (size <= 0) return true;
  bool written = sock_write(s, (text){data, (size_t)size}, deadline);
  (void)BIO_reset(out);
  return written;
}

/* After an OpenSSL call that gave `result`: moves bytes so that the call can be repeated, if it can. */
static bool advance(sock *s, int result, double deadline) {
  char bytes[RECORD_BYTES];
  int error = SSL_get_error(s->tls, result);
  if (error == SSL_ERROR_ZERO_RETURN) return sock_fail(s, "closed");
  if (error != SSL_ERROR_WANT_READ) return reject(s);
  if (!flush(s, deadline)) return false;
  size_t size = sock_read(s, bytes, sizeof bytes, deadline);
  return size > 0 && (BIO_write(SSL_get_rbio(s->tls), bytes, (int)size) > 0 || reject(s));
}

bool tls_write(sock *s, text bytes, double deadline) {
  while (bytes.size > 0) {
    ERR_clear_error();
    int sent = SSL_write(s->tls, bytes.data, bytes.size < WRITE_BYTES ? (int)bytes.size : WRITE_BYTES);
    if (!(sent > 0 ? flush(s, deadline) : advance(s, sent, deadline))) return false;
    if (sent > 0) bytes = (text){bytes.data + sent, bytes.size - (size_t)sent};
  }
  return true;
}

bool tls_push_sealed(lua_State *L, sock *s, text bytes) {
  size_t written = 0;
  char *data = NULL;
  BIO *out = SSL_get_wbio(s->tls);
  ERR_clear_error();
  if (!SSL_write_ex(s->tls, bytes.data, bytes.size, &written)) return reject(s);
  long size = BIO_get_mem_data(out, &data);
  lua_pushlstring(L, data, (size_t)size);
  (void)BIO_reset(out);
  return true;
}

size_t tls_read(sock *s, char *bytes, size_t room, double deadline) {
  for (;;) {
    ERR_clear_error();
    int got = SSL_read(s->tls, bytes, (int)room);
    if (got > 0) return (size_t)got;
    if (!advance(s, got, deadline)) return 0;
  }
}

static bool expect_name(SSL *tls, const char *name) {
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), name)) return true;
  return SSL_set1_host(tls, name) && SSL_set_tlsext_host_name(tls, name);
}

static bool handshake(sock *s, const char *name, double deadline) {
  if (!SSL_get_rbio(s->tls)) {
    SSL_set_bio(s->tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    if (!expect_name(s->tls, name)) return reject(s);
  }
  for (;;) {
    ERR_clear_error();
    int result = SSL_connect(s->tls);
    if (result == 1) return flush(s, deadline);
    if (!advance(s, result, deadline)) return false;
  }
}

/* context:secure(socket, server_name, deadline) -> true | nil, problem, rejected. After a timeout it can be called
 * again, and goes on with the handshake. */
static int context_secure(lua_State *L) {
  SSL_CTX **context = luaL_checkudata(L, 1, CONTEXT);
  sock *s = check_socket(L, 2);
  const char *name = luaL_checkstring(L, 3);
  double deadline = luaL_checknumber(L, 4);
  if (!s->tls) s->tls = SSL_new(*context);
  if (!s->tls) return luaL_error(L, "not enough memory");
  if (!handshake(s, name, deadline)) return return_problem(L, s);
  lua_pushboolean(L, true);
  return 1;
}

static int unusable(lua_State *L, const char *option, const char *path) {
  return return_failure(L, lua_pushfstring(L, "cannot use tls.%s %s: %s", option, path, openssl_reason()), NULL);
}

/* core.tls(verify, ca_file, cert_file, key_file) -> context | nil, problem */
static int context_new(lua_State *L) {
  bool verify = lua_toboolean(L, 1);
  const char *ca = luaL_optstring(L, 2, NULL);
  const char *cert = luaL_optstring(L, 3, NULL);
  const char *key = luaL_optstring(L, 4, cert);
  SSL_CTX **owner = new_object(L, CONTEXT, sizeof(SSL_CTX *));
  ERR_clear_error();
  SSL_CTX *context = *owner = SSL_CTX_new(TLS_client_method());
  if (!context) return luaL_error(L, "not enough memory");
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_verify(context, verify ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
  SSL_CTX_set_default_passwd_cb_userdata(context, ""); /* an encrypted key fails, rather than prompts */
  if (ca && !SSL_CTX_load_verify_locations(context, ca, NULL)) return unusable(L, "ca_file", ca);
  if (!ca && verify) SSL_CTX_set_default_verify_paths(context);
  if (cert && !SSL_CTX_use_certificate_chain_file(context, cert)) return unusable(L, "cert_file", cert);
  if (key && !SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM)) return unusable(L, "key_file", key);
  return 1;
}

static int context_gc(lua_State *L) {
  SSL_CTX **context = luaL_checkudata(L, 1, CONTEXT);
  SSL_CTX_free(*context);
  *context = NULL;
  return 0;
}

void open_tls(lua_State *L) {
  static const luaL_Reg methods[] = {{"secure", context_secure}, {"__gc", context_gc}, {NULL, NULL}};
  static const luaL_Reg functions[] = {{"tls", context_new}, {NULL, NULL}};
  define_class(L, CONTEXT, methods);
  add_functions(L, functions);
}
