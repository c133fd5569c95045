#include "broker/core/relay.h"

#include "broker/core/internal.h"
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

static void note_binding(void *arg, const struct pattern *pattern)
{
    (void)pattern;
    ((struct demand *)arg)->exists = true;
}

bool destination_is_wanted(struct core *core, struct destination destination, const char *ignored_client_id)
{
    struct demand demand = {ignored_client_id, false};
    if (destination.kind == KIND_TOPIC) {
        pattern_tree_match(&core->routes, destination, note_subscriber, &demand);
        if (core->topic_exchange != NULL)
            pattern_tree_match_key(&core->routes, core->topic_exchange->id, destination.name, true,
                                   note_binding, &demand);
        return demand.exists;
    }
    const struct queue *queue = destination_find(core, destination);
    if (queue != NULL)
        return queue->consumer_count > 0;
    pattern_tree_match(&core->watchers, destination, note_watcher, &demand);
    return demand.exists;
}

static struct entry *held_entry(struct consumer *consumer, uint64_t sequence)
{
    struct entry *entry = entry_find(consumer->core, sequence);
    ASSERT(entry != NULL && entry->consumer == consumer);
    return entry;
}

/* It borrows from the arena and the queue. */
static Record__Note note_whereabouts(const struct entry *entry, struct arena *arena)
{
    struct delivery delivery = entry_describe(entry, arena);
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
    entry_move(consumer->core, entry, to->subscription, entry->message.envelope.expires_ms, &note);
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
    struct arena arena;
    arena_init(&arena);
    text_escape(text, sizeof text, cause);
    Record__Note note = note_whereabouts(entry, &arena);
    note.came_by = message_note(&entry->message, &arena)->came_by;
    note.death = DEATH_REJECTED;
    note.cause = text;
    note.original_expires_ms = entry->message.envelope.expires_ms;
    entry_move(consumer->core, entry, queue_need(consumer->core, RECORD__KIND__PLAIN_QUEUE, "", queue), 0,
               &note);
    arena_reset(&arena);
}

uint64_t consumer_backlog(const struct consumer *consumer)
{
    return consumer->subscription->messages;
}
