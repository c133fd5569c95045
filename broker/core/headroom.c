#include "broker/core/headroom.h"

#include "broker/core/internal.h"

static uint64_t left_of(uint64_t limit, uint64_t used)
{
    return limit == UINT64_MAX ? UINT64_MAX : limit - MINIMUM(used, limit);
}

static int report_full(struct place place, struct error *err)
{
    return error_set(err, ERR_BUSY, "the queue %s is full", place.name);
}

static int apply_policy(struct headroom *room, const struct policy *policy, const struct queue *queue,
                        uint64_t size)
{
    uint64_t messages = queue != NULL ? queue->messages : 0;
    if (policy->max_messages != 0)
        room->messages = left_of(policy->max_messages, messages);
    if (policy->max_size != 0)
        room->bytes = left_of(policy->max_size, queue != NULL ? queue->bytes : 0);
    room->limits_life = policy->max_ttl_ms != 0;
    bool pushes_out = policy->when_full == FULL_DROP_OLDEST && messages > 0 && size > room->bytes;
    return room->messages == 0 || room->bytes == 0 || pushes_out ? ERR_BUSY : 0;
}

static int apply_settings(struct headroom *room, const struct queue *queue, uint64_t body_size,
                          struct error *err)
{
    const struct queue_settings *settings = queue->settings;
    uint64_t bytes = left_of(settings->max_bytes, queue->body_bytes - queue->taken_body_bytes);
    if (body_size > settings->max_bytes)
        return error_set(err, ERR_INVALID, "it is over the queue's x-max-length-bytes here");
    if (settings->is_exclusive)
        return error_set(err, ERR_BUSY, "the queue %s is exclusive here", queue->name);
    room->messages = MINIMUM(room->messages, left_of(settings->max_length, queue->messages - queue->taken));
    room->bytes = MINIMUM(room->bytes, bytes);
    room->limits_life |= settings->message_ttl_ms != UNSET;
    return room->messages == 0 || bytes == 0 || body_size > bytes
               ? report_full((struct place){queue->space, queue->name}, err)
               : 0;
}

/* What would make it drop a message that waits, or NULL. */
static const char *find_hazard(struct core *core, const struct policy *policy, const struct queue *queue)
{
    const struct queue_settings unset = QUEUE_SETTINGS_UNSET;
    const struct queue_settings *settings =
        queue != NULL && queue->settings != NULL ? queue->settings : &unset;
    const char *exchange = settings->dead_letter_exchange;
    if (settings->idle_limit_ms != UNSET)
        return "x-expires";
    if (settings->is_auto_delete)
        return "auto-delete";
    if (exchange != NULL &&
        (exchange[0] == '\0' || exchange_at(core, (struct place){queue->space, exchange}) != NULL))
        return NULL;
    if (settings->message_ttl_ms != UNSET)
        return "x-message-ttl and no dead-letter exchange";
    bool keeps_expired = exchange == NULL && policy->dead_letter_queue != NULL &&
                         policy->dead_letter_expired && !policy->dead_letter_queue_is_last_resort;
    return policy->max_ttl_ms != 0 && !keeps_expired ? "a time to live and keeps no dead letters" : NULL;
}

int headroom_measure(struct headroom *room, struct core *core, struct place place, struct message_size size,
                     struct error *err)
{
    struct queue *queue = queue_at(core, place);
    struct policy policy = queue != NULL
                               ? *queue_policy(core, queue)
                               : destination_policy(core, (struct destination){KIND_QUEUE, place.name});
    *room = (struct headroom){UINT64_MAX, UINT64_MAX, false};
    if (core->refusal != NULL)
        return error_set(err, ERR_NO_SPACE, "%s", core->refusal);
    if (apply_policy(room, &policy, queue, size.payload) != 0)
        return report_full(place, err);
    int rc = queue == NULL             ? core_check_queue_count(core, err)
             : queue->settings != NULL ? apply_settings(room, queue, size.body, err)
                                       : 0;
    const char *hazard = find_hazard(core, &policy, queue);
    if (rc != 0 || hazard == NULL)
        return rc == ERR_LIMIT ? ERR_BUSY : rc;
    room->messages = 1;
    return queue != NULL && queue->consumer_count > 0 && queue->messages == queue->taken
               ? 0
               : error_set(err, ERR_BUSY,
                           "the queue %s has %s here, so it gets only what a consumer takes at once",
                           place.name, hazard);
}
