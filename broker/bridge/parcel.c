#include "broker/bridge/parcel.h"

#include "broker/bridge/headroom.h"
#include "broker/session/destinations.h"
#include "broker/session/sending.h"
#include "common/memory.h"

void parcel_clear(struct parcel *parcel)
{
    buffer_release(&parcel->payload);
    buffer_release(&parcel->route);
    buffer_release(&parcel->receipt);
    free(parcel->flaw);
    *parcel = (struct parcel){0};
}

static int need_queue(struct session *session, struct destination place, struct error *err)
{
    struct queue_facts facts;
    struct queue_settings settings = QUEUE_SETTINGS_UNSET;
    settings.is_durable = true;
    if (session_inspect_queue(session, place, &facts))
        return 0;
    return place.vhost[0] == '\0'
               ? session_create_destination(session, (struct destination){KIND_QUEUE, "", place.name}, err)
               : session_declare_queue(session, place, &settings, err);
}

/* NULL if it came straight to its queue. */
static const struct route *read_route(const struct parcel *parcel, const char *vhost, struct route *route,
                                      const char *keys[ROUTE_KEYS_MAX])
{
    const char *text = (const char *)parcel->route.data;
    if (parcel->route.size == 0)
        return NULL;
    *route = (struct route){{KIND_EXCHANGE, vhost, text}, keys, 0};
    for (size_t at = strlen(text) + 1; at < parcel->route.size; at += strlen(text + at) + 1) {
        ASSERT(route->key_count < ROUTE_KEYS_MAX);
        keys[route->key_count++] = text + at;
    }
    return text[0] == '\0' && route->key_count == 1 && strcmp(keys[0], parcel->queue) == 0 ? NULL : route;
}

static int send_to_queue(const struct parcel *parcel, struct session *session, struct destination place,
                         const struct headroom *room, struct error *err)
{
    const char *keys[ROUTE_KEYS_MAX];
    struct route came_by;
    struct send send = {
        .route = &(struct route){{KIND_EXCHANGE, place.vhost, ""}, &place.name, 1},
        .came_by = read_route(parcel, place.vhost, &came_by, keys),
        .envelope = parcel->envelope,
        .payload = buffer_bytes(&parcel->payload),
    };
    /* The source's queue may have had no time to live, or an exchange for what expires. A persistent message
     * at least becomes a dead letter. */
    if (room->limits_life || (parcel->route.size > 0 && send.envelope.expires_ms != 0))
        send.envelope.non_persistent = false;
    return session_send(session, &send, err);
}

static int store(const struct parcel *parcel, struct host *host, struct destination place, struct error *err)
{
    struct message_size size = {parcel->payload.size,
                                parcel->payload.size - parcel->envelope.properties_size};
    struct headroom room;
    if (size.payload > host->config.max_message_size)
        return error_set(err, ERR_INVALID, "it is over --max-message-size");
    int rc = need_queue(&host->session, place, err);
    if (rc == 0)
        rc = headroom_measure(&room, host->core, place, size, err);
    return rc != 0 ? rc : send_to_queue(parcel, &host->session, place, &room, err);
}

int parcel_store(struct parcel *parcel, struct host *host, const char *vhost, struct error *err)
{
    int rc = parcel->flaw == NULL
                 ? store(parcel, host, (struct destination){KIND_QUEUE, vhost, parcel->queue}, err)
                 : 0;
    if (rc == 0 || rc == ERR_BUSY || rc == ERR_LIMIT || rc == ERR_NO_SPACE)
        return rc;
    parcel->flaw = memory_copy_text(err->text);
    return 0;
}
