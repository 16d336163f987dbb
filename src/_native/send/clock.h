/* A monotonic clock that needs no GIL. */
#ifndef KP_CLOCK_H
#define KP_CLOCK_H

#ifdef _WIN32
#include <windows.h>
static inline double kp_now_ms(void) {
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return 1e3 * (double)ticks.QuadPart / (double)per_second.QuadPart;
}
#else
#include <time.h>
static inline double kp_now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}
#endif

/* For every record. It may lag by 10 ms, and its zero need not be that of `kp_now_ms`. */
static inline double kp_coarse_seconds(void) {
#ifdef CLOCK_MONOTONIC_COARSE
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
#else
    return 1e-3 * kp_now_ms();
#endif
}

#endif
