#include "broker/protocols/rocketmq/message.h"

#include "broker/protocols/inflate.h"
#include "broker/protocols/rocketmq/rocketmq.h"

#include <arpa/inet.h>
#include <isa-l/crc.h>

#define RECORD_MAGIC 0xDAA320A7

enum {
    NAME_ENDS = 1,
    VALUE_ENDS = 2,
    BORN_ON_IPV6 = 16,
    STORED_ON_IPV6 = 32,
    KEPT_FLAGS = 0x703, /* compression and its kind, and "several tags" */
    COMPRESSION_AT = 8,
    COMPRESSION_LZ4 = 1,
    COMPRESSION_ZSTD = 2,
};

struct rocketmq_host rocketmq_host_of(const struct address *address)
{
    struct rocketmq_host host = {.size = 16};
    if (inet_pton(AF_INET6, address->host, host.data) != 1) {
        host = (struct rocketmq_host){.size = 4};
        inet_pton(AF_INET, address->host, host.data);
    }
    put_u32(host.data + host.size, address->port);
    host.size += 4;
    return host;
}

void rocketmq_format_id(char out[MESSAGE_ID_SIZE], const struct rocketmq_host *broker, uint64_t handle)
{
    uint8_t id[MESSAGE_HOST_MAX + 8];
    const uint8_t *end = put_u64(put_bytes(id, broker->data, broker->size), handle);
    for (const uint8_t *at = id; at < end; at++) {
        *out++ = "0123456789ABCDEF"[*at >> 4];
        *out++ = "0123456789ABCDEF"[*at & 15];
    }
    *out = '\0';
}

/* What comes before the first `end`, which is passed. */
static struct bytes take_until(struct bytes *rest, int end)
{
    const uint8_t *found = rest->size > 0 ? memchr(rest->data, end, rest->size) : NULL;
    struct bytes taken = {rest->data, found != NULL ? (size_t)(found - rest->data) : rest->size};
    size_t used = taken.size + (found != NULL);
    *rest = (struct bytes){rest->data + used, rest->size - used};
    return taken;
}

static bool next_property(struct bytes *rest, struct bytes *name, struct bytes *value)
{
    if (rest->size == 0)
        return false;
    *value = take_until(rest, VALUE_ENDS);
    *name = take_until(value, NAME_ENDS);
    return true;
}

struct bytes rocketmq_property(struct bytes properties, const char *wanted)
{
    struct bytes text = bytes_of_text(wanted);
    for (struct bytes name, value; next_property(&properties, &name, &value);)
        if (name.size == text.size && bytes_compare(name, text) == 0)
            return value;
    return (struct bytes){0};
}

static void add(struct buffer *out, struct bytes name, struct bytes value)
{
    uint8_t *at =
        put_u8(put_bytes(buffer_extend(out, name.size + value.size + 2), name.data, name.size), NAME_ENDS);
    put_u8(put_bytes(at, value.data, value.size), VALUE_ENDS);
}

void rocketmq_add_property(struct buffer *out, const char *name, struct bytes value)
{
    add(out, bytes_of_text(name), value);
}

void rocketmq_copy_properties(struct buffer *out, struct bytes properties, const char *const *but)
{
    for (struct bytes name, value; next_property(&properties, &name, &value);) {
        const char *const *other = but;
        while (*other != NULL && bytes_compare(name, bytes_of_text(*other)) != 0)
            other++;
        if (*other == NULL && name.size > 0)
            add(out, name, value);
    }
}

