/* The real monotonic clock. What runs on a loop takes the loop's, which the simulator replaces. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline uint64_t clock_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static inline uint64_t clock_ms(void)
{
    return clock_us() / 1000;
}

/* A deadline by CLOCK_MONOTONIC. A time-out that is negative or longer than 34 years is cut to those, which
 * any time_t can hold. */
static inline struct timespec clock_after(int64_t timeout_ms)
{
    const int64_t longest_ms = (int64_t)1000 << 30;
    struct timespec time;
    if (timeout_ms < 0 || timeout_ms > longest_ms)
        timeout_ms = longest_ms;
    clock_gettime(CLOCK_MONOTONIC, &time);
    long nanoseconds = time.tv_nsec + (long)(timeout_ms % 1000) * 1000000;
    time.tv_sec += (time_t)(timeout_ms / 1000) + nanoseconds / 1000000000;
    time.tv_nsec = nanoseconds % 1000000000;
    return time;
}
