/* Finding the queues that a message is for. */
#include "broker/core/routing/internal.h"

#include "broker/model/conventions.h"
#include "common/text.h"

#define COMPOSITE_BYTES_MAX (64 * MIB) /* each part is journalled with the payload */

enum {
    SELECTOR_SHARES = 16, /* of one try; the next must pass all the subscribers again, which is less */
    /* For all keys of one message. One key needs fewer, because it tries no word or binding twice. */
    PATTERN_TRIES_MAX = 2 * PATTERN_WORDS_MAX,
};

static bool is_over_its_work(const struct routing *routing)
{
    return routing->router->base->work >= routing->work_end;
}

static void note_if_full(struct routing *routing, struct queue *queue)
{
    if (queue_is_full(queue) && (routing->full == NULL || queue->settings.stored.overflow == OVERFLOW_REFUSE))
        routing->full = queue;
}

/* A subscription that is not durable has only one connection, also when a new master does not know it yet. */
static bool is_local(const struct send *send, const struct queue *queue)
{
    const struct subscription *subscription = queue->subscription;
    return send->client_id != NULL && strcmp(subscription->client_id, send->client_id) == 0 &&
           (send->connection == 0 || send->connection == subscription->connection ||
            queue->kind == RECORD__KIND__SUBSCRIPTION);
}

static struct message_properties *properties_of(struct routing *routing)
{
    if (!routing->has_properties) {
        routing->subject = (struct delivery){.envelope = &routing->send->envelope};
        properties_begin(&routing->properties, &routing->router->base->matcher, &routing->subject,
                         routing->send->payload);
    }
    routing->has_properties = true;
    return &routing->properties;
}

static int compare_with_verdict(const void *queue, const void *verdict)
{
    return compare_ids(queue, &(uint64_t){*(const uint64_t *)verdict / 2});
}

static OUT_OF_LINE bool selects(struct routing *routing, const struct queue *queue)
{
    struct router *router = routing->router;
    struct verdicts *verdicts = routing->send->verdicts;
    struct selector_key key = selector_key(queue->subscription->selector);
    /* Only for the first name, since selectors of many names must each be counted, and give way. */
    if (key.name != NULL &&
        (properties_of(routing)->print == 0 || prints_share_name(routing->properties.print, key.print)) &&
        properties_rule_out(&routing->properties, key))
        return false;
    const uint64_t *earlier =
        verdicts != NULL && verdicts->sorted > 0
            ? bsearch(&queue->id, verdicts->at, verdicts->sorted, sizeof *earlier, compare_with_verdict)
            : NULL;
    if (earlier != NULL)
        return *earlier % 2 != 0;
    if (is_over_its_work(routing) ||
        (verdicts != NULL && routing->selector_work >= SELECTOR_SHARES * router->base->work_share)) {
        routing->is_unfinished = true;
        return false;
    }
    uint64_t before = router->base->work;
    bool matches = properties_matches(properties_of(routing), queue->subscription->selector);
    routing->selector_work += router->base->work - before;
    if (verdicts != NULL) {
        GROW(verdicts->at, verdicts->capacity, verdicts->count + 1);
        verdicts->at[verdicts->count++] = 2 * queue->id + matches;
    }
    return matches;
}

static bool wants(struct routing *routing, const struct queue *queue)
{
    const struct send *send = routing->send;
    const struct subscription *subscription = queue->subscription;
    if (send->only_for != NULL && send->only_for->subscription != queue)
        return false;
    if (subscription == NULL)
        return true;
    if (subscription->no_local && is_local(send, queue))
        return false;
    return subscription->selector == NULL || selects(routing, queue);
}

/* Whether the message has died in this queue, and no consumer has rejected it since. */
static bool closes_circle(const Record__Note *past, const struct queue *queue)
{
    for (size_t i = 0; i < past->n_deaths && past->deaths[i]->death != DEATH_REJECTED; i++)
        if (queue->subscription == NULL && strcmp(past->deaths[i]->queue, queue->name) == 0)
            return true;
    return false;
}

static bool turns_away(const struct routing *routing, const struct queue *queue)
{
    const struct send *send = routing->send;
    return queue->settings.waiting.overflow != OVERFLOW_DROP_OLDEST &&
           queue_would_overflow(queue, 1, send->payload.size - send->envelope.properties_size);
}

