/* SEND. A STOMP message is stored in the native format. */
#include "broker/protocols/stomp/connection.h"
#include "broker/protocols/stomp/stomp.h"
#include "common/text.h"

#include <stdio.h>

/* A NULL property: the header is about the frame or the envelope, or is not for a sender to set. */
static const struct {
    const char *header;
    const char *property;
    bool is_reserved; /* a MESSAGE has it for itself; these come first */
} special[] = {
    {"destination", NULL, true},
    {"content-length", NULL, true},
    {"receipt", NULL, true},
    {"persistent", NULL, true},
    {"priority", NULL, true},
    {"expires", NULL, true},
    {"reply-to", NULL, true},
    {"message-id", NULL, true},
    {"subscription", NULL, true},
    {"ack", NULL, true},
    {"timestamp", NULL, true},
    {"redelivered", NULL, true},
    {"correlation-id", "JMSCorrelationID", true},
    {"type", "JMSType", true},
    {"original-destination", "original-destination", true},
    {"browser", "browser", true},
    {DEDUPLICATION_SOURCE_HEADER, DEDUPLICATION_SOURCE_HEADER, true},
    {"transaction", NULL, false},
    {"JMSXGroupSeq", NULL, false},
    {"JMSXUserID", NULL, false},
    {"AMQ_SCHEDULED_DELAY", NULL, false},
    {"AMQ_SCHEDULED_PERIOD", NULL, false},
    {"AMQ_SCHEDULED_REPEAT", NULL, false},
    {"AMQ_SCHEDULED_CRON", NULL, false},
};

const char *stomp_header_for(const char *property)
{
    for (size_t i = 0; special[i].is_reserved; i++) {
        if (text_equal(special[i].header, property))
            return NULL;
        if (special[i].property != NULL && text_equal(special[i].property, property))
            return special[i].header;
    }
    return property;
}

static const char *property_for(const char *header)
{
    for (size_t i = 0; i < COUNT_OF(special); i++)
        if (text_equal(special[i].header, header))
            return special[i].property;
    return header;
}

static struct value text_value(const char *text)
{
    return text != NULL ? value_of_text(bytes_of_text(text)) : (struct value){0};
}

static int add_property(struct buffer *out, const char *name, struct value value, struct error *err)
{
    if (value.type != VALUE_NULL && !neutral_add(out, bytes_of_text(name), value))
        return error_set(err, ERR_INVALID, "a header's name is not UTF-8, or the headers take over %d bytes",
                         PROPERTIES_SIZE_MAX);
    return 0;
}

static int add_reply_to(struct buffer *out, struct destination reply_to, struct error *err)
{
    char text[sizeof "temp-queue:" + DESTINATION_NAME_MAX];
    int rc = name_check(reply_to, true, err);
    if (rc != 0)
        return error_wrap(err, rc, "reply-to");
    snprintf(text, sizeof text, "%s%s", reply_prefix(reply_to.kind), reply_to.name);
    return add_property(out, "JMSReplyTo", text_value(text), err);
}

static int add_own_reply_to(struct stomp_connection *connection, const char *header, struct error *err)
{
    struct stomp_destination reply_to;
    if (header == NULL || header[0] == '\0')
        return 0;
    int rc = stomp_read_destination(connection, header, &reply_to, err);
    return rc != 0 ? error_wrap(err, rc, "reply-to")
                   : add_reply_to(&server_of(connection)->payload, reply_to.destination, err);
}

/* Leaves `*number` as it is if the header is absent. */
static int read_signed(const struct stomp_frame *frame, const char *name, struct value *number,
                       struct error *err)
{
    const char *text = stomp_header(frame, name);
    uint64_t size;
    if (text == NULL)
        return 0;
    if (!stomp_parse_number(text + (text[0] == '-'), &size))
        return error_set(err, ERR_INVALID, "the header %s must be an integer", name);
    *number = value_of_integer(text[0] == '-' ? -(int64_t)size : (int64_t)size);
    return 0;
}

