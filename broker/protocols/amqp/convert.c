/* AMQP messages for selectors and for other protocols, and theirs for AMQP consumers. */
#include "broker/protocols/amqp/connection.h"
#include "broker/protocols/neutral.h"
#include "common/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

/* Those that are text, and their names in the native form. */
static const char *const native_names[BASIC_PROPERTIES] = {
    [BASIC_CONTENT_TYPE] = "content-type",
    [BASIC_CONTENT_ENCODING] = "content-encoding",
    [BASIC_CORRELATION_ID] = "JMSCorrelationID",
    [BASIC_REPLY_TO] = "JMSReplyTo",
    [BASIC_MESSAGE_ID] = "JMSMessageID",
    [BASIC_TYPE] = "JMSType",
    [BASIC_USER_ID] = "JMSXUserID",
    [BASIC_APP_ID] = "JMSXAppID",
};

static const char *const content_types[] = {
    [NATIVE__BODY_TYPE__TEXT] = "text/plain",
    [NATIVE__BODY_TYPE__MAP] = "application/x-openwire-map",
    [NATIVE__BODY_TYPE__VALUES] = "application/x-openwire-stream",
    [NATIVE__BODY_TYPE__OBJECT] = "application/x-java-serialized-object",
};

static const char *terminate(short_text out, struct bytes text)
{
    *put_bytes((uint8_t *)out, text.data, MINIMUM(text.size, (size_t)SHORT_TEXT_MAX)) = '\0';
    return out;
}

/* BASIC_PROPERTIES if it is none of them. */
static enum basic_property property_named(const char *name)
{
    enum basic_property each = 0;
    while (each < BASIC_PROPERTIES && (native_names[each] == NULL || strcmp(native_names[each], name) != 0))
        each++;
    return each;
}

static struct basic_properties properties_of(const struct envelope *envelope, struct bytes payload)
{
    struct basic_properties properties;
    if (!basic_properties_read(&properties, (struct bytes){payload.data, envelope->properties_size}))
        properties = (struct basic_properties){0};
    return properties;
}

static struct value lookup(const struct envelope *envelope, struct bytes payload, const char *name,
                           struct arena *arena, const void **memo)
{
    (void)arena;
    (void)memo;
    struct basic_properties properties = properties_of(envelope, payload);
    struct value header = table_find(properties.at[BASIC_HEADERS], name).value;
    enum basic_property own = header.type == VALUE_NULL ? property_named(name) : BASIC_PROPERTIES;
    return own < BASIC_PROPERTIES && properties.at[own].data != NULL ? value_of_text(properties.at[own])
                                                                     : header;
}

static void visit(const struct envelope *envelope, struct bytes payload, struct arena *arena,
                  property_fn *take, void *arg)
{
    struct bytes headers = properties_of(envelope, payload).at[BASIC_HEADERS];
    struct cursor cursor = cursor_over(headers.data, headers.size);
    for (enum basic_property each = 0; each < BASIC_PROPERTIES; each++)
        if (native_names[each] != NULL)
            take(arg, bytes_of_text(native_names[each]),
                 lookup(envelope, payload, native_names[each], arena, NULL));
    for (struct field field; table_next(&cursor, &field);)
        take(arg, field.name, field.value);
}

static bool is_text(const struct basic_properties *properties, struct bytes body)
{
    short_text type;
    short_text encoding;
    terminate(type, properties->at[BASIC_CONTENT_TYPE]);
    terminate(encoding, properties->at[BASIC_CONTENT_ENCODING]);
    return (strncasecmp(type, "text/", strlen("text/")) == 0 || strcasestr(type, "json") != NULL ||
            strcasestr(type, "xml") != NULL) &&
           (encoding[0] == '\0' || strcasecmp(encoding, "utf-8") == 0) && bytes_are_utf8(body);
}

static void add_reply_to(struct buffer *out, struct bytes name)
{
    short_text given;
    char text[sizeof "queue:" + SHORT_TEXT_MAX];
    struct destination other;
    bool has_kind = reply_parse(&other, terminate(given, name));
    snprintf(text, sizeof text, "%s%s", has_kind ? "" : reply_prefix(KIND_QUEUE), given);
    neutral_add(out, bytes_of_text(native_names[BASIC_REPLY_TO]), value_of_text(bytes_of_text(text)));
}

