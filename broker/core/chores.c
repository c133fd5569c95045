/* Entries that the core takes by itself, a bounded number at a time: those of deleted or purged queues, those
 * over a limit, and errands. */
#include "broker/core/internal.h"
#include "broker/core/stream.h"

/* What a subscriber's backlog counts for each message beside its payload. */
#define MESSAGE_OVERHEAD 100

/* How much of a queue is on its way into a record. */
struct pending {
    uint64_t messages;
    uint64_t bytes;
};

static bool has_excess(const struct queue *queue, struct pending pending)
{
    const struct queue_settings *settings = &queue->settings;
    uint64_t messages = queue->messages - pending.messages;
    uint64_t bytes = queue->bytes - pending.bytes;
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
    return queue->purge_before != 0 || queue_is_overlong(queue) || has_excess(queue, (struct pending){0});
}

/* The oldest entry before `end`, of the lowest rank that has one. */
static enum scan find_oldest(struct core *core, struct queue *queue, uint64_t end, struct entry **entry)
{
    for (size_t i = 0; i < queue->level_count; i++) {
        enum scan scan = queue->levels[i] != NULL ? level_first(core, queue->levels[i], &queue->need, entry)
                                                  : SCAN_NOTHING;
        if (scan == SCAN_LATER || (scan == SCAN_ENTRY && (*entry)->sequence < end))
            return scan;
    }
    return SCAN_NOTHING;
}

static void shorten(struct core *core, struct queue *queue)
{
    struct entry *entry;
    while (core_may_work(core) && queue_is_overlong(queue) &&
           find_oldest(core, queue, UINT64_MAX, &entry) == SCAN_ENTRY) {
        core->work++;
        entry_die(core, entry, DEATH_OVERFLOW, NULL);
    }
    if (queue->trims_first && !queue_is_overlong(queue))
        queue_wake(core, queue);
}

/* May free the queue. */
static void drop_excess(struct core *core, struct queue *queue)
{
    struct removals removals;
    struct pending pending = {0};
    removals.level = NULL;
    removals.count = 0;
    while (core_may_work(core)) {
        struct entry *entry;
        bool is_excess = has_excess(queue, pending);
        enum scan scan = is_excess || queue->purge_before != 0
                             ? find_oldest(core, queue, is_excess ? UINT64_MAX : queue->purge_before, &entry)
                             : SCAN_NOTHING;
        queue->purge_before = scan == SCAN_NOTHING ? 0 : queue->purge_before;
        if (scan != SCAN_ENTRY)
            break;
        core->work++;
        queue->dropped += is_excess;
        queue_count_drop(core, queue,
                         queue->is_deleted ? DROP_DELETED
                         : is_excess       ? DROP_OVERFLOW
                                           : DROP_PURGED);
        removals_add(core, &removals, entry);
        pending = removals.count == 1 ? (struct pending){0} : pending;
        pending.messages++;
        pending.bytes += entry->message.envelope.size;
    }
    if (!core_may_work(core))
        list_append(&core->maintenance, &queue->maintenance);
    removals_flush(core, &removals);
}

void rerouting_put_first(struct core *core)
{
    const struct queue *rerouting =
        core->streams.by_id != NULL ? queue_find_by_name(core, RECORD__KIND__REROUTING, "", REROUTING_NAME)
                                    : NULL;
    if (rerouting != NULL && rerouting->messages > 0)
        core->streams.committed_before = core->next_id;
}

bool streams_are_behind(const struct core *core)
{
    return core->streams.committed_before != 0;
}

static enum scan find_rerouted(struct core *core, struct queue *queue, struct entry **entry)
{
    enum scan scan = find_oldest(core, queue, core->streams.committed_before, entry);
    if (scan != SCAN_NOTHING)
        return scan;
    core->streams.committed_before = 0;
    return find_oldest(core, queue, UINT64_MAX, entry);
}

static void run_rerouting(struct core *core, struct queue *queue)
{
    while (core_may_work(core)) {
        struct entry *entry;
        if (find_rerouted(core, queue, &entry) != SCAN_ENTRY ||
            !entry_is_at_hand(core, entry, UINT64_MAX, &queue->need))
            return;
        struct arena arena;
        arena_init(&arena);
        const Record__Note *note = message_note(&entry->message, &arena);
        core->work++;
        if (note->schedule != NULL)
            schedule_run(core, entry, note);
        else
            death_finish(core, entry, note);
        arena_reset(&arena);
    }
    list_append(&core->maintenance, &queue->maintenance);
}

void maintenance_run(struct core *core)
{
    for (struct list *node; core_may_work(core) && (node = list_pop(&core->maintenance)) != NULL;) {
        struct queue *queue = CONTAINER_OF(node, struct queue, maintenance);
        if (queue->kind == RECORD__KIND__REROUTING) {
            run_rerouting(core, queue);
        } else {
            shorten(core, queue);
            drop_excess(core, queue);
        }
    }
}
