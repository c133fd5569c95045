/* Duplicate detection. A producer's stored sequences are kept as runs rather than as a highest mark, because
 * transactions can commit out of order and refused sends leave gaps. */

#include "broker/core/producer/internal.h"

struct producer *producer_by_id(struct producers *producers, uint64_t id)
{
    return TABLE_FIND_ID(by_id, producers->by_id, id);
}

struct producer *pool_find(const struct pool *pool, struct bytes name)
{
    return TABLE_FIND(by_name, pool->by_name, name.data, name.size);
}

static struct producer *producer_new(struct producers *producers, uint64_t id, bool is_token,
                                     struct bytes name)
{
    enum pool_kind pool = is_token ? POOL_TOKENS : POOL_PRODUCERS;
    if (!is_token && watermark_owns(name))
        pool = POOL_WATERMARKS;
    if (name.size == 0 || producer_by_id(producers, id) != NULL ||
        pool_find(&producers->pools[pool], name) != NULL)
        return NULL;
    struct producer *producer = NEW(struct producer);
    producer->id = id;
    producer->pool = pool;
    producer->name = blob_copy(name);
    TABLE_ADD_ID(by_id, producers->by_id, producer->id, producer);
    TABLE_ADD(by_name, producers->pools[pool].by_name, producer->name->data, name.size, producer);
    base_note_id(producers->base, id);
    return producer;
}

static void producer_free(struct producers *producers, struct producer *producer)
{
    if (producer->is_written)
        changeset_add(&producers->checkpoint->deletions, key_of(ROW_PRODUCER, producer->id), NULL);
    HASH_DELETE(by_id, producers->by_id, producer);
    HASH_DELETE(by_name, producers->pools[producer->pool].by_name, producer);
    list_remove(&producer->by_use);
    list_remove(&producer->dirty);
    blob_unref(producer->name);
    free(producer->ranges);
    free(producer);
}

static void producer_touch(struct producers *producers, struct producer *producer)
{
    producer->last_used = producers->base->next_id;
    list_move_to_end(&producers->pools[producer->pool].by_use, &producer->by_use);
    list_append(&producers->dirty, &producer->dirty);
}

/* The number of runs that begin at or before the sequence. New sequences are nearly always the highest. */
static size_t runs_up_to(const struct producer *producer, uint64_t sequence)
{
    size_t count = producer->range_count;
    while (count > 0 && producer->ranges[count - 1].first > sequence)
        count--;
    return count;
}

