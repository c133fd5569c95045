/* Entries in memory, and their places in levels. */
#include "broker/core/queue/internal.h"

struct entry *entry_find(struct queues *queues, uint64_t sequence)
{
    return TABLE_FIND_ID(by_sequence, queues->entries, sequence);
}

size_t entry_cost(const struct entry *entry)
{
    return sizeof *entry + (entry->message.note != NULL ? entry->message.note->size : 0);
}

/* Entries out of turn come in rising runs, from a page or a requeue, so the search starts where the last
 * ended. */
static void insert_in_order(struct queues *queues, struct level *level, struct entry *entry)
{
    struct list *place = level_seek(queues, level, level->hint, entry->sequence);
    if (place != &level->waiting)
        level->hint = entry->sequence;
    list_insert_before(place, &entry->node);
}

void entry_detach(struct queues *queues, struct entry *entry)
{
    struct level *level = entry->level;
    list_remove(&entry->node);
    if (level->signposts.at != NULL && list_is_empty(&level->waiting)) {
        free(level->signposts.at);
        level->signposts = (struct ids){0};
    }
    if (entry->expiry_place != 0)
        expiries_remove(&queues->expiries, entry);
    if (entry->consumer != NULL)
        queues->events.on_release(entry);
}

static bool is_taken(enum entry_state state)
{
    return state == ENTRY_HELD || state == ENTRY_LOCKED;
}

void entry_set_state(struct entry *entry, enum entry_state state)
{
    struct queue *queue = entry->level->queue;
    uint64_t change = (uint64_t)is_taken(state) - (uint64_t)is_taken(entry->state);
    queue->taken += change;
    queue->taken_body_bytes += change * queue_body_bytes(queue, &entry->message.envelope);
    entry->state = (uint8_t)state;
}

void entry_make_waiting(struct queues *queues, struct entry *entry)
{
    struct level *level = entry->level;
    if (entry->state == ENTRY_WAITING && list_is_linked(&entry->node))
        return;
    queues->base->work++;
    if (entry->state != ENTRY_WAITING)
        level_revisit(level, (struct span){entry->sequence, entry->sequence + 1});
    entry_detach(queues, entry);
    entry_set_state(entry, ENTRY_WAITING);
    insert_in_order(queues, level, entry);
    if (entry->message.envelope.expires_ms != 0)
        expiries_add(&queues->expiries, entry);
    list_append(&queues->paging.resident, &level->queue->resident);
    queue_wake(queues, level->queue);
}

/* Its level is to be set. */
static struct entry *entry_new(struct queues *queues, struct queue *queue, uint64_t sequence,
                               const struct message *message)
{
    struct entry *entry = memory_allocate(sizeof *entry);
    /* In two pieces, each of which is a few stores. All at once is a slow string instruction. */
    memset(&entry->node, 0, offsetof(struct entry, message) - offsetof(struct entry, node));
    memset(&entry->sequence, 0, sizeof *entry - offsetof(struct entry, sequence));
    entry->sequence = sequence;
    message_copy(&entry->message, message);
    TABLE_ADD_ID(by_sequence, queues->entries, entry->sequence, entry);
    queue->entry_count++;
    queues->base->work += WORK_PER_ENTRY;
    return entry;
}

void entry_free(struct queues *queues, struct entry *entry)
{
    struct queue *queue = entry->level->queue;
    entry_detach(queues, entry);
    entry_untouch(queues, entry);
    HASH_DELETE(by_sequence, queues->entries, entry);
    message_release(&entry->message);
    free(entry);
    if (--queue->entry_count == 0 && queue->is_dropped)
        queue_free_dropped(queue);
}

void queue_enqueue(struct queues *queues, struct queue *queue, uint64_t sequence,
                   const struct message *message, uint64_t latest_ms, uint64_t now_ms)
{
    struct entry *entry = entry_new(queues, queue, sequence, message);
    envelope_cap(&entry->message.envelope, latest_ms);
    settings_apply(queue->declared, &entry->message.envelope, now_ms);
    entry->level = queue_level(queue, entry->message.envelope.rank);
    base_note_id(queues->base, sequence);
    queue_touch(queues, queue);
    queue->messages++;
    queue->bytes += message->envelope.size;
    queue->body_bytes += queue_body_bytes(queue, &message->envelope);
    queue->arrived++;
    queues->checkpoint->totals.messages++;
    queues->checkpoint->totals.arrived++;
    entry_touch(queues, entry);
    entry_make_waiting(queues, entry);
}

struct entry *queue_recall(struct queues *queues, struct queue *queue, uint64_t sequence,
                           const struct message *message)
{
    if (queue == NULL || queue->messages == 0)
        return NULL;
    struct level *level = queue_level(queue, message->envelope.rank);
    struct entry *entry = entry_find(queues, sequence);
    if (entry != NULL)
        return entry->level == level && entry->state != ENTRY_REMOVED ? entry : NULL;
    if (!span_has(level->cold, sequence))
        return NULL;
    entry = entry_new(queues, queue, sequence, message);
    entry->level = level;
    entry->written_by = RESTORED;
    return entry;
}

struct entry *entry_recall(struct queues *queues, uint64_t queue, uint64_t sequence,
                           const Record__Envelope *wire)
{
    struct message message;
    if (!message_decode(&message, wire))
        return NULL;
    struct entry *entry = queue_recall(queues, queue_find(queues, queue), sequence, &message);
    message_release(&message);
    return entry;
}

struct message entry_take_message(struct queues *queues, struct entry *entry)
{
    struct queue *queue = entry->level->queue;
    queue_touch(queues, queue);
    entry_untouch(queues, entry);
    struct message message = entry->message;
    queues->base->work += WORK_PER_ENTRY;
    queue->messages--;
    queue->bytes -= message.envelope.size;
    queue->body_bytes -= queue_body_bytes(queue, &message.envelope);
    queue->departed++;
    if (queue->is_room_awaited)
        queue_note_room(queues, queue);
    queues->checkpoint->totals.messages--;
    queues->checkpoint->totals.departed++;
    entry_detach(queues, entry);
    entry->message = (struct message){.envelope = message.envelope};
    entry_set_state(entry, ENTRY_REMOVED);
    if (entry->written_by == 0)
        entry_free(queues, entry);
    else
        entry_touch(queues, entry);
    return message;
}

void entry_remove(struct queues *queues, struct entry *entry)
{
    struct message message = entry_take_message(queues, entry);
    message_discard(queues->checkpoint, &message);
}