static void add_target(struct routing *routing, struct queue *queue)
{
    struct router *router = routing->router;
    router->base->work++;
    if (queue == NULL || queue->routing == router->routing)
        return;
    queue->routing = router->routing;
    if (!wants(routing, queue) || closes_circle(routing->past, queue))
        return;
    if (turns_away(routing, queue)) {
        routing->is_turned_away = true;
        if (queue->settings.waiting.overflow != OVERFLOW_TURN_AWAY_AND_DEAD_LETTER ||
            routing->send->transaction != NULL) {
            routing->refuser = queue;
            return;
        }
    }
    ids_add(&router->targets, queue->id);
    routing->needs_time |= queue->settings.message_ttl_ms != UNSET;
    note_if_full(routing, queue);
    routing->lag = MAXIMUM(routing->lag, queue_lag(router->queues, queue));
    routing->has_ttl_policy |= queue->settings.max_ttl_ms != 0;
}

/* A walk through exchanges. Each is visited once, so they may form circles. */
struct walk {
    struct routing *routing;
    const struct route *route;
    struct exchange *pending;
    bool has_matched; /* at the exchange at hand */
};

static void add_exchange(struct walk *walk, struct exchange *exchange)
{
    if (exchange == NULL || exchange->routing == walk->routing->router->routing)
        return;
    exchange->routing = walk->routing->router->routing;
    exchange->next_pending = walk->pending;
    walk->pending = exchange;
}

static void follow(void *arg, const struct binding *binding)
{
    struct walk *walk = arg;
    walk->has_matched = true;
    add_target(walk->routing, binding->queue);
    add_exchange(walk, binding->next);
}

static void follow_pattern(void *walk, const struct pattern *pattern)
{
    follow(walk, pattern->owner);
}

static void add_subscriber(void *arg, const struct pattern *pattern)
{
    struct walk *walk = arg;
    walk->has_matched = true;
    add_target(walk->routing, pattern->owner);
}

static void follow_keys(struct walk *walk, const struct exchange *exchange)
{
    struct router *router = walk->routing->router;
    for (size_t i = 0; i < walk->route->key_count; i++) {
        struct destination topic = {KIND_TOPIC, "", walk->route->keys[i]};
        pattern_tree_match_key(&router->queues->routes, exchange->id, topic.name,
                               exchange->settings.type == EXCHANGE_TOPIC, follow_pattern, walk);
        if (exchange == router->exchanges->topic_exchange &&
            text_is_printable(topic.name, DESTINATION_NAME_MAX))
            pattern_tree_match(&router->queues->routes, topic, add_subscriber, walk);
    }
}

static OUT_OF_LINE void visit_exchange(struct walk *walk, struct exchange *exchange)
{
    walk->has_matched = false;
    switch (exchange->settings.type) {
    case EXCHANGE_FANOUT:
        for (struct list *node = exchange->bindings.next;
             node != &exchange->bindings && !is_over_its_work(walk->routing); node = node->next)
            follow(walk, CONTAINER_OF(node, struct binding, in_source));
        break;
    case EXCHANGE_HEADERS:
        header_index_match(&exchange->header_index, properties_of(walk->routing), walk->routing->work_end,
                           follow, walk);
        break;
    default:
        follow_keys(walk, exchange);
    }
}

/* The exchange without a name leads to the queues that the keys name. */
static void enter(struct walk *walk, struct destination address)
{
    struct router *router = walk->routing->router;
    if (address.name[0] != '\0')
        add_exchange(walk, exchange_at(router->exchanges, address));
    for (size_t i = 0; address.name[0] == '\0' && i < walk->route->key_count; i++)
        add_target(walk->routing, destination_find(router->queues, destination_beside(address, KIND_QUEUE,
                                                                                      walk->route->keys[i])));
}

static void walk_exchanges(struct routing *routing, const struct route *route)
{
    struct walk walk = {.routing = routing, .route = route};
    enter(&walk, route->exchange);
    while (walk.pending != NULL && !is_over_its_work(routing)) {
        struct exchange *exchange = walk.pending;
        walk.pending = exchange->next_pending;
        visit_exchange(&walk, exchange);
        if (!walk.has_matched && exchange->settings.alternate != NULL)
            enter(&walk, destination_beside(exchange->address, KIND_EXCHANGE, exchange->settings.alternate));
    }
}

