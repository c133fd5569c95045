/* Queues and entries as checkpoint rows. */
#include "broker/core/queue/internal.h"

static struct blob *encode_entry(const struct entry *entry)
{
    Record__Envelope envelope = message_encode(&entry->message);
    Record__EntryState state = RECORD__ENTRY_STATE__INIT;
    state.envelope = &envelope;
    state.deliveries = entry->deliveries;
    state.strikes = entry->strikes;
    state.hand_backs = entry->hand_backs;
    state.queue = envelope.expires_ms != 0 ? entry->level->queue->id : 0;
    return pack_to_blob(&state);
}

static OUT_OF_LINE void seal_entry(struct queues *queues, struct entry *entry)
{
    struct changeset *set = queues->checkpoint->sealing_set;
    uint64_t expires_ms = entry->message.envelope.expires_ms;
    struct blob *row = entry->state == ENTRY_REMOVED ? NULL : encode_entry(entry);
    void (*add)(struct changeset *, struct key, struct blob *) =
        entry->written_by == 0 ? changeset_insert : changeset_add;
    list_remove(&entry->dirty);
    queues->base->work += WORK_PER_ENTRY;
    entry->written_by = queues->checkpoint->sealed;
    add(set, key_of_entry(entry->level->queue->id, entry->level->rank, entry->sequence), row);
    if (expires_ms != 0)
        add(set, key_of_pair(ROW_EXPIRY, expires_ms, entry->sequence), row != NULL ? blob_ref(row) : NULL);
    if (row == NULL)
        list_append(&queues->buried, &entry->node);
    else /* only a waiting entry's payload is likely to be wanted soon */
        message_seal(queues->checkpoint, &entry->message, entry->state == ENTRY_WAITING);
}

static OUT_OF_LINE void seal_queue(struct queues *queues, struct queue *queue)
{
    uint32_t ranks[RANKS];
    uint64_t marks[RANKS];
    Record__Subscription subscription;
    Record__Settings settings;
    Record__Queue definition = queue_encode(queue, &subscription, &settings);
    Record__QueueState state = RECORD__QUEUE_STATE__INIT;
    state.queue = &definition;
    state.deleted = queue->is_deleted;
    state.used = queue->was_used;
    state.body_bytes = queue->body_bytes;
    state.messages = queue->messages;
    state.bytes = queue->bytes;
    state.ranks = ranks;
    state.marks = marks;
    for (uint32_t i = 0; i < queue->level_count; i++) {
        if (queue->levels[i] != NULL) {
            ranks[state.n_ranks++] = i;
            marks[state.n_marks++] = queue->levels[i]->mark;
        }
    }
    changeset_add(queues->checkpoint->sealing_set, key_of(ROW_QUEUE, queue->id), pack_to_blob(&state));
    queue->is_written = true;
    list_remove(&queue->dirty);
    queues->base->work += 2ULL * WORK_PER_ENTRY;
}

/* Its row has the note again. If it expires, it is in the set twice, and in the heap. */
static size_t dirty_cost(const struct entry *entry)
{
    return 2 * entry_cost(entry) - sizeof *entry + ROW_COST +
           (entry->message.envelope.expires_ms != 0 ? sizeof(struct change) + sizeof(struct expiry) : 0);
}

void entry_touch(struct queues *queues, struct entry *entry)
{
    if (checkpoint_awaits_seal(queues->checkpoint, &entry->dirty, entry->dirty_side))
        seal_entry(queues, entry);
    if (!list_is_linked(&entry->dirty))
        queues->checkpoint->dirty_bytes += dirty_cost(entry);
    entry->dirty_side = queues->checkpoint->sealing_side;
    list_append(&queues->dirty_entries, &entry->dirty);
}

void entry_untouch(struct queues *queues, struct entry *entry)
{
    if (checkpoint_awaits_seal(queues->checkpoint, &entry->dirty, entry->dirty_side))
        seal_entry(queues, entry);
    if (list_is_linked(&entry->dirty))
        queues->checkpoint->dirty_bytes -= dirty_cost(entry);
    list_remove(&entry->dirty);
}

void queue_touch(struct queues *queues, struct queue *queue)
{
    if (checkpoint_awaits_seal(queues->checkpoint, &queue->dirty, queue->dirty_side))
        seal_queue(queues, queue);
    queue->dirty_side = queues->checkpoint->sealing_side;
    list_append(&queues->dirty_queues, &queue->dirty);
}

void queues_begin_seal(struct queues *queues)
{
    list_splice(&queues->sealing_entries, &queues->dirty_entries);
    list_splice(&queues->sealing_queues, &queues->dirty_queues);
}

bool queues_seal_next(struct queues *queues)
{
    if (!list_is_empty(&queues->sealing_entries))
        seal_entry(queues, CONTAINER_OF(queues->sealing_entries.next, struct entry, dirty));
    else if (!list_is_empty(&queues->sealing_queues))
        seal_queue(queues, CONTAINER_OF(queues->sealing_queues.next, struct queue, dirty));
    else
        return false;
    return true;
}

bool queue_restore(struct queues *queues, uint64_t id, const Record__QueueState *state)
{
    struct queue *queue = queue_add(queues, state->queue);
    if (queue == NULL || queue->id != id || state->n_marks != state->n_ranks)
        return false;
    /* It comes before any newer queue that has its name. */
    if (state->deleted)
        queue_mark_deleted(queues, queue);
    queue->is_written = true;
    queue->was_used = state->used;
    queue->body_bytes = state->body_bytes;
    queue->messages = state->messages;
    queue->bytes = state->bytes;
    queues->checkpoint->totals.messages += state->messages;
    queues->checkpoint->totals.bytes += state->bytes;
    for (size_t i = 0; i < state->n_ranks; i++) {
        if (state->ranks[i] >= RANKS)
            return false;
        struct level *level = queue_level(queue, (uint8_t)state->ranks[i]);
        level->mark = state->marks[i];
        level->cold.to = queue->messages > 0 ? queues->base->next_id : 0;
    }
    return true;
}
