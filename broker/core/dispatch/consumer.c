/* A consumer's life, and its window. */
#include "broker/core/dispatch/internal.h"

struct consumer *consumer_find(struct dispatcher *dispatcher, uint64_t id)
{
    return TABLE_FIND_ID(by_id, dispatcher->consumers, id);
}

bool consumer_has_room(const struct consumer *consumer)
{
    const struct prefetch *prefetch = &consumer->prefetch;
    return !consumer->is_paused &&
           (consumer->browse_end != 0 ||
            (consumer->window_count < prefetch->messages &&
             (prefetch->bytes == 0 || consumer->window_bytes < prefetch->bytes) &&
             (consumer->dispatcher->held_count < HELD_MAX || list_is_empty(&consumer->held))));
}

/* Attachments are parked only when dispatch meets them, so a consumer of many queues pays for the busy ones
 * alone. */
static void unpark(struct consumer *consumer, bool by_wait)
{
    while (!list_is_empty(&consumer->parked) && consumer_has_room(consumer)) {
        struct attachment *attachment = CONTAINER_OF(consumer->parked.next, struct attachment, turn);
        /* Its queues share its window. */
        consumer->dispatcher->must_sort_ready |= consumer->attachments.next != consumer->attachments.prev;
        attachment_line_up_at(attachment, by_wait ? attachment->last_turn : UINT64_MAX);
        queue_wake(consumer->dispatcher->queues, attachment->queue);
    }
}

void consumer_hold(struct consumer *consumer, struct entry *entry, bool is_seen)
{
    entry_detach(consumer->dispatcher->queues, entry);
    entry_set_state(entry, ENTRY_HELD);
    entry->consumer = consumer;
    entry->is_seen = is_seen;
    entry->is_counted = is_seen;
    /* One that is seen already comes back from a rollback, and is older than the rest. */
    list_insert_before(is_seen ? consumer->held.next : &consumer->held, &entry->node);
    consumer->dispatcher->held_count++;
    if (entry->level->queue->browser_count > 0)
        browsers_note_held(consumer->dispatcher->queues, entry);
    if (!is_seen) {
        consumer->window_count++;
        consumer->window_bytes += entry->message.envelope.size;
    }
}

void consumer_mark_seen(struct consumer *consumer, struct entry *entry)
{
    if (!entry->is_seen) {
        consumer->window_count--;
        consumer->window_bytes -= entry->message.envelope.size;
    }
    entry->is_seen = true;
    unpark(consumer, false);
}

void consumer_release(struct entry *entry)
{
    struct consumer *consumer = entry->consumer;
    entry->consumer = NULL;
    consumer->dispatcher->held_count--;
    consumer_mark_seen(consumer, entry);
}

/* Consumers that share a window, or a socket, are paused and resumed together. Whoever is served first may
 * fill it again, so that must be the one that has waited longest. */
void consumer_resume(struct consumer *consumer)
{
    consumer->dispatcher->must_sort_ready |= consumer->is_paused && !list_is_empty(&consumer->parked);
    consumer->is_paused = false;
    unpark(consumer, true);
    if (list_is_linked(&consumer->asking))
        base_wake(consumer->dispatcher->base);
}

void consumer_pause(struct consumer *consumer)
{
    consumer->is_paused = true;
}

void consumer_set_prefetch(struct consumer *consumer, struct prefetch prefetch)
{
    consumer->prefetch = prefetch;
    unpark(consumer, false);
}

void consumer_ask_if_dry(struct consumer *consumer)
{
    list_append(&consumer->dispatcher->asking, &consumer->asking);
    base_wake(consumer->dispatcher->base);
}

static int check_parts(const struct dispatcher *dispatcher, const struct consumer_spec *spec,
                       const struct parts *parts, struct error *err)
{
    if (HASH_CNT(by_id, dispatcher->consumers) >= CONSUMERS_MAX ||
        dispatcher->queues->attachment_count >= ATTACHMENTS_MAX)
        return error_set(err, ERR_LIMIT, "the broker can have %d consumers, taking from %d queues in all",
                         CONSUMERS_MAX, ATTACHMENTS_MAX);
    if (dispatcher->queues->routes.word_count + dispatcher->watchers.word_count >= PATTERN_WORDS_MAX)
        return error_set(err, ERR_LIMIT,
                         "subscriptions and wildcards have %d words in all, which is the limit",
                         PATTERN_WORDS_MAX);
    for (const struct destination *part = parts->at; part < parts->at + parts->count; part++) {
        int rc = name_check(*part, true, err);
        if (rc != 0)
            return rc;
        if (kind_is_topic(part->kind) ? spec->is_browser : spec->subscriber.is_durable)
            return error_set(err, ERR_INVALID,
                             spec->is_browser ? "%s is a topic, and only queues can be browsed"
                                              : "%s is a queue, and only topics have durable subscriptions",
                             part->name);
    }
    return 0;
}

