/* The master's round over all destinations, once a second: orphans, idle destinations, slow subscribers, and
 * what streams have kept long enough. */
#include "broker/core/core.h"
#include "broker/core/routing/internal.h"
#include "common/text.h"

#define LAGGARD_BYTES_FROM (16 * MIB)

enum {
    SWEEP_MS = 1000
};

static bool has_consumer(const struct queue *queue)
{
    LIST_FOR_ITEMS (struct attachment, each, &queue->attachments, in_queue)
        if (!each->consumer->is_passing)
            return true;
    return false;
}

/* After how long without a change it is deleted; UNSET while it is in use, or is to stay. */
static uint64_t patience_ms(struct core *core, struct queue *queue)
{
    if (queue->is_deleted || queue->is_claimed || has_consumer(queue))
        return UNSET;
    if (!queue->settings.is_idle_only_when_empty)
        return MINIMUM(MAXIMUM(queue->settings.idle_limit_ms, 1),
                       queue->was_used ? ORPHAN_PATIENCE_MS : UNSET);
    if (queue->was_used)
        return ORPHAN_PATIENCE_MS;
    switch (queue->kind) {
    case RECORD__KIND__SUBSCRIPTION:
        return queue->key != NULL ? ORPHAN_PATIENCE_MS : 1;
    case RECORD__KIND__TEMPORARY_QUEUE:
    case RECORD__KIND__TEMPORARY_TOPIC:
        return ORPHAN_PATIENCE_MS;
    case RECORD__KIND__PLAIN_QUEUE:
        return queue->messages + queue->staged == 0 && list_is_empty(&queue->incoming) && queue->owner == NULL
                   ? queue->settings.idle_limit_ms
                   : UNSET;
    case RECORD__KIND__TOPIC:
        return queue->settings.idle_limit_ms == UNSET || topic_has_subscribers(core->queues, queue->name)
                   ? UNSET
                   : queue->settings.idle_limit_ms;
    default:
        return UNSET;
    }
}

static void name_subscriber(char *out, size_t capacity, const struct queue *queue)
{
    const struct subscription *subscription = queue->subscription;
    const struct attachment *first = LIST_FIRST(struct attachment, &queue->attachments, in_queue);
    const char *label = first != NULL ? first->consumer->label : NULL;
    struct error name;
    if (label != NULL && queue->kind == RECORD__KIND__SUBSCRIPTION)
        error_format(&name, "%s", label);
    else
        error_format(&name, "%s%s%s", subscription->client_id, subscription->client_id[0] != '\0' ? ":" : "",
                     subscription->name);
    text_escape(out, capacity, name.text);
}

static void rank_laggard(struct core *core, const struct queue *queue)
{
    size_t place = core->laggard_count;
    while (place > 0 && core->laggards[place - 1].bytes < queue->bytes)
        place--;
    if (place == LAGGARDS_MAX)
        return;
    struct laggard *laggard = &core->laggards[place];
    core->laggard_count = MINIMUM(core->laggard_count + 1, (size_t)LAGGARDS_MAX);
    memmove(laggard + 1, laggard, (core->laggard_count - 1 - place) * sizeof *laggard);
    *laggard =
        (struct laggard){.messages = queue->messages, .bytes = queue->bytes, .dropped = queue->dropped};
    name_subscriber(laggard->subscriber, sizeof laggard->subscriber, queue);
    text_escape(laggard->topic, sizeof laggard->topic, queue->name);
}

static bool is_far_behind(const struct queue *queue)
{
    return queue->messages >= (queue->dropped > 0 ? 1 : LAGGARD_FROM) || queue->bytes >= LAGGARD_BYTES_FROM;
}

static void sweep(struct core *core)
{
    core->laggard_count = 0;
    TABLE_FOR_EACH (struct queue, queue, core->queues->by_id, by_id) {
        if (queue->subscription != NULL && !queue->is_deleted && is_far_behind(queue))
            rank_laggard(core, queue);
        queue_unfold_ranks_if_empty(core->queues, queue);
        uint64_t patience = patience_ms(core, queue);
        if (queue->idle_ms >= patience)
            queue_delete(core->dispatcher, queue);
        else
            queue->idle_ms = patience != UNSET ? queue->idle_ms + SWEEP_MS : 0;
    }
    for (struct stream *stream = core->streams->by_id; stream != NULL; stream = stream->by_id.next)
        retention_check(stream);
    consumer_groups_sweep(core->streams, SWEEP_MS);
    lost_clients_forget(core->queues, ORPHAN_PATIENCE_MS);
    payloads_sweep(core->checkpoint);
}

void core_tick(struct core *core, uint64_t elapsed_ms)
{
    spool_tidy(core->base->records);
    if (expiries_are_due(&core->queues->expiries, base_wall_ms(core->base)))
        base_wake(core->base);
    core->base->serving_ms += elapsed_ms;
    core->since_sweep_ms += elapsed_ms;
    if (core->since_sweep_ms >= SWEEP_MS) {
        core->since_sweep_ms = 0;
        sweep(core);
    }
}
