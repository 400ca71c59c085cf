/* Job ids and tokens. */
#ifndef JOBQ_ID_H
#define JOBQ_ID_H

#include "codec/scratch.h"

enum { ID_DIGITS = 32 };

void derived_id(lua_State *L, scratch *s, text canonical, char id[ID_DIGITS]);
/* Unique, and cannot be guessed. */
void random_id(lua_State *L, char id[ID_DIGITS]);

#endif
