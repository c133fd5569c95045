/* Handing entries to consumers. */
#include "broker/core/stream_internal.h"

enum {
    OFFER_ROUNDS = 64,
};

static void deliver(struct attachment *attachment, struct entry *entry)
{
    struct consumer *consumer = attachment->consumer;
    struct level *level = entry->level;
    bool is_browser = consumer->browse_end != 0;
    struct arena arena;
    arena_init(&arena);
    struct delivery delivery = entry_describe(entry, &arena);
    attachment->last_turn = level->queue->last_turn = ++consumer->core->turns;
    if (!is_browser) {
        attachment_pass(attachment, entry);
        level->queue->urgent_streak = level->rank > 0 ? level->queue->urgent_streak + 1 : 0;
        delivery.opens_group = message_group_note_delivery(attachment, entry, attachment->selector == NULL);
        consumer_hold(consumer, entry, false);
        list_remove(&consumer->asking);
    }
    if (!is_browser && entry->sequence > level->mark) {
        queue_touch(consumer->core, level->queue);
        level->mark = entry->sequence;
        list_append(&consumer->core->moved_marks, &level->mark_moved);
    }
    message_share_payload(consumer->core, delivery.envelope, delivery.payload);
    consumer->core->work += work_to_deliver(entry->message.envelope.size);
    consumer->is_paused = !consumer->ops->deliver(consumer->arg, &delivery);
    if (is_browser)
        attachment_pass(attachment, entry);
    else
        message_unload(&entry->message);
    arena_reset(&arena);
}

/* Unless the entry begins a message group, and another attachment should look first. */
static void offer(struct attachment *attachment, struct entry *entry)
{
    struct attachment *idler = message_group_find_idler(attachment, entry);
    if (idler != NULL) {
        list_remove(&idler->turn);
        list_insert_before(&attachment->turn, &idler->turn);
        return;
    }
    deliver(attachment, entry);
    attachment_line_up(attachment);
}

/* Attachments that have found nothing keep their places in front, but for those of a higher priority. */
static void put_back(struct queue *queue, struct list *idle)
{
    for (struct list *node; (node = list_pop(idle)) != NULL;) {
        const struct attachment *attachment = CONTAINER_OF(node, struct attachment, turn);
        struct list *place = queue->takers.next;
        while (place != &queue->takers && CONTAINER_OF(place, struct attachment, turn)->consumer->priority >
                                              attachment->consumer->priority)
            place = place->next;
        list_insert_before(place, node);
    }
}

static void serve(struct core *core, struct queue *queue)
{
    struct list idle;
    list_init(&idle);
    /* A consumer that was there may take what is over the length; one that came later may not. */
    queue->trims_first &= queue_is_overlong(queue);
    if (queue->trims_first)
        return;
    while (!list_is_empty(&queue->takers) && core_has_share_left(core)) {
        struct attachment *attachment = CONTAINER_OF(queue->takers.next, struct attachment, turn);
        struct entry *entry;
        if (attachment_stands_by(attachment)) {
            list_remove(&attachment->turn);
        } else if (!consumer_has_room(attachment->consumer)) {
            list_move_to_end(&attachment->consumer->parked, &attachment->turn);
        } else if (attachment_next(attachment, &entry) == SCAN_ENTRY) {
            offer(attachment, entry);
        } else if (!core_has_share_left(core)) {
            attachment_line_up(attachment); /* so that a long search holds up no other attachment */
        } else if ((attachment->is_scanning || queue->browser_count > 0) && queue->messages > 0) {
            list_insert_before(idle.next, list_pop(&queue->takers)); /* the latest first */
        } else {
            break;
        }
    }
    put_back(queue, &idle);
    if (core_has_share_left(core))
        return;
    queue->last_turn = ++core->turns;
    list_append(&core->ready, &queue->ready);
}

static bool is_dry(struct consumer *consumer)
{
    LIST_FOR_EACH (node, &consumer->attachments) {
        struct attachment *attachment = CONTAINER_OF(node, struct attachment, in_consumer);
        struct entry *entry;
        if (!attachment_stands_by(attachment) && attachment_next(attachment, &entry) != SCAN_NOTHING)
            return false;
    }
    return true;
}

static void answer_askers(struct core *core)
{
    LIST_FOR_EACH (node, &core->asking) {
        struct consumer *consumer = CONTAINER_OF(node, struct consumer, asking);
        if (consumer->is_paused || !is_dry(consumer))
            continue;
        list_remove(node);
        consumer_pause(consumer);
        consumer->ops->on_dry(consumer->arg);
    }
}

/* Each part has a share of its own, so none can starve another. Returns whether it was used up. */
static bool run_for_a_share(struct core *core, void (*run)(struct core *core))
{
    core_begin_share(core);
    run(core);
    return !core_has_share_left(core);
}

static int compare_waits(const void *left, const void *right)
{
    const struct queue *a = *(struct queue *const *)left;
    const struct queue *b = *(struct queue *const *)right;
    return a->is_urgent != b->is_urgent ? b->is_urgent - a->is_urgent
                                        : (a->last_turn > b->last_turn) - (a->last_turn < b->last_turn);
}

static void sort_ready_queues(struct core *core)
{
    struct queue **queues = NULL;
    size_t count = 0;
    size_t capacity = 0;
    for (struct list *node; (node = list_pop(&core->ready)) != NULL;) {
        queues = memory_grow(queues, &capacity, count + 1, sizeof(void *));
        queues[count++] = CONTAINER_OF(node, struct queue, ready);
    }
    if (count > 0)
        qsort(queues, count, sizeof(void *), compare_waits);
    for (size_t i = 0; i < count; i++)
        list_append(&core->ready, &queues[i]->ready);
    free(queues);
}

static void serve_ready_queues(struct core *core)
{
    if (core->must_sort_ready && core->ready.next != core->ready.prev)
        sort_ready_queues(core);
    core->must_sort_ready = false;
    for (struct list *node; core_has_share_left(core) && (node = list_pop(&core->ready)) != NULL;)
        serve(core, CONTAINER_OF(node, struct queue, ready));
}

/* All expiry waits behind an entry that awaits its offer, so a dispatch that never catches up must not keep
 * one waiting for ever. */
static void note_offers(struct core *core, bool is_busy)
{
    if (is_busy && ++core->busy_rounds < OFFER_ROUNDS)
        return;
    core->offered_before = is_busy ? MAXIMUM(core->offered_before, core->offered_next) : core->next_id;
    core->offered_next = core->next_id;
    core->busy_rounds = 0;
}

bool core_dispatch(struct core *core, bool is_congested)
{
    bool has_more = false;
    core->now_ms = core_wall_ms(core);
    destinations_report(core);
    has_more |= run_for_a_share(core, serve_ready_queues);
    note_offers(core, has_more);
    members_rebalance(core);
    has_more |= run_for_a_share(core, readers_run);
    if (!is_congested) {
        retention_run(core);
        has_more |= run_for_a_share(core, maintenance_run);
        has_more |= run_for_a_share(core, expiries_run);
    }
    return run_for_a_share(core, answer_askers) || has_more;
}
