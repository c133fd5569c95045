/* For consumers that take messages elsewhere: bridges, and an operator's moves. */
#include "broker/core/dispatch/internal.h"
#include "common/text.h"

struct demand {
    const char *ignored_client_id;
    bool exists;
};

static void note_watcher(void *arg, const struct pattern *pattern)
{
    const struct consumer *consumer = pattern->owner;
    ((struct demand *)arg)->exists |= consumer->browse_end == 0 && !consumer->is_passing;
}

static void note_subscriber(void *arg, const struct pattern *pattern)
{
    struct demand *demand = arg;
    const struct subscription *subscription = ((const struct queue *)pattern->owner)->subscription;
    demand->exists |= subscription == NULL || strcmp(subscription->client_id, demand->ignored_client_id) != 0;
}

bool destination_is_wanted(struct dispatcher *dispatcher, struct destination destination,
                           const char *ignored_client_id)
{
    struct demand demand = {ignored_client_id, false};
    if (destination.kind == KIND_TOPIC) {
        pattern_tree_match(&dispatcher->queues->routes, destination, note_subscriber, &demand);
        if (dispatcher->exchanges->topic_exchange != NULL)
            pattern_tree_match_key(&dispatcher->queues->routes, dispatcher->exchanges->topic_exchange->id,
                                   destination.name, true, pattern_note_found, &demand.exists);
        return demand.exists;
    }
    const struct queue *queue = destination_find(dispatcher->queues, destination);
    if (queue != NULL)
        return queue->consumer_count > 0;
    pattern_tree_match(&dispatcher->watchers, destination, note_watcher, &demand);
    return demand.exists;
}

static struct entry *held_entry(struct consumer *consumer, uint64_t sequence)
{
    struct entry *entry = consumer_find_held(consumer, sequence);
    ASSERT(entry != NULL);
    return entry;
}

/* It borrows from the arena and the queue. */
static Record__Note note_whereabouts(const struct entry *entry, struct arena *arena)
{
    struct delivery delivery;
    entry_describe(&delivery, entry, arena);
    Record__Note note = RECORD__NOTE__INIT;
    note.kind = (Record__Kind)delivery.destination.kind;
    note.name = (char *)delivery.destination.name;
    note.trail = (char *)delivery.history.trail.sites;
    note.first_id = delivery.history.trail.first_id;
    return note;
}

void consumer_pass_to(struct consumer *consumer, uint64_t sequence, struct consumer *to)
{
    struct entry *entry = held_entry(consumer, sequence);
    struct arena arena;
    arena_init(&arena);
    Record__Note note = note_whereabouts(entry, &arena);
    note.came_by = message_note(&entry->message, &arena)->route;
    entry_move(consumer->dispatcher->queues, entry, to->subscription, entry->message.envelope.expires_ms,
               &note);
    arena_reset(&arena);
}

const struct route *consumer_route_of(struct consumer *consumer, uint64_t sequence, struct route *space,
                                      struct arena *arena)
{
    return route_decode(message_note(&held_entry(consumer, sequence)->message, arena)->came_by, space);
}

void consumer_set_aside(struct consumer *consumer, uint64_t sequence, const char *queue, const char *cause)
{
    struct entry *entry = held_entry(consumer, sequence);
    char text[CAUSE_SIZE_MAX];
    struct arena arena = {0};
    text_escape(text, sizeof text, cause);
    Record__Note note = note_whereabouts(entry, &arena);
    note.came_by = message_note(&entry->message, &arena)->came_by;
    note.death = DEATH_REJECTED;
    note.cause = text;
    note.original_expires_ms = entry->message.envelope.expires_ms;
    entry_move(consumer->dispatcher->queues, entry,
               queue_need(consumer->dispatcher->queues, RECORD__KIND__PLAIN_QUEUE, "", queue), 0, &note);
    arena_reset(&arena);
}

uint64_t consumer_backlog(const struct consumer *consumer)
{
    return consumer->subscription->messages;
}

void consumer_become_mover(struct consumer *consumer)
{
    consumer->move_end = consumer->dispatcher->base->next_id;
    LIST_FOR_ITEMS (struct attachment, each, &consumer->attachments, in_consumer)
        attachment_start_scanning(each);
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
    struct queues *queues = consumer->dispatcher->queues;
    struct destination target = {KIND_QUEUE, entry->level->queue->vhost, name};
    struct queue *queue = destination_find(queues, target);
    struct envelope envelope = entry->message.envelope;
    int rc = user_check(consumer->user, RIGHT_WRITE, target, err);
    if (rc == 0 && queue == NULL && target.vhost[0] == '\0' && may_create)
        rc = destination_open(queues, target, &queue, err);
    if (rc != 0)
        return rc;
    if (queue == NULL)
        return error_set(err, ERR_NOT_FOUND, "the queue %s does not exist", name);
    if (!has_room_for(queue, &envelope))
        return error_set(err, ERR_LIMIT, "the queue %s is full", name);
    uint64_t now_ms = base_wall_ms(queues->base);
    uint64_t ttl_ms = queue->settings.max_ttl_ms;
    envelope_cap(&envelope, ttl_ms != 0 ? now_ms + ttl_ms : 0);
    settings_apply(queue->declared, &envelope, now_ms);
    Record__Note note = RECORD__NOTE__INIT;
    note.route = route;
    entry_move(queues, entry, queue, envelope.expires_ms, &note);
    return 0;
}

int consumer_move(struct consumer *consumer, uint64_t sequence, const char *to, struct error *err)
{
    struct entry *entry = consumer_find_held(consumer, sequence);
    if (entry == NULL)
        return error_set(err, ERR_NOT_FOUND, "the message has gone");
    if (to != NULL)
        return move_to(consumer, entry, to, true, NULL, err);
    struct arena arena = {0};
    struct delivery dead;
    entry_describe(&dead, entry, &arena);
    const Record__Note *past = message_note(&entry->message, &arena);
    /* Only its client can declare a queue again; a plain one in its place would have no reader. */
    bool was_declared = past->n_deaths > 0;
    int rc = dead.history.death == DEATH_NONE || dead.history.origin.kind != KIND_QUEUE
                 ? error_set(err, ERR_NOT_FOUND, "the message did not die in a queue")
                 : move_to(consumer, entry, dead.history.origin.name, !was_declared, past->came_by, err);
    arena_reset(&arena);
    return rc;
}
