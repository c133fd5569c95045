#include "broker/protocols/openwire/stored.h"

#include "broker/model/jms_id.h"
#include "broker/protocols/neutral.h"
#include "broker/protocols/openwire/java_text.h"
#include "broker/protocols/openwire/openwire.h"
#include "broker/protocols/openwire/primitives.h"
#include "proto/frame.h"

#include <stdio.h>

enum {
    LAYOUT = 1,
};

void stored_write(struct buffer *payload, struct wire_command *message)
{
    message->id = 0;
    message->wants_response = false;
    message->message.producer.type = TYPE_NULL;
    payload->size = 0;
    put_u8(buffer_extend(payload, 1), LAYOUT);
    codec_encode(&(struct encoder){.out = payload, .version = STORED_VERSION}, message);
}

void stored_read(struct wire_command *message, struct bytes payload)
{
    if (payload.size == 0 || payload.data[0] != LAYOUT ||
        codec_decode(message, (struct bytes){payload.data + 1, payload.size - 1}, STORED_VERSION,
                     ERROR_IGNORED) != 0 ||
        !type_is_message(message->type))
        *message = (struct wire_command){.type = TYPE_BYTES_MESSAGE, .message.content = payload};
}

static struct value join(const char *before, struct bytes java_text, const char *after, struct arena *arena)
{
    uint8_t *text = arena_allocate(arena, strlen(before) + java_text.size + strlen(after));
    if (text == NULL)
        return (struct value){0};
    uint8_t *end = put_bytes(text, before, strlen(before));
    end = put_bytes(end + java_text_to_utf8(end, java_text), after, strlen(after));
    return (struct value){VALUE_TEXT, .bytes = {text, (size_t)(end - text)}};
}

struct value stored_text(struct bytes java_text, struct arena *arena)
{
    if (java_text.data == NULL)
        return (struct value){0};
    return java_text_is_plain(java_text) ? value_of_text(java_text) : join("", java_text, "", arena);
}

struct value stored_message_id(const struct wire_message_id *id, struct arena *arena)
{
    char numbers[JMS_ID_NUMBERS_SIZE];
    if (id->text.data != NULL)
        return join(bytes_begin_with(id->text, JMS_ID_MARK) ? "" : JMS_ID_MARK, id->text, "", arena);
    if (id->producer.type == TYPE_NULL)
        return (struct value){0};
    put_u8(put_jms_id((uint8_t *)numbers,
                      (struct jms_id){id->producer.session, id->producer.value, id->sequence}),
           0);
    return join("", id->producer.connection, numbers, arena);
}

struct value stored_destination(const struct wire_destination *destination, const char *separator,
                                struct arena *arena)
{
    char prefix[sizeof "temp-queue://"];
    if (destination->type == TYPE_NULL)
        return (struct value){0};
    snprintf(prefix, sizeof prefix, "%s%s", reply_prefix(destination->type - TYPE_QUEUE), separator);
    return join(prefix, destination->name, "", arena);
}

static struct value value_of(const struct property *property, struct arena *arena)
{
    if (property->value.type != VALUE_TEXT)
        return property->value;
    return property->value.bytes.data == property->character ? join("", property->value.bytes, "", arena)
                                                             : stored_text(property->value.bytes, arena);
}

static struct value find_property(const struct wire_message *message, const char *name, struct arena *arena)
{
    struct property property;
    struct bytes wanted = bytes_of_text(name);
    if (!java_text_is_plain(wanted)) {
        uint8_t *converted = arena_allocate(arena, 2 * wanted.size);
        if (converted == NULL)
            return (struct value){0};
        wanted = (struct bytes){converted, java_text_from_utf8(converted, wanted)};
    }
    return primitives_find(message->properties, wanted, &property) ? value_of(&property, arena)
                                                                   : (struct value){0};
}

