/* Queues with settings. */
#include "broker/core/data_format.h"
#include "broker/core/internal.h"
#include "common/text.h"

/* On disk a number is one more, so that UNSET is 0. */
Record__Settings settings_encode(const struct queue_settings *settings)
{
    Record__Settings wire = RECORD__SETTINGS__INIT;
    wire.message_ttl_ms = settings->message_ttl_ms + 1;
    wire.idle_limit_ms = settings->idle_limit_ms + 1;
    wire.max_length = settings->max_length + 1;
    wire.max_bytes = settings->max_bytes + 1;
    wire.delivery_limit = settings->delivery_limit + 1;
    wire.max_priority = settings->max_priority + 1;
    wire.n_dead_letter_exchange = settings->dead_letter_exchange != NULL;
    wire.dead_letter_exchange = (char **)&settings->dead_letter_exchange;
    wire.n_dead_letter_key = settings->dead_letter_key != NULL;
    wire.dead_letter_key = (char **)&settings->dead_letter_key;
    wire.declarer = settings->declarer;
    wire.overflow = settings->overflow;
    wire.durable = settings->is_durable;
    wire.quorum = settings->is_quorum;
    wire.exclusive = settings->is_exclusive;
    wire.auto_delete = settings->is_auto_delete;
    wire.one_active_consumer = settings->has_one_active_consumer;
    wire.full_ranks = settings->has_full_ranks;
    return wire;
}

struct queue_settings *settings_decode(const Record__Settings *wire)
{
    struct queue_settings settings = {
        .message_ttl_ms = wire->message_ttl_ms - 1,
        .idle_limit_ms = wire->idle_limit_ms - 1,
        .max_length = wire->max_length - 1,
        .max_bytes = wire->max_bytes - 1,
        .delivery_limit = wire->delivery_limit - 1,
        .max_priority = wire->max_priority - 1,
        .dead_letter_exchange =
            wire->n_dead_letter_exchange > 0 ? memory_copy_text(wire->dead_letter_exchange[0]) : NULL,
        .dead_letter_key = wire->n_dead_letter_key > 0 ? memory_copy_text(wire->dead_letter_key[0]) : NULL,
        .declarer = wire->declarer,
        .overflow = (enum overflow)wire->overflow,
        .is_durable = wire->durable,
        .is_quorum = wire->quorum,
        .is_exclusive = wire->exclusive,
        .is_auto_delete = wire->auto_delete,
        .has_one_active_consumer = wire->one_active_consumer,
        .has_full_ranks = wire->full_ranks,
    };
    return memory_copy(&settings, sizeof settings);
}

void settings_free(struct queue_settings *settings)
{
    if (settings == NULL)
        return;
    free((char *)settings->dead_letter_exchange);
    free((char *)settings->dead_letter_key);
    free(settings);
}

static bool has_many_priorities(const struct queue_settings *settings)
{
    return settings->max_priority != UNSET && settings->max_priority >= FORMAT_1_RANKS;
}

bool settings_share_turns(const struct queue_settings *settings)
{
    return settings != NULL && settings->is_quorum && settings->max_priority == UNSET;
}

static bool may_get_full_ranks(const struct core *core, const struct queue_settings *settings)
{
    return core->data_format >= DATA_FORMAT_2 &&
           (has_many_priorities(settings) || settings_share_turns(settings));
}

static uint8_t rank_in(const struct queue_settings *settings, const struct envelope *envelope)
{
    if (settings == NULL)
        return envelope->priority;
    uint64_t priority = envelope->exact_priority != 0 ? envelope->exact_priority - 1U : envelope->priority;
    if (settings->max_priority == UNSET)
        return settings->has_full_ranks && priority > PRIORITY_NORMAL;
    priority = MINIMUM(priority, settings->max_priority);
    if (has_many_priorities(settings) && !settings->has_full_ranks)
        priority = priority * (FORMAT_1_RANKS - 1) / settings->max_priority;
    return (uint8_t)priority;
}

/* Messages that wait keep their ranks, and newer ones of their priority would overtake them. */
void queue_unfold_ranks_if_empty(struct core *core, struct queue *queue)
{
    if (queue->settings == NULL || queue->settings->has_full_ranks || queue->messages > 0 ||
        queue->is_deleted || !may_get_full_ranks(core, queue->settings))
        return;
    Record__Settings settings;
    Record__Queue record = queue_encode(queue, NULL, &settings);
    settings.full_ranks = true;
    core_record(core, RECORD__TYPE__QUEUE, &record, (struct bytes){0});
}

bool settings_apply_change(struct queue *queue, const Record__Settings *record)
{
    if (record == NULL || queue->messages > 0)
        return false;
    queue->settings->has_full_ranks = record->full_ranks;
    return true;
}

void settings_apply(const struct queue_settings *settings, struct envelope *envelope, uint64_t now_ms)
{
    envelope->rank = rank_in(settings, envelope);
    if (settings == NULL || settings->message_ttl_ms == UNSET || now_ms == 0)
        return;
    envelope_cap(envelope, expiry_after(now_ms, settings->message_ttl_ms));
}

uint64_t expiry_after(uint64_t now_ms, uint64_t ttl_ms)
{
    return ttl_ms == 0 ? EXPIRES_UNLESS_TAKEN : now_ms + MINIMUM(ttl_ms, INT64_MAX - now_ms);
}

