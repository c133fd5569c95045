#include "proto/rocketmq.h"

#include "common/text.h"
#include "proto/rocketmq_json.h"

enum {
    PREFIX_SIZE = 8,
    LANGUAGE_JAVA = 0, /* old clients know few others */
    USUAL_HEADER_SIZE = 256,
};

static bool read_binary(struct rocketmq_frame *frame, struct bytes header)
{
    struct cursor cursor = cursor_over(header.data, header.size);
    frame->head.code = (int16_t)cursor_u16(&cursor);
    cursor_u8(&cursor);
    frame->head.version = (int16_t)cursor_u16(&cursor);
    frame->head.opaque = (int32_t)cursor_u32(&cursor);
    frame->head.flags = (int32_t)cursor_u32(&cursor);
    cursor_sized(&cursor, 4);
    struct bytes all = cursor_sized(&cursor, 4);
    for (struct cursor fields = cursor_over(all.data, all.size); fields.left > 0;) {
        struct bytes name = cursor_sized(&fields, 2);
        struct bytes value = cursor_sized(&fields, 4);
        if (fields.overrun || !rocketmq_add_field(frame, name, value))
            return false;
    }
    return !cursor.overrun;
}

int rocketmq_read(struct rocketmq_frame *frame, struct bytes data, size_t max_size, struct error *err)
{
    struct cursor cursor = cursor_over(data.data, data.size);
    arena_init(&frame->arena);
    frame->field_count = 0;
    frame->size = PREFIX_SIZE;
    if (data.size < PREFIX_SIZE)
        return ERR_BUSY;
    frame->size = sizeof(uint32_t) + cursor_u32(&cursor);
    uint8_t encoding = cursor_u8(&cursor);
    size_t header_size = cursor_integer(&cursor, 3);
    if (frame->size > max_size)
        return error_set(err, ERR_INVALID, "a RocketMQ frame claims %zu bytes; the limit is %zu", frame->size,
                         max_size);
    if (encoding > 1 || header_size > ROCKETMQ_HEADER_MAX || PREFIX_SIZE + header_size > frame->size)
        return error_set(err, ERR_INVALID, "it does not speak RocketMQ, or a header is over %d bytes",
                         ROCKETMQ_HEADER_MAX);
    if (data.size < frame->size)
        return ERR_BUSY;
    struct bytes header = {cursor.data, header_size};
    frame->body = (struct bytes){cursor.data + header_size, frame->size - PREFIX_SIZE - header_size};
    frame->head.is_binary = encoding == 1;
    if (!(frame->head.is_binary ? read_binary : rocketmq_read_json)(frame, header))
        return error_set(err, ERR_INVALID, "a RocketMQ header is malformed, or has over %d fields",
                         ROCKETMQ_FIELDS_MAX);
    return 0;
}

void rocketmq_release(struct rocketmq_frame *frame)
{
    arena_reset(&frame->arena);
}

struct bytes rocketmq_field(const struct rocketmq_frame *frame, const char *name)
{
    struct bytes wanted = bytes_of_text(name);
    for (const struct rocketmq_field *each = frame->fields; each < frame->fields + frame->field_count; each++)
        if (bytes_equal(each->name, wanted))
            return each->value;
    return (struct bytes){0};
}

bool rocketmq_text(const struct rocketmq_frame *frame, const char *name, char *out, size_t capacity)
{
    struct bytes value = rocketmq_field(frame, name);
    size_t size = value.size < capacity ? value.size : 0;
    *put_bytes((uint8_t *)out, value.data, size) = '\0';
    return strlen(out) == size && text_is_printable(out, size);
}

bool rocketmq_parse_number(struct bytes text, int64_t *number)
{
    size_t start = text.size > 0 && text.data[0] == '-';
    int64_t value = 0;
    for (size_t i = start; i < text.size; i++) {
        int digit = text.data[i] - '0';
        if (digit < 0 || digit > 9 || value > (INT64_MAX - digit) / 10)
            return false;
        value = value * 10 + digit;
    }
    if (text.size > start)
        *number = start == 1 ? -value : value;
    return text.size > start;
}

struct rocketmq_head rocketmq_response_to(struct rocketmq_head request, enum rocketmq_result result)
{
    request.code = (int32_t)result;
    request.flags = ROCKETMQ_IS_RESPONSE;
    return request;
}

static void add_sized(struct buffer *out, const char *text, size_t width)
{
    size_t size = strlen(text);
    put_bytes(put_integer(buffer_extend(out, width + size), size, width), text, size);
}

static void write_binary(struct buffer *out, const struct rocketmq_output *output)
{
    const struct rocketmq_head *head = &output->head;
    char number[DECIMAL_SIZE];
    uint8_t *at = put_u8(put_u16(buffer_extend(out, 2 + 1 + 2 + 4 + 4), (uint16_t)head->code), LANGUAGE_JAVA);
    put_u32(put_u32(put_u16(at, (uint16_t)head->version), (uint32_t)head->opaque), (uint32_t)head->flags);
    add_sized(out, output->remark != NULL ? output->remark : "", 4);
    buffer_extend(out, 4);
    size_t start = out->size;
    for (size_t i = 0; i < output->item_count; i++) {
        add_sized(out, output->items[i].name, 2);
        add_sized(out, rocketmq_item_text(&output->items[i], number), 4);
    }
    put_u32(out->data + start - 4, (uint32_t)(out->size - start));
}

void rocketmq_write(struct chain *out, const struct rocketmq_output *output)
{
    struct buffer header = {0};
    size_t body_size = output->body != NULL ? output->body->size : 0;
    buffer_reserve(&header, USUAL_HEADER_SIZE);
    (output->head.is_binary ? write_binary : rocketmq_write_json)(&header, output);
    uint8_t *at = chain_extend(out, PREFIX_SIZE + header.size);
    at = put_u8(put_u32(at, (uint32_t)(4 + header.size + body_size)), output->head.is_binary);
    put_bytes(put_integer(at, header.size, 3), header.data, header.size);
    if (body_size > 0)
        chain_move(out, output->body, body_size);
    buffer_release(&header);
}

void rocketmq_add_json(struct chain *body, json_t *json)
{
    size_t size = json_dumpb(json, NULL, 0, JSON_COMPACT);
    ASSERT(size > 0);
    json_dumpb(json, (char *)chain_extend(body, size), size, JSON_COMPACT);
    json_decref(json);
}
