/* Histograms of how long jobs wait and run, and counts by job name, gathered between two reports. */
#ifndef JOBQ_TIMINGS_H
#define JOBQ_TIMINGS_H

#include <msgpack.h>

#include "text.h"

enum { BUCKET_COUNT = 17 };

typedef struct {
  int64_t counts[BUCKET_COUNT];
  double sum;
} histogram;

typedef struct {
  int64_t runs, failures;
  double seconds;
} name_count;

typedef struct named_count named_count;

typedef struct {
  histogram wait, run;
  named_count *names; /* a list, with the one that was last counted first */
  int name_total;
} timings;

void histogram_add(histogram *h, double seconds);
void timings_count(timings *t, text name, name_count more);
/* Writes a map of the stored fields to their increments, and starts afresh. Under the key "names" it has each name, and
 * its runs, failures and microseconds. */
void timings_take(timings *t, msgpack_packer *out);
void timings_clear(timings *t);

#endif