static void route_to_topic(struct routing *routing, struct destination topic)
{
    const struct exchange *exchange = routing->router->exchanges->topic_exchange;
    if (exchange != NULL && !list_is_empty(&exchange->bindings) && topic.kind == KIND_TOPIC &&
        !routing->send->is_notice)
        walk_exchanges(routing, &(struct route){exchange->address, &topic.name, 1});
    else
        pattern_tree_match(&routing->router->queues->routes, topic, add_subscriber,
                           &(struct walk){.routing = routing});
}

static void route_to_schedule(struct router *router)
{
    ids_add(&router->targets, queue_need(router->queues, RECORD__KIND__SCHEDULE, "", SCHEDULE_NAME)->id);
}

static int route_part(struct routing *routing, size_t index, struct error *err)
{
    struct router *router = routing->router;
    struct destination part = routing->parts.at[index];
    struct queue *queue = NULL;
    int rc = routing->send->is_notice && part.kind == KIND_TOPIC
                 ? name_check(part, false, err)
                 : destination_open(router->queues, part, &queue, err);
    if (rc != 0)
        return rc;
    routing->max_ttl_ms[index] = queue != NULL
                                     ? queue->settings.max_ttl_ms
                                     : policy_of(&router->base->env.policies, part).queue.max_ttl_ms;
    if (queue != NULL)
        note_if_full(routing, queue);
    router->routing++;
    if (routing->schedule != NULL)
        route_to_schedule(router);
    else if (kind_is_topic(part.kind))
        route_to_topic(routing, part);
    else
        add_target(routing, queue);
    routing->ends[index] = router->targets.count;
    return 0;
}

static void route_by_exchange(struct routing *routing, const struct route *route)
{
    struct router *router = routing->router;
    routing->parts.count = 1;
    routing->parts.at[0] = (struct destination){KIND_TOPIC, "", route->keys[0]};
    routing->max_ttl_ms[0] = 0;
    router->routing++;
    if (routing->schedule != NULL)
        route_to_schedule(router);
    else
        walk_exchanges(routing, route);
    routing->ends[0] = router->targets.count;
}

/* Only the master can give a message its offset, and it needs the payload for that. So one that is staged
 * becomes a rerouted message at the commit. */
static OUT_OF_LINE int route_to_stream(struct routing *routing, struct error *err)
{
    struct router *router = routing->router;
    const struct send *send = routing->send;
    struct stream *stream;
    if (send->envelope.expires_ms != 0)
        return error_set(err, ERR_INVALID, "a stream keeps its messages by age, and none has a time to live");
    int rc = stream_open(&stream, router->streams, send->destination.name, send->partition, err);
    if (rc != 0)
        return rc;
    routing->parts.count = 1;
    routing->parts.at[0] = send->destination;
    routing->max_ttl_ms[0] = 0;
    if (routing->schedule != NULL) {
        route_to_schedule(router);
    } else if (send->transaction != NULL) {
        routing->schedule = &routing->schedule_space;
        record__schedule__init(routing->schedule);
        ids_add(&router->targets,
                queue_need(router->queues, RECORD__KIND__REROUTING, "", REROUTING_NAME)->id);
    } else {
        routing->stream = stream;
    }
    routing->ends[0] = router->targets.count;
    return 0;
}

/* A delay below zero is none: a message that has waited is delivered with one, and may be sent on so. A dead
 * letter has no sender to refuse. */
static int read_exchange_delay(struct routing *routing, struct schedule *schedule, struct error *err)
{
    const struct send *send = routing->send;
    const struct exchange *exchange = send->route != NULL && send->route->exchange.name[0] != '\0'
                                          ? exchange_at(routing->router->exchanges, send->route->exchange)
                                          : NULL;
    if (exchange == NULL || !exchange->settings.is_delayed || routing->past->occurrence > 0)
        return 0;
    int64_t delay_ms = 0;
    bool is_number = value_round_up(properties_look_up(properties_of(routing), DELAY_PROPERTY), &delay_ms);
    schedule->delay_ms = MAXIMUM(schedule->delay_ms, (uint64_t)MAXIMUM(delay_ms, 0));
    return is_number || routing->past->death != DEATH_NONE
               ? 0
               : error_set(err, ERR_INVALID,
                           "the header " DELAY_PROPERTY " must be a number of milliseconds");
}

