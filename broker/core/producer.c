/* Duplicate detection. A producer's stored sequences are kept as runs rather than as a highest mark, because
 * transactions can commit out of order and refused sends leave gaps. */
#include "broker/core/internal.h"
#include "broker/core/watermark.h"

struct producer *producer_by_id(struct core *core, uint64_t id)
{
    struct producer *producer;
    TABLE_FIND_ID(by_id, core->producers, id, producer);
    return producer;
}

struct producer *pool_find(const struct pool *pool, struct bytes name)
{
    struct producer *producer;
    TABLE_FIND(by_name, pool->by_name, name.data, name.size, producer);
    return producer;
}

struct producer *producer_new(struct core *core, uint64_t id, enum pool_kind pool, struct bytes name)
{
    if (pool == POOL_PRODUCERS && watermark_owns(name))
        pool = POOL_WATERMARKS;
    if (name.size == 0 || producer_by_id(core, id) != NULL || pool_find(&core->pools[pool], name) != NULL)
        return NULL;
    struct producer *producer = NEW(struct producer);
    producer->id = id;
    producer->pool = pool;
    producer->name = blob_copy(name);
    TABLE_ADD_ID(by_id, core->producers, producer->id, producer);
    TABLE_ADD(by_name, core->pools[pool].by_name, producer->name->data, name.size, producer);
    core_note_id(core, id);
    return producer;
}

void producer_free(struct core *core, struct producer *producer)
{
    if (producer->is_written)
        changeset_add(&core->deletions, key_of(ROW_PRODUCER, producer->id), NULL);
    HASH_DELETE(by_id, core->producers, producer);
    HASH_DELETE(by_name, core->pools[producer->pool].by_name, producer);
    list_remove(&producer->by_use);
    list_remove(&producer->dirty);
    blob_unref(producer->name);
    free(producer->ranges);
    free(producer);
}

void producer_touch(struct core *core, struct producer *producer)
{
    producer->last_used = core->next_id;
    list_move_to_end(&core->pools[producer->pool].by_use, &producer->by_use);
    list_append(&core->dirty_producers, &producer->dirty);
}

/* The number of runs that begin at or before the sequence. New sequences are nearly always the highest. */
static size_t runs_up_to(const struct producer *producer, uint64_t sequence)
{
    size_t count = producer->range_count;
    while (count > 0 && producer->ranges[count - 1].first > sequence)
        count--;
    return count;
}

enum recollection producer_recall(const struct producer *producer, uint64_t sequence)
{
    size_t count = runs_up_to(producer, sequence);
    if (count > 0 && sequence <= producer->ranges[count - 1].last)
        return SEQUENCE_STORED;
    if (count == producer->range_count)
        return SEQUENCE_NEW;
    return count == 0 && producer->range_count == PRODUCER_RANGES_MAX ? SEQUENCE_FORGOTTEN : SEQUENCE_SKIPPED;
}

static void remove_run(struct producer *producer, size_t index)
{
    struct range *run = &producer->ranges[index];
    memmove(run, run + 1, (--producer->range_count - index) * sizeof *run);
}

void producer_note(struct core *core, struct producer *producer, uint64_t sequence)
{
    producer_touch(core, producer);
    if (producer_recall(producer, sequence) == SEQUENCE_STORED)
        return;
    size_t index = runs_up_to(producer, sequence);
    if (index > 0 && producer->ranges[index - 1].last + 1 == sequence) {
        producer->ranges[--index].last = sequence;
    } else {
        GROW(producer->ranges, producer->range_capacity, producer->range_count + 1);
        struct range *run = &producer->ranges[index];
        memmove(run + 1, run, (producer->range_count++ - index) * sizeof *run);
        *run = (struct range){sequence, sequence};
    }
    if (index + 1 < producer->range_count && producer->ranges[index + 1].first == sequence + 1) {
        producer->ranges[index].last = producer->ranges[index + 1].last;
        remove_run(producer, index + 1);
    }
    /* Forgetting a run risks a duplicate; closing a gap instead would risk a loss. */
    if (producer->range_count > PRODUCER_RANGES_MAX)
        remove_run(producer, 0);
}

void producer_forget(struct core *core, const struct producer *producer)
{
    Record__Producer record = RECORD__PRODUCER__INIT;
    record.id = producer->id;
    core_record(core, RECORD__TYPE__PRODUCER, &record, (struct bytes){0});
}

static void forget_idlest(struct core *core, struct pool *pool)
{
    for (size_t left = HASH_CNT(by_name, pool->by_name); left > 0; left--) {
        struct producer *producer = CONTAINER_OF(pool->by_use.next, struct producer, by_use);
        if (producer->openings == 0) {
            producer_forget(core, producer);
            return;
        }
        list_move_to_end(&pool->by_use, &producer->by_use);
    }
}

/* A new master cannot tell an idle producer from one that has yet to reconnect, so at first it keeps more. */
static size_t pool_limit(const struct core *core, enum pool_kind kind)
{
    return kind == POOL_TOKENS                     ? TOKENS_MAX
           : kind == POOL_WATERMARKS               ? 2 * WATERMARKS_MAX
           : core->serving_ms < ORPHAN_PATIENCE_MS ? 2 * PRODUCERS_MAX
                                                   : PRODUCERS_MAX;
}

struct producer *pool_add(struct core *core, enum pool_kind kind, struct bytes name)
{
    struct pool *pool = &core->pools[kind];
    for (int i = 0; i < 2 && HASH_CNT(by_name, pool->by_name) >= pool_limit(core, kind); i++)
        forget_idlest(core, pool);
    Record__Producer record = RECORD__PRODUCER__INIT;
    record.id = core->next_id;
    record.name = (ProtobufCBinaryData){name.size, (uint8_t *)name.data};
    record.token = kind == POOL_TOKENS;
    core_record(core, RECORD__TYPE__PRODUCER, &record, (struct bytes){0});
    return producer_by_id(core, record.id);
}

struct producer *producer_find(struct core *core, struct bytes name)
{
    struct producer *producer = pool_find(&core->pools[POOL_PRODUCERS], name);
    if (producer != NULL)
        producer->openings++;
    return producer;
}

struct producer *producer_add(struct core *core, struct bytes name)
{
    ASSERT(name.size > 0 && name.size <= PRODUCER_NAME_MAX);
    struct producer *producer = pool_add(core, POOL_PRODUCERS, name);
    producer->openings++;
    return producer;
}

void producer_close(struct core *core, struct producer *producer, bool forget)
{
    if (--producer->openings == 0 && forget)
        producer_forget(core, producer);
}
