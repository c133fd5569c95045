/* The core's life, its batches, and sending. */
#include "broker/core/model.h"

#define RECORDS_KEPT_CAPACITY (8 * MIB)

struct core *core_new(size_t cache_bytes)
{
    struct core *core = NEW(struct core);
    struct list *lists[] = {
        &core->producers_by_use,   &core->moved_marks,  &core->ready,
        &core->dirty_entries,      &core->dirty_queues, &core->dirty_producers,
        &core->dirty_transactions, &core->buried,       &core->starved,
        &core->resident,
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
    core->next_id = 1;
    core->sealed = RESTORED;
    core->written = RESTORED;
    core->cache_bytes = cache_bytes;
    return core;
}

void core_free(struct core *core)
{
    if (core == NULL)
        return;
    ASSERT(core->consumer_count == 0);
    while (core->transactions != NULL)
        transaction_discard(core->transactions);
    while (core->entries != NULL)
        entry_free(core, core->entries);
    while (core->queues != NULL)
        queue_free(core, core->queues);
    while (core->producers != NULL)
        producer_free(core, core->producers);
    changeset_release(&core->deletions);
    changeset_release(&core->page.rows);
    buffer_release(&core->records);
    free(core->page_sequences);
    free(core);
}

void core_begin_epoch(struct core *core)
{
    while (core->transactions != NULL)
        transaction_discard(core->transactions);
    core_flag_delivered(core);
}

void core_flag_delivered(struct core *core)
{
    for (struct queue *queue = core->queues; queue != NULL; queue = queue->by_id.next)
        for (size_t i = 0; i < PRIORITIES; i++)
            if (queue->lanes[i] != NULL)
                queue->lanes[i]->suspect = queue->lanes[i]->mark;
}

void core_start_serving(struct core *core, uint64_t position, void (*wake)(void *arg), void *arg)
{
    core->position = position;
    core->wake = wake;
    core->wake_arg = arg;
}

void core_refuse_sends(struct core *core, const char *reason)
{
    core->refusal = reason;
}

bool core_has_records(const struct core *core)
{
    return core->records.size > 0 || !list_is_empty(&core->moved_marks);
}

size_t core_record_bytes(const struct core *core)
{
    return core->records.size;
}

uint64_t core_barrier(const struct core *core)
{
    return core->position + core_has_records(core);
}

void core_fence(struct core *core)
{
    Record__Fence record = RECORD__FENCE__INIT;
    if (!core_has_records(core))
        core_record(core, RECORD__TYPE__FENCE, &record, (struct bytes){0});
}

struct bytes core_take_records(struct core *core)
{
    ASSERT(core_has_records(core));
    for (struct list *node; (node = list_pop(&core->moved_marks)) != NULL;) {
        const struct lane *lane = CONTAINER_OF(node, struct lane, mark_moved);
        Record__Mark mark = RECORD__MARK__INIT;
        mark.queue = lane->queue->id;
        mark.priority = lane->priority;
        mark.sequence = lane->mark;
        core_record(core, RECORD__TYPE__MARK, &mark, (struct bytes){0});
    }
    core->position++;
    return buffer_bytes(&core->records);
}

void core_drop_records(struct core *core)
{
    core->records.size = 0;
    if (core->records.capacity > RECORDS_KEPT_CAPACITY)
        buffer_release(&core->records);
}

struct core_totals core_totals(const struct core *core)
{
    return core->totals;
}

static int store_message(struct core *core, const struct send *send, struct error *err)
{
    struct queue *queue;
    if (core->refusal != NULL)
        return error_set(err, ERR_NO_SPACE, "%s", core->refusal);
    int rc = queue_open(core, send->queue, &queue, err);
    if (rc != 0)
        return rc;
    struct envelope envelope = send->envelope;
    envelope.id = core->next_id;
    envelope.size = (uint32_t)send->payload.size;
    if (send->transaction != NULL)
        return transaction_stage(send->transaction, queue, &envelope, 0, send->payload, err);
    Record__Envelope wire = envelope_encode(&envelope);
    Record__Enqueue record = RECORD__ENQUEUE__INIT;
    record.queue = queue->id;
    record.envelope = &wire;
    record.producer = send->producer != NULL ? send->producer->id : 0;
    record.producer_sequence = send->sequence;
    core_record(core, RECORD__TYPE__ENQUEUE, &record, send->payload);
    return 0;
}

int core_send(struct core *core, const struct send *send, struct error *err)
{
    ASSERT(send->envelope.priority < PRIORITIES && send->envelope.properties_size <= send->payload.size);
    if (send->transaction == NULL && send->producer != NULL &&
        producer_recall(send->producer, send->sequence) == SEQUENCE_STORED)
        return 0;
    int rc = store_message(core, send, err);
    if (rc != 0 && send->transaction != NULL)
        transaction_doom(send->transaction, rc, err);
    return rc;
}
