/* Queues and topics by name: creating, deleting and listing them, and their policies. */
#include "broker/core/stream_internal.h"

static bool is_destination(const struct queue *queue)
{
    return (unsigned)queue->kind < KINDS;
}

static bool is_schedule(struct destination destination)
{
    return destination.kind == KIND_QUEUE && strcmp(destination.name, SCHEDULE_NAME) == 0;
}

struct destination queue_destination(const struct queue *queue)
{
    enum destination_kind kind = queue->subscription != NULL ? queue->subscription->kind
                                 : is_destination(queue)     ? (enum destination_kind)queue->kind
                                                             : KIND_QUEUE;
    return (struct destination){kind, queue->vhost, queue->name};
}

struct queue *destination_find(struct core *core, struct destination destination)
{
    return queue_find_by_name(core, (Record__Kind)destination.kind, destination.vhost, destination.name);
}

struct queue *queue_need(struct core *core, Record__Kind kind, const char *vhost, const char *name)
{
    Record__Queue record = RECORD__QUEUE__INIT;
    record.kind = kind;
    record.vhost = (char *)vhost;
    record.name = (char *)name;
    struct queue *queue = queue_find_by_name(core, kind, vhost, name);
    return queue != NULL ? queue : queue_create(core, &record);
}

int core_check_queue_count(const struct core *core, struct error *err)
{
    if (HASH_CNT(by_id, core->queues) - core->topic_count >= QUEUES_MAX)
        return error_set(err, ERR_LIMIT, "the broker has %d queues and subscriptions, which is the limit",
                         QUEUES_MAX);
    return 0;
}

static int create(struct core *core, struct destination destination, struct queue **queue, struct error *err)
{
    int rc = name_check(destination, false, err);
    if (rc == 0 && is_schedule(destination))
        return error_set(err, ERR_INVALID, "%s holds the messages that are sent with a delay, and no others",
                         SCHEDULE_NAME);
    if (rc == 0 && destination.kind != KIND_TOPIC)
        rc = core_check_queue_count(core, err);
    if (rc == 0 && (destination.kind != KIND_TOPIC || core->topic_count < TOPICS_MAX))
        *queue = queue_need(core, (Record__Kind)destination.kind, destination.vhost, destination.name);
    return rc;
}

static int report_missing(struct destination destination, struct error *err)
{
    int rc = name_check(destination, false, err);
    return rc != 0 ? rc
                   : error_set(err, ERR_NOT_FOUND, "the %s %s does not exist", kind_text(destination.kind),
                               destination.name);
}

int destination_open(struct core *core, struct destination destination, struct queue **queue,
                     struct error *err)
{
    *queue = destination_find(core, destination);
    if (*queue != NULL) {
        if (!kind_is_temporary(destination.kind) && (*queue)->declared == NULL)
            (*queue)->idle_ms = 0;
        return 0;
    }
    return kind_is_temporary(destination.kind) ? report_missing(destination, err)
                                               : create(core, destination, queue, err);
}

int destination_create(struct core *core, const struct user *user, struct destination destination,
                       struct error *err)
{
    struct queue *queue = destination_find(core, destination);
    int rc = user_check(user, RIGHT_ANY, destination, err);
    if (rc == 0 && queue == NULL)
        rc = create(core, destination, &queue, err);
    if (rc != 0 || queue == NULL || !kind_is_temporary(destination.kind))
        return rc;
    if (queue->is_claimed)
        return error_set(err, ERR_IN_USE, "the %s %s belongs to a connection already",
                         kind_text(destination.kind), destination.name);
    if (queue->claimant != 0 && !user_may_act_for(user, queue->claimant))
        return destination_check_part(core, user, RIGHT_ADMIN, destination, err);
    queue->is_claimed = true;
    queue->claimant = user != NULL ? user->mark : 0;
    return 0;
}

void destination_abandon(struct core *core, struct destination destination)
{
    struct queue *queue = destination_find(core, destination);
    if (queue != NULL) {
        queue->is_claimed = false;
        queue->idle_ms = 0;
    }
}

static void note_subscriber(void *is_in_use, const struct pattern *pattern)
{
    const struct queue *queue = pattern->owner;
    *(bool *)is_in_use |=
        pattern->is_exact && queue->subscription != NULL &&
        (queue->kind == RECORD__KIND__DURABLE_SUBSCRIPTION || !list_is_empty(&queue->attachments));
}

