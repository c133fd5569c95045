/* The local destinations that a bridge is for: what the far side wants of each, and the consumers of the
 * queues. */
#include "broker/bridge/forwarder.h"
#include "broker/core/dispatch/dispatch.h"
#include "broker/model/names.h"
#include "broker/session/destinations.h"

enum {
    PREFETCH = 256,        /* of one queue at once */
    PRIORITY_LAST = -1000, /* a local consumer with room comes first */
};

enum taking {
    TAKING_NOTHING,
    TAKING_ONWARD, /* what has not been at the far side, and may make another hop */
    TAKING_ALL,
};

struct upstream {
    UT_hash_handle by_key;
    struct forwarder *forwarder;
    struct list paused;
    struct session_consumer base;
    enum taking taking;
    Native__Demand__Level level;
    bool exists;
    bool is_cancelled;
    char key[]; /* the kind, then the name */
};

static struct destination destination_of(const struct upstream *upstream)
{
    return (struct destination){(enum destination_kind)upstream->key[0], "", upstream->key + 1};
}

static struct upstream *find(struct forwarder *forwarder, struct destination destination)
{
    char key[1 + DESTINATION_NAME_MAX + 1] = {(char)destination.kind};
    text_copy(key + 1, sizeof key - 1, destination.name);
    size_t size = 1 + strlen(key + 1);
    return TABLE_FIND(by_key, forwarder->upstreams, key, size);
}

bool topic_may_be_wanted(struct forwarder *forwarder, const char *name)
{
    const struct upstream *upstream = find(forwarder, (struct destination){KIND_TOPIC, "", name});
    return upstream == NULL || upstream->level != NATIVE__DEMAND__LEVEL__UNWANTED;
}

static uint64_t count_backlog(const struct forwarder *forwarder)
{
    return consumer_backlog(forwarder->outboxes[OUTBOX_QUEUES].base.consumer) + forwarder->taken_count;
}

static bool deliver(void *arg, const struct delivery *delivery)
{
    struct upstream *upstream = arg;
    struct forwarder *forwarder = upstream->forwarder;
    GROW(forwarder->taken, forwarder->taken_capacity, forwarder->taken_count + 1);
    forwarder->taken[forwarder->taken_count++] =
        (struct taken_entry){upstream->base.consumer, delivery->sequence};
    loop_defer(forwarder->host->loop, &forwarder->advance);
    if (count_backlog(forwarder) < OUTBOX_WINDOW && !forwarder->host->is_draining)
        return true;
    list_append(&forwarder->paused, &upstream->paused);
    return false;
}

static void move_taken(struct forwarder *forwarder)
{
    for (const struct taken_entry *each = forwarder->taken; each < forwarder->taken + forwarder->taken_count;
         each++)
        if (consumer_find_custody(each->consumer, each->entry) == CUSTODY_CONSUMER)
            consumer_pass_to(each->consumer, each->entry, forwarder->outboxes[OUTBOX_QUEUES].base.consumer);
    forwarder->taken_count = 0;
}

void upstreams_advance(struct forwarder *forwarder)
{
    if (forwarder->taken_count > 0)
        move_taken(forwarder);
    if (list_is_empty(&forwarder->paused) || count_backlog(forwarder) > OUTBOX_WINDOW / 2 ||
        forwarder->host->is_draining)
        return;
    for (struct list *node; (node = list_pop(&forwarder->paused)) != NULL;)
        session_consumer_want(&CONTAINER_OF(node, struct upstream, paused)->base, true);
}

/* All that it has taken must have been moved. */
static void stop_taking(struct upstream *upstream)
{
    session_consumer_close(&upstream->base, ENDING_BLAMELESS);
    list_remove(&upstream->paused);
    upstream->taking = TAKING_NOTHING;
    upstream->is_cancelled = false;
}

static void on_cancel(void *arg)
{
    ((struct upstream *)arg)->is_cancelled = true;
}

static int start_taking(struct upstream *upstream, enum taking taking, struct error *err)
{
    static const struct consumer_ops ops = {.deliver = deliver};
    struct forwarder *forwarder = upstream->forwarder;
    char longest[TRAIL_SITES_MAX * TRAIL_SITE_SIZE + 1] = "";
    char selector[sizeof longest + 128];
    memset(longest, '_', forwarder->settings->max_hops * TRAIL_SITE_SIZE);
    snprintf(selector, sizeof selector,
             TRAIL_PROPERTY " NOT LIKE '%%%s%%' AND " TRAIL_PROPERTY " NOT LIKE '%s%%'", forwarder->far_site,
             longest);
    struct consumer_spec spec = {
        .destination = destination_of(upstream),
        .is_literal = true,
        .selector = taking == TAKING_ONWARD ? selector : NULL,
        .prefetch = {PREFETCH},
        .priority = PRIORITY_LAST,
        .label = forwarder->label,
        .is_passing = true,
        .on_cancel = on_cancel,
        .ops = &ops,
        .arg = upstream,
    };
    int rc = session_consume(&upstream->base, &forwarder->session, spec, err);
    if (rc != 0)
        return rc;
    upstream->taking = taking;
    list_append(&forwarder->paused, &upstream->paused);
    return 0;
}

