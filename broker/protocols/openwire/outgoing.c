#include "broker/protocols/openwire/outgoing.h"

#include "broker/model/jms_id.h"
#include "broker/protocols/openwire/java_text.h"
#include "broker/protocols/openwire/primitives.h"
#include "broker/protocols/openwire/stored.h"

#define CAUSE_PROPERTY "dlqDeliveryFailureCause"
#define EXPIRY_PROPERTY "originalExpiration"

enum {
    /* The stock client dead-letters a message after six redeliveries, also one that was only ever prefetched
     * behind the message that is to blame. */
    BLAMELESS_REDELIVERIES_MAX = 3,
    JAVA_TEXT_FORM = 0,     /* the native forms go by their largest sizes */
    TEXT_VIEW_VERSION = 10, /* from which an id can have a text for the application */
};

/* A null if it would be too long for a header field. */
static struct bytes java_string(struct bytes text, struct arena *arena)
{
    if (text.size <= CODEC_STRING_MAX && java_text_is_plain(text))
        return text;
    size_t size = java_text_from_utf8(NULL, text);
    uint8_t *out = size <= CODEC_STRING_MAX ? arena_allocate(arena, size) : NULL;
    return out != NULL ? (struct bytes){out, java_text_from_utf8(out, text)} : (struct bytes){0};
}

struct wire_destination outgoing_destination(struct destination destination, struct arena *arena)
{
    return (struct wire_destination){(uint8_t)(TYPE_QUEUE + destination.kind),
                                     java_string(bytes_of_text(destination.name), arena)};
}

/* Returns whether the property is a header field. */
static bool take_header(struct outgoing *outgoing, const char *name, struct value value)
{
    struct wire_message *message = &outgoing->command.message;
    struct bytes *field = NULL;
    struct destination reply_to;
    int64_t number = 0;
    if (strcmp(name, "JMSXGroupSeq") == 0 && value_to_integer(value, &number)) {
        message->group_sequence = (int32_t)MAXIMUM(MINIMUM(number, INT32_MAX), INT32_MIN);
        return true;
    }
    if (strcmp(name, "JMSXGroupID") == 0 && value_to_name(value, outgoing->group_space, &value.bytes))
        value.type = value.bytes.data != NULL ? VALUE_TEXT : VALUE_NULL;
    if (value.type != VALUE_TEXT)
        return false;
    if (strcmp(name, "JMSMessageID") == 0) {
        field = &message->id.text;
    } else if (strcmp(name, "JMSCorrelationID") == 0) {
        field = &message->correlation_id;
    } else if (strcmp(name, "JMSType") == 0) {
        field = &message->jms_type;
    } else if (strcmp(name, "JMSXGroupID") == 0) {
        field = &message->group;
    } else if (strcmp(name, "JMSReplyTo") == 0 && reply_parse(&reply_to, (const char *)value.bytes.data) &&
               reply_to.name[0] != '\0') {
        message->reply_to.type = (uint8_t)(TYPE_QUEUE + reply_to.kind);
        value.bytes = bytes_of_text(reply_to.name);
        field = &message->reply_to.name;
    }
    if (field != NULL)
        *field = java_string(value.bytes, &outgoing->arena);
    if (message->reply_to.name.data == NULL)
        message->reply_to.type = TYPE_NULL;
    return field != NULL && field->data != NULL;
}

/* The client reads a property's text as plain UTF-8, unlike every other string. */
static void take_native_properties(struct outgoing *outgoing, const Native__Properties *properties)
{
    primitives_begin(&outgoing->properties);
    for (size_t i = 0; i < properties->n_items; i++) {
        const Native__Property *item = properties->items[i];
        if (take_header(outgoing, item->name, neutral_value(item)))
            continue;
        struct bytes name = java_string(bytes_of_text(item->name), &outgoing->arena);
        if (name.data != NULL)
            primitives_add(&outgoing->properties, name, neutral_value(item));
    }
    outgoing->command.message.properties = buffer_bytes(&outgoing->properties);
}

