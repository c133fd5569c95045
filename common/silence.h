/* Measures how long a counter has stood still, counting only time in which this process was running to see
 * it move. A pause of our own, or a jump of the clock, is thus never blamed on a peer. */
#pragma once

#include <stdint.h>

/* A zeroed one is ready. */
struct silence {
    uint64_t counter;
    uint64_t quiet_ms;
};

/* Call it once for each firing of a timer with that period. */
static inline uint64_t silence_tick(struct silence *silence, uint64_t counter, uint64_t period_ms)
{
    silence->quiet_ms = counter == silence->counter ? silence->quiet_ms + period_ms : 0;
    silence->counter = counter;
    return silence->quiet_ms;
}
