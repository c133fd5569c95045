/* What each journal record does. The same code runs on the master, on the slave and in recovery. */
#include "broker/core/stream_internal.h"

static bool count_for_producer(struct core *core, uint64_t id, uint64_t sequence)
{
    struct producer *producer = id == 0 ? NULL : producer_by_id(core, id);
    if (producer != NULL)
        producer_note(core, producer, sequence);
    return id == 0 || producer != NULL;
}

/* Gives the entry that a record names, with what the record knows of it if it was paged out. */
static struct entry *recall(struct core *core, uint64_t queue, uint64_t sequence,
                            const Record__Envelope *wire)
{
    struct message message;
    if (!message_decode(&message, wire))
        return NULL;
    struct entry *entry = queue_recall(core, queue_find(core, queue), sequence, &message);
    message_release(&message);
    return entry;
}

static struct message copy_capped(const struct message *message, const uint64_t *latest_ms, size_t count,
                                  size_t index)
{
    struct message copy = message_copy(message);
    envelope_cap(&copy.envelope, index < count ? latest_ms[index] : 0);
    return copy;
}

static bool may_hold_messages(const struct queue *queue)
{
    return queue != NULL && !queue->is_deleted && queue->kind != RECORD__KIND__TOPIC &&
           queue->kind != RECORD__KIND__TEMPORARY_TOPIC;
}

/* Each returns false if the record does not fit the state. */

static bool apply_queue(struct core *core, const void *header, struct bytes body)
{
    const Record__Queue *record = header;
    struct queue *queue = queue_find(core, record->id);
    (void)body;
    bool is_new = queue == NULL;
    if (is_new && (queue = queue_add(core, record)) == NULL)
        return false;
    queue_touch(core, queue);
    return is_new || (queue->declared != NULL ? settings_apply_change(queue, record->settings)
                                              : subscription_apply_topics(core, queue, record));
}

static bool apply_delete(struct core *core, const void *header, struct bytes body)
{
    const Record__Delete *record = header;
    struct queue *queue = queue_find(core, record->id);
    (void)body;
    if (queue == NULL)
        return topology_apply_delete(core, record->id) || account_apply_delete(core, record->id) ||
               stream_apply_delete(core, record->id) || consumer_group_apply_delete(core, record->id);
    queue_touch(core, queue);
    queue_mark_deleted(core, queue);
    queue_wake(core, queue);
    queue_drop_if_empty(core, queue);
    return true;
}

static bool apply_use(struct core *core, const void *header, struct bytes body)
{
    const Record__Use *record = header;
    struct queue *queue = queue_find(core, record->queue);
    (void)body;
    if (queue == NULL)
        return false;
    queue_touch(core, queue);
    queue->was_used = true;
    return true;
}

static bool apply_exchange(struct core *core, const void *header, struct bytes body)
{
    (void)body;
    return exchange_add(core, header, false);
}

static bool apply_bind(struct core *core, const void *header, struct bytes body)
{
    const Record__Bind *record = header;
    (void)body;
    return record->id >= core->next_id && binding_apply(core, record->id, record->binding, false);
}

static bool apply_enqueue(struct core *core, const void *header, struct bytes body)
{
    const Record__Enqueue *record = header;
    struct message message = {0};
    bool fits =
        record->n_queues == 0 || message_receive(core, &message, record->envelope, body, record->n_queues);
    for (size_t i = 0; fits && i < record->n_queues; i++) {
        struct queue *queue = queue_find(core, record->queues[i]);
        fits = may_hold_messages(queue);
        if (fits)
            queue_enqueue(core, queue, message.envelope.id + i,
                          copy_capped(&message, record->latest_ms, record->n_latest_ms, i), record->now_ms);
    }
    message_release(&message);
    return fits && count_for_producer(core, record->producer, record->producer_sequence);
}

static bool remove_listed(struct core *core, struct queue *queue, const Record__Remove *record, size_t index)
{
    struct message message = {.written_by = RESTORED};
    message.envelope = (struct envelope){
        .id = record->message_ids[index],
        .size = record->sizes[index],
        .rank = (uint8_t)record->rank,
        .properties_size = index < record->n_properties_sizes ? record->properties_sizes[index] : 0,
        .expires_ms = index < record->n_expiries ? record->expiries[index] : 0,
        .is_shared = index < record->n_shared && record->shared[index],
    };
    struct entry *entry = queue_recall(core, queue, record->sequences[index], &message);
    if (entry != NULL)
        entry_remove(core, entry);
    return entry != NULL;
}