bool settings_are_exceeded(const struct queue *queue, uint64_t more_messages, uint64_t more_bytes)
{
    const struct queue_settings *settings = queue->settings;
    return settings != NULL &&
           (queue->messages - queue->taken + more_messages > settings->max_length ||
            queue->body_bytes - queue->taken_body_bytes + more_bytes > settings->max_bytes);
}

struct queue *queue_at(struct core *core, struct place place)
{
    return queue_find_by_name(core, RECORD__KIND__PLAIN_QUEUE, place.space, place.name);
}

bool queue_inspect(struct core *core, struct place place, struct queue_facts *facts)
{
    const struct queue *queue = queue_at(core, place);
    if (queue == NULL)
        return false;
    *facts = (struct queue_facts){queue->settings, queue->owner, queue->messages - queue->taken,
                                  queue->consumer_count, queue->purge_before != 0};
    if (queue->settings != NULL)
        facts->waiting = MINIMUM(facts->waiting, queue->settings->max_length);
    return true;
}

int place_check(struct place place, const char *what, struct error *err)
{
    if (!text_is_printable(place.name, DESTINATION_NAME_MAX) ||
        (place.space[0] != '\0' && !text_is_printable(place.space, DESTINATION_NAME_MAX)))
        return error_set(err, ERR_INVALID, "the name of %s must be 1 to %d bytes of printable UTF-8", what,
                         DESTINATION_NAME_MAX);
    return 0;
}

static int check_declarer(struct core *core, const struct user *user, struct place place,
                          const struct queue_settings *settings, struct error *err)
{
    int rc = queue_check_right(core, user, RIGHT_ADMIN, place, err);
    if (rc != 0 || settings->dead_letter_exchange == NULL)
        return rc;
    return user_check_passage(user, RIGHT_WRITE, (struct place){place.space, settings->dead_letter_exchange},
                              settings->dead_letter_key, err);
}

int queue_declare(struct core *core, const struct user *user, struct place place,
                  const struct queue_settings *settings, struct owner *owner, struct error *err)
{
    struct queue *queue = queue_at(core, place);
    int rc = queue != NULL ? queue_check_right(core, user, RIGHT_ANY, place, err)
                           : check_declarer(core, user, place, settings, err);
    if (rc != 0)
        return rc;
    if (queue != NULL) {
        queue->idle_ms = 0;
        return 0;
    }
    if (place.space[0] == '\0' && strcmp(place.name, SCHEDULE_NAME) == 0)
        return error_set(err, ERR_INVALID, "the name %s is the broker's own", SCHEDULE_NAME);
    rc = place_check(place, "a queue", err);
    if (rc == 0)
        rc = core_check_queue_count(core, err);
    if (rc == 0 && has_many_priorities(settings))
        rc = core_require_data_format(core, DATA_FORMAT_2, "a queue with priorities above 15", err);
    if (rc != 0)
        return rc;
    Record__Settings wire = settings_encode(settings);
    wire.declarer = user != NULL ? user->mark : 0;
    wire.full_ranks = may_get_full_ranks(core, settings);
    Record__Queue record = RECORD__QUEUE__INIT;
    record.space = (char *)place.space;
    record.name = (char *)place.name;
    record.settings = &wire;
    queue = queue_create(core, &record);
    if (settings->is_exclusive) {
        queue->owner = owner;
        list_append(&owner->queues, &queue->owned);
    }
    return 0;
}

void queue_renew(struct core *core, struct place place)
{
    struct queue *queue = queue_at(core, place);
    if (queue != NULL)
        queue->idle_ms = 0;
}

int queue_remove(struct core *core, const struct user *user, struct place place, struct error *err)
{
    struct queue *queue = queue_at(core, place);
    struct ids stranded = {0};
    int rc = queue_check_right(core, user, RIGHT_ADMIN, place, err);
    if (rc != 0 || queue == NULL)
        return rc;
    LIST_FOR_EACH (node, &queue->attachments) {
        const struct attachment *attachment = CONTAINER_OF(node, struct attachment, in_queue);
        if (attachment->consumer->on_cancel == NULL && !attachment->is_by_pattern &&
            attachment_is_consuming(attachment))
            ids_add(&stranded, attachment->consumer->id);
    }
    queue_delete(core, queue);
    for (size_t i = 0; i < stranded.count; i++)
        attachment_open(consumer_find(core, stranded.at[i]),
                        queue_need(core, RECORD__KIND__PLAIN_QUEUE, place.name), false);
    free(stranded.at);
    return 0;
}

int queue_purge(struct core *core, const struct user *user, struct place place, struct error *err)
{
    struct queue *queue = queue_at(core, place);
    int rc = queue_check_right(core, user, RIGHT_ADMIN, place, err);
    if (rc != 0 || queue == NULL || queue->messages == queue->taken)
        return rc;
    queue->purge_before = core->next_id;
    queue_wake(core, queue);
    return 0;
}

void owner_leave(struct core *core, struct owner *owner)
{
    for (struct list *node; (node = list_pop(&owner->queues)) != NULL;)
        queue_delete(core, CONTAINER_OF(node, struct queue, owned));
}

void queue_note_use(struct core *core, struct queue *queue)
{
    Record__Use record = RECORD__USE__INIT;
    record.queue = queue->id;
    if (queue->settings != NULL && queue->settings->is_auto_delete && !queue->was_used)
        core_record(core, RECORD__TYPE__USE, &record, (struct bytes){0});
}

void queues_disown(struct core *core)
{
    struct queue *queue;
    struct queue *next;
    HASH_ITER (by_id, core->queues, queue, next)
        if (queue_is_exclusive(queue) && !queue->is_deleted)
            queue_delete(core, queue);
}
