/* Hashes, random ids and tokens. */
#ifndef JOBQ_DIGEST_H
#define JOBQ_DIGEST_H

#include "codec/scratch.h"

enum { ID_DIGITS = 32 };

void derived_id(lua_State *L, scratch *s, text canonical, char id[ID_DIGITS]);
/* Differs from every other token, but can be guessed. */
void new_token(lua_State *L, char token[ID_DIGITS]);
void random_id(lua_State *L, char id[ID_DIGITS]);

#endif
