/* Queues, and the entries in them. */
#include "broker/core/keys.h"
#include "broker/core/model.h"
#include "common/text.h"
#include "proto/limits.h"

struct queue *queue_find(struct core *core, uint64_t id)
{
    struct queue *queue;
    TABLE_FIND_ID(by_id, core->queues, id, queue);
    return queue;
}

static struct queue *find_by_name(struct core *core, const char *name)
{
    struct queue *queue;
    size_t size = strlen(name);
    TABLE_FIND(by_name, core->queues_by_name, name, size, queue);
    return queue;
}

struct queue *queue_add(struct core *core, uint64_t id, const char *name)
{
    if (queue_find(core, id) != NULL || find_by_name(core, name) != NULL)
        return NULL;
    struct queue *queue = NEW(struct queue);
    queue->id = id;
    queue->name = memory_copy_text(name);
    list_init(&queue->takers);
    TABLE_ADD_ID(by_id, core->queues, queue->id, queue);
    TABLE_ADD(by_name, core->queues_by_name, queue->name, strlen(name), queue);
    core_note_id(core, id);
    return queue;
}

int queue_open(struct core *core, const char *name, struct queue **queue, struct error *err)
{
    *queue = find_by_name(core, name);
    if (*queue != NULL)
        return 0;
    if (!text_is_printable(name, DESTINATION_NAME_MAX))
        return error_set(err, ERR_INVALID, "a queue's name must be 1 to %d bytes of printable UTF-8",
                         DESTINATION_NAME_MAX);
    if (HASH_CNT(by_id, core->queues) >= QUEUES_MAX)
        return error_set(err, ERR_LIMIT, "queue %s would pass the limit of %d queues", name, QUEUES_MAX);
    Record__Queue record = RECORD__QUEUE__INIT;
    record.id = core->next_id;
    record.name = (char *)name;
    core_record(core, RECORD__TYPE__QUEUE, &record, (struct bytes){0});
    *queue = queue_find(core, record.id);
    return 0;
}

void queue_free(struct core *core, struct queue *queue)
{
    HASH_DELETE(by_id, core->queues, queue);
    HASH_DELETE(by_name, core->queues_by_name, queue);
    for (size_t i = 0; i < PRIORITIES; i++)
        free(queue->lanes[i]);
    free(queue->name);
    free(queue);
}

void queue_wake(struct core *core, struct queue *queue)
{
    if (list_is_empty(&queue->takers) || list_is_linked(&queue->ready))
        return;
    list_append(&core->ready, &queue->ready);
    core->wake(core->wake_arg);
}

struct lane *queue_lane(struct queue *queue, uint8_t priority)
{
    if (queue->lanes[priority] == NULL) {
        struct lane *lane = NEW(struct lane);
        lane->queue = queue;
        lane->priority = priority;
        list_init(&lane->waiting);
        queue->lanes[priority] = lane;
    }
    return queue->lanes[priority];
}

struct entry *entry_find(struct core *core, uint64_t sequence)
{
    struct entry *entry;
    TABLE_FIND_ID(by_sequence, core->entries, sequence, entry);
    return entry;
}

/* Entries out of turn come in rising runs, from a page or a requeue, so the search starts where the last
 * ended. */
static void insert_in_order(struct lane *lane, struct entry *entry)
{
    struct list *head = &lane->waiting;
    struct list *place = head;
    if (!list_is_empty(head) && entry_at(head->prev)->sequence > entry->sequence) {
        bool goes_first = entry_at(head->next)->sequence > entry->sequence;
        place = goes_first || lane->hint == NULL ? head->next : &lane->hint->node;
        while (place->prev != head && entry_at(place->prev)->sequence > entry->sequence)
            place = place->prev;
        while (entry_at(place)->sequence < entry->sequence)
            place = place->next;
        lane->hint = entry;
    }
    list_insert_before(place, &entry->node);
}

void entry_detach(struct entry *entry)
{
    if (entry->lane->hint == entry)
        entry->lane->hint = NULL;
    list_remove(&entry->node);
    if (entry->consumer != NULL)
        consumer_release(entry->consumer, entry);
}

