/* What a handler says of its run without I/O: the step that it is in, and the lines of its log. The next sync of either
 * thread takes it along, and it is sent again until one of those is answered. src/scripts/transitions/remarks.lua
 * stores it. */
#ifndef JOBQ_REMARKS_H
#define JOBQ_REMARKS_H

#include "worker/claims.h"

/* The remarks of one report. */
typedef struct {
  msgpack_packer out;
  int64_t number; /* of the report */
  double now;
  int count;
  size_t log_bytes;
} remarks_writer;

/* The following need the lock. */
/* `outcome` is the letter that the report has for the job. */
void remarks_write(remarks_writer *w, job_state *job, int64_t claim_number, char outcome);
/* Notes that Redis has had the report with that number. */
void remarks_confirm(partition_state *p, int64_t number);
/* Frees what a job had to tell Redis: its remarks, and its outcome's note. */
void remarks_drop(claims *c, job_state *job);
/* Frees the remarks of a job that leaves no record. */
void remarks_forget(job_state *job);

#endif