struct bytes producer_name(const struct producer *producer)
{
    return blob_bytes(producer->name);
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

void producer_note(struct producers *producers, struct producer *producer, uint64_t sequence)
{
    producer_touch(producers, producer);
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

void producer_forget(struct producers *producers, const struct producer *producer)
{
    Record__Producer record = RECORD__PRODUCER__INIT;
    record.id = producer->id;
    base_record(producers->base, RECORD__TYPE__PRODUCER, &record);
}

static void forget_idlest(struct producers *producers, struct pool *pool)
{
    for (size_t left = HASH_CNT(by_name, pool->by_name); left > 0; left--) {
        struct producer *producer = CONTAINER_OF(pool->by_use.next, struct producer, by_use);
        if (producer->openings == 0) {
            producer_forget(producers, producer);
            return;
        }
        list_move_to_end(&pool->by_use, &producer->by_use);
    }
}

/* A new master cannot tell an idle producer from one that has yet to reconnect, so at first it keeps more. */
static size_t pool_limit(const struct producers *producers, enum pool_kind kind)
{
    return kind == POOL_TOKENS                                ? TOKENS_MAX
           : kind == POOL_WATERMARKS                          ? 2 * WATERMARKS_MAX
           : producers->base->serving_ms < ORPHAN_PATIENCE_MS ? 2 * PRODUCERS_MAX
                                                              : PRODUCERS_MAX;
}

struct producer *pool_add(struct producers *producers, enum pool_kind kind, struct bytes name)
{
    struct pool *pool = &producers->pools[kind];
    for (int i = 0; i < 2 && HASH_CNT(by_name, pool->by_name) >= pool_limit(producers, kind); i++)
        forget_idlest(producers, pool);
    Record__Producer record = RECORD__PRODUCER__INIT;
    record.id = producers->base->next_id;
    record.name = (ProtobufCBinaryData){name.size, (uint8_t *)name.data};
    record.token = kind == POOL_TOKENS;
    base_record(producers->base, RECORD__TYPE__PRODUCER, &record);
    return producer_by_id(producers, record.id);
}

struct producer *producer_find(struct producers *producers, struct bytes name)
{
    struct producer *producer = pool_find(&producers->pools[POOL_PRODUCERS], name);
    if (producer != NULL)
        producer->openings++;
    return producer;
}

struct producer *producer_add(struct producers *producers, struct bytes name)
{
    ASSERT(name.size > 0 && name.size <= PRODUCER_NAME_MAX);
    struct producer *producer = pool_add(producers, POOL_PRODUCERS, name);
    producer->openings++;
    return producer;
}

void producer_close(struct producers *producers, struct producer *producer, bool forget)
{
    if (--producer->openings == 0 && forget)
        producer_forget(producers, producer);
}

static void seal_producer(struct changeset *set, struct producer *producer)
{
    uint64_t ranges[2 * PRODUCER_RANGES_MAX];
    Record__ProducerState state = RECORD__PRODUCER_STATE__INIT;
    state.name = binary_of(producer->name);
    state.token = producer->pool == POOL_TOKENS;
    state.last_used = producer->last_used;
    state.ranges = ranges;
    for (size_t i = 0; i < producer->range_count; i++) {
        ranges[state.n_ranges++] = producer->ranges[i].first;
        ranges[state.n_ranges++] = producer->ranges[i].last;
    }
    changeset_add(set, key_of(ROW_PRODUCER, producer->id), pack_to_blob(&state));
    producer->is_written = true;
}

void producers_seal(struct producers *producers, struct changeset *set)
{
    for (struct list *node; (node = list_pop(&producers->dirty)) != NULL;)
        seal_producer(set, CONTAINER_OF(node, struct producer, dirty));
}

bool producer_restore(struct producers *producers, uint64_t id, const Record__ProducerState *state)
{
    struct producer *producer =
        producer_new(producers, id, state->token, (struct bytes){state->name.data, state->name.len});
    if (producer == NULL || state->n_ranges % 2 != 0 || state->n_ranges / 2 > PRODUCER_RANGES_MAX)
        return false;
    producer->last_used = state->last_used;
    producer->is_written = true;
    GROW(producer->ranges, producer->range_capacity, state->n_ranges / 2);
    for (size_t i = 0; i < state->n_ranges; i += 2)
        producer->ranges[producer->range_count++] = (struct range){state->ranges[i], state->ranges[i + 1]};
    return true;
}

static int compare_use(const struct producer *a, const struct producer *b)
{
    return (a->last_used > b->last_used) - (a->last_used < b->last_used);
}

void producers_finish_restore(struct producers *producers)
{
    HASH_SRT(by_id, producers->by_id, compare_use);
    for (struct producer *producer = producers->by_id; producer != NULL; producer = producer->by_id.next)
        list_append(&producers->pools[producer->pool].by_use, &producer->by_use);
}

bool producer_apply(struct producers *producers, const Record__Producer *record)
{
    struct bytes name = {record->name.data, record->name.len};
    struct producer *producer = name.size == 0 ? producer_by_id(producers, record->id)
                                               : producer_new(producers, record->id, record->token, name);
    if (producer != NULL && name.size == 0)
        producer_free(producers, producer);
    else if (producer != NULL)
        producer_touch(producers, producer);
    return producer != NULL;
}

bool producer_count(struct producers *producers, uint64_t id, uint64_t sequence)
{
    struct producer *producer = id == 0 ? NULL : producer_by_id(producers, id);
    if (producer != NULL)
        producer_note(producers, producer, sequence);
    return id == 0 || producer != NULL;
}

struct producers *producers_new(struct checkpoint *checkpoint)
{
    struct producers *producers = NEW(struct producers);
    *producers = (struct producers){.base = checkpoint->base, .checkpoint = checkpoint};
    list_init(&producers->dirty);
    for (size_t i = 0; i < POOLS; i++)
        list_init(&producers->pools[i].by_use);
    return producers;
}

void producers_free(struct producers *producers)
{
    while (producers->by_id != NULL)
        producer_free(producers, producers->by_id);
    free(producers);
}
