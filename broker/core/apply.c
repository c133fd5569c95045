/* What each journal record does. The same code runs on the master, on the slave and in recovery. */
#include "broker/core/model.h"
#include "proto/frame.h"

Record__Envelope envelope_encode(const struct envelope *envelope)
{
    Record__Envelope wire = RECORD__ENVELOPE__INIT;
    wire.id = envelope->id;
    wire.size = envelope->size;
    wire.properties_size = envelope->properties_size;
    wire.format = envelope->format;
    wire.priority = envelope->priority;
    wire.non_persistent = envelope->non_persistent;
    wire.timestamp_ms = envelope->timestamp_ms;
    return wire;
}

bool envelope_decode(struct envelope *envelope, const Record__Envelope *wire)
{
    if (wire == NULL || wire->id == 0 || wire->priority >= PRIORITIES || wire->format > UINT8_MAX ||
        wire->properties_size > wire->size)
        return false;
    *envelope = (struct envelope){
        .id = wire->id,
        .size = wire->size,
        .properties_size = wire->properties_size,
        .format = (uint8_t)wire->format,
        .priority = (uint8_t)wire->priority,
        .non_persistent = wire->non_persistent,
        .timestamp_ms = wire->timestamp_ms,
    };
    return true;
}

static bool decode_new_message(struct core *core, struct message *message, const Record__Envelope *wire,
                               struct bytes body)
{
    *message = (struct message){0};
    if (!envelope_decode(&message->envelope, wire) || wire->size != body.size || wire->id < core->next_id)
        return false;
    core_note_id(core, wire->id);
    message->payload = blob_copy(body);
    core->dirty_bytes += body.size;
    core->totals.bytes += body.size;
    return true;
}

static bool count_for_producer(struct core *core, uint64_t id, uint64_t sequence)
{
    struct producer *producer = id == 0 ? NULL : producer_by_id(core, id);
    if (producer != NULL)
        producer_note(core, producer, sequence);
    return id == 0 || producer != NULL;
}

/* Each returns false if the record does not fit the state. */

static bool apply_queue(struct core *core, const void *header, struct bytes body)
{
    const Record__Queue *record = header;
    (void)body;
    struct queue *queue = queue_add(core, record->id, record->name);
    if (queue != NULL)
        list_append(&core->dirty_queues, &queue->dirty);
    return queue != NULL;
}

static bool apply_enqueue(struct core *core, const void *header, struct bytes body)
{
    const Record__Enqueue *record = header;
    struct queue *queue = queue_find(core, record->queue);
    struct message message;
    if (queue == NULL || !decode_new_message(core, &message, record->envelope, body))
        return false;
    queue_enqueue(core, queue, message.envelope.id, message);
    return count_for_producer(core, record->producer, record->producer_sequence);
}

static bool apply_remove(struct core *core, const void *header, struct bytes body)
{
    const Record__Remove *record = header;
    struct queue *queue = queue_find(core, record->queue);
    (void)body;
    bool fits = queue != NULL && record->priority < PRIORITIES &&
                record->n_message_ids == record->n_sequences && record->n_sizes == record->n_sequences;
    for (size_t i = 0; fits && i < record->n_sequences; i++) {
        struct envelope envelope = {
            .id = record->message_ids[i], .size = record->sizes[i], .priority = (uint8_t)record->priority};
        fits = queue_remove(core, queue, record->sequences[i], &envelope);
    }
    return fits;
}

static bool apply_return(struct core *core, const void *header, struct bytes body)
{
    const Record__Return *record = header;
    struct queue *queue = queue_find(core, record->queue);
    struct envelope envelope;
    (void)body;
    if (queue == NULL || !envelope_decode(&envelope, record->envelope))
        return false;
    struct entry *entry = queue_recall(core, queue, record->sequence, &envelope);
    if (entry == NULL)
        return false;
    entry->deliveries = record->deliveries;
    entry_touch(core, entry);
    entry_make_waiting(core, entry);
    return true;
}