static struct converted to_java_text(const void *arg)
{
    const struct bytes *text = arg;
    struct blob *converted = blob_new(java_text_from_utf8(NULL, *text));
    java_text_from_utf8(converted->data, *text);
    return (struct converted){converted, 0};
}

static void take_native_text(struct outgoing *outgoing, struct host *host)
{
    if (!java_text_is_plain(outgoing->body)) {
        struct blob *converted =
            host_convert(host, outgoing->blob, JAVA_TEXT_FORM, to_java_text, &outgoing->body).blob;
        blob_unref(outgoing->blob);
        outgoing->blob = converted;
        outgoing->body = blob_bytes(converted);
    }
    put_u32(outgoing->prefix, (uint32_t)outgoing->body.size);
    outgoing->prefix_size = sizeof outgoing->prefix;
}

static void take_native(struct outgoing *outgoing, struct neutral message, struct host *host)
{
    struct wire_command *command = &outgoing->command;
    const Native__Properties *properties = neutral_properties(&message, &outgoing->arena);
    *command = (struct wire_command){.type = stored_type_of(properties->body_type)};
    command->message.is_compressed =
        properties->compressed != 0 && (size_t)properties->body_type <= NATIVE__BODY_TYPE__OBJECT;
    outgoing->blob = message.payload;
    outgoing->body = message.body;
    if (properties->n_items > 0)
        take_native_properties(outgoing, properties);
    if (command->type == TYPE_TEXT_MESSAGE && !command->message.is_compressed)
        take_native_text(outgoing, host);
    if (outgoing->prefix_size + outgoing->body.size > 0)
        command->message.content =
            (struct bytes){outgoing->body.data, outgoing->prefix_size + outgoing->body.size};
}

static void take_stored(struct outgoing *outgoing, unsigned version)
{
    struct wire_message *message = &outgoing->command.message;
    struct wire_command attached;
    stored_read(&outgoing->command, blob_bytes(outgoing->blob));
    outgoing->body = message->content;
    if (message->attachment.data == NULL || version == STORED_VERSION)
        return;
    if (codec_decode(&attached, message->attachment, STORED_VERSION, ERROR_IGNORED) == 0)
        codec_encode(&(struct encoder){.out = &outgoing->attachment, .version = version}, &attached);
    message->attachment = buffer_bytes(&outgoing->attachment);
}

static struct bytes id_as_text(const struct wire_message_id *id, struct arena *arena)
{
    const struct wire_id *producer = &id->producer;
    size_t capacity = producer->connection.size + JMS_ID_NUMBERS_SIZE;
    uint8_t *text = id->text.data == NULL && capacity <= UINT16_MAX ? arena_allocate(arena, capacity) : NULL;
    if (text == NULL)
        return id->text;
    uint8_t *end = put_bytes(text, producer->connection.data, producer->connection.size);
    end = put_jms_id(end, (struct jms_id){producer->session, producer->value, id->sequence});
    return (struct bytes){text, (size_t)(end - text)};
}

/* Makes the broker the id's producer. */
static void number_id(struct wire_message_id *id, const struct outgoing_context *context,
                      struct jms_id numbers)
{
    id->type = TYPE_MESSAGE_ID;
    id->producer = (struct wire_id){TYPE_PRODUCER_ID, bytes_of_text(context->producer), numbers.series,
                                    numbers.producer};
    id->sequence = numbers.sequence;
}

/* The client puts ID: before a text that lacks it. */
static bool can_hide_new_id(const struct wire_message_id *id, unsigned version)
{
    return version >= TEXT_VIEW_VERSION &&
           (id->text.data != NULL || bytes_begin_with(id->producer.connection, JMS_ID_MARK));
}

/* Each repeat of a schedule is a message of its own. A client that audits ids gets a new one with each
 * dispatch, while its application sees the true one; where that cannot be hidden, only a repeat gets one. */
