/* The core's state from checkpoint rows. */
#include "broker/core/stream_internal.h"

/* Each returns false if the row does not fit those before it. */

static bool restore_core(struct core *core, uint64_t id, const void *row)
{
    const Record__CoreState *state = row;
    core->next_id = state->next_id;
    core->epoch = state->epoch;
    core->is_draining = state->draining;
    return id == 0 && data_format_apply(core, state->format);
}

static bool restore_producer(struct core *core, uint64_t id, const void *row)
{
    const Record__ProducerState *state = row;
    struct producer *producer = producer_new(core, id, state->token ? POOL_TOKENS : POOL_PRODUCERS,
                                             (struct bytes){state->name.data, state->name.len});
    if (producer == NULL || state->n_ranges % 2 != 0 || state->n_ranges / 2 > PRODUCER_RANGES_MAX)
        return false;
    producer->last_used = state->last_used;
    producer->is_written = true;
    GROW(producer->ranges, producer->range_capacity, state->n_ranges / 2);
    for (size_t i = 0; i < state->n_ranges; i += 2)
        producer->ranges[producer->range_count++] = (struct range){state->ranges[i], state->ranges[i + 1]};
    return true;
}

static bool restore_queue(struct core *core, uint64_t id, const void *row)
{
    const Record__QueueState *state = row;
    struct queue *queue = queue_add(core, state->queue);
    if (queue == NULL || queue->id != id || state->n_marks != state->n_ranks)
        return false;
    /* It comes before any newer queue that has its name. */
    if (state->deleted)
        queue_mark_deleted(core, queue);
    queue->is_written = true;
    queue->was_used = state->used;
    queue->body_bytes = state->body_bytes;
    queue->messages = state->messages;
    queue->bytes = state->bytes;
    core->totals.messages += state->messages;
    core->totals.bytes += state->bytes;
    for (size_t i = 0; i < state->n_ranks; i++) {
        if (state->ranks[i] >= RANKS)
            return false;
        struct level *level = queue_level(queue, (uint8_t)state->ranks[i]);
        level->mark = state->marks[i];
        level->cold.to = queue->messages > 0 ? core->next_id : 0;
    }
    return true;
}

static bool restore_exchange(struct core *core, uint64_t id, const void *row)
{
    return ((const Record__Exchange *)row)->id == id && exchange_add(core, row, true);
}

static bool restore_binding(struct core *core, uint64_t id, const void *row)
{
    return binding_apply(core, id, row, true);
}

static bool restore_step(struct core *core, uint64_t id, const void *row)
{
    const Record__Stage *state = row;
    struct step step = step_decode(state, 0);
    if (step.queue != 0 && !message_decode(&step.message, state->envelope))
        return false;
    struct transaction *transaction = transaction_by_id(core, id);
    transaction_add_step(transaction, step);
    transaction->written_steps++;
    core->totals.bytes += step.acknowledged == 0 ? step.message.envelope.size : 0;
    return true;
}

static bool restore_user(struct core *core, uint64_t id, const void *row)
{
    return ((const Record__User *)row)->id == id && account_add(core, row, true);
}

static bool restore_stream(struct core *core, uint64_t id, const void *row)
{
    const Record__StreamState *state = row;
    return stream_restore(core, state) && state->stream->id == id;
}

static bool restore_consumer_group(struct core *core, uint64_t id, const void *row)
{
    const Record__ConsumerGroupState *state = row;
    return consumer_group_restore(core, state) && state->group->id == id;
}

static bool restore_branch(struct core *core, uint64_t id, const void *row)
{
    const Record__Prepare *state = row;
    struct transaction *transaction = transaction_by_id(core, id);
    transaction->is_xid_written = true;
    return branch_add(transaction, state);
}

static const struct {
    enum row_kind kind;
    const ProtobufCMessageDescriptor *descriptor;
    bool (*restore)(struct core *core, uint64_t id, const void *row);
} restorers[] = {
    {ROW_CORE, &record__core_state__descriptor, restore_core},
    {ROW_PRODUCER, &record__producer_state__descriptor, restore_producer},
    {ROW_QUEUE, &record__queue_state__descriptor, restore_queue},
    {ROW_EXCHANGE, &record__exchange__descriptor, restore_exchange},
    {ROW_BINDING, &record__binding__descriptor, restore_binding},
    {ROW_STEP, &record__stage__descriptor, restore_step},
    {ROW_USER, &record__user__descriptor, restore_user},
    {ROW_STREAM, &record__stream_state__descriptor, restore_stream},
    {ROW_CONSUMER_GROUP, &record__consumer_group_state__descriptor, restore_consumer_group},
    {ROW_BRANCH, &record__prepare__descriptor, restore_branch},
};

int core_restore_row(struct core *core, struct bytes key, struct bytes value, struct error *err)
{
    struct cursor cursor = cursor_over(key.data, key.size);
    uint8_t kind = cursor_u8(&cursor);
    uint64_t id = cursor_u64(&cursor);
    for (size_t i = 0; i < COUNT_OF(restorers); i++) {
        if (restorers[i].kind != kind)
            continue;
        struct arena arena = {0};
        const void *row = arena_unpack(&arena, restorers[i].descriptor, value);
        bool fits = row != NULL && !cursor.overrun && restorers[i].restore(core, id, row);
        arena_reset(&arena);
        return fits ? 0 : error_set(err, ERR_DAMAGED, "the checkpoint has a malformed row of kind %c", kind);
    }
    return error_set(err, ERR_INVALID, "the checkpoint has a row of unknown kind %u; run a newer release",
                     kind);
}

static int compare_use(const struct producer *a, const struct producer *b)
{
    return (a->last_used > b->last_used) - (a->last_used < b->last_used);
}

void core_finish_restore(struct core *core)
{
    if (core->totals.messages > 0)
        core->expiries.cold_from = (struct moment){0};
    HASH_SRT(by_id, core->producers, compare_use);
    for (struct producer *producer = core->producers; producer != NULL; producer = producer->by_id.next)
        list_append(&core->pools[producer->pool].by_use, &producer->by_use);
}
