/* What the records of queues and entries do. */
#include "broker/core/queue/internal.h"

static bool may_hold_messages(const struct queue *queue)
{
    return queue != NULL && !queue->is_deleted && queue->kind != RECORD__KIND__TOPIC &&
           queue->kind != RECORD__KIND__TEMPORARY_TOPIC;
}

bool queues_apply_queue(struct queues *queues, const Record__Queue *record)
{
    struct queue *queue = queue_find(queues, record->id);
    bool is_new = queue == NULL;
    if (is_new && (queue = queue_add(queues, record)) == NULL)
        return false;
    queue_touch(queues, queue);
    if (is_new || queue->declared == NULL)
        return is_new || subscription_apply_topics(queues, queue, record);
    /* Of a declared queue only the ranks can change. */
    if (record->settings == NULL || queue->messages > 0)
        return false;
    queue->declared->has_full_ranks = queue->settings.has_full_ranks = record->settings->full_ranks;
    return true;
}

bool queues_apply_use(struct queues *queues, const Record__Use *record)
{
    struct queue *queue = queue_find(queues, record->queue);
    if (queue == NULL)
        return false;
    queue_touch(queues, queue);
    queue->was_used = true;
    return true;
}

bool queues_apply_enqueue(struct queues *queues, const Record__Enqueue *record, struct bytes body)
{
    struct message message = {0};
    bool fits = record->n_queues == 0 ||
                message_receive(queues->checkpoint, &message, record->envelope, body, record->n_queues);
    for (size_t i = 0; fits && i < record->n_queues; i++) {
        struct queue *queue = queue_find(queues, record->queues[i]);
        fits = may_hold_messages(queue);
        if (fits)
            queue_enqueue(queues, queue, message.envelope.id + i, &message,
                          i < record->n_latest_ms ? record->latest_ms[i] : 0, record->now_ms);
    }
    message_release(&message);
    return fits;
}

static OUT_OF_LINE struct entry *recall_listed(struct queues *queues, struct queue *queue,
                                               const Record__Remove *record, size_t index)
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
    return queue_recall(queues, queue, record->sequences[index], &message);
}

static bool remove_listed(struct queues *queues, struct queue *queue, const Record__Remove *record,
                          size_t index)
{
    struct entry *entry = entry_find(queues, record->sequences[index]);
    if (entry == NULL || !entry_is_in(entry, queue, record->rank))
        entry = recall_listed(queues, queue, record, index);
    if (entry != NULL)
        entry_remove(queues, entry);
    return entry != NULL;
}

bool queues_apply_remove(struct queues *queues, const Record__Remove *record)
{
    struct queue *queue = queue_find(queues, record->queue);
    bool fits = queue != NULL && record->rank < RANKS && record->n_message_ids == record->n_sequences &&
                record->n_sizes == record->n_sequences;
    for (size_t i = 0; fits && i < record->n_sequences; i++)
        fits = remove_listed(queues, queue, record, i);
    if (fits)
        queue_drop_if_empty(queues, queue);
    return fits;
}

bool queues_apply_move(struct queues *queues, const Record__Move *record)
{
    struct queue *target = queue_find(queues, record->new_queue);
    struct entry *entry = entry_recall(queues, record->queue, record->sequence, record->envelope);
    if (entry == NULL || !may_hold_messages(target) || record->new_sequence < queues->base->next_id)
        return false;
    struct queue *source = entry->level->queue;
    struct message message = entry_take_message(queues, entry);
    message_unload(&message);
    blob_unref(message.note);
    message.note = blob_of(record->new_note);
    message.envelope.expires_ms = record->new_expires_ms;
    queue_enqueue(queues, target, record->new_sequence, &message, 0, 0);
    message_release(&message);
    queue_drop_if_empty(queues, source);
    return true;
}

bool queues_apply_return(struct queues *queues, const Record__Return *record)
{
    struct entry *entry = entry_recall(queues, record->queue, record->sequence, record->envelope);
    if (entry == NULL)
        return false;
    entry_touch(queues, entry);
    entry->deliveries = record->deliveries;
    entry->strikes = record->strikes;
    entry->hand_backs = (uint8_t)record->hand_backs;
    entry->pardons = 0;
    entry_make_waiting(queues, entry);
    return true;
}

bool queues_apply_mark(struct queues *queues, const Record__Mark *record)
{
    struct queue *queue = queue_find(queues, record->queue);
    if (queue == NULL || record->rank >= RANKS)
        return false;
    queue_touch(queues, queue);
    queue_level(queue, (uint8_t)record->rank)->mark = record->sequence;
    return true;
}
