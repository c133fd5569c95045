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

static void death_finish(struct router *router, struct entry *entry, const Record__Note *note)
{
    if (note->route != NULL) {
        pass_through_exchange(router, entry, note);
        return;
    }
    if (router->base->observer != NULL) {
        struct arena arena;
        arena_init(&arena);
        struct delivery dead = entry_describe(entry, &arena);
        router->base->observer->on_death(router->base->observer->arg, &dead,
                                         note->dead_letter_queue[0] != '\0');
        arena_reset(&arena);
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
        else
            death_finish(router, entry, note);
        arena_reset(&arena);
    }
    list_append(&router->queues->maintenance, &queue->maintenance);
}

void maintenance_run(struct router *router)
{
    for (struct list *node;
         base_may_work(router->base) && (node = list_pop(&router->queues->maintenance)) != NULL;) {
        struct queue *queue = CONTAINER_OF(node, struct queue, maintenance);
        if (queue->kind == RECORD__KIND__REROUTING)
            run_rerouting(router, queue);
        else
            queue_trim(router->queues, queue);
    }
}
