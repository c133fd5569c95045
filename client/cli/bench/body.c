/* The bodies that the bench sends: magic u32 | run u32 | serial u64 | noise. */
#include "client/cli/bench/bench.h"

#include <inttypes.h>

enum {
    MAGIC = 0x54514221
};

/* SplitMix64: every word of every body differs, so nothing along the way can compress or share them. */
static uint64_t noise(const struct bench *bench, uint64_t serial, size_t offset)
{
    uint64_t x = ((bench->started_us << 32) + serial * bench->config.size + offset) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

void bench_body_fill(const struct bench *bench, uint8_t *body, uint64_t serial)
{
    put_u64(put_u32(put_u32(body, MAGIC), (uint32_t)bench->started_us), serial);
    for (size_t offset = BENCH_BODY_HEAD_SIZE; offset < bench->config.size; offset += sizeof(uint64_t)) {
        uint64_t word = noise(bench, serial, offset);
        memcpy(body + offset, &word, sizeof word);
    }
}

int bench_body_check(const struct bench *bench, const tq_message *message, uint64_t *serial,
                     struct error *err)
{
    const uint8_t *body = tq_message_body(message);
    size_t size = tq_message_body_size(message);
    struct cursor cursor = cursor_over(body, size);
    bool has_magic = cursor_u32(&cursor) == MAGIC;
    uint32_t run = cursor_u32(&cursor);
    *serial = cursor_u64(&cursor);
    if (!has_magic || cursor.overrun)
        return error_set(err, ERR_INVALID, "%s holds other messages; use a %.*s of its own",
                         bench->destination, (int)strcspn(bench->destination, ":"), bench->destination);
    if (run != (uint32_t)bench->started_us)
        return ERR_NOT_FOUND;
    size_t last = (size - 1) / sizeof(uint64_t) * sizeof(uint64_t);
    uint64_t word = noise(bench, *serial, last);
    if (size != bench->config.size ||
        (last >= BENCH_BODY_HEAD_SIZE && memcmp(body + last, &word, size - last) != 0))
        return error_set(err, ERR_INVALID, "message %" PRIu64 " arrived damaged", *serial);
    return 0;
}
