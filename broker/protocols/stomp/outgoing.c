/* MESSAGE frames. */
#include "broker/protocols/stomp/connection.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>

static void add_data(struct stomp_connection *connection, const char *name, struct bytes data)
{
    size_t size = sodium_base64_encoded_len(data.size, sodium_base64_VARIANT_ORIGINAL);
    char *text = memory_allocate(size);
    sodium_bin2base64(text, size, data.size > 0 ? data.data : (const uint8_t *)"", data.size,
                      sodium_base64_VARIANT_ORIGINAL);
    stomp_add(connection, name, text);
    free(text);
}

static void add_property(struct stomp_connection *connection, const Native__Property *property,
                         const char *id)
{
    struct value value = neutral_value(property);
    const char *name = stomp_header_for(property->name);
    bool is_text = value.type == VALUE_TEXT;
    struct destination reply_to;
    char number[SCALAR_TEXT_SIZE];
    if (value.type == VALUE_NULL || name == NULL ||
        (is_text && strcmp(name, "JMSMessageID") == 0 && strcmp(property->text, id) == 0))
        return;
    if (is_text && strcmp(name, "JMSReplyTo") == 0 && reply_parse(&reply_to, property->text))
        stomp_add_destination(connection, "reply-to", reply_to);
    else if (value.type == VALUE_DATA)
        add_data(connection, name, value.bytes);
    else
        stomp_add(connection, name, neutral_text(property, number));
}

static void add_envelope(struct stomp_connection *connection, const struct delivery *delivery)
{
    struct buffer *head = &server_of(connection)->head;
    const struct envelope *envelope = delivery->envelope;
    stomp_add_destination(connection, "destination", delivery->destination);
    stomp_add_number(head, "expires", envelope_deadline_ms(envelope));
    stomp_add_number(head, "timestamp", envelope->timestamp_ms);
    stomp_add_number(head, "priority", envelope->priority);
    if (!envelope->non_persistent)
        stomp_add_header(head, STOMP_1_0, "persistent", "true");
    if (delivery->redelivered)
        stomp_add_header(head, STOMP_1_0, "redelivered", "true");
    if (delivery->history.death != DEATH_NONE) {
        stomp_add_destination(connection, "original-destination", delivery->history.origin);
        stomp_add(connection, "dlqDeliveryFailureCause", delivery->history.cause);
    }
}

void stomp_write_message(struct stomp_subscription *subscription, const struct delivery *delivery,
                         const struct neutral *message, const Native__Properties *properties, const char *id,
                         const char *ack)
{
    struct stomp_connection *connection = subscription->connection;
    struct buffer *head = &server_of(connection)->head;
    struct bytes body = message->body;
    stomp_begin_head(head, "MESSAGE");
    stomp_add(connection, "message-id", id);
    if (subscription->has_id)
        stomp_add(connection, "subscription", subscription->id);
    if (ack != NULL)
        stomp_add(connection, "ack", ack);
    add_envelope(connection, delivery);
    if (neutral_find(properties, DEDUPLICATION_HEADER).type != VALUE_NULL)
        stomp_add_number(head, DEDUPLICATION_SOURCE_HEADER, delivery->sequence);
    /* By its presence a client tells bytes from text. */
    if (properties->body_type != NATIVE__BODY_TYPE__TEXT || memchr(body.data, '\0', body.size) != NULL)
        stomp_add_number(head, "content-length", body.size);
    for (size_t i = 0; i < properties->n_items; i++)
        add_property(connection, properties->items[i], id);
    stomp_end_head(head);
    stomp_write(connection, client_output(&connection->client), message->payload, body);
}