static int attach_queue(struct consumer *consumer, struct queue *queue, struct error *err)
{
    if ((queue->has_sole_consumer && !consumer->is_passing) ||
        (consumer->is_sole && queue->consumer_count > 0))
        return error_set(err, ERR_IN_USE, "the queue %s is in exclusive use", queue->name);
    attachment_open(consumer, queue, false);
    return 0;
}

static int attach_part(struct consumer *consumer, const struct consumer_spec *spec, struct destination part,
                       struct error *err)
{
    struct queues *queues = consumer->dispatcher->queues;
    struct queue *queue = NULL;
    int rc = 0;
    if (part.kind == KIND_QUEUE && strcmp(part.name, SCHEDULE_NAME) == 0)
        queue = queue_need(queues, RECORD__KIND__SCHEDULE, "", SCHEDULE_NAME);
    else if (!name_is_pattern(part) && !(spec->wants_notices && part.kind == KIND_TOPIC))
        rc = destination_open(queues, part, &queue, err);
    if (queue != NULL && queue->settings.is_exclusive)
        return error_set(err, ERR_IN_USE, "the queue %s belongs to another connection", queue->name);
    return queue != NULL && !kind_is_topic(part.kind) ? attach_queue(consumer, queue, err) : rc;
}

static void attach_patterns(struct consumer *consumer, const struct parts *parts)
{
    struct dispatcher *dispatcher = consumer->dispatcher;
    struct queues *queues = dispatcher->queues;
    struct destination patterns[COMPOSITE_PARTS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < parts->count; i++)
        if (parts->at[i].kind == KIND_QUEUE && name_is_pattern(parts->at[i]))
            patterns[count++] = parts->at[i];
    pattern_tree_bind(&dispatcher->watchers, &consumer->patterns, patterns, count, consumer);
    dispatcher->base->work += count * HASH_CNT(by_id, queues->by_id) / 4;
    for (struct queue *queue = queues->by_id; count > 0 && queue != NULL; queue = queue->by_id.next)
        for (size_t i = 0; i < count && queue->kind == RECORD__KIND__PLAIN_QUEUE && !queue->is_deleted; i++)
            if (queue_is_listed(queue) && destination_matches(patterns[i], queue_destination(queue)))
                attachment_open(consumer, queue, true);
}

static int attach(struct consumer *consumer, const struct consumer_spec *spec, const struct parts *parts,
                  struct error *err)
{
    bool has_topic = false;
    int rc = spec->selector != NULL ? selector_compile(&consumer->selector, spec->selector, err) : 0;
    if (rc == 0)
        rc = matcher_admit(&consumer->dispatcher->base->matcher, consumer->selector, err);
    if (rc == 0 && spec->is_literal) {
        struct queue *queue = destination_find(consumer->dispatcher->queues, spec->destination);
        return queue != NULL ? attach_queue(consumer, queue, err)
                             : error_set(err, ERR_NOT_FOUND, "no queue '%s'", spec->destination.name);
    }
    for (size_t i = 0; rc == 0 && i < parts->count; i++) {
        rc = attach_part(consumer, spec, parts->at[i], err);
        has_topic |= kind_is_topic(parts->at[i].kind);
    }
    if (rc == 0 && has_topic)
        rc = subscription_open(consumer, spec, err);
    if (rc != 0)
        return rc;
    if (consumer->subscription != NULL) {
        consumer->subscription->is_urgent = spec->wants_notices;
        attachment_open(consumer, consumer->subscription, false);
    }
    attach_patterns(consumer, parts);
    return 0;
}

