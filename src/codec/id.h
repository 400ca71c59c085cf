/* Job ids and tokens. */
#ifndef JOBQ_ID_H
#define JOBQ_ID_H

#include "codec/scratch.h"

enum { ID_DIGITS = 32 };

void derived_id(lua_State *L, scratch *s, text canonical, char id[ID_DIGITS]);
/* Unique, and cannot be guessed. */
void random_id(lua_State *L, char id[ID_DIGITS]);
/* Replaces the value on top of the stack with the string that it stands for as an id, or as anything else that has an
 * id's rules. Returns NULL, or a message and its code. */
const char *name_normalize(lua_State *L, const char *what, const char **code);

#endif