static bool apply_remove(struct core *core, const void *header, struct bytes body)
{
    const Record__Remove *record = header;
    struct queue *queue = queue_find(core, record->queue);
    (void)body;
    bool fits = queue != NULL && record->rank < RANKS && record->n_message_ids == record->n_sequences &&
                record->n_sizes == record->n_sequences;
    for (size_t i = 0; fits && i < record->n_sequences; i++)
        fits = remove_listed(core, queue, record, i);
    if (fits)
        queue_drop_if_empty(core, queue);
    return fits;
}

static bool apply_move(struct core *core, const void *header, struct bytes body)
{
    const Record__Move *record = header;
    struct queue *target = queue_find(core, record->new_queue);
    struct entry *entry = recall(core, record->queue, record->sequence, record->envelope);
    (void)body;
    if (entry == NULL || !may_hold_messages(target) || record->new_sequence < core->next_id)
        return false;
    struct queue *source = entry->level->queue;
    struct message message = entry_take_message(core, entry);
    message_unload(&message);
    blob_unref(message.note);
    message.note = blob_of(record->new_note);
    message.envelope.expires_ms = record->new_expires_ms;
    queue_enqueue(core, target, record->new_sequence, message, 0);
    queue_drop_if_empty(core, source);
    return true;
}

static bool apply_return(struct core *core, const void *header, struct bytes body)
{
    const Record__Return *record = header;
    struct entry *entry = recall(core, record->queue, record->sequence, record->envelope);
    (void)body;
    if (entry == NULL)
        return false;
    entry_touch(core, entry);
    entry->deliveries = record->deliveries;
    entry->strikes = record->strikes;
    entry->hand_backs = (uint8_t)record->hand_backs;
    entry->pardons = 0;
    entry_make_waiting(core, entry);
    return true;
}

static bool apply_mark(struct core *core, const void *header, struct bytes body)
{
    const Record__Mark *record = header;
    struct queue *queue = queue_find(core, record->queue);
    (void)body;
    if (queue == NULL || record->rank >= RANKS)
        return false;
    queue_touch(core, queue);
    queue_level(queue, (uint8_t)record->rank)->mark = record->sequence;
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
    struct message message = {0};
    if (record->acknowledged != 0 ? record->n_queues != 1 || !message_decode(&message, record->envelope)
                                  : record->n_queues > 0 && !message_receive(core, &message, record->envelope,
                                                                             body, record->n_queues))
        return false;
    struct transaction *transaction = transaction_by_id(core, record->transaction);
    transaction_touch(transaction);
    for (size_t i = 0; i < MAXIMUM(record->n_queues, 1); i++) {
        struct step step = step_decode(record, i);
        step.message = copy_capped(&message, record->latest_ms, record->n_latest_ms, i);
        transaction_add_step(transaction, step);
    }
    message_release(&message);
    return true;
}

static bool apply_prepare(struct core *core, const void *header, struct bytes body)
{
    const Record__Prepare *record = header;
    struct transaction *transaction = transaction_by_id(core, record->transaction);
    (void)body;
    transaction_touch(transaction);
    return branch_add(transaction, record);
}

static bool apply_commit(struct core *core, const void *header, struct bytes body)
{
    const Record__Commit *record = header;
    (void)body;
    return record->first_sequence >= core->next_id &&
           transaction_carry_out(transaction_by_id(core, record->transaction), record->first_sequence,
                                 record->now_ms) &&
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
               : producer_new(core, record->id, record->token ? POOL_TOKENS : POOL_PRODUCERS,
                              (struct bytes){record->name.data, record->name.len});
    if (producer != NULL && forget)
        producer_free(core, producer);
    else if (producer != NULL)
        producer_touch(core, producer);
    return producer != NULL;
}

static bool apply_user(struct core *core, const void *header, struct bytes body)
{
    (void)body;
    return account_add(core, header, false);
}

static bool apply_stream(struct core *core, const void *header, struct bytes body)
{
    (void)body;
    return stream_apply(core, header);
}

static bool apply_append(struct core *core, const void *header, struct bytes body)
{
    const Record__Append *record = header;
    return partition_apply_append(core, record, body) &&
           count_for_producer(core, record->producer, record->producer_sequence);
}