int destination_delete(struct core *core, const struct user *user, struct destination destination,
                       struct error *err)
{
    struct queue *queue = destination_find(core, destination);
    int rc = destination_check_part(core, user, RIGHT_ADMIN, destination, err);
    if (rc != 0 || queue == NULL)
        return rc != 0 ? rc : report_missing(destination, err);
    bool is_in_use = queue_is_exclusive(queue);
    pattern_tree_match(&core->routes, destination, note_subscriber, &is_in_use);
    LIST_FOR_EACH (node, &queue->attachments) {
        const struct attachment *attachment = CONTAINER_OF(node, struct attachment, in_queue);
        is_in_use |= !attachment->is_by_pattern && !attachment->consumer->is_passing;
    }
    if (is_in_use)
        return error_set(err, ERR_IN_USE, "the %s %s still has a consumer or a durable subscription",
                         kind_text(destination.kind), destination.name);
    queue_delete(core, queue);
    return 0;
}

void destination_delete_own(struct core *core, struct destination temporary)
{
    struct queue *queue = destination_find(core, temporary);
    ASSERT(kind_is_temporary(temporary.kind));
    if (queue != NULL)
        queue_delete(core, queue);
}

static void visit_if_shown(const struct queue *queue, destination_fn *visit, void *arg)
{
    if (is_destination(queue) && queue_is_listed(queue) && !queue->is_deleted)
        visit(arg, queue_destination(queue));
}

void destinations_visit(struct core *core, destination_fn *visit, void *arg)
{
    for (const struct queue *queue = core->queues; queue != NULL; queue = queue->by_id.next)
        visit_if_shown(queue, visit, arg);
}

void destinations_visit_temporary(struct core *core, destination_fn *visit, void *arg)
{
    LIST_FOR_EACH (node, &core->temporaries)
        visit_if_shown(CONTAINER_OF(node, struct queue, in_temporaries), visit, arg);
}

static void note_any(void *is_found, const struct pattern *pattern)
{
    (void)pattern;
    *(bool *)is_found = true;
}

bool topic_has_subscribers(struct core *core, const char *name)
{
    bool is_found = false;
    if (strlen(name) <= DESTINATION_NAME_MAX)
        pattern_tree_match(&core->routes, (struct destination){KIND_TOPIC, "", name}, note_any, &is_found);
    return is_found;
}

/* A subscription to several topics follows the first. */
void queue_resolve_settings(const struct core *core, struct queue *queue)
{
    struct parts parts;
    struct error ignored;
    size_t first = 0;
    parts.count = 1;
    parts.at[0] = queue_destination(queue);
    if (queue->subscription != NULL)
        name_split(&parts, queue_destination(queue), &ignored);
    while (first + 1 < parts.count && !kind_is_topic(parts.at[first].kind))
        first++;
    queue->settings = is_destination(queue) || queue->subscription != NULL
                          ? settings_resolve(&core->env.policies, parts.at[first], queue->declared)
                          : QUEUE_SETTINGS_UNSET;
}

static void attach_new_queue(void *queue, const struct pattern *pattern)
{
    attachment_open(pattern->owner, queue, true);
}

void destination_announce(struct core *core, struct queue *queue)
{
    if (!is_destination(queue) || !queue_is_listed(queue))
        return;
    catalog_announce_queue(core, queue);
    if (!queue->is_deleted)
        pattern_tree_match(&core->watchers, queue_destination(queue), attach_new_queue, queue);
    if (core->observer == NULL)
        return;
    uint8_t head[] = {(uint8_t)queue->kind, !queue->is_deleted};
    buffer_append(&core->events, head, sizeof head);
    buffer_append(&core->events, queue->name, strlen(queue->name) + 1);
}

void destinations_report(struct core *core)
{
    struct buffer events = core->events;
    core->events = (struct buffer){0};
    for (size_t at = 0; at < events.size && core->observer != NULL;) {
        struct destination destination = {events.data[at], "", (const char *)events.data + at + 2};
        core->observer->on_destination(core->observer->arg, destination, events.data[at + 1]);
        at += 2 + strlen(destination.name) + 1;
    }
    buffer_release(&events);
}

void core_observe(struct core *core, const struct core_observer *observer)
{
    core->observer = observer;
}