enum {
    FEW_HEADERS = 16 /* are compared faster than they are sorted */
};

struct occurrence {
    const char *name;
    size_t index;
};

static int compare_occurrences(const void *a, const void *b)
{
    const struct occurrence *first = a;
    const struct occurrence *second = b;
    int order = strcmp(first->name, second->name);
    return order != 0 ? order : (first->index > second->index) - (first->index < second->index);
}

/* Of headers with the same name only the first counts. */
static void find_repeats(const struct stomp_frame *frame, bool is_repeat[STOMP_HEADERS_MAX])
{
    if (frame->header_count <= FEW_HEADERS) {
        for (size_t i = 0; i < frame->header_count; i++)
            is_repeat[i] = stomp_header(frame, frame->headers[i].name) != frame->headers[i].value;
        return;
    }
    struct occurrence sorted[STOMP_HEADERS_MAX];
    for (size_t i = 0; i < frame->header_count; i++)
        sorted[i] = (struct occurrence){frame->headers[i].name, i};
    qsort(sorted, frame->header_count, sizeof *sorted, compare_occurrences);
    for (size_t i = 0; i < frame->header_count; i++)
        is_repeat[sorted[i].index] = i > 0 && strcmp(sorted[i].name, sorted[i - 1].name) == 0;
}

static int add_properties(struct buffer *out, const struct stomp_frame *frame, struct envelope *envelope,
                          struct error *err)
{
    struct value sequence = {0};
    int rc = read_signed(frame, "JMSXGroupSeq", &sequence, err);
    bool is_repeat[STOMP_HEADERS_MAX];
    find_repeats(frame, is_repeat);
    for (size_t i = 0; rc == 0 && i < frame->header_count; i++) {
        const char *name = property_for(frame->headers[i].name);
        if (name != NULL && !is_repeat[i])
            rc = add_property(out, name, text_value(frame->headers[i].value), err);
    }
    if (rc == 0)
        rc = add_property(out, "JMSXGroupSeq", sequence, err);
    return rc != 0
               ? rc
               : envelope_set_group(envelope, text_value(stomp_header(frame, "JMSXGroupID")), sequence, err);
}

static int add_body(struct buffer *out, const struct stomp_frame *frame, struct envelope *envelope,
                    struct error *err)
{
    const char *type = stomp_header(frame, "amq-msg-type");
    bool is_text = type != NULL ? strcmp(type, "text") == 0 : stomp_header(frame, "content-length") == NULL;
    if (type != NULL && !is_text && strcmp(type, "bytes") != 0)
        return error_set(err, ERR_INVALID, "the header amq-msg-type must be text or bytes");
    if (stomp_header(frame, "transformation") != NULL)
        return error_set(err, ERR_INVALID, "the header transformation is not supported");
    neutral_set_body_type(out, is_text && bytes_are_utf8(frame->body) ? NATIVE__BODY_TYPE__TEXT
                                                                      : NATIVE__BODY_TYPE__BYTES);
    envelope->properties_size = (uint32_t)out->size;
    buffer_append(out, frame->body.data, frame->body.size);
    return 0;
}

static int read_timing(struct send *send, const struct stomp_frame *frame, struct error *err)
{
    struct value priority = {VALUE_INTEGER, .integer = PRIORITY_NORMAL};
    struct value repeats = value_of_integer(0);
    if (read_signed(frame, "priority", &priority, err) != 0 ||
        stomp_read_number(frame, "expires", INT64_MAX, &send->envelope.expires_ms, err) != 0 ||
        stomp_read_number(frame, "AMQ_SCHEDULED_DELAY", INT64_MAX, &send->schedule.delay_ms, err) != 0 ||
        stomp_read_number(frame, "AMQ_SCHEDULED_PERIOD", INT64_MAX, &send->schedule.period_ms, err) != 0 ||
        read_signed(frame, "AMQ_SCHEDULED_REPEAT", &repeats, err) != 0)
        return ERR_INVALID;
    send->envelope.expires_ms = expiry_at(send->envelope.expires_ms);
    send->envelope.priority = (uint8_t)MAXIMUM(MINIMUM(priority.integer, PRIORITIES - 1), 0);
    send->schedule.repeats = repeats.integer < 0 ? UINT64_MAX : (uint64_t)repeats.integer;
    send->schedule.cron = stomp_header(frame, "AMQ_SCHEDULED_CRON");
    return 0;
}

