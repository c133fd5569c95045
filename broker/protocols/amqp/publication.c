/* From a message that has been read to the core's send. */
#include "broker/protocols/amqp/connection.h"
#include "broker/protocols/neutral.h"
#include "broker/session/destinations.h"
#include "broker/session/sending.h"
#include "common/text.h"

/* A send, and what it points to. Only what is used gets a value. */
struct draft {
    struct send send;
    struct route route;
    struct basic_properties properties;
    bool has_blind_copies;
    const char *keys[ROUTE_KEYS_MAX];
    short_text further_keys[ROUTE_KEYS_MAX];
    uint8_t token[DEDUPLICATION_TOKEN_SIZE];
    char id_space[SCALAR_TEXT_SIZE];
};

static int add_keys(struct draft *draft, const struct field *field, struct error *err)
{
    if (field->type != 'A')
        return error_set(err, REPLY_PRECONDITION_FAILED,
                         "invalid message: the headers CC and BCC must be arrays");
    struct cursor cursor = cursor_over(field->value.bytes.data, field->value.bytes.size);
    for (struct field item; array_next(&cursor, &item);) {
        char space[SCALAR_TEXT_SIZE];
        struct bytes text;
        if (item.value.type == VALUE_NULL)
            continue;
        if (item.type == 'A' || item.type == 'F' || !value_to_name(item.value, space, &text) ||
            text.size > SHORT_TEXT_MAX || memchr(text.data, 0, text.size) != NULL)
            return error_set(err, REPLY_PRECONDITION_FAILED,
                             "invalid message: the headers CC and BCC must list routing keys");
        if (draft->route.key_count == ROUTE_KEYS_MAX)
            return error_set(err, REPLY_PRECONDITION_FAILED, "a message can have %d routing keys",
                             ROUTE_KEYS_MAX);
        char *key = draft->further_keys[draft->route.key_count];
        *put_bytes((uint8_t *)key, text.data, text.size) = '\0';
        draft->keys[draft->route.key_count++] = key;
    }
    return 0;
}

static int read_token(struct draft *draft, struct value given, struct error *err)
{
    char space[SCALAR_TEXT_SIZE];
    struct bytes id;
    struct bytes source;
    struct field origin = table_find(draft->properties.at[BASIC_HEADERS], DEDUPLICATION_SOURCE_HEADER);
    if (!value_to_name(given, draft->id_space, &id) || !value_to_name(origin.value, space, &source))
        return error_set(err, REPLY_PRECONDITION_FAILED, "%s and %s must be strings or integers",
                         DEDUPLICATION_HEADER, DEDUPLICATION_SOURCE_HEADER);
    size_t head = draft->send.envelope.properties_size;
    struct bytes body = {draft->send.payload.data + head, draft->send.payload.size - head};
    draft->send.token = deduplication_token(id, source, body, draft->token);
    return 0;
}

static OUT_OF_LINE int read_headers(struct draft *draft, struct error *err)
{
    struct bytes headers = draft->properties.at[BASIC_HEADERS];
    struct cursor cursor = cursor_over(headers.data, headers.size);
    struct field group = {0};
    int rc = 0;
    for (struct field field; rc == 0 && table_next(&cursor, &field);) {
        draft->has_blind_copies |= field_is(&field, "BCC");
        if (field_is(&field, "CC") || field_is(&field, "BCC"))
            rc = add_keys(draft, &field, err);
        else if (field_is(&field, DEDUPLICATION_HEADER))
            rc = read_token(draft, field.value, err);
        else if (field_is(&field, "JMSXGroupID"))
            group = field;
    }
    if (rc != 0 || group.type == 0)
        return rc;
    return amqp_reply_code(envelope_set_group(&draft->send.envelope, group.value,
                                              table_find(headers, "JMSXGroupSeq").value, err));
}