static int find_targets(struct routing *routing, struct error *err)
{
    const struct send *send = routing->send;
    struct schedule schedule = send->schedule;
    int rc = read_exchange_delay(routing, &schedule, err);
    bool is_later = schedule.delay_ms != 0 || schedule.repeats != 0 ||
                    (schedule.cron != NULL && schedule.cron[0] != '\0');
    routing->schedule = is_later ? &routing->schedule_space : NULL;
    routing->router->targets.count = 0;
    routing->stream = NULL;
    routing->full = NULL;
    routing->lag = 0;
    routing->refuser = NULL;
    routing->is_turned_away = false;
    routing->needs_time = false;
    routing->has_ttl_policy = false;
    if (rc == 0 && routing->schedule != NULL)
        rc = schedule_encode(send, &schedule, base_wall_ms(routing->router->base), routing->schedule, err);
    if (rc == 0 && send->route != NULL)
        route_by_exchange(routing, send->route);
    if (rc != 0 || send->route != NULL)
        return rc;
    if (send->destination.kind == KIND_STREAM)
        return route_to_stream(routing, err);
    rc = name_split(&routing->parts, send->destination, err);
    if (rc == 0 && (routing->parts.count - 1) * send->payload.size > COMPOSITE_BYTES_MAX)
        return error_set(err, ERR_LIMIT, "the further copies for a composite destination may take %d MiB",
                         (int)(COMPOSITE_BYTES_MAX / MIB));
    for (size_t i = 0; rc == 0 && i < routing->parts.count; i++)
        rc = route_part(routing, i, err);
    return rc;
}

int routing_run(struct routing *routing, struct router *router, const struct send *send,
                const Record__Note *past, struct error *err)
{
    struct pattern_tree *routes = &router->queues->routes;
    uint64_t tries = routes->tries;
    uint64_t work_max = send->work_max;
    struct verdicts *verdicts = send->verdicts;
    if (verdicts != NULL && verdicts->sorted < verdicts->count) {
        qsort(verdicts->at, verdicts->count, sizeof *verdicts->at, compare_ids);
        verdicts->sorted = verdicts->count;
    }
    routing->router = router;
    routing->send = send;
    routing->past = past;
    routing->has_properties = false;
    routing->is_unfinished = false;
    routing->selector_work = 0;
    routing->work_end = work_max != 0 ? router->base->work + work_max : UINT64_MAX;
    routes->tries_end = tries + (work_max != 0 ? work_max : PATTERN_TRIES_MAX);
    int rc = find_targets(routing, err);
    if (routing->has_properties)
        properties_end(&routing->properties);
    bool is_cut_short = routes->tries > routes->tries_end || is_over_its_work(routing);
    routes->tries_end = 0;
    router->base->work += routes->tries - tries;
    if (rc == 0 && is_cut_short && work_max == 0)
        return error_set(err, ERR_LIMIT,
                         "matching the message's keys with the wildcard patterns takes over %d steps",
                         PATTERN_TRIES_MAX);
    return rc == 0 && (is_cut_short || routing->is_unfinished)
               ? error_set(err, ERR_UNFINISHED, "routing the message takes long")
               : rc;
}

static void note_holding(bool *holds, struct queue *queue)
{
    if (queue != NULL && queue_is_full(queue) && queue->settings.stored.overflow == OVERFLOW_HOLD)
        *holds = queue->is_room_awaited = true;
}

static void note_holding_subscriber(void *holds, const struct pattern *pattern)
{
    note_holding(holds, pattern->owner);
}

bool destination_is_full(struct router *router, struct destination destination)
{
    bool holds = false;
    struct parts parts;
    if (name_split(&parts, destination, ERROR_IGNORED) != 0)
        return false;
    for (size_t i = 0; i < parts.count; i++) {
        if (!kind_is_topic(parts.at[i].kind))
            note_holding(&holds, destination_find(router->queues, parts.at[i]));
        else if (name_check(parts.at[i], false, ERROR_IGNORED) == 0)
            pattern_tree_match(&router->queues->routes, parts.at[i], note_holding_subscriber, &holds);
    }
    return holds;
}