/* A message may go back only from a group without consumers to one with them, where it then stays. */
static enum taking choose_taking(const struct upstream *upstream)
{
    const struct forwarder *forwarder = upstream->forwarder;
    struct destination destination = destination_of(upstream);
    struct queue_facts facts;
    if (destination.kind != KIND_QUEUE || upstream->level == NATIVE__DEMAND__LEVEL__FORBIDDEN ||
        !session_inspect_queue(&forwarder->session, destination, &facts) || facts.owner != NULL)
        return TAKING_NOTHING;
    if (!forwarder->settings->on_demand)
        return TAKING_ONWARD;
    return upstream->level != NATIVE__DEMAND__LEVEL__WANTED ? TAKING_NOTHING
           : facts.consumers > 0                            ? TAKING_ONWARD
                                                            : TAKING_ALL;
}

int upstreams_follow(struct forwarder *forwarder, const Native__Demand *demand, struct error *trouble)
{
    if (!forwarder->is_probing || demand->n_levels != forwarder->probed_count)
        return error_set(trouble, ERR_INVALID, "its Demand fits no Probe");
    forwarder->is_probing = false;
    trouble->text[0] = '\0';
    move_taken(forwarder);
    for (size_t i = 0; i < demand->n_levels; i++) {
        struct upstream *upstream = forwarder->probed[i];
        struct destination destination = destination_of(upstream);
        upstream->level = demand->levels[i];
        enum taking taking = choose_taking(upstream);
        if (taking != upstream->taking || upstream->is_cancelled)
            stop_taking(upstream);
        if (taking != upstream->taking)
            start_taking(upstream, taking, trouble);
        if (upstream->level == NATIVE__DEMAND__LEVEL__FORBIDDEN &&
            name_check(destination, false, ERROR_IGNORED) != 0)
            error_format(trouble, "the queue %s stays: only AMQP clients can use such a name",
                         destination.name);
        else if (upstream->level == NATIVE__DEMAND__LEVEL__FORBIDDEN)
            error_format(trouble, "the far side does not let its user write to the %s %s",
                         destination.kind == KIND_QUEUE ? "queue" : "topic", destination.name);
    }
    if (forwarder->has_too_many)
        error_format(trouble, "more than %d destinations match; further queues are not forwarded",
                     PROBED_MAX);
    return 0;
}

static void note_destination(void *arg, struct destination destination)
{
    struct forwarder *forwarder = arg;
    if ((destination.kind == KIND_TOPIC && !forwarder->settings->on_demand) ||
        !bridge_covers(forwarder->settings, destination))
        return;
    struct upstream *upstream = find(forwarder, destination);
    if (upstream == NULL && HASH_CNT(by_key, forwarder->upstreams) == PROBED_MAX) {
        forwarder->has_too_many = true;
        return;
    }
    if (upstream == NULL) {
        size_t size = 1 + strlen(destination.name);
        upstream = memory_zeroed(sizeof *upstream + size + 1);
        upstream->forwarder = forwarder;
        upstream->level = NATIVE__DEMAND__LEVEL__WANTED; /* until the answer, so that a topic loses nothing */
        upstream->key[0] = (char)destination.kind;
        memcpy(upstream->key + 1, destination.name, size);
        TABLE_ADD(by_key, forwarder->upstreams, upstream->key, size, upstream);
    }
    upstream->exists = true;
}

/* Removes those that have not been seen since the last time. */
static void sweep(struct forwarder *forwarder)
{
    TABLE_FOR_EACH (struct upstream, each, forwarder->upstreams, by_key) {
        if (each->exists) {
            each->exists = false;
            continue;
        }
        stop_taking(each);
        HASH_DELETE(by_key, forwarder->upstreams, each);
        free(each);
    }
}

static size_t list_names(struct forwarder *forwarder, enum destination_kind kind, char **names)
{
    size_t count = 0;
    for (struct upstream *each = forwarder->upstreams; each != NULL; each = each->by_key.next) {
        if (destination_of(each).kind != kind)
            continue;
        names[count++] = each->key + 1;
        forwarder->probed[forwarder->probed_count++] = each;
    }
    return count;
}

void upstreams_probe(struct forwarder *forwarder)
{
    char *names[PROBED_MAX];
    Native__Probe probe = NATIVE__PROBE__INIT;
    forwarder->has_too_many = false;
    forwarder->probed_count = 0;
    move_taken(forwarder);
    host_visit_destinations(forwarder->host, false, note_destination, forwarder);
    sweep(forwarder);
    probe.queues = names;
    probe.n_queues = list_names(forwarder, KIND_QUEUE, probe.queues);
    probe.topics = names + probe.n_queues;
    probe.n_topics = list_names(forwarder, KIND_TOPIC, probe.topics);
    frame_append(client_output(forwarder->client), NATIVE__TYPE__PROBE, &probe, NULL);
    forwarder->is_probing = true;
}

void upstreams_close(struct forwarder *forwarder)
{
    free(forwarder->taken);
    forwarder->taken = NULL;
    forwarder->taken_count = forwarder->taken_capacity = 0;
    forwarder->is_probing = false;
    sweep(forwarder);
}
