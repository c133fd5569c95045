#include "client/cli/bench/body.h"

#include "proto/frame.h"

#include <string.h>

enum {
    MAGIC = 0x54514221
};

/* SplitMix64: every word of every body differs, so nothing along the way can compress or share them. */
static uint64_t noise(struct bench_pattern pattern, uint64_t serial, size_t offset)
{
    uint64_t x = (((uint64_t)pattern.run << 32) + serial * pattern.size + offset) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

void bench_body_fill(struct bench_pattern pattern, uint8_t *body, uint64_t serial)
{
    put_u64(put_u32(put_u32(body, MAGIC), pattern.run), serial);
    for (size_t offset = BENCH_BODY_HEAD_SIZE; offset < pattern.size; offset += sizeof(uint64_t)) {
        uint64_t word = noise(pattern, serial, offset);
        memcpy(body + offset, &word, sizeof word);
    }
}

enum bench_body_kind bench_body_check(struct bench_pattern pattern, const uint8_t *body, size_t size,
                                      uint64_t *serial)
{
    struct cursor cursor = cursor_over(body, size);
    bool has_magic = cursor_u32(&cursor) == MAGIC;
    uint32_t run = cursor_u32(&cursor);
    *serial = cursor_u64(&cursor);
    if (!has_magic || cursor.overrun)
        return BENCH_BODY_FOREIGN;
    if (run != pattern.run)
        return BENCH_BODY_OF_ANOTHER_RUN;
    size_t last = (size - 1) / sizeof(uint64_t) * sizeof(uint64_t);
    uint64_t word = noise(pattern, *serial, last);
    if (size != pattern.size ||
        (last >= BENCH_BODY_HEAD_SIZE && memcmp(body + last, &word, size - last) != 0))
        return BENCH_BODY_DAMAGED;
    return BENCH_BODY_SOUND;
}
