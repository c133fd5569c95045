/* The local destinations that a bridge is for: what the far side wants of each, and the consumers of the
 * queues. */
#include "broker/bridge/forwarder.h"
#include "broker/core/dispatch/dispatch.h"
#include "broker/core/transaction/transaction.h"
#include "broker/model/names.h"
#include "broker/session/destinations.h"

enum {
    CATCH_MAX = 256,       /* of one queue at once */
    PRIORITY_LAST = -1000, /* a local consumer with room comes first */
};

enum taking {
    TAKING_NOTHING,
    TAKING_ONWARD, /* what has not been at the far side, and may make another hop */
    TAKING_ALL,
};

struct intake {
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

static struct destination destination_of(const struct intake *intake)
{
    return (struct destination){(enum destination_kind)intake->key[0], "", intake->key + 1};
}

static struct intake *find(struct forwarder *forwarder, struct destination destination)
{
    char key[1 + DESTINATION_NAME_MAX + 1] = {(char)destination.kind};
    struct intake *intake;
    text_copy(key + 1, sizeof key - 1, destination.name);
    size_t size = 1 + strlen(key + 1);
    TABLE_FIND(by_key, forwarder->intakes, key, size, intake);
    return intake;
}

bool topic_may_be_wanted(struct forwarder *forwarder, const char *name)
{
    const struct intake *intake = find(forwarder, (struct destination){KIND_TOPIC, "", name});
    return intake == NULL || intake->level != NATIVE__DEMAND__LEVEL__UNWANTED;
}

static uint64_t count_taken(const struct forwarder *forwarder)
{
    return consumer_backlog(forwarder->outboxes[OUTBOX_QUEUES].base.consumer) + forwarder->catch_count;
}

static bool deliver(void *arg, const struct delivery *delivery)
{
    struct intake *intake = arg;
    struct forwarder *forwarder = intake->forwarder;
    GROW(forwarder->catches, forwarder->catch_capacity, forwarder->catch_count + 1);
    forwarder->catches[forwarder->catch_count++] = (struct caught){intake->base.consumer, delivery->sequence};
    loop_defer(forwarder->host->loop, &forwarder->advance);
    if (count_taken(forwarder) < OUTBOX_WINDOW && !forwarder->host->is_draining)
        return true;
    list_append(&forwarder->paused, &intake->paused);
    return false;
}

static void move_catches(struct forwarder *forwarder)
{
    for (const struct caught *each = forwarder->catches; each < forwarder->catches + forwarder->catch_count;
         each++)
        if (consumer_holds(each->consumer, each->entry))
            consumer_pass_to(each->consumer, each->entry, forwarder->outboxes[OUTBOX_QUEUES].base.consumer);
    forwarder->catch_count = 0;
}

void intakes_advance(struct forwarder *forwarder)
{
    if (forwarder->catch_count > 0)
        move_catches(forwarder);
    if (list_is_empty(&forwarder->paused) || count_taken(forwarder) > OUTBOX_WINDOW / 2 ||
        forwarder->host->is_draining)
        return;
    for (struct list *node; (node = list_pop(&forwarder->paused)) != NULL;)
        session_consumer_want(&CONTAINER_OF(node, struct intake, paused)->base, true);
}

/* No catch of its may be left. */
static void stop_taking(struct intake *intake)
{
    session_consumer_close(&intake->base, ENDING_BLAMELESS);
    list_remove(&intake->paused);
    intake->taking = TAKING_NOTHING;
    intake->is_cancelled = false;
}

static void on_cancel(void *arg)
{
    ((struct intake *)arg)->is_cancelled = true;
}

static int start_taking(struct intake *intake, enum taking taking, struct error *err)
{
    static const struct consumer_ops ops = {.deliver = deliver};
    struct forwarder *forwarder = intake->forwarder;
    char longest[TRAIL_SITES_MAX * TRAIL_SITE_SIZE + 1] = "";
    char selector[sizeof longest + 128];
    memset(longest, '_', forwarder->settings->max_hops * TRAIL_SITE_SIZE);
    snprintf(selector, sizeof selector,
             TRAIL_PROPERTY " NOT LIKE '%%%s%%' AND " TRAIL_PROPERTY " NOT LIKE '%s%%'", forwarder->far_site,
             longest);
    struct consumer_spec spec = {
        .destination = (struct destination){KIND_QUEUE, "", destination_of(intake).name},
        .is_literal = true,
        .selector = taking == TAKING_ONWARD ? selector : NULL,
        .prefetch = {CATCH_MAX},
        .priority = PRIORITY_LAST,
        .label = forwarder->label,
        .is_passing = true,
        .on_cancel = on_cancel,
        .ops = &ops,
        .arg = intake,
    };
    int rc = session_consume(&intake->base, &forwarder->session, spec, err);
    if (rc != 0)
        return rc;
    intake->taking = taking;
    list_append(&forwarder->paused, &intake->paused);
    return 0;
}

/* A message may go back only from a group without consumers to one with them, where it then stays. */
static enum taking choose_taking(const struct intake *intake)
{
    const struct forwarder *forwarder = intake->forwarder;
    struct destination destination = destination_of(intake);
    struct queue_facts facts;
    if (destination.kind != KIND_QUEUE || intake->level == NATIVE__DEMAND__LEVEL__FORBIDDEN ||
        !session_inspect_queue(&forwarder->session, (struct destination){KIND_QUEUE, "", destination.name},
                               &facts) ||
        facts.owner != NULL)
        return TAKING_NOTHING;
    if (!forwarder->settings->on_demand)
        return TAKING_ONWARD;
    return intake->level != NATIVE__DEMAND__LEVEL__WANTED ? TAKING_NOTHING
           : facts.consumers > 0                          ? TAKING_ONWARD
                                                          : TAKING_ALL;
}

int intakes_follow(struct forwarder *forwarder, const Native__Demand *demand, struct error *trouble)
{
    if (!forwarder->is_probing || demand->n_levels != forwarder->probed_count)
        return error_set(trouble, ERR_INVALID, "its Demand fits no Probe");
    forwarder->is_probing = false;
    trouble->text[0] = '\0';
    move_catches(forwarder);
    for (size_t i = 0; i < demand->n_levels; i++) {
        struct intake *intake = forwarder->probed[i];
        struct destination destination = destination_of(intake);
        struct error ignored;
        intake->level = demand->levels[i];
        enum taking taking = choose_taking(intake);
        if (taking != intake->taking || intake->is_cancelled)
            stop_taking(intake);
        if (taking != intake->taking)
            start_taking(intake, taking, trouble);
        if (intake->level == NATIVE__DEMAND__LEVEL__FORBIDDEN &&
            name_check(destination, false, &ignored) != 0)
            error_format(trouble, "the queue %s stays: only AMQP clients can use such a name",
                         destination.name);
        else if (intake->level == NATIVE__DEMAND__LEVEL__FORBIDDEN)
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
    struct intake *intake = find(forwarder, destination);
    if (intake == NULL && HASH_CNT(by_key, forwarder->intakes) == PROBED_MAX) {
        forwarder->has_too_many = true;
        return;
    }
    if (intake == NULL) {
        size_t size = 1 + strlen(destination.name);
        intake = memory_zeroed(sizeof *intake + size + 1);
        intake->forwarder = forwarder;
        intake->level = NATIVE__DEMAND__LEVEL__WANTED; /* until the answer, so that a topic loses nothing */
        intake->key[0] = (char)destination.kind;
        memcpy(intake->key + 1, destination.name, size);
        TABLE_ADD(by_key, forwarder->intakes, intake->key, size, intake);
    }
    intake->exists = true;
}

/* Removes those that have not been seen since the last time. */
static void sweep(struct forwarder *forwarder)
{
    struct intake *each;
    struct intake *next;
    HASH_ITER (by_key, forwarder->intakes, each, next) {
        if (each->exists) {
            each->exists = false;
            continue;
        }
        stop_taking(each);
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it imagines an item before the first of a table. */
        HASH_DELETE(by_key, forwarder->intakes, each);
        free(each);
    }
}

static size_t list_names(struct forwarder *forwarder, enum destination_kind kind, char **names)
{
    size_t count = 0;
    for (struct intake *each = forwarder->intakes; each != NULL; each = each->by_key.next) {
        if (destination_of(each).kind != kind)
            continue;
        names[count++] = each->key + 1;
        forwarder->probed[forwarder->probed_count++] = each;
    }
    return count;
}

void intakes_probe(struct forwarder *forwarder)
{
    char *names[PROBED_MAX];
    Native__Probe probe = NATIVE__PROBE__INIT;
    forwarder->has_too_many = false;
    forwarder->probed_count = 0;
    move_catches(forwarder);
    host_visit_destinations(forwarder->host, false, note_destination, forwarder);
    sweep(forwarder);
    probe.queues = names;
    probe.n_queues = list_names(forwarder, KIND_QUEUE, probe.queues);
    probe.topics = names + probe.n_queues;
    probe.n_topics = list_names(forwarder, KIND_TOPIC, probe.topics);
    frame_append(client_output(forwarder->client), NATIVE__TYPE__PROBE, &probe, NULL);
    forwarder->is_probing = true;
}

void intakes_close(struct forwarder *forwarder)
{
    free(forwarder->catches);
    forwarder->catches = NULL;
    forwarder->catch_count = forwarder->catch_capacity = 0;
    forwarder->is_probing = false;
    sweep(forwarder);
}
