/* What client:workers shows of a worker: how busy it is, and its oldest running jobs. These need the lock. */
#ifndef JOBQ_STATUS_H
#define JOBQ_STATUS_H

#include "worker/claims.h"

/* Changes the number of slots in use. */
void status_count_running(claims *c, int change, double now);
/* Writes a map with `about`, `running`, `busy` and `jobs`, unless the partition has heard it recently enough.
 * Returns whether it has written. */
bool status_write(msgpack_packer *out, claims *c, partition_state *p, double now);

static inline void put_text(msgpack_packer *out, text t) {
  msgpack_pack_str(out, t.size);
  msgpack_pack_str_body(out, t.data, t.size);
}

#endif