static int read_expiration(struct envelope *envelope, struct bytes text, struct error *err)
{
    int64_t ttl_ms = 0;
    if (!value_round_up(value_of_text(text), &ttl_ms) || text.data[0] == '-')
        return error_set(err, REPLY_PRECONDITION_FAILED,
                         "invalid expiration '%.*s': it must be a number of milliseconds", (int)text.size,
                         text.data);
    envelope->expires_ms = expiry_after(envelope->timestamp_ms, (uint64_t)ttl_ms);
    return 0;
}

static int fill_envelope(struct envelope *envelope, const struct bytes *at, uint64_t now_ms,
                         struct error *err)
{
    uint8_t priority = at[BASIC_PRIORITY].data != NULL ? at[BASIC_PRIORITY].data[0] : 0;
    envelope->timestamp_ms = now_ms;
    envelope->format = FORMAT_AMQP;
    envelope->exact_priority = (uint16_t)(priority + 1);
    envelope->priority =
        at[BASIC_PRIORITY].data != NULL ? MINIMUM(priority, PRIORITIES - 1) : PRIORITY_NORMAL;
    envelope->non_persistent = at[BASIC_DELIVERY_MODE].data == NULL || at[BASIC_DELIVERY_MODE].data[0] < 2;
    return at[BASIC_EXPIRATION].data != NULL ? read_expiration(envelope, at[BASIC_EXPIRATION], err) : 0;
}

int amqp_describe(struct envelope *envelope, struct bytes payload, uint64_t now_ms, struct error *err)
{
    struct basic_properties properties;
    int rc = amqp_format.check(envelope, payload, NULL, err);
    if (rc != 0)
        return rc;
    ASSERT(basic_properties_read(&properties, (struct bytes){payload.data, envelope->properties_size}));
    struct bytes headers = properties.at[BASIC_HEADERS];
    /* It has been accepted elsewhere, so headers that name no group are only passed on. */
    envelope_set_group(envelope, table_find(headers, "JMSXGroupID").value,
                       table_find(headers, "JMSXGroupSeq").value, err);
    return fill_envelope(envelope, properties.at, now_ms, err) != 0 ? ERR_INVALID : 0;
}

static int read_envelope(struct draft *draft, const struct client *client, struct error *err)
{
    struct bytes claimed = draft->properties.at[BASIC_USER_ID];
    const char *user = client->session.user->spec.name;
    if (claimed.data != NULL && bytes_compare(claimed, bytes_of_text(user)) != 0)
        return error_set(err, REPLY_PRECONDITION_FAILED,
                         "user_id property set to '%.*s' but authenticated user was '%s'", (int)claimed.size,
                         claimed.data, user);
    return fill_envelope(&draft->send.envelope, draft->properties.at, client_wall_ms(client), err);
}

static int check_exchange(const struct amqp_channel *channel, struct error *err)
{
    const char *name = channel->publication.exchange;
    if (name[0] == '\0' || amqp_lingers(channel))
        return 0;
    const struct exchange_settings *settings =
        session_inspect_exchange(amqp_session(channel), exchange_on(channel, name));
    if (settings == NULL)
        return amqp_report_missing(channel, "exchange", name, err);
    if (settings->is_internal)
        return error_set(err, REPLY_ACCESS_REFUSED, "cannot publish to internal exchange '%s' in vhost '%s'",
                         name, vhost_on(channel));
    return 0;
}

/* Gives the send a payload without BCC, and with the reply queue's real name. */
static OUT_OF_LINE void rewrite(struct draft *draft, struct buffer *payload, const char *reply_queue)
{
    struct send *send = &draft->send;
    struct basic_properties *properties = &draft->properties;
    struct cursor cursor =
        cursor_over(properties->at[BASIC_HEADERS].data, properties->at[BASIC_HEADERS].size);
    struct buffer headers = {0};
    for (struct field field; table_next(&cursor, &field);)
        if (!field_is(&field, "BCC"))
            buffer_append(&headers, field.raw.data, field.raw.size);
    if (draft->has_blind_copies)
        properties->at[BASIC_HEADERS] = headers.size > 0 ? buffer_bytes(&headers) : bytes_of_text("");
    if (reply_queue != NULL)
        properties->at[BASIC_REPLY_TO] = bytes_of_text(reply_queue);
    basic_properties_write(payload, properties);
    size_t properties_size = payload->size;
    buffer_append(payload, send->payload.data + send->envelope.properties_size,
                  send->payload.size - send->envelope.properties_size);
    send->envelope.properties_size = (uint32_t)properties_size;
    send->payload = buffer_bytes(payload);
    buffer_release(&headers);
}

