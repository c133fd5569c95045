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

    FIXED_FIELDS_MAX = 64, /* between two texts */
};

static void add_text(struct buffer *out, const char *text)
{
    text = text != NULL ? text : "";
    buffer_append(out, text, strlen(text) + 1);
}

static void end_at(struct buffer *out, const uint8_t *end)
{
    out->size = (size_t)(end - out->data);
}

static void add_number(struct buffer *out, uint64_t number, size_t width)
{
    put_integer(buffer_extend(out, width), number, width);
}

static void add_sized(struct buffer *out, struct bytes bytes, size_t width)
{
    put_bytes(put_integer(buffer_extend(out, width + bytes.size), bytes.size, width), bytes.data, bytes.size);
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

static void add_address(struct buffer *out, const struct send *send)
{
    const struct route *route = send->route;
    if (route == NULL) {
        add_number(out, send->destination.kind, 1);
        add_text(out, send->destination.name);
        put_u32(put_u32(buffer_extend(out, 8), send->partition), send->partitions_wanted);
        return;
    }
    add_text(out, route->exchange.vhost);
    add_text(out, route->exchange.name);
    add_number(out, route->key_count, 1);
    for (size_t i = 0; i < route->key_count; i++)
        add_text(out, route->keys[i]);
}

static void add_envelope(struct buffer *out, const struct envelope *envelope)
{
    uint8_t *end = put_u64(buffer_reserve(out, FIXED_FIELDS_MAX), envelope->timestamp_ms);
    end = put_u32(put_u64(put_u64(end, envelope->expires_ms), envelope->group), envelope->properties_size);
    end_at(out, put_u8(put_u8(put_u16(end, envelope->exact_priority), envelope->format), envelope->priority));
}

void salvage_encode(struct buffer *out, const struct send *send, struct sending_user sender)
{
    const struct schedule *schedule = &send->schedule;
    unsigned flags = flags_of(send);
    add_number(out, flags, 1);
    add_text(out, sender.user);
    add_number(out, sender.credentials, 8);
    add_text(out, send->client_id);
    add_number(out, send->connection, 8);
    add_address(out, send);
    add_envelope(out, &send->envelope);
    if (flags & HAS_SCHEDULE) {
        uint8_t *end = put_u64(buffer_reserve(out, FIXED_FIELDS_MAX), schedule->delay_ms);
        end_at(out, put_u64(put_u64(end, schedule->period_ms), schedule->repeats));
        add_text(out, schedule->cron);
    }
    if (flags & HAS_TOKEN)
        add_sized(out, send->token, 4);
    if (flags & HAS_PRODUCER) {
        add_sized(out, send->producer_name, 1);
        add_number(out, send->sequence, 8);
    }
    add_sized(out, send->payload, 4);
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
