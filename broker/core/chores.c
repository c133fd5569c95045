/* Entries that the core takes by itself, a bounded number at a time: those of deleted or purged queues, those
 * over a limit, and errands. */
#include "broker/core/internal.h"
#include "broker/core/stream.h"

/* What a subscriber's backlog counts for each message beside its payload. */
#define MESSAGE_OVERHEAD 100

static bool is_over(uint64_t amount, uint64_t limit)
{
    return limit != 0 && amount > limit;
}

/* How much of a queue is on its way into a record. */
struct pending {
    uint64_t messages;
    uint64_t bytes;
};

static bool has_excess(const struct core *core, struct queue *queue, struct pending pending)
{
    const struct policy *policy = queue_policy(core, queue);
    uint64_t messages = queue->messages - pending.messages;
    uint64_t bytes = queue->bytes - pending.bytes;
    bool is_subscriber = queue->kind == RECORD__KIND__SUBSCRIPTION;
    if (queue->is_deleted)
        return messages > 0;
    /* The newest always stays, however large it is. */
    return messages > 1 && (is_subscriber || policy->when_full == FULL_DROP_OLDEST) &&
           (is_over(messages, policy->max_messages) || is_over(bytes, policy->max_size) ||
            (is_subscriber && is_over(bytes + messages * MESSAGE_OVERHEAD, policy->subscriber_backlog)));
}

bool queue_is_overlong(const struct queue *queue)
{
    return traits_are_exceeded(queue, 0, 0) && queue->traits->overflow == OVERFLOW_DROP_OLDEST &&
           !queue->is_deleted;
}

bool queue_has_chores(const struct core *core, struct queue *queue)
{
    if (queue->kind == RECORD__KIND__ERRANDS)
        return queue->messages > 0;
    return queue->purge_before != 0 || queue_is_overlong(queue) ||
           has_excess(core, queue, (struct pending){0});
}

/* The oldest entry before `end`, of the lowest rank that has one. */
static enum sight find_oldest(struct core *core, struct queue *queue, uint64_t end, struct entry **entry)
{
    for (size_t i = 0; i < queue->lane_count; i++) {
        enum sight sight =
            queue->lanes[i] != NULL ? lane_look(core, queue->lanes[i], &queue->need, entry) : SIGHT_NOTHING;
        if (sight == SIGHT_LATER || (sight == SIGHT_ENTRY && (*entry)->sequence < end))
            return sight;
    }
    return SIGHT_NOTHING;
}

static void shorten(struct core *core, struct queue *queue)
{
    struct entry *entry;
    while (core_may_work(core) && queue_is_overlong(queue) &&
           find_oldest(core, queue, UINT64_MAX, &entry) == SIGHT_ENTRY) {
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
    removals.lane = NULL;
    removals.count = 0;
    while (core_may_work(core)) {
        struct entry *entry;
        bool is_excess = has_excess(core, queue, pending);
        enum sight sight =
            is_excess || queue->purge_before != 0
                ? find_oldest(core, queue, is_excess ? UINT64_MAX : queue->purge_before, &entry)
                : SIGHT_NOTHING;
        queue->purge_before = sight == SIGHT_NOTHING ? 0 : queue->purge_before;
        if (sight != SIGHT_ENTRY)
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
        list_append(&core->chores, &queue->chores);
    removals_flush(core, &removals);
}

void errands_put_first(struct core *core)
{
    const struct queue *errands = core->streams.by_id != NULL
                                      ? queue_find_by_name(core, RECORD__KIND__ERRANDS, "", ERRANDS_NAME)
                                      : NULL;
    if (errands != NULL && errands->messages > 0)
        core->streams.committed_before = core->next_id;
}

bool streams_are_behind(const struct core *core)
{
    return core->streams.committed_before != 0;
}

static enum sight find_errand(struct core *core, struct queue *queue, struct entry **entry)
{
    enum sight sight = find_oldest(core, queue, core->streams.committed_before, entry);
    if (sight != SIGHT_NOTHING)
        return sight;
    core->streams.committed_before = 0;
    return find_oldest(core, queue, UINT64_MAX, entry);
}

static void run_errands(struct core *core, struct queue *queue)
{
    while (core_may_work(core)) {
        struct entry *entry;
        if (find_errand(core, queue, &entry) != SIGHT_ENTRY ||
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
    list_append(&core->chores, &queue->chores);
}

void chores_run(struct core *core)
{
    for (struct list *node; core_may_work(core) && (node = list_pop(&core->chores)) != NULL;) {
        struct queue *queue = CONTAINER_OF(node, struct queue, chores);
        if (queue->kind == RECORD__KIND__ERRANDS) {
            run_errands(core, queue);
        } else {
            shorten(core, queue);
            drop_excess(core, queue);
        }
    }
}