static struct blob *to_native(const struct envelope *envelope, struct bytes payload, size_t max_size,
                              uint32_t *properties_size)
{
    (void)max_size;
    struct basic_properties properties = properties_of(envelope, payload);
    struct bytes body = {payload.data + envelope->properties_size, payload.size - envelope->properties_size};
    struct buffer head = {0};
    for (enum basic_property each = 0; each < BASIC_PROPERTIES; each++) {
        if (each == BASIC_REPLY_TO && properties.at[each].size > 0)
            add_reply_to(&head, properties.at[each]);
        else if (native_names[each] != NULL && properties.at[each].size > 0)
            neutral_add(&head, bytes_of_text(native_names[each]), value_of_text(properties.at[each]));
    }
    struct cursor headers = cursor_over(properties.at[BASIC_HEADERS].data, properties.at[BASIC_HEADERS].size);
    for (struct field field; table_next(&headers, &field);) {
        short_text name;
        enum basic_property own = property_named(terminate(name, field.name));
        if (own == BASIC_PROPERTIES || properties.at[own].size == 0)
            neutral_add(&head, field.name, field.value);
    }
    neutral_set_body_type(&head,
                          is_text(&properties, body) ? NATIVE__BODY_TYPE__TEXT : NATIVE__BODY_TYPE__BYTES);
    struct blob *result = blob_new(head.size + body.size);
    put_bytes(put_bytes(result->data, head.data, head.size), body.data, body.size);
    *properties_size = (uint32_t)head.size;
    buffer_release(&head);
    return result;
}

static int check(const struct envelope *envelope, struct bytes payload, const struct user *user,
                 struct error *err)
{
    struct basic_properties properties;
    if (envelope->properties_size > FRAME_SIZE_MAX || /* they travel in one frame */

        !basic_properties_read(&properties, (struct bytes){payload.data, envelope->properties_size}))
        return error_set(err, ERR_INVALID, "the AMQP properties are malformed or too large");
    struct bytes claimed = properties.at[BASIC_USER_ID];
    if (claimed.data != NULL && user != NULL && !user_is_administrator(user) &&
        bytes_compare(claimed, bytes_of_text(user->spec.name)) != 0)
        return error_set(err, ERR_DENIED, "only an administrator may forward another user's user-id");
    return table_check(properties.at[BASIC_HEADERS], err);
}

const struct format amqp_format = {.lookup = lookup, .to_native = to_native, .check = check, .visit = visit};

/* What does not fit a property of AMQP's own becomes a header. */
static void take_property(struct basic_properties *properties, struct buffer *headers,
                          const Native__Property *item)
{
    enum basic_property own = property_named(item->name);
    struct value value = neutral_value(item);
    struct destination reply_to;
    if (own == BASIC_REPLY_TO && value.type == VALUE_TEXT && reply_parse(&reply_to, item->text) &&
        reply_to.kind == KIND_QUEUE)
        value.bytes = bytes_of_text(reply_to.name);
    /* AMQP consumers trust user-id, which only an AMQP publisher's login vouches for. */
    if (own < BASIC_PROPERTIES && own != BASIC_USER_ID && value.type == VALUE_TEXT &&
        value.bytes.size <= SHORT_TEXT_MAX)
        properties->at[own] = value.bytes;
    else if (strlen(item->name) <= SHORT_TEXT_MAX)
        field_add(headers, item->name, value);
}

/* The numbers of the properties that come from the envelope. */
struct envelope_properties {
    uint8_t delivery_mode;
    uint8_t timestamp[8];
    char expiration[sizeof "18446744073709551615"];
};

static void take_envelope(struct basic_properties *properties, struct envelope_properties *space,
                          const struct envelope *envelope, uint64_t now_ms)
{
    space->delivery_mode = envelope->non_persistent ? 1 : 2;
    put_u64(space->timestamp, envelope->timestamp_ms / 1000);
    properties->at[BASIC_DELIVERY_MODE] = (struct bytes){&space->delivery_mode, 1};
    properties->at[BASIC_PRIORITY] = (struct bytes){&envelope->priority, 1};
    if (envelope->timestamp_ms != 0)
        properties->at[BASIC_TIMESTAMP] = (struct bytes){space->timestamp, sizeof space->timestamp};
    if (envelope_deadline_ms(envelope) == 0)
        return;
    snprintf(space->expiration, sizeof space->expiration, "%" PRIu64,
             envelope->expires_ms - MINIMUM(now_ms, envelope->expires_ms));
    properties->at[BASIC_EXPIRATION] = bytes_of_text(space->expiration);
}

void content_convert(struct content *content, struct host *host, const struct delivery *delivery)
{
    struct neutral message = neutral_of(host, delivery);
    struct basic_properties properties = {0};
    struct envelope_properties space;
    struct buffer headers = {0};
    struct arena arena;
    arena_init(&arena);
    const Native__Properties *given = neutral_properties(&message, &arena);
    if ((size_t)given->body_type < COUNT_OF(content_types) && content_types[given->body_type] != NULL)
        properties.at[BASIC_CONTENT_TYPE] = bytes_of_text(content_types[given->body_type]);
    if (given->compressed)
        properties.at[BASIC_CONTENT_ENCODING] = bytes_of_text("x-openwire-deflate");
    for (size_t i = 0; i < given->n_items; i++)
        take_property(&properties, &headers, given->items[i]);
    properties.at[BASIC_HEADERS] = buffer_bytes(&headers);
    take_envelope(&properties, &space, delivery->envelope, loop_wall_ms(host->loop));
    *content = (struct content){.owner = message.payload, .body = message.body};
    basic_properties_write(&content->space, &properties);
    content->properties = buffer_bytes(&content->space);
    buffer_release(&headers);
    arena_reset(&arena);
}
