/* Histograms of how long jobs wait and run, gathered between two reports. */
#ifndef JOBQ_TIMINGS_H
#define JOBQ_TIMINGS_H

#include <msgpack.h>

enum { BUCKET_COUNT = 17 };

typedef struct {
  int64_t counts[BUCKET_COUNT];
  double sum;
} histogram;

typedef struct {
  histogram wait, run;
} timings;

void histogram_add(histogram *h, double seconds);
/* Writes a map of the stored fields to their increments, and starts afresh. */
void timings_take(timings *t, msgpack_packer *out);

#endif
