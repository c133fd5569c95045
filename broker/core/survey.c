#include "broker/core/survey.h"

#include "broker/core/claim.h"

void queues_visit_stats(struct core *core, void (*visit)(void *arg, const struct queue_stats *queue),
                        void *arg)
{
    for (const struct queue *queue = core->queues; queue != NULL; queue = queue->by_id.next) {
        const struct subscription *subscription = queue->subscription;
        if (queue->is_deleted || queue->kind == RECORD__KIND__REROUTING)
            continue;
        visit(arg, &(struct queue_stats){
                       .id = queue->id,
                       .destination = queue_destination(queue),

                       .subscription = subscription != NULL ? subscription->name : NULL,
                       .client_id = subscription != NULL ? subscription->client_id : NULL,
                       .is_durable = queue->kind == RECORD__KIND__DURABLE_SUBSCRIPTION,
                       .waiting = queue->messages - queue->taken,
                       .unacknowledged = queue->taken,
                       .bytes = queue->bytes,
                       .consumers = queue->consumer_count,
                       .arrived = queue->arrived,
                       .departed = queue->departed,
                   });
    }
}

static uint64_t earlier(uint64_t a_ms, uint64_t b_ms)
{
    return a_ms == 0 || b_ms == 0 ? MAXIMUM(a_ms, b_ms) : MINIMUM(a_ms, b_ms);
}

static uint64_t first_ms(const struct list *entries)
{
    return list_is_empty(entries) ? 0 : entry_at(entries->next)->message.envelope.timestamp_ms;
}

static uint64_t level_oldest_ms(struct core *core, struct level *level)
{
    struct entry *ignored;
    bool is_cold =
        !span_is_empty(level->cold) &&
        (list_is_empty(&level->waiting) || entry_at(level->waiting.next)->sequence > level->cold.from);
    if (is_cold && level->cold_since_ms == 0 && !list_is_linked(&level->queue->need.node))
        level_first(core, level, &level->queue->need, &ignored);
    return is_cold ? level->cold_since_ms : first_ms(&level->waiting);
}

uint64_t queue_oldest_ms(struct core *core, uint64_t id)
{
    struct queue *queue = queue_find(core, id);
    uint64_t oldest_ms = 0;
    if (queue == NULL || queue->messages == 0)
        return 0;
    for (size_t i = 0; i < queue->level_count && queue->messages > queue->taken; i++)
        if (queue->levels[i] != NULL)
            oldest_ms = earlier(oldest_ms, level_oldest_ms(core, queue->levels[i]));
    LIST_FOR_EACH (node, &queue->attachments) {
        const struct list *held = &CONTAINER_OF(node, struct attachment, in_queue)->consumer->held;
        if (!list_is_empty(held) && entry_at(held->next)->level->queue == queue)
            oldest_ms = earlier(oldest_ms, first_ms(held));
    }
    core_wake(core);
    return oldest_ms;
}

static struct consumer_stats member_stats(const struct member *member)
{
    struct consumer_stats stats = {
        .label = member->label,
        .destination = {KIND_STREAM, "", member->group->stream->name},
        .unacknowledged = member->held_count,
        .oldest_ms = member_oldest_ms(member),
    };
    LIST_FOR_EACH (node, &member->assignments)
        stats.waiting += assignment_backlog(CONTAINER_OF(node, struct assignment, node));
    return stats;
}

