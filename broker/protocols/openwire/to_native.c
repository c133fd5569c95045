/* A JMS message as other protocols' consumers get it. */
#include "broker/protocols/inflate.h"
#include "broker/protocols/neutral.h"
#include "broker/protocols/openwire/java_text.h"
#include "broker/protocols/openwire/primitives.h"
#include "broker/protocols/openwire/stored.h"
#include "proto/frame.h"

static void add_properties(struct buffer *out, const struct wire_message *message, struct arena *arena)
{
    neutral_append(out, bytes_of_text("JMSMessageID"), stored_message_id(&message->id, arena));
    neutral_append(out, bytes_of_text("JMSCorrelationID"), stored_text(message->correlation_id, arena));
    neutral_append(out, bytes_of_text("JMSType"), stored_text(message->jms_type, arena));
    neutral_append(out, bytes_of_text("JMSReplyTo"), stored_destination(&message->reply_to, "", arena));
    neutral_append(out, bytes_of_text("JMSXGroupID"), stored_text(message->group, arena));
    if (message->group_sequence != 0)
        neutral_append(out, bytes_of_text("JMSXGroupSeq"), value_of_integer(message->group_sequence));
    struct property_reader reader = primitives_read(message->properties);
    for (struct property property; primitives_next(&reader, &property); arena_reset(arena)) {
        struct value value = property.value;
        neutral_append(out, stored_text(property.name, arena).bytes,
                       value.type == VALUE_TEXT ? stored_text(value.bytes, arena) : value);
    }
}

static struct bytes without_size(struct bytes content)
{
    return content.size >= 4 ? (struct bytes){content.data + 4, content.size - 4} : (struct bytes){0};
}

/* A BytesMessage says its size first, and the stock client compresses its buffer's unused end too. */
static bool inflate_body(struct buffer *out, const struct wire_command *command, size_t max_size)
{
    struct bytes content = command->message.content;
    if (command->type != TYPE_BYTES_MESSAGE)
        return inflate_zlib(out, content, max_size);
    struct cursor cursor = cursor_over(content.data, content.size);
    size_t size = cursor_u32(&cursor);
    if (size > max_size)
        return false;
    bool has_all = inflate_zlib(out, without_size(content), size) ? out->size == size : out->size > size;
    out->size = MINIMUM(out->size, size);
    return has_all;
}

static const uint8_t message_types[] = {
    [NATIVE__BODY_TYPE__BYTES] = TYPE_BYTES_MESSAGE,   [NATIVE__BODY_TYPE__TEXT] = TYPE_TEXT_MESSAGE,
    [NATIVE__BODY_TYPE__EMPTY] = TYPE_MESSAGE,         [NATIVE__BODY_TYPE__MAP] = TYPE_MAP_MESSAGE,
    [NATIVE__BODY_TYPE__VALUES] = TYPE_STREAM_MESSAGE, [NATIVE__BODY_TYPE__OBJECT] = TYPE_OBJECT_MESSAGE,
};

uint8_t stored_type_of(Native__BodyType body_type)
{
    return (size_t)body_type < COUNT_OF(message_types) ? message_types[body_type] : TYPE_BYTES_MESSAGE;
}

static Native__BodyType body_type_of(const struct wire_command *command)
{
    const uint8_t *found = memchr(message_types, command->type, sizeof message_types);
    return found != NULL ? (Native__BodyType)(found - message_types) : NATIVE__BODY_TYPE__EMPTY;
}

static struct blob *assemble(struct bytes head, struct bytes body, bool is_java_text)
{
    bool converts = is_java_text && !java_text_is_plain(body);
    struct blob *payload = blob_new(head.size + (converts ? java_text_to_utf8(NULL, body) : body.size));
    uint8_t *out = put_bytes(payload->data, head.data, head.size);
    if (converts)
        java_text_to_utf8(out, body);
    else
        put_bytes(out, body.data, body.size);
    return payload;
}

struct blob *stored_to_native(const struct envelope *envelope, struct bytes payload, size_t max_size,
                              uint32_t *properties_size)
{
    (void)envelope;
    struct wire_command command;
    struct buffer head = {0};
    struct buffer inflated = {0};
    struct arena arena;
    arena_init(&arena);
    stored_read(&command, payload);
    add_properties(&head, &command.message, &arena);
    arena_reset(&arena);

    struct bytes body = command.message.content;
    bool stays_compressed = false;
    neutral_set_body_type(&head, body_type_of(&command));
    if (command.message.is_compressed && body.size > 0) {
        stays_compressed = !inflate_body(&inflated, &command, max_size - MINIMUM(max_size, head.size));
        body = stays_compressed ? body : buffer_bytes(&inflated);
    }
    if (stays_compressed)
        neutral_set_compressed(&head);
    bool is_text = command.type == TYPE_TEXT_MESSAGE && !stays_compressed;
    struct blob *result = assemble(buffer_bytes(&head), is_text ? without_size(body) : body, is_text);
    *properties_size = (uint32_t)head.size;
    buffer_release(&head);
    buffer_release(&inflated);
    return result;
}
