/* Entries in memory, and their places in levels. */
#include "broker/core/queue/internal.h"
#include "common/recycler.h"

struct entry *entry_find(struct queues *queues, uint64_t sequence)
{
    _Static_assert(offsetof(struct entry, by_sequence) == 0, "NULL stays NULL");
    return (struct entry *)id_table_find(&queues->entries, sequence);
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
    struct entry *entry = recycler_take(sizeof *entry);
    /* In two pieces, each of which is a few stores. All at once is a call. */
    memset(&entry->node, 0, offsetof(struct entry, message) - offsetof(struct entry, node));
    memset(&entry->sequence, 0, sizeof *entry - offsetof(struct entry, sequence));
    entry->sequence = sequence;
    message_copy(&entry->message, message);
    id_table_add(&queues->entries, &entry->by_sequence, sequence);
    queue->entry_count++;
    queues->base->work += WORK_PER_ENTRY;
    return entry;
}

static void forget(struct queues *queues, struct entry *entry)
{
    struct queue *queue = entry->level->queue;
    id_table_remove(&queues->entries, &entry->by_sequence);
    recycler_give(entry, sizeof *entry);
    if (--queue->entry_count == 0 && queue->is_dropped)
        queue_free_dropped(queue);
}

void entry_free(struct queues *queues, struct entry *entry)
{
    entry_detach(queues, entry);
    entry_untouch(queues, entry);
    message_release(&entry->message);
    forget(queues, entry);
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
        return entry_is_in(entry, queue, level->rank) ? entry : NULL;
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

/* The entry keeps its message. */
static void leave_queue(struct queues *queues, struct entry *entry)
{
    struct queue *queue = entry->level->queue;
    const struct envelope *envelope = &entry->message.envelope;
    queue_touch(queues, queue);
    entry_untouch(queues, entry);
    queues->base->work += WORK_PER_ENTRY;
    queue->messages--;
    queue->bytes -= envelope->size;
    queue->body_bytes -= queue_body_bytes(queue, envelope);
    queue->departed++;
    if (queue->is_room_awaited)
        queue_note_room(queues, queue);
    queues->checkpoint->totals.messages--;
    queues->checkpoint->totals.departed++;
    entry_detach(queues, entry);
    entry_set_state(entry, ENTRY_REMOVED);
}

/* For one that has left its queue, and refers to nothing any more. */
static void bury(struct queues *queues, struct entry *entry)
{
    entry->message.written_by = 0;
    if (entry->written_by == 0)
        forget(queues, entry);
    else
        entry_touch(queues, entry);
}

struct message entry_take_message(struct queues *queues, struct entry *entry)
{
    leave_queue(queues, entry);
    struct message message = entry->message;
    entry->message = (struct message){.envelope = message.envelope};
    bury(queues, entry);
    return message;
}

void entry_remove(struct queues *queues, struct entry *entry)
{
    leave_queue(queues, entry);
    message_discard(queues->checkpoint, &entry->message);
    bury(queues, entry);
}
