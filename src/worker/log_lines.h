/* The lines of a job's log that Redis has not confirmed. Only the newest are kept, since Redis keeps no more. Each is
 * in the form that lua/jobq/protocol/story.lua describes. */
#ifndef JOBQ_LOG_LINES_H
#define JOBQ_LOG_LINES_H

#include <stdint.h>

#include "text.h"

typedef struct {
  char *data;
  size_t start, end, capacity;
  int count;
  int64_t last; /* the number of the newest line; a run's first is 1 */
} log_lines;

/* A line is dropped if there is no memory for it. */
void log_lines_add(log_lines *lines, int64_t microseconds, uint32_t attempt, text message);
/* Forgets the lines up to a number. */
void log_lines_confirm(log_lines *lines, int64_t through);
static inline text log_lines_text(const log_lines *lines) {
  return (text){lines->data ? lines->data + lines->start : "", lines->end - lines->start};
}

#endif
