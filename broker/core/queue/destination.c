/* Queues and topics by name: creating, deleting and listing them, and their policies. */
#include "broker/core/queue/internal.h"

static bool is_destination(const struct queue *queue)
{
    return (unsigned)queue->kind < KINDS;
}

struct destination queue_destination(const struct queue *queue)
{
    enum destination_kind kind = queue->subscription != NULL ? queue->subscription->kind
                                 : is_destination(queue)     ? (enum destination_kind)queue->kind
                                                             : KIND_QUEUE;
    return (struct destination){kind, queue->vhost, queue->name};
}

struct queue *destination_find(struct queues *queues, struct destination destination)
{
    return queue_find_by_name(queues, (Record__Kind)destination.kind, destination.vhost, destination.name);
}

struct queue *queue_need(struct queues *queues, Record__Kind kind, const char *vhost, const char *name)
{
    Record__Queue record = RECORD__QUEUE__INIT;
    record.kind = kind;
    record.vhost = (char *)vhost;
    record.name = (char *)name;
    struct queue *queue = queue_find_by_name(queues, kind, vhost, name);
    return queue != NULL ? queue : queue_create(queues, &record);
}

int queues_check_count(const struct queues *queues, struct error *err)
{
    if (HASH_CNT(by_id, queues->by_id) - queues->topic_count >= QUEUES_MAX)
        return error_set(err, ERR_LIMIT, "the broker has %d queues and subscriptions, which is the limit",
                         QUEUES_MAX);
    return 0;
}

static int create(struct queues *queues, struct destination destination, struct queue **queue,
                  struct error *err)
{
    int rc = name_check(destination, false, err);
    if (rc == 0 && destination.kind == KIND_QUEUE && strcmp(destination.name, SCHEDULE_NAME) == 0)
        return error_set(err, ERR_INVALID, "%s holds the messages that are sent with a delay, and no others",
                         SCHEDULE_NAME);
    if (rc == 0 && destination.kind != KIND_TOPIC)
        rc = queues_check_count(queues, err);
    if (rc == 0 && (destination.kind != KIND_TOPIC || queues->topic_count < TOPICS_MAX))
        *queue = queue_need(queues, (Record__Kind)destination.kind, destination.vhost, destination.name);
    return rc;
}

int destination_report_missing(struct destination destination, struct error *err)
{
    int rc = name_check(destination, false, err);
    return rc != 0 ? rc
                   : error_set(err, ERR_NOT_FOUND, "the %s %s does not exist", kind_text(destination.kind),
                               destination.name);
}

int destination_open(struct queues *queues, struct destination destination, struct queue **queue,
                     struct error *err)
{
    *queue = destination_find(queues, destination);
    if (*queue != NULL) {
        if (!kind_is_temporary(destination.kind) && (*queue)->declared == NULL)
            (*queue)->idle_ms = 0;
        return 0;
    }
    return kind_is_temporary(destination.kind) ? destination_report_missing(destination, err)
                                               : create(queues, destination, queue, err);
}

int destination_create(struct queues *queues, const struct user *user, struct destination destination,
                       struct error *err)
{
    struct queue *queue = destination_find(queues, destination);
    int rc = user_check(user, RIGHT_ANY, destination, err);
    if (rc == 0 && queue == NULL)
        rc = create(queues, destination, &queue, err);
    if (rc != 0 || queue == NULL || !kind_is_temporary(destination.kind))
        return rc;
    if (queue->is_claimed)
        return error_set(err, ERR_IN_USE, "the %s %s belongs to a connection already",
                         kind_text(destination.kind), destination.name);
    if (queue->claimant != 0 && !user_may_act_for(user, queue->claimant))
        return destination_check_part(queues, user, RIGHT_ADMIN, destination, err);
    queue->is_claimed = true;
    queue->claimant = user != NULL ? user->mark : 0;
    return 0;
}

void destination_abandon(struct queues *queues, struct destination destination)
{
    struct queue *queue = destination_find(queues, destination);
    if (queue != NULL) {
        queue->is_claimed = false;
        queue->idle_ms = 0;
    }
}

static void visit_if_shown(const struct queue *queue, destination_fn *visit, void *arg)
{
    if (is_destination(queue) && queue_is_listed(queue) && !queue->is_deleted)
        visit(arg, queue_destination(queue));
}

void destinations_visit(struct queues *queues, destination_fn *visit, void *arg)
{
    for (const struct queue *queue = queues->by_id; queue != NULL; queue = queue->by_id.next)
        visit_if_shown(queue, visit, arg);
}

void destinations_visit_temporary(struct queues *queues, destination_fn *visit, void *arg)
{
    LIST_FOR_ITEMS (struct queue, each, &queues->temporaries, in_temporaries)
        visit_if_shown(each, visit, arg);
}

bool topic_has_subscribers(struct queues *queues, const char *name)
{
    bool is_found = false;
    if (strlen(name) <= DESTINATION_NAME_MAX)
        pattern_tree_match(&queues->routes, (struct destination){KIND_TOPIC, "", name}, pattern_note_found,
                           &is_found);
    return is_found;
}

/* A subscription to several topics follows the first. */
void queue_resolve_settings(const struct queues *queues, struct queue *queue)
{
    struct parts parts;
    size_t first = 0;
    parts.count = 1;
    parts.at[0] = queue_destination(queue);
    if (queue->subscription != NULL)
        name_split(&parts, queue_destination(queue), ERROR_IGNORED);
    while (first + 1 < parts.count && !kind_is_topic(parts.at[first].kind))
        first++;
    queue->settings = is_destination(queue) || queue->subscription != NULL
                          ? settings_resolve(&queues->base->env.policies, parts.at[first], queue->declared)
                          : QUEUE_SETTINGS_UNSET;
}

void destination_announce(struct queues *queues, struct queue *queue)
{
    if (!is_destination(queue) || !queue_is_listed(queue))
        return;
    if (queue_is_in_catalog(queue))
        base_announce(queues->base, (struct listing){queue_destination(queue), 0}, !queue->is_deleted);
    if (!queue->is_deleted)
        queues->events.on_create(queues->events.arg, queue);
    if (queues->base->observer == NULL)
        return;
    uint8_t head[] = {(uint8_t)queue->kind, !queue->is_deleted};
    buffer_append(&queues->news, head, sizeof head);
    buffer_append(&queues->news, queue->name, strlen(queue->name) + 1);
}

void destinations_report(struct queues *queues)
{
    const struct base *base = queues->base;
    struct buffer events = queues->news;
    queues->news = (struct buffer){0};
    for (size_t at = 0; at < events.size && base->observer != NULL;) {
        struct destination destination = {events.data[at], "", (const char *)events.data + at + 2};
        base->observer->on_destination(base->observer->arg, destination, events.data[at + 1]);
        at += 2 + strlen(destination.name) + 1;
    }
    buffer_release(&events);
}
