#include "broker/session/salvage_format.h"

#include "broker/model/limits.h"
#include "proto/limits.h"

enum {
    HAS_ROUTE = 1,
    HAS_SCHEDULE = 2,
    HAS_TOKEN = 4,
    HAS_PRODUCER = 8,
    NON_PERSISTENT = 16,
    ENDS_GROUP = 32,
    EXPIRY_IS_RELATIVE = 64,

    FIXED_FIELDS_MAX = 256, /* with the ends of all texts */
};

static size_t size_of(const char *text)
{
    return text != NULL && text[0] != '\0' ? strlen(text) : 0;
}

static uint8_t *put_text(uint8_t *out, const char *text)
{
    return text != NULL && text[0] != '\0' ? (uint8_t *)stpcpy((char *)out, text) + 1 : put_u8(out, 0);
}

static unsigned flags_of(const struct send *send)
{
    const struct schedule *schedule = &send->schedule;
    bool is_scheduled = (schedule->delay_ms | schedule->period_ms | schedule->repeats) != 0 || schedule->cron;
    return (send->route != NULL ? HAS_ROUTE : 0U) | (is_scheduled ? HAS_SCHEDULE : 0U) |
           (send->token.size > 0 ? HAS_TOKEN : 0U) | (send->producer_name.size > 0 ? HAS_PRODUCER : 0U) |
           (send->envelope.non_persistent ? NON_PERSISTENT : 0U) |
           (send->envelope.ends_group ? ENDS_GROUP : 0U) |
           (send->expiry_is_relative ? EXPIRY_IS_RELATIVE : 0U);
}

static size_t bound_size(const struct send *send, struct sending_user sender)
{
    const struct route *route = send->route;
    size_t size = FIXED_FIELDS_MAX + size_of(sender.user) + size_of(send->client_id) +
                  size_of(send->schedule.cron) + send->token.size + send->producer_name.size;
    if (route == NULL)
        return size + size_of(send->destination.name);
    for (size_t i = 0; i < route->key_count; i++)
        size += size_of(route->keys[i]);
    return size + size_of(route->exchange.vhost) + size_of(route->exchange.name);
}

static uint8_t *put_address(uint8_t *out, const struct send *send)
{
    const struct route *route = send->route;
    if (route == NULL) {
        out = put_text(put_u8(out, (uint8_t)send->destination.kind), send->destination.name);
        return put_u32(put_u32(out, send->partition), send->partitions_wanted);
    }
    out = put_u8(put_text(put_text(out, route->exchange.vhost), route->exchange.name),
                 (uint8_t)route->key_count);
    for (size_t i = 0; i < route->key_count; i++)
        out = put_text(out, route->keys[i]);
    return out;
}

static uint8_t *put_envelope(uint8_t *out, const struct envelope *envelope)
{
    out = put_u64(put_u64(put_u64(out, envelope->timestamp_ms), envelope->expires_ms), envelope->group);
    out = put_u16(put_u32(out, envelope->properties_size), envelope->exact_priority);
    return put_u8(put_u8(out, envelope->format), envelope->priority);
}

void salvage_encode_head(struct buffer *buffer, const struct send *send, struct sending_user sender)
{
    const struct schedule *schedule = &send->schedule;
    struct bytes producer = send->producer_name;
    unsigned flags = flags_of(send);
    uint8_t *out = put_u8(buffer_reserve(buffer, bound_size(send, sender)), (uint8_t)flags);
    out = put_u64(put_text(out, sender.user), sender.credentials);
    out = put_u64(put_text(out, send->client_id), send->connection);
    out = put_envelope(put_address(out, send), &send->envelope);
    if (flags & HAS_SCHEDULE) {
        out = put_u64(put_u64(put_u64(out, schedule->delay_ms), schedule->period_ms), schedule->repeats);
        out = put_text(out, schedule->cron);
    }
    if (flags & HAS_TOKEN)
        out = put_bytes(put_u32(out, (uint32_t)send->token.size), send->token.data, send->token.size);
    if (flags & HAS_PRODUCER)
        out = put_u64(put_bytes(put_u8(out, (uint8_t)producer.size), producer.data, producer.size),
                      send->sequence);
    buffer->size = (size_t)(put_u32(out, (uint32_t)send->payload.size) - buffer->data);
}

