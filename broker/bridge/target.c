#include "broker/bridge/target.h"

#include "broker/core/exchange/exchange.h"
#include "broker/core/queue/queue.h"
#include "broker/session/destinations.h"
#include "broker/session/sending.h"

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

static int need_queue(struct session *session, struct destination place, struct error *err)
{
    struct queue_facts facts;
    struct queue_settings settings = QUEUE_SETTINGS_UNSET;
    settings.is_durable = true;
    if (session_inspect_queue(session, place, &facts))
        return 0;
    return place.vhost[0] == '\0' ? session_create_destination(session, place, err)
                                  : session_declare_queue(session, place, &settings, err);
}

/* NULL if it came straight to its queue. */
static const struct route *read_route(const struct source_message *message, const char *vhost,
                                      struct route *route, const char *keys[ROUTE_KEYS_MAX])
{
    const char *text = (const char *)message->route.data;
    if (message->route.size == 0)
        return NULL;
    *route = (struct route){{KIND_EXCHANGE, vhost, text}, keys, 0};
    for (size_t at = strlen(text) + 1; at < message->route.size; at += strlen(text + at) + 1) {
        ASSERT(route->key_count < ROUTE_KEYS_MAX);
        keys[route->key_count++] = text + at;
    }
    return text[0] == '\0' && route->key_count == 1 && strcmp(keys[0], message->queue) == 0 ? NULL : route;
}

static int send_to_queue(const struct source_message *message, struct session *session,
                         struct destination place, const struct headroom *room, struct error *err)
{
    const char *keys[ROUTE_KEYS_MAX];
    struct route came_by;
    struct send send = {
        .route = &(struct route){{KIND_EXCHANGE, place.vhost, ""}, &place.name, 1},
        .came_by = read_route(message, place.vhost, &came_by, keys),
        .envelope = message->envelope,
        .payload = buffer_bytes(&message->payload),
    };
    /* The source's queue may have had no time to live, or an exchange for what expires. A persistent message
     * at least becomes a dead letter. */
    if (room->limits_life || (message->route.size > 0 && send.envelope.expires_ms != 0))
        send.envelope.non_persistent = false;
    return session_send(session, &send, err);
}

int target_store(struct source_message *message, struct host *host, const char *vhost, struct error *err)
{
    struct destination place = {KIND_QUEUE, vhost, message->queue};
    struct message_size size = {message->payload.size,
                                message->payload.size - message->envelope.properties_size};
    struct headroom room;
    if (message->defect != NULL)
        return 0;
    int rc = size.payload > host->config.max_message_size
                 ? error_set(err, ERR_INVALID, "it is over --max-message-size")
                 : need_queue(&host->session, place, err);
    if (rc == 0)
        rc = headroom_measure(&room, host->core, place, size, err);
    if (rc == 0)
        rc = send_to_queue(message, &host->session, place, &room, err);
    if (rc == 0 || rc == ERR_BUSY || rc == ERR_LIMIT || rc == ERR_NO_SPACE)
        return rc;
    message->defect = memory_copy_text(err->text);
    return 0;
}
