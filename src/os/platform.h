/* Each call in this folder has a Linux way and a POSIX way. `make JOBQ_POSIX=1` takes the second on Linux too. */
#if !defined(__linux__) && !defined(JOBQ_POSIX)
#define JOBQ_POSIX
#endif
