/* Prints the microseconds that it takes to start `true` with posix_spawn and to wait for it. Usage: spawn COUNT */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

extern char **environ;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

int main(int argc, char **argv) {
  long count = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
  double began = now();
  for (long i = 0; i < count; i++) {
    pid_t pid = 0;
    if (posix_spawn(&pid, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ) != 0) return 1;
    waitpid(pid, NULL, 0);
  }
  return printf("%f\n", (now() - began) / (double)count) < 0;
}