/* One that is longer counts as an overrun. */
static const char *take_text(struct cursor *cursor, size_t max_size)
{
    size_t size = cursor->left > 0 ? strnlen((const char *)cursor->data, cursor->left) : 0;
    const uint8_t *text = cursor_take(cursor, size <= max_size ? size + 1 : SIZE_MAX);
    return cursor->overrun ? "" : (const char *)text;
}

static const char *null_if_empty(const char *text)
{
    return text[0] != '\0' ? text : NULL;
}

static bool take_route(struct salvaged_send *result, struct cursor *cursor)
{
    struct route *route = &result->route;
    route->exchange.kind = KIND_EXCHANGE;
    route->exchange.vhost = take_text(cursor, DESTINATION_NAME_MAX);
    route->exchange.name = take_text(cursor, DESTINATION_NAME_MAX);
    route->key_count = cursor_u8(cursor);
    route->keys = result->keys;
    result->send.route = route;
    for (size_t i = 0; i < MINIMUM(route->key_count, (size_t)ROUTE_KEYS_MAX); i++)
        result->keys[i] = take_text(cursor, DESTINATION_NAME_MAX);
    return route->key_count > 0 && route->key_count <= ROUTE_KEYS_MAX;
}

static bool take_destination(struct send *send, struct cursor *cursor)
{
    send->destination.kind = (enum destination_kind)cursor_u8(cursor);
    send->destination.vhost = "";
    send->destination.name = take_text(cursor, SIZE_MAX);
    send->partition = cursor_u32(cursor);
    send->partitions_wanted = cursor_u32(cursor);
    return send->destination.kind <= KIND_STREAM;
}

static bool take_envelope(struct envelope *envelope, struct cursor *cursor, unsigned flags)
{
    envelope->timestamp_ms = cursor_u64(cursor);
    envelope->expires_ms = cursor_u64(cursor);
    envelope->group = cursor_u64(cursor);
    envelope->properties_size = cursor_u32(cursor);
    envelope->exact_priority = cursor_u16(cursor);
    envelope->format = cursor_u8(cursor);
    envelope->priority = cursor_u8(cursor);
    envelope->non_persistent = flags & NON_PERSISTENT;
    envelope->ends_group = flags & ENDS_GROUP;
    return envelope->format < FORMATS && envelope->priority < PRIORITIES &&
           envelope->exact_priority <= UINT8_MAX + 1;
}

int salvage_decode(struct salvaged_send *result, struct cursor *cursor, struct error *err)
{
    struct send *send = &result->send;
    unsigned flags = cursor_u8(cursor);
    *send = (struct send){.expiry_is_relative = flags & EXPIRY_IS_RELATIVE};
    result->sender.user = take_text(cursor, USER_NAME_MAX);
    result->sender.credentials = cursor_u64(cursor);
    send->client_id = null_if_empty(take_text(cursor, SUBSCRIPTION_NAME_MAX));
    send->connection = cursor_u64(cursor);
    bool fits = flags & HAS_ROUTE ? take_route(result, cursor) : take_destination(send, cursor);
    fits &= take_envelope(&send->envelope, cursor, flags);
    if (flags & HAS_SCHEDULE) {
        send->schedule.delay_ms = cursor_u64(cursor);
        send->schedule.period_ms = cursor_u64(cursor);
        send->schedule.repeats = cursor_u64(cursor);
        send->schedule.cron = null_if_empty(take_text(cursor, SIZE_MAX));
    }
    if (flags & HAS_TOKEN)
        send->token = cursor_sized(cursor, 4);
    if (flags & HAS_PRODUCER) {
        send->producer_name = cursor_sized(cursor, 1);
        send->sequence = cursor_u64(cursor);
        fits &= send->sequence > 0;
    }
    send->payload = cursor_sized(cursor, 4);
    return fits && !cursor->overrun && send->envelope.properties_size <= send->payload.size
               ? 0
               : error_set(err, ERR_INVALID, "a salvaged send is malformed");
}
