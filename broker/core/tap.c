/* Taps: which consumers take from a queue, and whose turn it is. */
#include "broker/core/internal.h"

static struct tap *taker_at(struct list *node)
{
    return CONTAINER_OF(node, struct tap, turn);
}

/* It walks both lists at once, and so ends with the shorter. */
struct tap *tap_find(const struct consumer *consumer, const struct queue *queue)
{
    struct list *mine = consumer->taps.next;
    struct list *its = queue->taps.next;
    for (; mine != &consumer->taps && its != &queue->taps; mine = mine->next, its = its->next) {
        if (CONTAINER_OF(mine, struct tap, in_consumer)->queue == queue)
            return CONTAINER_OF(mine, struct tap, in_consumer);
        if (CONTAINER_OF(its, struct tap, in_queue)->consumer == consumer)
            return CONTAINER_OF(its, struct tap, in_queue);
    }
    return NULL;
}

static bool goes_before(const struct tap *tap, uint64_t last_turn, const struct tap *other)
{
    return tap->consumer->priority != other->consumer->priority
               ? tap->consumer->priority > other->consumer->priority
               : last_turn < other->last_turn;
}

static void line_up(struct tap *tap, uint64_t last_turn)
{
    struct list *takers = &tap->queue->takers;
    struct list *place = takers;
    list_remove(&tap->turn);
    while (place->prev != takers && goes_before(tap, last_turn, taker_at(place->prev)))
        place = place->prev;
    list_insert_before(place, &tap->turn);
}

void tap_line_up(struct tap *tap)
{
    line_up(tap, UINT64_MAX);
}

void tap_line_up_by_wait(struct tap *tap)
{
    line_up(tap, tap->last_turn);
}

bool tap_is_consuming(const struct tap *tap)
{
    return tap->consumer->browse_end == 0 && !tap->consumer->is_passing;
}

bool tap_stands_by(const struct tap *tap)
{
    return tap->queue->exclusive != NULL && tap->queue->exclusive != tap && tap_is_consuming(tap);
}

void tap_start_scanning(struct tap *tap)
{
    tap->queue->scanner_count += !tap->is_scanning;
    tap->is_scanning = true;
}

static bool would_be_exclusive(const struct tap *tap)
{
    const struct queue_traits *traits = tap->queue->traits;
    return tap_is_consuming(tap) &&
           (tap->consumer->is_exclusive || (traits != NULL && traits->has_one_active_consumer));
}

static struct tap *heir_at(struct list *node)
{
    return CONTAINER_OF(node, struct tap, in_heirs);
}

static void add_heir(struct tap *tap)
{
    struct queue *queue = tap->queue;
    struct list *place = &queue->heirs;
    while (place->prev != &queue->heirs && heir_at(place->prev)->consumer->priority < tap->consumer->priority)
        place = place->prev;
    list_insert_before(place, &tap->in_heirs);
    if (queue->exclusive == NULL)
        queue->exclusive = tap;
}

void tap_open(struct consumer *consumer, struct queue *queue, bool is_by_pattern)
{
    struct core *core = consumer->core;
    if (tap_find(consumer, queue) != NULL ||
        (is_by_pattern && (core->tap_count >= TAPS_MAX || queue->has_sole_consumer)))
        return;
    struct tap *tap = NEW(struct tap);
    tap->consumer = consumer;
    tap->queue = queue;
    tap->is_by_pattern = is_by_pattern;
    tap->since = core->next_id;
    tap->last_turn = core->turns;
    /* A subscription holds only what matches. */
    tap->selector = queue->subscription == NULL ? consumer->selector : NULL;
    list_init(&tap->groups);
    list_append(&consumer->taps, &tap->in_consumer);
    list_append(&queue->taps, &tap->in_queue);
    core->tap_count++;
    core->work += WORK_PER_ENTRY;
    queue->idle_ms = 0;
    if (tap->selector != NULL || consumer->browse_end != 0)
        tap_start_scanning(tap);
    if (consumer->browse_end != 0)
        browser_begin(tap);
    queue->consumer_count += tap_is_consuming(tap);
    queue->has_sole_consumer |= consumer->is_sole;
    queue->trims_first = queue_is_overlong(queue);
    if (tap_is_consuming(tap))
        queue_note_use(core, queue);
    if (would_be_exclusive(tap))
        add_heir(tap);
    tap_line_up(tap);
    queue_wake(core, queue);
}

static void choose_successor(struct queue *queue)
{
    queue->exclusive = list_is_empty(&queue->heirs) ? NULL : heir_at(queue->heirs.next);
    if (queue->exclusive != NULL) {
        tap_line_up(queue->exclusive);
        return;
    }
    LIST_FOR_EACH (node, &queue->taps)
        tap_line_up(CONTAINER_OF(node, struct tap, in_queue));
}

void tap_close(struct tap *tap)
{
    struct core *core = tap->consumer->core;
    struct queue *queue = tap->queue;
    list_remove(&tap->in_consumer);
    list_remove(&tap->in_queue);
    list_remove(&tap->in_heirs);
    list_remove(&tap->turn);
    list_remove(&tap->need.node);
    core->tap_count--;
    queue->scanner_count -= tap->is_scanning;
    queue->browser_count -= tap->consumer->browse_end != 0;
    queue->consumer_count -= tap_is_consuming(tap);
    queue->has_sole_consumer &= !tap->consumer->is_sole;
    groups_release(tap);
    if (queue->exclusive == tap)
        choose_successor(queue);
    bookmarks_free(tap);
    free(tap);
    /* Others may have been waiting for the page that it asked for. */
    queue_wake(core, queue);
}
