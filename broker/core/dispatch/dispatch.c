/* Handing entries to consumers. */

#include "broker/core/dispatch/internal.h"

enum {
    OFFER_ROUNDS = 64,
};

static void deliver(struct attachment *attachment, struct entry *entry)
{
    struct consumer *consumer = attachment->consumer;
    struct dispatcher *dispatcher = consumer->dispatcher;
    struct level *level = entry->level;
    bool is_browser = consumer->browse_end != 0;
    struct arena arena;
    arena_init(&arena);
    struct delivery delivery;
    entry_describe(&delivery, entry, &arena);
    delivery.now_ms = dispatcher->base->now_ms;
    attachment->last_turn = level->queue->last_turn = ++dispatcher->turns;
    if (!is_browser) {
        attachment_pass(attachment, entry);
        level->queue->urgent_streak = level->rank > 0 ? level->queue->urgent_streak + 1 : 0;
        delivery.opens_group = entry->message.envelope.group != 0 &&
                               message_group_note_delivery(attachment, entry, attachment->selector == NULL);
        consumer_hold(consumer, entry, false);
        list_remove(&consumer->asking);
    }
    if (!is_browser && entry->sequence > level->mark) {
        queue_touch(dispatcher->queues, level->queue);
        level->mark = entry->sequence;
        list_append(&dispatcher->queues->moved_marks, &level->mark_moved);
        dispatcher->base->owes_records = true;
    }
    message_share_payload(dispatcher->checkpoint, delivery.envelope, delivery.payload);
    dispatcher->base->work += work_to_deliver(entry->message.envelope.size);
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

static void serve(struct dispatcher *dispatcher, struct queue *queue)
{
    struct list idle;
    list_init(&idle);
    /* A consumer that was there may take what is over the length; one that came later may not. */
    queue->trims_first &= queue_is_overlong(queue);
    if (queue->trims_first || queue->purge_before != 0)
        return;
    while (!list_is_empty(&queue->takers) && base_has_share_left(dispatcher->base)) {
        struct attachment *attachment = CONTAINER_OF(queue->takers.next, struct attachment, turn);
        struct entry *entry;
        if (attachment_stands_by(attachment)) {
            list_remove(&attachment->turn);
        } else if (!consumer_has_room(attachment->consumer)) {
            list_move_to_end(&attachment->consumer->parked, &attachment->turn);
        } else if (attachment_next(attachment, &entry) == SCAN_ENTRY) {
            offer(attachment, entry);
        } else if (!base_has_share_left(dispatcher->base)) {
            attachment_line_up(attachment); /* so that a long search holds up no other attachment */
        } else if ((attachment->is_scanning || queue->browser_count > 0) && queue->messages > 0) {
            list_insert_before(idle.next, list_pop(&queue->takers)); /* the latest first */
        } else {
            break;
        }
    }
    put_back(queue, &idle);
    if (base_has_share_left(dispatcher->base))
        return;
    queue->last_turn = ++dispatcher->turns;
    list_append(&dispatcher->queues->ready, &queue->ready);
}

static bool is_dry(struct consumer *consumer)
{
    LIST_FOR_ITEMS (struct attachment, attachment, &consumer->attachments, in_consumer) {
        struct entry *entry;
        if (!attachment_stands_by(attachment) && attachment_next(attachment, &entry) != SCAN_NOTHING)
            return false;
    }
    return true;
}

void dispatcher_answer_askers(struct dispatcher *dispatcher)
{
    LIST_FOR_ITEMS (struct consumer, consumer, &dispatcher->asking, asking) {
        if (consumer->is_paused || !is_dry(consumer))
            continue;
        list_remove(&consumer->asking);
        consumer_pause(consumer);
        consumer->ops->on_dry(consumer->arg);
    }
}

static int compare_waits(const void *left, const void *right)
{
    const struct queue *a = *(struct queue *const *)left;
    const struct queue *b = *(struct queue *const *)right;
    return a->is_urgent != b->is_urgent ? b->is_urgent - a->is_urgent
                                        : (a->last_turn > b->last_turn) - (a->last_turn < b->last_turn);
}

static void sort_ready_queues(struct list *ready)
{
    struct queue **sorted = NULL;
    size_t count = 0;
    size_t capacity = 0;
    for (struct list *node; (node = list_pop(ready)) != NULL;) {
        sorted = memory_grow(sorted, &capacity, count + 1, sizeof(void *));
        sorted[count++] = CONTAINER_OF(node, struct queue, ready);
    }
    ASSERT(count > 1);
    qsort(sorted, count, sizeof(void *), compare_waits);
    for (size_t i = 0; i < count; i++)
        list_append(ready, &sorted[i]->ready);
    free(sorted);
}

/* All expiry waits behind an entry that awaits its offer, so a dispatch that never catches up must not keep
 * one waiting for ever. */
static void note_offers(struct dispatcher *dispatcher, bool is_busy)
{
    if (is_busy && ++dispatcher->busy_rounds < OFFER_ROUNDS)
        return;
    dispatcher->queues->offered_before =
        is_busy ? MAXIMUM(dispatcher->queues->offered_before, dispatcher->offered_next)
                : dispatcher->base->next_id;
    dispatcher->offered_next = dispatcher->base->next_id;
    dispatcher->busy_rounds = 0;
}

void dispatcher_serve(struct dispatcher *dispatcher)
{
    struct list *ready = &dispatcher->queues->ready;
    if (dispatcher->must_sort_ready && ready->next != ready->prev)
        sort_ready_queues(ready);
    dispatcher->must_sort_ready = false;
    while (base_has_share_left(dispatcher->base) && !list_is_empty(ready))
        serve(dispatcher, LIST_POP(struct queue, ready, ready));
    note_offers(dispatcher, !base_has_share_left(dispatcher->base));
}

struct dispatcher *dispatcher_new(struct exchanges *exchanges)
{
    struct dispatcher *dispatcher = NEW(struct dispatcher);
    *dispatcher = (struct dispatcher){.base = exchanges->base,
                                      .checkpoint = exchanges->checkpoint,
                                      .queues = exchanges->queues,
                                      .exchanges = exchanges};
    list_init(&dispatcher->groups_by_use);
    list_init(&dispatcher->asking);
    list_init(&dispatcher->takers_back);
    dispatcher->queues->events = (struct queue_events){attachments_open_by_pattern, consumer_release,
                                                       bookmarks_warm, bookmarks_cool, dispatcher};
    return dispatcher;
}

void dispatcher_free(struct dispatcher *dispatcher)
{
    ASSERT(dispatcher->consumers == NULL);
    free(dispatcher);
}
