/* Histograms of how long jobs wait and run, gathered between two heartbeats. */
#ifndef JOBQ_TIMINGS_H
#define JOBQ_TIMINGS_H

#include <stdint.h>

enum { BUCKET_COUNT = 17 };

typedef struct {
  int64_t counts[BUCKET_COUNT];
  double sum;
} histogram;

typedef struct {
  histogram wait, run;
} timings;

void histogram_add(histogram *h, double seconds);

#endif
