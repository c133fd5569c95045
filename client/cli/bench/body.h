/* The bodies that the bench sends: magic u32 | run u32 | serial u64 | noise. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    BENCH_BODY_HEAD_SIZE = 16,
    BENCH_BODY_SLACK = sizeof(uint64_t), /* bytes past the size that filling may write */
};

enum bench_body_kind {
    BENCH_BODY_SOUND,
    BENCH_BODY_DAMAGED,
    BENCH_BODY_OF_ANOTHER_RUN,
    BENCH_BODY_FOREIGN,
};

/* What all bodies of one run share. */
struct bench_pattern {
    uint32_t run;
    size_t size;
};

void bench_body_fill(struct bench_pattern pattern, uint8_t *body, uint64_t serial);

/* Sets `serial` for a sound or a damaged body. Of the noise it reads only the end, to stay cheap. */
enum bench_body_kind bench_body_check(struct bench_pattern pattern, const uint8_t *body, size_t size,
                                      uint64_t *serial);