int consumer_open(struct consumer **result, struct dispatcher *dispatcher, const struct consumer_spec *spec,
                  struct error *err)
{
    struct parts parts;
    parts.count = 0;
    int rc = spec->is_literal
                 ? queue_check_right(dispatcher->queues, spec->user, RIGHT_READ, spec->destination, err)
                 : name_split(&parts, spec->destination, err);
    for (size_t i = 0; rc == 0 && i < parts.count; i++)
        rc = destination_check_part(dispatcher->queues, spec->user, RIGHT_READ, parts.at[i], err);
    if (rc == 0)
        rc = check_parts(dispatcher, spec, &parts, err);
    if (rc != 0)
        return rc;
    struct consumer *consumer = NEW(struct consumer);
    *consumer = (struct consumer){
        .id = ++dispatcher->last_consumer_id,
        .dispatcher = dispatcher,
        .label = spec->label != NULL ? memory_copy_text(spec->label) : NULL,
        .user = spec->user,
        .ops = spec->ops,
        .arg = spec->arg,
        .priority = spec->priority,
        .is_exclusive = spec->is_exclusive && !spec->is_browser,
        .is_sole = spec->is_sole,
        .is_passing = spec->is_passing,
        .on_cancel = spec->on_cancel,
        .is_paused = true,
        .browse_end = spec->is_browser ? dispatcher->base->next_id : 0,
        .prefetch = spec->prefetch,
    };
    list_init(&consumer->attachments);
    list_init(&consumer->parked);
    list_init(&consumer->held);
    TABLE_ADD_ID(by_id, dispatcher->consumers, consumer->id, consumer);
    rc = attach(consumer, spec, &parts, err);
    if (rc != 0) {
        consumer_close(consumer, false);
        return rc;
    }
    if (spec->is_browser)
        consumer_ask_if_dry(consumer);
    *result = consumer;
    return 0;
}

static void close_attachments(struct consumer *consumer, bool may_return)
{
    consumer_pause(consumer);
    pattern_tree_unbind(&consumer->dispatcher->watchers, &consumer->patterns);
    while (!list_is_empty(&consumer->attachments)) {
        struct attachment *attachment =
            CONTAINER_OF(consumer->attachments.next, struct attachment, in_consumer);
        struct queue *queue = attachment->queue;
        bool was_last = attachment_is_consuming(attachment) && queue->consumer_count == 1;
        attachment_close(attachment);
        if (was_last && queue->was_used && !may_return)
            queue_delete(consumer->dispatcher, queue);
    }
}

void consumer_stop(struct consumer *consumer)
{
    close_attachments(consumer, false);
    list_remove(&consumer->asking);
}

void consumer_close(struct consumer *consumer, bool may_return)
{
    struct dispatcher *dispatcher = consumer->dispatcher;
    struct queue *subscription = consumer->subscription;
    close_attachments(consumer, may_return);
    if (subscription != NULL && subscription->kind == RECORD__KIND__SUBSCRIPTION &&
        (!may_return || subscription->key == NULL))
        queue_delete(dispatcher, subscription);
    for (bool is_oldest = true; !list_is_empty(&consumer->held); is_oldest = false) {
        struct entry *entry = entry_at(consumer->held.next);
        entry_requeue(dispatcher->queues, entry, is_oldest || entry->is_seen);
    }
    take_back_cancel(consumer);
    list_remove(&consumer->asking);
    HASH_DELETE(by_id, dispatcher->consumers, consumer);
    selector_free(consumer->selector);
    free(consumer->label);
    free(consumer);
}

void consumer_return_all(struct consumer *consumer)
{
    consumer_pause(consumer);
    while (!list_is_empty(&consumer->held))
        entry_requeue(consumer->dispatcher->queues, entry_at(consumer->held.next), false);
}

struct entry *consumer_find_held(const struct consumer *consumer, uint64_t sequence)
{
    struct entry *entry = entry_find(consumer->dispatcher->queues, sequence);
    return entry != NULL && entry->consumer == consumer ? entry : NULL;
}

void consumer_return_unseen(struct consumer *consumer, uint64_t last_seen)
{
    struct entry *last = consumer_find_held(consumer, last_seen);
    consumer_pause(consumer);
    for (struct list *node = last != NULL ? last->node.next : consumer->held.next; node != &consumer->held;) {
        struct entry *entry = entry_at(node);
        node = node->next;
        if (!entry->is_seen)
            entry_make_waiting(consumer->dispatcher->queues, entry);
    }
}

enum custody consumer_find_custody(const struct consumer *consumer, uint64_t sequence)
{
    const struct entry *entry = entry_find(consumer->dispatcher->queues, sequence);
    if (entry != NULL && entry->consumer == consumer)
        return CUSTODY_CONSUMER;
    return entry != NULL && entry->state == ENTRY_LOCKED ? CUSTODY_TRANSACTION : CUSTODY_NOBODY;
}
