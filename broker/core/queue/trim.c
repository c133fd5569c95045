/* Dropping entries, a bounded number at a time: those of deleted or purged queues, and those over a limit. */
#include "broker/core/queue/internal.h"

/* What a subscriber's backlog counts for each message beside its payload. */
#define MESSAGE_OVERHEAD 100

/* How much of a queue is on its way into a record. */
struct outgoing {
    uint64_t messages;
    uint64_t bytes;
};

static bool has_excess(const struct queue *queue, struct outgoing outgoing)
{
    const struct queue_settings *settings = &queue->settings;
    uint64_t messages = queue->messages - outgoing.messages;
    uint64_t bytes = queue->bytes - outgoing.bytes;
    bool is_subscriber = queue->kind == RECORD__KIND__SUBSCRIPTION;
    if (queue->is_deleted)
        return messages > 0;
    /* The newest always stays, however large it is. */
    return messages > 1 && (is_subscriber || settings->stored.overflow == OVERFLOW_DROP_OLDEST) &&
           (limit_is_passed(&settings->stored, messages, bytes) ||
            (is_subscriber && settings->subscriber_backlog != 0 &&
             bytes + messages * MESSAGE_OVERHEAD > settings->subscriber_backlog));
}

bool queue_is_overlong(const struct queue *queue)
{
    return queue_would_overflow(queue, 0, 0) && queue->settings.waiting.overflow == OVERFLOW_DROP_OLDEST &&
           !queue->is_deleted;
}

bool queue_needs_maintenance(const struct queue *queue)
{
    if (queue->kind == RECORD__KIND__REROUTING)
        return queue->messages > 0;
    return queue->purge_before != 0 || queue_is_overlong(queue) || has_excess(queue, (struct outgoing){0});
}

enum scan queue_find_oldest(struct queues *queues, struct queue *queue, uint64_t end, struct entry **entry)
{
    for (size_t i = 0; i < queue->level_count; i++) {
        enum scan scan = queue->levels[i] != NULL ? level_first(queues, queue->levels[i], &queue->need, entry)
                                                  : SCAN_NOTHING;
        if (scan == SCAN_LATER || (scan == SCAN_ENTRY && (*entry)->sequence < end))
            return scan;
    }
    return SCAN_NOTHING;
}

static void shorten(struct queues *queues, struct queue *queue)
{
    struct entry *entry;
    while (base_may_work(queues->base) && queue_is_overlong(queue) &&
           queue_find_oldest(queues, queue, UINT64_MAX, &entry) == SCAN_ENTRY) {
        queues->base->work++;
        entry_die(queues, entry, DEATH_OVERFLOW, NULL);
    }
    if (queue->trims_first && !queue_is_overlong(queue))
        queue_wake(queues, queue);
}

/* May free the queue. */
static void drop_excess(struct queues *queues, struct queue *queue)
{
    struct removals removals;
    struct outgoing outgoing = {0};
    removals.count = 0;
    while (base_may_work(queues->base)) {
        struct entry *entry;
        bool is_excess = has_excess(queue, outgoing);
        enum scan scan =
            is_excess || queue->purge_before != 0
                ? queue_find_oldest(queues, queue, is_excess ? UINT64_MAX : queue->purge_before, &entry)
                : SCAN_NOTHING;
        if (scan == SCAN_NOTHING && queue->purge_before != 0) {
            queue->purge_before = 0;
            queue_wake(queues, queue);
        }
        if (scan != SCAN_ENTRY)
            break;
        queues->base->work++;
        queue->dropped += is_excess;
        queue_count_drop(queues, queue,
                         queue->is_deleted ? DROP_DELETED
                         : is_excess       ? DROP_OVERFLOW
                                           : DROP_PURGED);
        removals_add(queues, &removals, entry);
        outgoing = removals.count == 1 ? (struct outgoing){0} : outgoing;
        outgoing.messages++;
        outgoing.bytes += entry->message.envelope.size;
    }
    if (!base_may_work(queues->base))
        list_append(&queues->maintenance, &queue->maintenance);
    removals_flush(queues, &removals);
}

void queue_trim(struct queues *queues, struct queue *queue)
{
    shorten(queues, queue);
    drop_excess(queues, queue);
}

bool queue_is_full(const struct queue *queue)
{
    const struct length_limit *limit = &queue->settings.stored;
    return limit->overflow != OVERFLOW_DROP_OLDEST && queue->kind != RECORD__KIND__SUBSCRIPTION &&
           limit_is_passed(limit, queue->messages + 1, queue->bytes + 1);
}

void queue_note_room(struct queues *queues, struct queue *queue)
{
    if (queue->is_deleted || !queue_is_full(queue)) {
        queue->is_room_awaited = false;
        queues->has_new_room = true;
    }
}

bool queues_take_room_event(struct queues *queues)
{
    bool has_new_room = queues->has_new_room;
    queues->has_new_room = false;
    return has_new_room;
}

unsigned queue_lag(const struct queues *queues, const struct queue *queue)
{
    uint64_t waiting = queue->messages - queue->taken;
    uint64_t step = queues->base->cache_bytes / 2 / (LAG_MAX + 2) + 1;
    if (queue->consumer_count == 0 || queue->bytes + waiting * (PAGE_ROW_COST + ROW_COST) < step)
        return 0;
    uint64_t lag = waiting * (queue->bytes / queue->messages + PAGE_ROW_COST + ROW_COST) / step;
    return lag <= LAG_MAX ? (unsigned)lag : 0;
}