void entry_make_waiting(struct core *core, struct entry *entry)
{
    if (entry->state == ENTRY_WAITING && list_is_linked(&entry->node))
        return;
    entry_detach(entry);
    entry->state = ENTRY_WAITING;
    insert_in_order(entry->lane, entry);
    list_append(&core->resident, &entry->lane->queue->resident);
    queue_wake(core, entry->lane->queue);
}

struct entry *entry_new(struct core *core, struct lane *lane, uint64_t sequence, struct message message)
{
    struct entry *entry = memory_allocate(sizeof *entry);
    *entry = (struct entry){.lane = lane, .sequence = sequence, .message = message};
    TABLE_ADD_ID(by_sequence, core->entries, entry->sequence, entry);
    return entry;
}

void entry_touch(struct core *core, struct entry *entry)
{
    if (!list_is_linked(&entry->dirty))
        core->dirty_bytes += sizeof *entry;
    list_append(&core->dirty_entries, &entry->dirty);
}

void entry_free(struct core *core, struct entry *entry)
{
    entry_detach(entry);
    if (list_is_linked(&entry->dirty))
        core->dirty_bytes -= sizeof *entry;
    list_remove(&entry->dirty);
    HASH_DELETE(by_sequence, core->entries, entry);
    blob_unref(entry->message.payload);
    free(entry);
}

void message_discard(struct core *core, struct message *message)
{
    if (message->written_by != 0)
        changeset_add(&core->deletions, key_of(ROW_PAYLOAD, message->envelope.id), NULL);
    else
        core->dirty_bytes -= message->envelope.size;
    core->totals.bytes -= message->envelope.size;
    blob_unref(message->payload);
    message->payload = NULL;
}

void queue_enqueue(struct core *core, struct queue *queue, uint64_t sequence, struct message message)
{
    struct entry *entry = entry_new(core, queue_lane(queue, message.envelope.priority), sequence, message);
    core_note_id(core, sequence);
    entry_touch(core, entry);
    entry_make_waiting(core, entry);
    queue->messages++;
    queue->bytes += message.envelope.size;
    core->totals.messages++;
    list_append(&core->dirty_queues, &queue->dirty);
}

struct entry *queue_recall(struct core *core, struct queue *queue, uint64_t sequence,
                           const struct envelope *envelope)
{
    struct lane *lane = queue_lane(queue, envelope->priority);
    struct entry *entry = entry_find(core, sequence);
    if (entry != NULL)
        return entry->lane == lane && entry->state != ENTRY_REMOVED ? entry : NULL;
    if (!lane_is_cold_at(lane, sequence))
        return NULL;
    entry = entry_new(core, lane, sequence, (struct message){.envelope = *envelope, .written_by = RESTORED});
    entry->written_by = RESTORED;
    return entry;
}

bool queue_remove(struct core *core, struct queue *queue, uint64_t sequence, const struct envelope *envelope)
{
    struct entry *entry = queue->messages == 0 ? NULL : queue_recall(core, queue, sequence, envelope);
    if (entry == NULL)
        return false;
    queue->messages--;
    queue->bytes -= entry->message.envelope.size;
    core->totals.messages--;
    list_append(&core->dirty_queues, &queue->dirty);
    message_discard(core, &entry->message);
    if (entry->written_by == 0) {
        entry_free(core, entry);
        return true;
    }
    entry_detach(entry);
    entry->state = ENTRY_REMOVED;
    entry_touch(core, entry);
    return true;
}

struct lane *queue_first_lane(const struct queue *queue)
{
    for (size_t i = PRIORITIES; i > 0 && queue->messages > 0; i--) {
        struct lane *lane = queue->lanes[i - 1];
        if (lane != NULL && (!list_is_empty(&lane->waiting) || lane->cold_from < lane->cold_to))
            return lane;
    }
    return NULL;
}

struct entry *lane_head(const struct lane *lane)
{
    if (list_is_empty(&lane->waiting))
        return NULL;
    struct entry *entry = entry_at(lane->waiting.next);
    return lane->cold_from == lane->cold_to || entry->sequence < lane->cold_from ? entry : NULL;
}
