/* The parts of a command, each appended to a scratch's BUF_OUT. */
#ifndef JOBQ_COMMAND_H
#define JOBQ_COMMAND_H

#include "codec/scratch.h"

void command_begin(scratch *s, size_t words);
/* The strings and numbers of the list at `index`. */
void command_add_list(lua_State *L, scratch *s, int index);
/* Pushes the bytes, and releases the scratch. */
void command_push(lua_State *L, scratch *s);

#endif