struct envelope rocketmq_encode(struct buffer *out, const struct rocketmq_message *message)
{
    size_t head_size = 4 + 4 + 4 + 8 + 1 + (size_t)message->born_host.size + 2 + message->properties.size;
    ASSERT(message->properties.size <= MESSAGE_PROPERTIES_MAX);
    out->size = 0;
    uint8_t *at =
        put_u32(buffer_extend(out, head_size + message->body.size), message->system_flags & KEPT_FLAGS);
    at = put_u64(put_u32(put_u32(at, message->flag), message->retries), message->born_ms);
    at = put_bytes(put_u8(at, message->born_host.size), message->born_host.data, message->born_host.size);
    at = put_bytes(put_u16(at, (uint16_t)message->properties.size), message->properties.data,
                   message->properties.size);
    put_bytes(at, message->body.data, message->body.size);
    return (struct envelope){.timestamp_ms = message->born_ms,
                             .properties_size = (uint32_t)head_size,
                             .format = FORMAT_ROCKETMQ,
                             .priority = PRIORITY_NORMAL};
}

struct rocketmq_message rocketmq_decode(struct bytes payload)
{
    struct cursor cursor = cursor_over(payload.data, payload.size);
    struct rocketmq_message message = {.system_flags = cursor_u32(&cursor), .born_host.size = 4 + 4};
    message.flag = cursor_u32(&cursor);
    message.retries = cursor_u32(&cursor);
    message.born_ms = cursor_u64(&cursor);
    struct bytes host = cursor_sized(&cursor, 1);
    if (host.size == 4 + 4 || host.size == MESSAGE_HOST_MAX) {
        message.born_host.size = (uint8_t)host.size;
        put_bytes(message.born_host.data, host.data, host.size);
    }
    message.properties = cursor_sized(&cursor, 2);
    message.body = (struct bytes){cursor.data, cursor.left};
    return message;
}

static struct value lookup(const struct envelope *envelope, struct bytes payload, const char *name,
                           struct arena *arena, const void **memo)
{
    (void)envelope;
    (void)arena;
    (void)memo;
    struct bytes value = rocketmq_property(rocketmq_decode(payload).properties, name);
    return (struct value){value.data != NULL ? VALUE_TEXT : VALUE_NULL, .bytes = value};
}

static void visit(const struct envelope *envelope, struct bytes payload, struct arena *arena,
                  property_fn *take, void *arg)
{
    (void)envelope;
    (void)arena;
    struct bytes properties = rocketmq_decode(payload).properties;
    for (struct bytes name, value; next_property(&properties, &name, &value);)
        take(arg, name, (struct value){value.data != NULL ? VALUE_TEXT : VALUE_NULL, .bytes = value});
}

static bool is_compressed(struct bytes payload)
{
    return (rocketmq_decode(payload).system_flags & MESSAGE_IS_COMPRESSED) != 0;
}

static bool inflate(struct buffer *out, const struct rocketmq_message *message, size_t max_size)
{
    uint32_t kind = message->system_flags >> COMPRESSION_AT;
    return (kind == COMPRESSION_LZ4    ? inflate_lz4
            : kind == COMPRESSION_ZSTD ? inflate_zstd
                                       : inflate_zlib)(out, message->body, max_size);
}

static struct blob *to_native(const struct envelope *envelope, struct bytes payload, size_t max_size,
                              uint32_t *properties_size)
{
    (void)envelope;
    struct rocketmq_message message = rocketmq_decode(payload);
    struct buffer head = {0};
    struct buffer inflated = {0};
    for (struct bytes name, value; next_property(&message.properties, &name, &value);)
        neutral_add(&head, name, value_of_text(value));
    if (message.system_flags & MESSAGE_IS_COMPRESSED) {
        if (inflate(&inflated, &message, max_size - MINIMUM(max_size, head.size)))
            message.body = buffer_bytes(&inflated);
        else
            neutral_set_compressed(&head);
    }
    struct blob *result = blob_new(head.size + message.body.size);
    put_bytes(put_bytes(result->data, head.data, head.size), message.body.data, message.body.size);
    *properties_size = (uint32_t)head.size;
    buffer_release(&head);
    buffer_release(&inflated);
    return result;
}

const struct format rocketmq_format = {
    .lookup = lookup, .to_native = to_native, .visit = visit, .is_compressed = is_compressed};