/* What a broker has added, and a sender may not. */
static int add_given_by_broker(struct buffer *out, const struct stomp_frame *frame, struct error *err)
{
    const char *header = stomp_header(frame, "reply-to");
    struct destination reply_to;
    int rc = add_property(out, "JMSMessageID", text_value(stomp_header(frame, "message-id")), err);
    if (rc == 0)
        rc = add_property(out, "JMSXUserID", text_value(stomp_header(frame, "JMSXUserID")), err);
    if (rc != 0 || header == NULL)
        return rc;
    return stomp_parse_destination(header, &reply_to)
               ? add_reply_to(out, reply_to, err)
               : add_property(out, "reply-to", text_value(header), err);
}

int stomp_convert_message(const struct stomp_frame *frame, struct envelope *envelope, struct buffer *payload,
                          struct error *err)
{
    struct send send = {
        .envelope = {.format = FORMAT_NATIVE, .non_persistent = !stomp_header_is_true(frame, "persistent")}};
    if (read_timing(&send, frame, err) != 0 ||
        stomp_read_number(frame, "timestamp", INT64_MAX, &send.envelope.timestamp_ms, err) != 0 ||
        add_properties(payload, frame, &send.envelope, err) != 0 ||
        add_given_by_broker(payload, frame, err) != 0)
        return ERR_INVALID;
    *envelope = send.envelope;
    return add_body(payload, frame, envelope, err);
}

/* Fills in the envelope and the schedule, and makes the payload. */
static int read_message(struct stomp_connection *connection, const struct stomp_frame *frame,
                        struct send *send, struct error *err)
{
    struct buffer *payload = &server_of(connection)->payload;
    size_t limit = connection->client.host->config.max_message_size;
    payload->size = 0;
    if (stomp_check_flag(frame, "persistent", err) != 0 || read_timing(send, frame, err) != 0 ||
        add_properties(payload, frame, &send->envelope, err) != 0)
        return ERR_INVALID;
    int rc = add_own_reply_to(connection, stomp_header(frame, "reply-to"), err);
    rc = rc != 0 ? rc : add_body(payload, frame, &send->envelope, err);
    send->payload = buffer_bytes(payload);
    if (rc == 0 && payload->size > limit)
        return error_set(err, ERR_LIMIT, "a message with its headers can have %zu bytes", limit);
    return rc;
}

int stomp_on_send(struct stomp_connection *connection, const struct stomp_frame *frame, struct error *err)
{
    uint8_t token[DEDUPLICATION_TOKEN_SIZE];
    struct session_transaction *transaction = NULL;
    struct stomp_destination target;
    struct send send = {
        .envelope = {.timestamp_ms = client_wall_ms(&connection->client),
                     .format = FORMAT_NATIVE,
                     .non_persistent = !stomp_header_is_true(frame, "persistent")},
        .connection = connection->client.id,
        .is_fire_and_forget = stomp_fires_and_forgets(frame),
        .token =
            deduplication_token(stomp_header_bytes(frame, DEDUPLICATION_HEADER),
                                stomp_header_bytes(frame, DEDUPLICATION_SOURCE_HEADER), frame->body, token),
    };
    int rc = client_check_send(&connection->client, false);
    rc = rc != 0 ? rc : stomp_find_transaction(connection, frame, &transaction, err);
    rc = rc != 0 ? rc : stomp_read_destination(connection, stomp_header(frame, "destination"), &target, err);
    rc = rc != 0 ? rc : read_message(connection, frame, &send, err);
    if (rc != 0)
        return rc;
    send.destination = target.destination;
    send.transaction = session_enlist(transaction);
    return client_send(&connection->client, &send, err);
}
