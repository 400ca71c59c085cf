/* A job's tags, from the option to the field that holds them. */
#ifndef JOBQ_TAGS_H
#define JOBQ_TAGS_H

#include "codec/scratch.h"

/* Appends the MessagePack list of the option `tags` of the table at `index`, with each tag once.
 * Returns NULL, or a message and its code. */
const char *tags_pack(lua_State *L, int index, buffer *out, const char **code);

#endif