static void set_id(struct outgoing *outgoing, const struct delivery *delivery,
                   const struct outgoing_context *context)
{
    struct wire_message *message = &outgoing->command.message;
    struct wire_message_id *id = &message->id;
    if (delivery->history.occurrence > 1)
        *id = (struct wire_message_id){0};
    if (id->producer.connection.data == NULL)
        number_id(id, context, jms_id_of(delivery->envelope));
    message->producer = id->producer;
    if (context->is_audited && (delivery->redelivered || can_hide_new_id(id, context->version))) {
        id->text = id_as_text(id, &outgoing->arena);
        number_id(id, context, jms_id_numbered(-1, context->tag));
    }
    id->broker_sequence = (int64_t)context->tag;
}

static void set_destination(struct outgoing *outgoing, const struct delivery *delivery)
{
    struct wire_message *message = &outgoing->command.message;
    struct wire_destination actual = outgoing_destination(delivery->destination, &outgoing->arena);
    if (delivery->history.death != DEATH_NONE)
        message->original_destination = outgoing_destination(delivery->history.origin, &outgoing->arena);
    else if (message->destination.type != actual.type || message->destination.name.data == NULL ||
             actual.name.data == NULL || bytes_compare(message->destination.name, actual.name) != 0)
        message->original_destination = message->destination;
    message->destination = actual;
}

static void add_death(struct outgoing *outgoing, const struct history *history)
{
    static const char *const replaced[] = {CAUSE_PROPERTY, EXPIRY_PROPERTY, NULL};
    struct buffer amended = {0};
    primitives_begin(&amended);
    primitives_add_others(&amended, outgoing->command.message.properties, replaced);
    primitives_add_text(&amended, CAUSE_PROPERTY, history->cause);
    primitives_add_long(&amended, EXPIRY_PROPERTY, (int64_t)history->original_expires_ms);
    buffer_release(&outgoing->properties);
    outgoing->properties = amended;
    outgoing->command.message.properties = buffer_bytes(&amended);
}

static void apply_envelope(struct wire_message *message, const struct delivery *delivery)
{
    const struct envelope *envelope = delivery->envelope;
    uint64_t redeliveries = MINIMUM(delivery->deliveries, (uint64_t)delivery->strikes + delivery->hand_backs +
                                                              BLAMELESS_REDELIVERIES_MAX);
    message->redeliveries =
        (int32_t)MINIMUM(MAXIMUM(redeliveries, (uint64_t)delivery->redelivered), INT32_MAX - 1);
    message->is_persistent = !envelope->non_persistent;
    message->priority = (int8_t)envelope->priority;
    message->timestamp_ms = (int64_t)envelope->timestamp_ms;
    message->expires_ms = (int64_t)envelope_deadline_ms(envelope);
    message->opens_group = delivery->opens_group;
}

void outgoing_open(struct outgoing *outgoing, const struct delivery *delivery,
                   const struct outgoing_context *context)
{
    struct wire_message *message = &outgoing->command.message;
    outgoing->prefix_size = 0;
    outgoing->properties = outgoing->attachment = (struct buffer){0};
    arena_init(&outgoing->arena);
    if (delivery->envelope->format == FORMAT_OPENWIRE) {
        outgoing->blob = blob_ref(delivery->payload);
        take_stored(outgoing, context->version);
    } else {
        take_native(outgoing, neutral_of(context->host, delivery), context->host);
    }
    apply_envelope(message, delivery);
    message->broker_out_ms = (int64_t)delivery->now_ms;
    set_id(outgoing, delivery, context);
    set_destination(outgoing, delivery);
    if (delivery->history.death != DEATH_NONE)
        add_death(outgoing, &delivery->history);
}

void outgoing_close(struct outgoing *outgoing)
{
    blob_unref(outgoing->blob);
    buffer_release(&outgoing->properties);
    buffer_release(&outgoing->attachment);
    arena_reset(&outgoing->arena);
}
