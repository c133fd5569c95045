/* Queues with settings. */
#include "broker/core/queue/internal.h"

#define NO_DELIVERY_LIMIT (INT32_MAX + 1ULL)

/* On disk UNSET is 0, so a number that can be 0 is one more. */
Record__Settings settings_encode(const struct queue_settings *settings)
{
    Record__Settings wire = RECORD__SETTINGS__INIT;
    wire.message_ttl_ms = settings->message_ttl_ms + 1;
    wire.idle_limit_ms = settings->idle_limit_ms + 1;
    wire.max_length = settings->waiting.messages + 1;
    wire.max_bytes = settings->waiting.bytes + 1;
    wire.delivery_limit = settings->delivery_limit == UNSET ? 0
                          : settings->delivery_limit == 0   ? NO_DELIVERY_LIMIT
                                                            : settings->delivery_limit;
    wire.max_priority = settings->max_priority + 1;
    wire.n_dead_letter_exchange = settings->dead_letter_exchange != NULL;
    wire.dead_letter_exchange = (char **)&settings->dead_letter_exchange;
    wire.n_dead_letter_key = settings->dead_letter_key != NULL;
    wire.dead_letter_key = (char **)&settings->dead_letter_key;
    wire.declarer = settings->declarer;
    wire.overflow = settings->waiting.overflow;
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
        .waiting = {wire->max_length - 1, wire->max_bytes - 1, (enum overflow)wire->overflow},
        .delivery_limit = wire->delivery_limit == 0                   ? UNSET
                          : wire->delivery_limit == NO_DELIVERY_LIMIT ? 0
                                                                      : wire->delivery_limit,
        .max_priority = wire->max_priority - 1,
        .dead_letter_exchange =
            wire->n_dead_letter_exchange > 0 ? memory_copy_text(wire->dead_letter_exchange[0]) : NULL,
        .dead_letter_key = wire->n_dead_letter_key > 0 ? memory_copy_text(wire->dead_letter_key[0]) : NULL,
        .declarer = wire->declarer,
        .is_durable = wire->durable,
        .is_quorum = wire->quorum,
        .is_exclusive = wire->exclusive,
        .is_auto_delete = wire->auto_delete,
        .has_one_active_consumer = wire->one_active_consumer,
        .has_full_ranks = wire->full_ranks,
    };
    return memory_copy(&settings, sizeof settings);
}

static bool has_many_priorities(const struct queue_settings *settings)
{
    return settings->max_priority != UNSET && settings->max_priority >= FORMAT_1_RANKS;
}

bool settings_share_turns(const struct queue_settings *settings)
{
    return settings != NULL && settings->is_quorum && settings->max_priority == UNSET;
}

static bool may_get_full_ranks(const struct queues *queues, const struct queue_settings *settings)
{
    return queues->base->data_format >= DATA_FORMAT_2 &&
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
void queue_unfold_ranks_if_empty(struct queues *queues, struct queue *queue)
{
    if (queue->declared == NULL || queue->declared->has_full_ranks || queue->messages > 0 ||
        queue->is_deleted || !may_get_full_ranks(queues, queue->declared))
        return;
    Record__Settings settings;
    Record__Queue record = queue_encode(queue, NULL, &settings);
    settings.full_ranks = true;
    base_record(queues->base, RECORD__TYPE__QUEUE, &record);
}

void settings_apply(const struct queue_settings *settings, struct envelope *envelope, uint64_t now_ms)
{
    envelope->rank = rank_in(settings, envelope);
    if (settings != NULL && settings->message_ttl_ms != UNSET && now_ms != 0)
        envelope_cap(envelope, expiry_after(now_ms, settings->message_ttl_ms));
}

bool queue_would_overflow(const struct queue *queue, uint64_t more_messages, uint64_t more_bytes)
{
    return limit_is_passed(&queue->settings.waiting, queue->messages - queue->taken + more_messages,
                           queue->body_bytes - queue->taken_body_bytes + more_bytes);
}

bool queue_inspect(struct queues *queues, struct destination address, struct queue_facts *facts)
{
    const struct queue *queue = destination_find(queues, address);
    if (queue != NULL)
        *facts = (struct queue_facts){
            .declared = queue->declared,
            .settings = &queue->settings,
            .owner = queue->owner,
            .waiting = MINIMUM(queue->messages - queue->taken, queue->settings.waiting.messages),
            .waiting_body_bytes = queue->body_bytes - queue->taken_body_bytes,
            .messages = queue->messages,
            .bytes = queue->bytes,
            .consumers = queue->consumer_count,
            .is_purging = queue->purge_before != 0,
        };
    return queue != NULL;
}

static int check_declarer(struct queues *queues, const struct user *user, struct destination address,
                          const struct queue_settings *settings, struct error *err)
{
    int rc = queue_check_right(queues, user, RIGHT_ADMIN, address, err);
    if (rc != 0 || settings->dead_letter_exchange == NULL)
        return rc;
    return user_check_passage(user, RIGHT_WRITE,
                              destination_beside(address, KIND_EXCHANGE, settings->dead_letter_exchange),
                              settings->dead_letter_key, err);
}

int queue_declare(struct queues *queues, const struct user *user, struct destination address,
                  const struct queue_settings *settings, struct owner *owner, struct error *err)
{
    struct queue *queue = destination_find(queues, address);
    int rc = queue != NULL ? queue_check_right(queues, user, RIGHT_ANY, address, err)
                           : check_declarer(queues, user, address, settings, err);
    if (rc != 0)
        return rc;
    if (queue != NULL) {
        queue->idle_ms = 0;
        return 0;
    }
    if (address.vhost[0] == '\0' && strcmp(address.name, SCHEDULE_NAME) == 0)
        return error_set(err, ERR_INVALID, "the name %s is the broker's own", SCHEDULE_NAME);
    rc = name_check_literal(address, err);
    if (rc == 0)
        rc = queues_check_count(queues, err);
    if (rc == 0 && has_many_priorities(settings))
        rc = base_require_data_format(queues->base, DATA_FORMAT_2, "a queue with priorities above 15", err);
    if (rc != 0)
        return rc;
    Record__Settings wire = settings_encode(settings);
    wire.declarer = user != NULL ? user->mark : 0;
    wire.full_ranks = may_get_full_ranks(queues, settings);
    Record__Queue record = RECORD__QUEUE__INIT;
    record.vhost = (char *)address.vhost;
    record.name = (char *)address.name;
    record.settings = &wire;
    queue = queue_create(queues, &record);
    if (settings->is_exclusive) {
        queue->owner = owner;
        list_append(&owner->queues, &queue->owned);
    }
    return 0;
}

void queue_renew(struct queues *queues, struct destination address)
{
    struct queue *queue = destination_find(queues, address);
    if (queue != NULL)
        queue->idle_ms = 0;
}

int queue_purge(struct queues *queues, const struct user *user, struct destination address, struct error *err)
{
    struct queue *queue = destination_find(queues, address);
    int rc = queue_check_right(queues, user, RIGHT_ADMIN, address, err);
    if (rc != 0 || queue == NULL || queue->messages == queue->taken)
        return rc;
    queue->purge_before = queues->base->next_id;
    queue_wake(queues, queue);
    return 0;
}

int queue_plan(struct queues *queues, struct destination address, struct queue_settings *settings,
               struct error *err)
{
    *settings = settings_resolve(&queues->base->env.policies, address, NULL);
    return queues_check_count(queues, err);
}