static bool apply_trim(struct core *core, const void *header, struct bytes body)
{
    (void)body;
    return partition_apply_trim(core, header);
}

static bool apply_consumer_group(struct core *core, const void *header, struct bytes body)
{
    (void)body;
    return consumer_group_apply(core, header, false);
}

static bool apply_stored(struct core *core, const void *header, struct bytes body)
{
    (void)body;
    return consumer_group_apply_stored(core, header);
}

static bool apply_drain(struct core *core, const void *header, struct bytes body)
{
    (void)body;
    core->is_draining = ((const Record__Drain *)header)->draining;
    return true;
}

static bool apply_format(struct core *core, const void *header, struct bytes body)
{
    (void)body;
    return data_format_apply(core, ((const Record__Format *)header)->version);
}

static bool apply_fence(struct core *core, const void *header, struct bytes body)
{
    (void)core;
    (void)header;
    (void)body;
    return true;
}

static bool (*const appliers[])(struct core *core, const void *header, struct bytes body) = {
    [RECORD__TYPE__QUEUE] = apply_queue,
    [RECORD__TYPE__ENQUEUE] = apply_enqueue,
    [RECORD__TYPE__REMOVE] = apply_remove,
    [RECORD__TYPE__RETURN] = apply_return,
    [RECORD__TYPE__MARK] = apply_mark,
    [RECORD__TYPE__STAGE] = apply_stage,
    [RECORD__TYPE__COMMIT] = apply_commit,
    [RECORD__TYPE__ABORT] = apply_abort,
    [RECORD__TYPE__PRODUCER] = apply_producer,
    [RECORD__TYPE__BEGIN] = apply_begin,
    [RECORD__TYPE__FENCE] = apply_fence,
    [RECORD__TYPE__DELETE] = apply_delete,
    [RECORD__TYPE__MOVE] = apply_move,
    [RECORD__TYPE__PREPARE] = apply_prepare,
    [RECORD__TYPE__EXCHANGE] = apply_exchange,
    [RECORD__TYPE__BIND] = apply_bind,
    [RECORD__TYPE__USE] = apply_use,
    [RECORD__TYPE__USER] = apply_user,
    [RECORD__TYPE__STREAM_SETTINGS] = apply_stream,
    [RECORD__TYPE__APPEND] = apply_append,
    [RECORD__TYPE__TRIM] = apply_trim,
    [RECORD__TYPE__CONSUMER_GROUP] = apply_consumer_group,
    [RECORD__TYPE__OFFSET] = apply_stored,
    [RECORD__TYPE__DRAIN] = apply_drain,
    [RECORD__TYPE__FORMAT] = apply_format,
};

static bool apply(struct core *core, unsigned type, const void *header, struct bytes body)
{
    core->work += WORK_PER_RECORD + work_to_copy(body.size);
    return appliers[type](core, header, body);
}

void core_record_within(struct core *core, Record__Type type, const void *header, size_t head_bound,
                        struct bytes body)
{
    uint8_t *start = buffer_reserve(&core->records, head_bound + body.size);
    uint8_t *out = frame_write_head(start, type, header, body.size);
    ASSERT(out <= start + head_bound);
    core->records.size += (size_t)(put_bytes(out, body.data, body.size) - start);
    ASSERT(apply(core, type, header, body));
    core_wake(core);
}

void core_record(struct core *core, Record__Type type, const void *header, struct bytes body)
{
    core_record_within(core, type, header, frame_head_size(header), body);
}

int core_replay_some(struct core *core, struct bytes *records, uint64_t work_end, struct error *err)
{
    struct arena arena;
    arena_init(&arena);
    int rc = 0;
    while (rc == 0 && records->size > 0 && core->work < work_end) {
        struct frame frame;
        rc = frame_read(&frame, &journal_protocol, *records, records->size, &arena, err);
        if (rc == ERR_BUSY)
            rc = error_set(err, ERR_INVALID, "a record is cut short");
        else if (rc == 0 && !apply(core, frame.type, frame.header, frame.body))
            rc = error_set(err, ERR_INVALID, "a record of type %u does not fit what came before it",
                           frame.type);
        else if (rc == 0)
            *records = (struct bytes){records->data + frame.size, records->size - frame.size};
    }
    arena_reset(&arena);
    return rc;
}

int core_replay(struct core *core, struct bytes records, struct error *err)
{
    return core_replay_some(core, &records, UINT64_MAX, err);
}