static struct value find_header(const struct wire_message *message, const char *name, struct arena *arena)
{
    if (strcmp(name, "JMSType") == 0)
        return stored_text(message->jms_type, arena);
    if (strcmp(name, "JMSCorrelationID") == 0)
        return stored_text(message->correlation_id, arena);
    if (strcmp(name, "JMSMessageID") == 0)
        return stored_message_id(&message->id, arena);
    if (strcmp(name, "JMSXGroupID") == 0)
        return stored_text(message->group, arena);
    if (strcmp(name, "JMSXGroupSeq") == 0)
        return value_of_integer(message->group_sequence);
    if (strcmp(name, "JMSXUserID") == 0)
        return stored_text(message->user, arena);
    if (strcmp(name, "JMSReplyTo") == 0)
        return stored_destination(&message->reply_to, "//", arena);
    if (strcmp(name, "JMSDestination") == 0)
        return stored_destination(&message->destination, "//", arena);
    if (strcmp(name, "JMSActiveMQBrokerInTime") == 0)
        return value_of_integer(message->broker_in_ms);
    return (struct value){0};
}

static struct value lookup(const struct envelope *envelope, struct bytes payload, const char *name,
                           struct arena *arena, const void **memo)
{
    (void)envelope;
    if (*memo == NULL) {
        struct wire_command *decoded = arena_allocate(arena, sizeof *decoded);
        if (decoded == NULL)
            return (struct value){0};
        stored_read(decoded, payload);
        *memo = decoded;
    }
    const struct wire_command *command = *memo;
    struct value value =
        strncmp(name, "JMS", 3) == 0 ? find_header(&command->message, name, arena) : (struct value){0};
    return value.type != VALUE_NULL ? value : find_property(&command->message, name, arena);
}

static void visit(const struct envelope *envelope, struct bytes payload, struct arena *arena,
                  property_fn *take, void *arg)
{
    static const char *const headers[] = {"JMSType",     "JMSCorrelationID", "JMSMessageID",
                                          "JMSXGroupID", "JMSXGroupSeq",     "JMSXUserID",
                                          "JMSReplyTo",  "JMSDestination",   "JMSActiveMQBrokerInTime"};
    struct wire_command command;
    (void)envelope;
    stored_read(&command, payload);
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        struct value value = find_header(&command.message, headers[i], arena);
        if (value.type != VALUE_NULL)
            take(arg, bytes_of_text(headers[i]), value);
    }
    struct property_reader reader = primitives_read(command.message.properties);
    for (struct property property; primitives_next(&reader, &property);)
        take(arg, stored_text(property.name, arena).bytes, value_of(&property, arena));
}

static size_t measure_properties(struct bytes payload)
{
    struct wire_command command;
    stored_read(&command, payload);
    return command.message.properties.size;
}

static bool is_compressed(struct bytes payload)
{
    struct wire_command command;
    stored_read(&command, payload);
    return command.message.is_compressed;
}

int stored_check_message(const struct wire_command *command, struct error *err)
{
    const struct wire_message *message = &command->message;
    if (command->type == TYPE_BLOB_MESSAGE)
        return error_set(err, ERR_INVALID, "BlobMessage is not supported");
    if (message->properties.size > STORED_PROPERTIES_MAX)
        return error_set(err, ERR_LIMIT, "a message can have %d bytes of properties", STORED_PROPERTIES_MAX);
    if (!primitives_are_valid(message->properties))
        return error_set(err, ERR_INVALID, "the message's properties are malformed, or nested over %d deep",
                         PROPERTY_DEPTH_MAX);
    if ((message->reply_to.type != TYPE_NULL && message->reply_to.name.size == 0) ||
        (message->original_destination.type != TYPE_NULL && message->original_destination.name.size == 0))
        return error_set(err, ERR_INVALID, "a destination in the message has no name");
    return 0;
}

static int check(const struct envelope *envelope, struct bytes payload, const struct user *user,
                 struct error *err)
{
    (void)envelope;
    (void)user;
    struct wire_command command;
    stored_read(&command, payload);
    if (command.message.attachment.data != NULL)
        return error_set(err, ERR_INVALID,
                         "a message with an attachment, such as an advisory, is not forwarded");
    return stored_check_message(&command, err);
}

const struct format openwire_format = {lookup, stored_to_native,   check,
                                       visit,  measure_properties, is_compressed};
