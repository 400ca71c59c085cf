#ifndef JOBQ_RENEWER_H
#define JOBQ_RENEWER_H

#include "worker/claims.h"

/* Makes the renewer's Lua state and loads its program, or raises. */
void renewer_prepare(lua_State *L, claims *c, text package_path, text plan);
void *renewer_main(void *shared);

#endif