static bool apply_mark(struct core *core, const void *header, struct bytes body)
{
    const Record__Mark *record = header;
    struct queue *queue = queue_find(core, record->queue);
    (void)body;
    if (queue == NULL || record->priority >= PRIORITIES)
        return false;
    queue_lane(queue, (uint8_t)record->priority)->mark = record->sequence;
    list_append(&core->dirty_queues, &queue->dirty);
    return true;
}

static bool apply_begin(struct core *core, const void *header, struct bytes body)
{
    const Record__Begin *record = header;
    (void)body;
    return record->transaction >= core->next_id && transaction_by_id(core, record->transaction) != NULL;
}

static bool apply_stage(struct core *core, const void *header, struct bytes body)
{
    const Record__Stage *record = header;
    struct step step = {.queue = queue_find(core, record->queue), .acknowledged = record->acknowledged};
    if (step.queue == NULL ||
        !(step.acknowledged != 0 ? envelope_decode(&step.message.envelope, record->envelope)
                                 : decode_new_message(core, &step.message, record->envelope, body)))
        return false;
    struct transaction *transaction = transaction_by_id(core, record->transaction);
    transaction_add_step(transaction, step);
    list_append(&core->dirty_transactions, &transaction->dirty);
    return true;
}

static bool apply_commit(struct core *core, const void *header, struct bytes body)
{
    const Record__Commit *record = header;
    (void)body;
    return record->first_sequence >= core->next_id &&
           transaction_carry_out(transaction_by_id(core, record->transaction), record->first_sequence) &&
           count_for_producer(core, record->producer, record->producer_sequence);
}

static bool apply_abort(struct core *core, const void *header, struct bytes body)
{
    const Record__Abort *record = header;
    (void)body;
    transaction_discard(transaction_by_id(core, record->transaction));
    return true;
}

static bool apply_producer(struct core *core, const void *header, struct bytes body)
{
    const Record__Producer *record = header;
    (void)body;
    bool forget = record->name.len == 0;
    struct producer *producer =
        forget ? producer_by_id(core, record->id)
               : producer_new(core, record->id, (struct bytes){record->name.data, record->name.len});
    if (producer != NULL && forget)
        producer_free(core, producer);
    else if (producer != NULL)
        producer_touch(core, producer);
    return producer != NULL;
}

static bool apply_fence(struct core *core, const void *header, struct bytes body)
{
    (void)core;
    (void)header;
    (void)body;
    return true;
}

static bool (*const appliers[])(struct core *core, const void *header, struct bytes body) = {
    [RECORD__TYPE__QUEUE] = apply_queue,       [RECORD__TYPE__ENQUEUE] = apply_enqueue,
    [RECORD__TYPE__REMOVE] = apply_remove,     [RECORD__TYPE__RETURN] = apply_return,
    [RECORD__TYPE__MARK] = apply_mark,         [RECORD__TYPE__STAGE] = apply_stage,
    [RECORD__TYPE__COMMIT] = apply_commit,     [RECORD__TYPE__ABORT] = apply_abort,
    [RECORD__TYPE__PRODUCER] = apply_producer, [RECORD__TYPE__BEGIN] = apply_begin,
    [RECORD__TYPE__FENCE] = apply_fence,
};

void core_record(struct core *core, Record__Type type, const void *header, struct bytes body)
{
    uint8_t *out = buffer_extend(&core->records, frame_head_size(header) + body.size);
    put_bytes(frame_write_head(out, type, header, body.size), body.data, body.size);
    ASSERT(appliers[type](core, header, body));
    core->wake(core->wake_arg);
}

int core_replay(struct core *core, struct bytes records, struct error *err)
{
    struct arena arena = {0};
    int rc = 0;
    while (rc == 0 && records.size > 0) {
        struct frame frame;
        rc = frame_read(&frame, &journal_protocol, records, records.size, &arena, err);
        if (rc == ERR_BUSY)
            rc = error_set(err, ERR_INVALID, "a record is cut short");
        else if (rc == 0 && !appliers[frame.type](core, frame.header, frame.body))
            rc = error_set(err, ERR_INVALID, "a record of type %u does not fit what came before it",
                           frame.type);
        else if (rc == 0)
            records = (struct bytes){records.data + frame.size, records.size - frame.size};
    }
    arena_reset(&arena);
    return rc;
}