/* RocketMQ's properties are text. Data is left out, as is what has its separators or does not fit. */
static void convert_property(struct buffer *out, const Native__Property *property)
{
    char number[SCALAR_TEXT_SIZE];
    const char *text = neutral_text(property, number);
    if (text[0] != '\0' && strpbrk(text, "\1\2") == NULL && strpbrk(property->name, "\1\2") == NULL &&
        out->size + strlen(property->name) + strlen(text) + 2 <= MESSAGE_PROPERTIES_MAX)
        rocketmq_add_property(out, property->name, bytes_of_text(text));
}

void message_view_open(struct message_view *view, struct host *host, const struct item *item)
{
    *view = (struct message_view){0};
    if (item->envelope.format == FORMAT_ROCKETMQ) {
        view->message = rocketmq_decode(item->payload);
        view->owner = blob_ref(item->owner);
        return;
    }
    struct neutral native = neutral_of_item(host, item, MESSAGE_SIZE_CEILING);
    struct arena arena;
    arena_init(&arena);
    const Native__Properties *properties = neutral_properties(&native, &arena);
    for (size_t i = 0; i < properties->n_items; i++)
        convert_property(&view->properties, properties->items[i]);
    arena_reset(&arena);
    view->owner = native.payload;
    view->message = (struct rocketmq_message){.born_ms = item->envelope.timestamp_ms,
                                              .born_host.size = 4 + 4,
                                              .properties = buffer_bytes(&view->properties),
                                              .body = native.body};
}

void message_view_close(struct message_view *view)
{
    blob_unref(view->owner);
    buffer_release(&view->properties);
}

void rocketmq_write_record(struct chain *out, const struct rocketmq_message *message, struct blob *owner,
                           const struct record_place *place)
{
    const struct rocketmq_host *born = &message->born_host;
    const struct rocketmq_host *broker = place->broker;
    struct bytes topic = bytes_of_text(place->topic);
    /* The client reads an empty body as null, on which its consumers fail. So this is nothing, deflated. */
    static const uint8_t nothing[] = {0x78, 0x9C, 0x03, 0x00, 0x00, 0x00, 0x00, 0x01};
    bool is_empty = message->body.size == 0;
    struct bytes body = is_empty ? (struct bytes){nothing, sizeof nothing} : message->body;
    size_t head_size = 5 * 4 + 8 + 8 + 4 + 8 + (size_t)born->size + 8 + broker->size + 4 + 8 + 4;
    size_t tail_size = 1 + topic.size + 2 + message->properties.size;
    uint32_t flags = (is_empty ? MESSAGE_IS_COMPRESSED : message->system_flags) |
                     (born->size == MESSAGE_HOST_MAX ? BORN_ON_IPV6 : 0) |
                     (broker->size == MESSAGE_HOST_MAX ? STORED_ON_IPV6 : 0);
    uint8_t *at = put_u32(chain_extend(out, head_size), (uint32_t)(head_size + body.size + tail_size));
    at = put_u32(put_u32(at, RECORD_MAGIC), crc32_gzip_refl(0, body.data, body.size) & INT32_MAX);
    at =
        put_u64(put_u64(put_u32(put_u32(at, place->partition), message->flag), place->offset), place->handle);
    at = put_bytes(put_u64(put_u32(at, flags), message->born_ms), born->data, born->size);
    at = put_bytes(put_u64(at, place->stored_ms), broker->data, broker->size);
    put_u32(put_u64(put_u32(at, message->retries), 0), (uint32_t)body.size);
    if (!is_empty && owner != NULL)
        chain_add_part(out, owner, body);
    else
        put_bytes(chain_extend(out, body.size), body.data, body.size);
    at = put_bytes(put_u8(chain_extend(out, tail_size), (uint8_t)topic.size), topic.data, topic.size);
    put_bytes(put_u16(at, (uint16_t)message->properties.size), message->properties.data,
              message->properties.size);
}
