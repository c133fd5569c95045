#include "proto/rocketmq.h"

#include "common/json.h"
#include "common/text.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    PREFIX_SIZE = 8,
    LANGUAGE_JAVA = 0, /* old clients know few others */
    NUMBER_SIZE = sizeof "18446744073709551615",
};

static bool add_field(struct rocketmq_frame *frame, struct bytes name, struct bytes value)
{
    if (frame->field_count == ROCKETMQ_FIELDS_MAX)
        return false;
    frame->fields[frame->field_count++] = (struct rocketmq_field){name, value};
    return true;
}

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
        if (fields.overrun || !add_field(frame, name, value))
            return false;
    }
    return !cursor.overrun;
}

static int32_t integer_at(const json_t *object, const char *key)
{
    return (int32_t)json_integer_value(json_object_get(object, key));
}

static bool read_json(struct rocketmq_frame *frame, struct bytes header)
{
    const char *name;
    json_t *value;
    json_t *json = frame->json = json_loadb((const char *)header.data, header.size, JSON_ALLOW_NUL, NULL);
    json_t *fields = json_object_get(json, "extFields");
    frame->head = (struct rocketmq_head){integer_at(json, "code"), integer_at(json, "version"),
                                         integer_at(json, "opaque"), integer_at(json, "flag"), false};
    json_object_foreach(fields, name, value)
    {
        /* Some clients write numbers and flags bare. */
        if (json_is_number(value) || json_is_boolean(value)) {
            value = json_is_integer(value) ? json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value))
                    : json_is_real(value)  ? json_sprintf("%.17g", json_real_value(value))
                                           : json_string(json_is_true(value) ? "true" : "false");
            json_object_set_new(fields, name, value);
        }
        struct bytes text = {(const uint8_t *)json_string_value(value), json_string_length(value)};
        if (text.data != NULL && !add_field(frame, bytes_of_text(name), text))
            return false;
    }
    return json_is_integer(json_object_get(json, "code"));
}

int rocketmq_read(struct rocketmq_frame *frame, struct bytes data, size_t max_size, struct error *err)
{
    struct cursor cursor = cursor_over(data.data, data.size);
    frame->json = NULL;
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
    if (!(frame->head.is_binary ? read_binary : read_json)(frame, header))
        return error_set(err, ERR_INVALID, "a RocketMQ header is malformed, or has over %d fields",
                         ROCKETMQ_FIELDS_MAX);
    return 0;
}

void rocketmq_release(struct rocketmq_frame *frame)
{
    json_decref(frame->json);
    frame->json = NULL;
}

struct bytes rocketmq_field(const struct rocketmq_frame *frame, const char *name)
{
    size_t size = strlen(name);
    for (const struct rocketmq_field *each = frame->fields; each < frame->fields + frame->field_count; each++)
        if (each->name.size == size && memcmp(each->name.data, name, size) == 0)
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

static const char *text_of(const struct rocketmq_item *item, char space[NUMBER_SIZE])
{
    if (item->text == NULL)
        snprintf(space, NUMBER_SIZE, "%" PRIu64, item->number);
    return item->text != NULL ? item->text : space;
}

static void add_sized(struct buffer *out, const char *text, size_t width)
{
    size_t size = strlen(text);
    put_bytes(put_integer(buffer_extend(out, width + size), size, width), text, size);
}

static void write_binary(struct buffer *out, const struct rocketmq_output *output)
{
    const struct rocketmq_head *head = &output->head;
    char number[NUMBER_SIZE];
    uint8_t *at = put_u8(put_u16(buffer_extend(out, 2 + 1 + 2 + 4 + 4), (uint16_t)head->code), LANGUAGE_JAVA);
    put_u32(put_u32(put_u16(at, (uint16_t)head->version), (uint32_t)head->opaque), (uint32_t)head->flags);
    add_sized(out, output->remark != NULL ? output->remark : "", 4);
    buffer_extend(out, 4);
    size_t start = out->size;
    for (size_t i = 0; i < output->item_count; i++) {
        add_sized(out, output->items[i].name, 2);
        add_sized(out, text_of(&output->items[i], number), 4);
    }
    put_u32(out->data + start - 4, (uint32_t)(out->size - start));
}

static int add_text(const char *text, size_t size, void *buffer)
{
    buffer_append(buffer, text, size);
    return 0;
}

static void dump(struct buffer *out, json_t *json)
{
    ASSERT(json_dump_callback(json, add_text, out, JSON_COMPACT) == 0);
    json_decref(json);
}

static void write_json(struct buffer *out, const struct rocketmq_output *output)
{
    const struct rocketmq_head *head = &output->head;
    char number[NUMBER_SIZE];
    json_t *fields = json_object();
    for (size_t i = 0; i < output->item_count; i++)
        json_object_set_new(fields, output->items[i].name, json_of_text(text_of(&output->items[i], number)));
    dump(out, json_pack("{si si si si ss so so*}", "code", head->code, "version", head->version, "opaque",
                        head->opaque, "flag", head->flags, "language", "JAVA", "extFields", fields, "remark",
                        output->remark != NULL ? json_of_text(output->remark) : NULL));
}

void rocketmq_write(struct chain *out, const struct rocketmq_output *output)
{
    struct buffer header = {0};
    size_t body_size = output->body != NULL ? output->body->size : 0;
    (output->head.is_binary ? write_binary : write_json)(&header, output);
    uint8_t *at = chain_extend(out, PREFIX_SIZE + header.size);
    at = put_u8(put_u32(at, (uint32_t)(4 + header.size + body_size)), output->head.is_binary);
    put_bytes(put_integer(at, header.size, 3), header.data, header.size);
    if (body_size > 0)
        chain_move(out, output->body, body_size);
    buffer_release(&header);
}

void rocketmq_add_json(struct chain *body, json_t *json)
{
    struct buffer text = {0};
    dump(&text, json);
    put_bytes(chain_extend(body, text.size), text.data, text.size);
    buffer_release(&text);
}
