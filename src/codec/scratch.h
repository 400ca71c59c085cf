/* Growable buffers that Lua owns, so that a raised error leaks nothing. */
#ifndef JOBQ_SCRATCH_H
#define JOBQ_SCRATCH_H

#include <openssl/evp.h>

#include "codec/format.h"

typedef struct {
  lua_State *L;
  char *data;
  size_t size, capacity;
} buffer;

enum { BUF_OUT, BUF_FIELDS, BUF_HEADER, BUF_VALUE, BUF_CANONICAL, BUF_ARGUMENTS, BUF_ENTRIES, BUF_SWAP, BUF_COUNT };

typedef struct {
  buffer buffers[BUF_COUNT];
  EVP_MD_CTX *sha256;
  int slot; /* its stack index; it has to stay there until it is released */
} scratch;

scratch *scratch_push(lua_State *L);
/* Keeps it for the next call, but frees large buffers now: the collector does not know their size. */
void scratch_release(scratch *s);

void buffer_grow(buffer *b, size_t more);
void buffer_add_integer(buffer *b, int64_t value);
/* Appends one RESP bulk string made of two parts. */
void buffer_add_bulk2(buffer *b, text first, text second);

/* Makes room for `size` more bytes and returns where they start, never NULL. The buffer's size does not change. */
static inline void *buffer_room(buffer *b, size_t size) {
  if (b->capacity - b->size <= size) buffer_grow(b, size);
  return b->data + b->size;
}

static inline void buffer_add(buffer *b, const void *data, size_t size) {
  if (size == 0) return;
  memcpy(buffer_room(b, size), data, size);
  b->size += size;
}

static inline void buffer_add_char(buffer *b, char c) { buffer_add(b, &c, 1); }
static inline void buffer_add_text(buffer *b, text t) { buffer_add(b, t.data, t.size); }
static inline void buffer_add_bulk(buffer *b, text t) { buffer_add_bulk2(b, LITERAL(""), t); }
static inline text buffer_text(const buffer *b) { return (text){b->data ? b->data : "", b->size}; }

#endif