/* The reply to a message from another protocol may be for a topic or a temporary destination. */
static bool is_for_other_kind(const struct amqp_channel *channel, struct destination *destination)
{
    const struct publication *publication = &channel->publication;
    struct queue_facts facts;
    return publication->exchange[0] == '\0' && channel->connection->vhost[0] == '\0' &&
           publication->key[0] == 't' && reply_parse(destination, publication->key) &&
           (amqp_lingers(channel) ||
            !session_inspect_queue(amqp_session(channel), queue_on(channel, publication->key), &facts));
}

static int send_draft(struct amqp_channel *channel, struct draft *draft, struct error *err)
{
    bool wants_direct_reply =
        bytes_compare(draft->properties.at[BASIC_REPLY_TO], bytes_of_text(DIRECT_REPLY_NAME)) == 0;
    struct buffer rewritten = {0};
    if (wants_direct_reply && channel->reply_queue == NULL && !amqp_lingers(channel))
        return error_set(err, REPLY_PRECONDITION_FAILED, "fast reply consumer does not exist");
    if (wants_direct_reply || draft->has_blind_copies)
        rewrite(draft, &rewritten, wants_direct_reply ? channel->reply_queue : NULL);
    if (!is_for_other_kind(channel, &draft->send.destination))
        draft->send.route = &draft->route;
    int rc = client_send(&channel->connection->client, &draft->send, err);
    buffer_release(&rewritten);
    if (rc != ERR_NOT_FOUND)
        return rc == ERR_INVALID || rc == ERR_DENIED ? amqp_reply_code(rc) : rc;
    *draft->send.outcome = OUTCOME_UNROUTED;
    if (!draft->send.is_mandatory)
        session_count_drop(amqp_session(channel), &draft->send, DROP_UNROUTABLE);
    return 0;
}

int amqp_store(struct amqp_channel *channel, enum outcome *outcome, struct error *err)
{
    const struct publication *publication = &channel->publication;
    struct draft draft;
    draft.send = (struct send){
        .envelope.properties_size = (uint32_t)publication->properties_size,
        .payload = buffer_bytes(&publication->payload),
        .transaction = session_enlist(amqp_transaction(channel)),
        .expiry_is_relative = true,
        .is_mandatory = publication->is_mandatory,
        .hears_of_refusal = !amqp_fires_and_forgets(channel),
        .is_fire_and_forget = amqp_fires_and_forgets(channel),
        .outcome = outcome,
    };
    draft.keys[0] = publication->key;
    draft.route = (struct route){exchange_on(channel, publication->exchange), draft.keys, 1};
    draft.has_blind_copies = false;
    if (!basic_properties_read(&draft.properties,
                               (struct bytes){publication->payload.data, publication->properties_size}))
        return error_set(err, REPLY_FRAME_ERROR, "a message's properties do not fit their frame");
    bool has_headers = draft.properties.at[BASIC_HEADERS].size > 0;
    if (has_headers && table_check(draft.properties.at[BASIC_HEADERS], err) != 0)
        return REPLY_SYNTAX_ERROR;
    int rc = check_exchange(channel, err);
    if (rc == 0)
        rc = read_envelope(&draft, &channel->connection->client, err);
    if (rc == 0 && has_headers)
        rc = read_headers(&draft, err);
    return rc != 0 ? rc : send_draft(channel, &draft, err);
}
