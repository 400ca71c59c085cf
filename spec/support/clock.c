/* Preloaded into a Redis server, this shifts its wall clock by the milliseconds that the file $JOBQ_CLOCK holds.
 * libfaketime does not work with the allocator of Debian's server. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>

static const volatile int64_t *shift;

__attribute__((constructor)) static void map_shift(void) {
  const char *path = getenv("JOBQ_CLOCK");
  void *mapped = path ? mmap(NULL, sizeof *shift, PROT_READ, MAP_SHARED, open(path, O_RDONLY), 0) : MAP_FAILED;
  if (mapped == MAP_FAILED) abort();
  shift = mapped;
}

int gettimeofday(struct timeval *restrict time, void *restrict zone) { /* NOLINT(readability-inconsistent-*) */
  (void)zone;
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  int64_t microseconds = (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000 + (shift ? *shift * 1000 : 0);
  *time = (struct timeval){microseconds / 1000000, microseconds % 1000000};
  return 0;
}
