#include "broker/core/producer/internal.h"

/* A client's producers begin with its user's mark, a hash that it cannot choose. */
static const char prefix[] = "\0\0\0\0\0\0\0\0watermark";

bool watermark_owns(struct bytes producer_name)
{
    return producer_name.size > sizeof prefix && memcmp(producer_name.data, prefix, sizeof prefix) == 0;
}

static struct bytes name_half(uint8_t space[PRODUCER_NAME_MAX], struct bytes name, enum verdict half)
{
    ASSERT(name.size <= WATERMARK_NAME_MAX);
    uint8_t *end = put_bytes(put_bytes(space, prefix, sizeof prefix), name.data, name.size);
    *end++ = half == VERDICT_STORED ? 's' : 'r';
    return (struct bytes){space, (size_t)(end - space)};
}

static struct producer *find_half(struct producers *producers, struct bytes name, enum verdict half)
{
    uint8_t space[PRODUCER_NAME_MAX];
    return pool_find(&producers->pools[POOL_WATERMARKS], name_half(space, name, half));
}

static struct producer *renew_half(struct producers *producers, struct bytes name, enum verdict half)
{
    uint8_t space[PRODUCER_NAME_MAX];
    const struct producer *old = find_half(producers, name, half);
    if (old != NULL)
        producer_forget(producers, old);
    return pool_add(producers, POOL_WATERMARKS, name_half(space, name, half));
}

struct watermark watermark_reset(struct producers *producers, struct bytes name)
{
    struct watermark watermark = {.producers = producers,
                                  .stored = renew_half(producers, name, VERDICT_STORED)};
    watermark.refused = renew_half(producers, name, VERDICT_REFUSED);
    return watermark;
}

/* Without its refusals, the other half would pass them off as stored. */
struct watermark watermark_open(struct producers *producers, struct bytes name)
{
    struct watermark watermark = {producers, find_half(producers, name, VERDICT_STORED),
                                  find_half(producers, name, VERDICT_REFUSED)};
    return watermark.stored != NULL && watermark.refused != NULL ? watermark
                                                                 : watermark_reset(producers, name);
}

bool watermark_has_passed(const struct watermark *watermark, uint64_t sequence)
{
    return producer_recall(watermark->stored, sequence) != SEQUENCE_NEW ||
           producer_recall(watermark->refused, sequence) != SEQUENCE_NEW;
}

enum verdict watermark_recall(const struct watermark *watermark, uint64_t sequence)
{
    enum recollection refusal = producer_recall(watermark->refused, sequence);
    if (refusal == SEQUENCE_STORED)
        return VERDICT_REFUSED;
    return refusal != SEQUENCE_FORGOTTEN && producer_recall(watermark->stored, sequence) != SEQUENCE_NEW
               ? VERDICT_STORED
               : VERDICT_UNKNOWN;
}

void watermark_note(const struct watermark *watermark, uint64_t sequence, enum verdict verdict)
{
    Record__Enqueue record = RECORD__ENQUEUE__INIT;
    record.producer = (verdict == VERDICT_STORED ? watermark->stored : watermark->refused)->id;
    record.producer_sequence = sequence;
    base_record(watermark->producers->base, RECORD__TYPE__ENQUEUE, &record);
    /* The halves age together. */
    list_move_to_end(&watermark->producers->pools[POOL_WATERMARKS].by_use, &watermark->refused->by_use);
}
