#include "broker/bridge/headroom.h"

#include "broker/core/exchange/exchange.h"
#include "broker/core/queue/queue.h"

static uint64_t left_of(uint64_t limit, uint64_t used)
{
    return limit == UNSET ? UINT64_MAX : limit - MINIMUM(used, limit);
}

static int apply_limits(struct headroom *room, const struct queue_facts *queue, const char *name,
                        struct message_size size, struct error *err)
{
    const struct queue_settings *settings = queue->settings;
    uint64_t bytes = left_of(settings->stored.bytes, queue->bytes);
    uint64_t body_bytes = left_of(settings->waiting.bytes, queue->waiting_body_bytes);
    bool pushes_out =
        settings->stored.overflow == OVERFLOW_DROP_OLDEST && queue->messages > 0 && size.payload > bytes;
    room->messages = MINIMUM(left_of(settings->stored.messages, queue->messages),
                             left_of(settings->waiting.messages, queue->waiting));
    room->bytes = MINIMUM(bytes, body_bytes);
    room->limits_life = settings->max_ttl_ms != 0 || settings->message_ttl_ms != UNSET;
    if (size.body > settings->waiting.bytes)
        return error_set(err, ERR_INVALID, "it is over the queue's x-max-length-bytes here");
    if (settings->is_exclusive)
        return error_set(err, ERR_BUSY, "the queue %s is exclusive here", name);
    if (room->messages == 0 || room->bytes == 0 || size.body > body_bytes || pushes_out)
        return error_set(err, ERR_BUSY, "the queue %s is full", name);
    return 0;
}

/* What would make it drop a message that waits, or NULL. */
static const char *find_hazard(struct core *core, struct destination address,
                               const struct queue_settings *settings)
{
    const char *exchange = settings->dead_letter_exchange;
    if (!settings->is_idle_only_when_empty)
        return "x-expires";
    if (settings->is_auto_delete)
        return "auto-delete";
    if (exchange != NULL &&
        (exchange[0] == '\0' ||
         exchange_inspect(core->exchanges, destination_beside(address, KIND_EXCHANGE, exchange)) != NULL))
        return NULL;
    if (settings->message_ttl_ms != UNSET)
        return "x-message-ttl and no dead-letter exchange";
    bool keeps_expired = exchange == NULL && settings->dead_letter_queue != NULL &&
                         settings->dead_letter_expired && !settings->dead_letter_queue_is_last_resort;
    return settings->max_ttl_ms != 0 && !keeps_expired ? "a time to live and keeps no dead letters" : NULL;
}

int headroom_measure(struct headroom *room, struct core *core, struct destination address,
                     struct message_size size, struct error *err)
{
    struct queue_settings planned;
    struct queue_facts queue = {.settings = &planned};
    int rc = base_check_refusal(core->base, err);
    if (rc == 0 && !queue_inspect(core->queues, address, &queue) &&
        queue_plan(core->queues, address, &planned, err) != 0)
        return ERR_BUSY;
    if (rc == 0)
        rc = apply_limits(room, &queue, address.name, size, err);
    const char *hazard = rc == 0 ? find_hazard(core, address, queue.settings) : NULL;
    if (hazard == NULL)
        return rc;
    room->messages = 1;
    if (queue.consumers > 0 && queue.waiting == 0)
        return 0;
    return error_set(err, ERR_BUSY, "the queue %s has %s here, so it gets only what a consumer takes at once",
                     address.name, hazard);
}
