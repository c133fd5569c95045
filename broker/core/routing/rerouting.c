/* Messages that the core sends on by itself: scheduled ones that are due, and dead letters. Each waits its
 * turn in one queue, so that a takeover loses none. */
#include "broker/core/routing/internal.h"

static void pass_through_exchange(struct router *router, struct entry *entry, const Record__Note *note)
{
    int rc = router_send_again(router, entry, note, 0);
    if (rc == 0 && router->targets.count > 0)
        entry_delete(router->queues, entry);
    else if (rc != ERR_UNFINISHED)
        death_keep_unrouted(router->queues, entry, note);
}

static void tell_of_death(struct router *router, struct entry *entry, const Record__Note *note,
                          struct arena *arena)
{
    const struct core_observer *observer = router->base->observer;
    if (observer != NULL) {
        struct delivery dead;
        entry_describe(&dead, entry, arena);
        observer->on_death(observer->arg, &dead, note->dead_letter_queue[0] != '\0');
    }
    death_settle(router->queues, entry, note, (struct destination){KIND_QUEUE, "", note->dead_letter_queue});
}

static enum scan find_rerouted(struct router *router, struct queue *queue, struct entry **entry)
{
    enum scan scan = queue_find_oldest(router->queues, queue, router->streams->committed_before, entry);
    if (scan != SCAN_NOTHING)
        return scan;
    router->streams->committed_before = 0;
    return queue_find_oldest(router->queues, queue, UINT64_MAX, entry);
}

static void run_rerouting(struct router *router, struct queue *queue)
{
    while (base_may_work(router->base)) {
        struct entry *entry;
        if (find_rerouted(router, queue, &entry) != SCAN_ENTRY ||
            !entry_is_at_hand(router->queues, entry, UINT64_MAX, &queue->need))
            return;
        struct arena arena;
        arena_init(&arena);
        const Record__Note *note = message_note(&entry->message, &arena);
        router->base->work++;
        if (note->schedule != NULL)
            schedule_run(router, entry, note);
        else if (note->route != NULL)
            pass_through_exchange(router, entry, note);
        else
            tell_of_death(router, entry, note, &arena);
        arena_reset(&arena);
    }
    list_append(&router->queues->maintenance, &queue->maintenance);
}

void maintenance_run(struct router *router)
{
    while (base_may_work(router->base) && !list_is_empty(&router->queues->maintenance)) {
        struct queue *queue = LIST_POP(struct queue, &router->queues->maintenance, maintenance);
        if (queue->kind == RECORD__KIND__REROUTING)
            run_rerouting(router, queue);
        else
            queue_trim(router->queues, queue);
    }
}
