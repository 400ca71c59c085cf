/* One view of a Lua value on both runtimes, and the text of numbers. */
#ifndef JOBQ_SCALAR_H
#define JOBQ_SCALAR_H

#include "codec/scratch.h"

/* The letters are the stored types. */
typedef enum {
  KIND_OTHER = 0,
  KIND_STRING = 's',
  KIND_INTEGER = 'i',
  KIND_FLOAT = 'f',
  KIND_BOOLEAN = 'b',
  KIND_NULL = 'n',
  KIND_TABLE = 't',
} kind;

typedef struct {
  kind kind;
  int64_t integer; /* also a boolean's truth */
  double number;
  text string;
} scalar;

scalar scalar_read(lua_State *L, int index);
void push_int64(lua_State *L, int64_t value);
void push_float(lua_State *L, double value);
bool float_is_whole(double number, int64_t *integer);

void buffer_add_float(buffer *b, double number);
bool parse_integer(text t, int64_t *value);
/* `t` must be followed by a NUL, as Lua's strings are. */
bool parse_float(text t, double *value);

#endif
