/* Preloaded into a test's Redis, to step its wall clock. libfaketime clashes with its allocator.
   The file that CLOCK_STEP_FILE names holds the seconds to add, as a 64-bit integer. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>

static volatile int64_t *step;

__attribute__((constructor)) static void map_step(void) {
    step = mmap(NULL, 8, PROT_READ, MAP_SHARED, open(getenv("CLOCK_STEP_FILE"), O_RDONLY), 0);
}

int gettimeofday(struct timeval *result, void *zone) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    result->tv_sec = now.tv_sec + (step ? *step : 0);
    result->tv_usec = now.tv_nsec / 1000;
    return 0;
}
