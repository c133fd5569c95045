/* Entries that the core takes by itself, a bounded number at a time: those of deleted queues, those over a
 * limit, and errands. */
#include "broker/core/internal.h"

/* What a subscriber's backlog counts for each message beside its payload. */
#define MESSAGE_OVERHEAD 100

static bool is_over(uint64_t amount, uint64_t limit)
{
    return limit != 0 && amount > limit;
}

static bool has_excess(const struct core *core, struct queue *queue, uint64_t messages, uint64_t bytes)
{
    const struct policy *policy = queue_policy(core, queue);
    bool is_subscriber = queue->kind == RECORD__KIND__SUBSCRIPTION;
    if (queue->is_deleted)
        return messages > 0;
    /* The newest always stays, however large it is. */
    return messages > 1 && (is_subscriber || policy->when_full == FULL_DROP_OLDEST) &&
           (is_over(messages, policy->max_messages) || is_over(bytes, policy->max_size) ||
            (is_subscriber && is_over(bytes + messages * MESSAGE_OVERHEAD, policy->subscriber_backlog)));
}

bool queue_has_chores(const struct core *core, struct queue *queue)
{
    return queue->kind == RECORD__KIND__ERRANDS ? queue->messages > 0
                                                : has_excess(core, queue, queue->messages, queue->bytes);
}

/* Of the lowest priority. NULL if nothing waits, or a page must tell. */
static struct entry *oldest_entry(struct core *core, struct queue *queue)
{
    struct entry *entry = NULL;
    for (size_t i = 0; i < PRIORITIES; i++)
        if (queue->lanes[i] != NULL &&
            lane_look(core, queue->lanes[i], &queue->need, &entry) != SIGHT_NOTHING)
            break;
    return entry;
}

/* May free the queue. */
static void drop_excess(struct core *core, struct queue *queue)
{
    struct removals removals;
    uint64_t messages = queue->messages;
    uint64_t bytes = queue->bytes;
    removals.lane = NULL;
    removals.count = 0;
    while (core_may_work(core) && has_excess(core, queue, messages, bytes)) {
        struct entry *entry = oldest_entry(core, queue);
        if (entry == NULL)
            break;
        core->budget--;
        queue->dropped++;
        messages--;
        bytes -= entry->message.envelope.size;
        removals_add(core, &removals, entry);
    }
    if (!core_may_work(core))
        list_append(&core->chores, &queue->chores);
    removals_flush(core, &removals);
}

static void run_errands(struct core *core, struct queue *queue)
{
    while (core_may_work(core)) {
        struct entry *entry = oldest_entry(core, queue);
        if (entry == NULL || !entry_is_at_hand(core, entry, UINT64_MAX, &queue->need))
            return;
        struct arena arena;
        arena_init(&arena);
        const Record__Note *note = message_note(&entry->message, &arena);
        core->budget--;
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
        if (queue->kind == RECORD__KIND__ERRANDS)
            run_errands(core, queue);
        else
            drop_excess(core, queue);
    }
}