void consumers_visit_stats(struct core *core, void (*visit)(void *arg, const struct consumer_stats *consumer),
                           void *arg)
{
    for (struct consumer *consumer = core->consumers; consumer != NULL; consumer = consumer->by_id.next) {
        if (list_is_empty(&consumer->attachments) || consumer->is_passing || consumer->browse_end != 0)
            continue;
        struct consumer_stats stats = {
            .label = consumer->label != NULL ? consumer->label : "",
            .destination = queue_destination(
                CONTAINER_OF(consumer->attachments.next, struct attachment, in_consumer)->queue),
            .oldest_ms = first_ms(&consumer->held),
        };
        LIST_FOR_EACH (node, &consumer->held)
            stats.unacknowledged++;
        LIST_FOR_EACH (node, &consumer->attachments) {
            const struct queue *queue = CONTAINER_OF(node, struct attachment, in_consumer)->queue;
            stats.waiting += queue->messages - queue->taken;
        }
        visit(arg, &stats);
    }
    for (struct consumer_group *group = core->streams.groups; group != NULL; group = group->by_id.next) {
        LIST_FOR_EACH (node, &group->members) {
            struct consumer_stats stats = member_stats(CONTAINER_OF(node, struct member, node));
            visit(arg, &stats);
        }
    }
}

void consumer_become_mover(struct consumer *consumer)
{
    consumer->move_end = consumer->core->next_id;
    LIST_FOR_EACH (node, &consumer->attachments)
        attachment_start_scanning(CONTAINER_OF(node, struct attachment, in_consumer));
}

/* A policy that holds or refuses producers is no obstacle, since passing it costs no message. */
static bool has_room_for(const struct queue *queue, const struct envelope *envelope)
{
    const struct queue_settings *settings = &queue->settings;
    if (queue_would_overflow(queue, 1, queue_body_bytes(queue, envelope)))
        return false;
    return settings->stored.overflow != OVERFLOW_DROP_OLDEST || queue->messages == 0 ||
           !limit_is_passed(&settings->stored, queue->messages + 1, queue->bytes + envelope->size);
}

static int move_to(const struct consumer *consumer, struct entry *entry, const char *name, bool may_create,
                   Record__Route *route, struct error *err)
{
    struct core *core = consumer->core;
    const char *vhost = entry->level->queue->vhost;
    struct queue *queue = queue_find_by_name(core, RECORD__KIND__PLAIN_QUEUE, vhost, name);
    struct envelope envelope = entry->message.envelope;
    int rc = user_check(consumer->user, RIGHT_WRITE, (struct destination){KIND_QUEUE, vhost, name}, err);
    if (rc == 0 && queue == NULL && vhost[0] == '\0' && may_create)
        rc = destination_open(core, (struct destination){KIND_QUEUE, "", name}, &queue, err);
    if (rc != 0)
        return rc;
    if (queue == NULL)
        return error_set(err, ERR_NOT_FOUND, "the queue %s does not exist", name);
    if (!has_room_for(queue, &envelope))
        return error_set(err, ERR_LIMIT, "the queue %s is full", name);
    uint64_t now_ms = core_wall_ms(core);
    uint64_t ttl_ms = queue->settings.max_ttl_ms;
    envelope_cap(&envelope, ttl_ms != 0 ? now_ms + ttl_ms : 0);
    settings_apply(queue->declared, &envelope, now_ms);
    Record__Note note = RECORD__NOTE__INIT;
    note.route = route;
    entry_move(core, entry, queue, envelope.expires_ms, &note);
    return 0;
}

int consumer_move(struct consumer *consumer, uint64_t sequence, const char *to, struct error *err)
{
    struct entry *entry = entry_find(consumer->core, sequence);
    if (entry == NULL || entry->consumer != consumer)
        return error_set(err, ERR_NOT_FOUND, "the message has gone");
    if (to != NULL)
        return move_to(consumer, entry, to, true, NULL, err);
    struct arena arena;
    arena_init(&arena);
    struct history history = entry_describe(entry, &arena).history;
    const Record__Note *past = message_note(&entry->message, &arena);
    /* Only its client can declare a queue again; a plain one in its place would have no reader. */
    bool was_declared = past->n_deaths > 0;
    int rc = history.death == DEATH_NONE || history.origin.kind != KIND_QUEUE
                 ? error_set(err, ERR_NOT_FOUND, "the message did not die in a queue")
                 : move_to(consumer, entry, history.origin.name, !was_declared, past->came_by, err);
    arena_reset(&arena);
    return rc;
}
