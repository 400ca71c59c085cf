/* Lua values to MessagePack and back. Equal values give equal bytes, whatever the order of their keys. */
#ifndef JOBQ_PACK_H
#define JOBQ_PACK_H

#include <msgpack.h>

#include "codec/scalar.h"

/* The canonical form, from which ids are derived, writes whole floats as integers. */
typedef enum { FORM_EXACT, FORM_CANONICAL } pack_form;

typedef struct {
  lua_State *L;
  scratch *scratch;
  msgpack_packer out;
  pack_form form;
  size_t limit; /* of the output buffer's size */
  int root;     /* stack index of the outermost value */
  int depth;
  const void *open[MAX_DEPTH]; /* the tables being written, outermost first */
  unsigned tables;
  const char *code; /* of a refusal, with `reason` and `path` */
  char reason[96];
  char path[192];
} packer;

void packer_init(packer *p, lua_State *L, scratch *s, int root);
/* Sets the buffer that the following calls append to. */
void packer_aim(packer *p, buffer *out, pack_form form, size_t limit);
void pack_text(packer *p, text t);
bool pack_value(packer *p, int index);
/* The same for a value that has been read. Only a table, or one that cannot be stored, has to be at `index`. */
bool pack_read(packer *p, int index, const scalar *s);

/* These three record a refusal and return false. `refuse_under` puts a key in front of its path. */
bool refuse(packer *p, const char *code, const char *reason, const char *detail);
bool refuse_size(packer *p);
bool refuse_under(packer *p, const scalar *key);
/* Pushes the refusal's message, its path starting at `root_name`. */
const char *push_refusal(const packer *p, const char *root_name);

/* Pushes the value and returns true, or pushes nothing. */
bool unpack_value(lua_State *L, text bytes);

#endif
