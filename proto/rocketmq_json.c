#include "proto/rocketmq_json.h"

#include "common/text.h"

#include <stdio.h>
#include <yajl/yajl_gen.h>
#include <yajl/yajl_parse.h>

enum {
    DEPTH_OF_HEAD = 1,
    DEPTH_OF_FIELDS = 2,
    NUMBER_TEXT_SIZE = 32,
};

struct reading {
    struct rocketmq_frame *frame;
    struct bytes header;
    size_t depth;
    struct bytes key;
    bool is_in_fields;
    bool has_code;
};

/* What had escapes lies in yajl's own buffer. Its data is NULL if there is no room. */
static struct bytes keep(struct reading *reading, const uint8_t *text, size_t size)
{
    bool is_in_header = (uintptr_t)text - (uintptr_t)reading->header.data < reading->header.size;
    struct bytes given = {text, size};
    return is_in_header ? given
                        : (struct bytes){(uint8_t *)arena_copy_text(&reading->frame->arena, given), size};
}

static bool is_at_field(const struct reading *reading)
{
    return reading->is_in_fields && reading->depth == DEPTH_OF_FIELDS;
}

static bool is_at(const struct reading *reading, const char *key)
{
    return reading->depth == DEPTH_OF_HEAD && bytes_equal(reading->key, bytes_of_text(key));
}

static int on_key(void *arg, const uint8_t *text, size_t size)
{
    struct reading *reading = arg;
    reading->key = keep(reading, text, size);
    return reading->key.data != NULL;
}

static int on_text(void *arg, const uint8_t *text, size_t size)
{
    struct reading *reading = arg;
    if (!is_at_field(reading))
        return true;
    struct bytes value = keep(reading, text, size);
    return value.data != NULL && rocketmq_add_field(reading->frame, reading->key, value);
}

/* Some clients write numbers and flags bare. */
static int on_bare(void *arg, const char *text)
{
    return on_text(arg, (const uint8_t *)text, strlen(text));
}

static int on_flag(void *arg, int flag)
{
    return on_bare(arg, flag ? "true" : "false");
}

static int on_real(void *arg, double number)
{
    char text[NUMBER_TEXT_SIZE];
    snprintf(text, sizeof text, "%.17g", number);
    return on_bare(arg, text);
}

static int on_integer(void *arg, long long number)
{
    struct reading *reading = arg;
    struct rocketmq_head *head = &reading->frame->head;
    char text[NUMBER_TEXT_SIZE];
    if (is_at_field(reading)) {
        snprintf(text, sizeof text, "%lld", number);
        return on_bare(arg, text);
    }
    int32_t *place = is_at(reading, "code")      ? &head->code
                     : is_at(reading, "version") ? &head->version
                     : is_at(reading, "opaque")  ? &head->opaque
                     : is_at(reading, "flag")    ? &head->flags
                                                 : NULL;
    if (place != NULL)
        *place = (int32_t)number;
    reading->has_code |= place == &head->code;
    return true;
}

static int on_array(void *arg)
{
    ((struct reading *)arg)->depth++;
    return true;
}

static int on_object(void *arg)
{
    struct reading *reading = arg;
    reading->is_in_fields |= is_at(reading, "extFields");
    return on_array(arg);
}

static int on_end(void *arg)
{
    struct reading *reading = arg;
    reading->is_in_fields &= --reading->depth >= DEPTH_OF_FIELDS;
    reading->key = (struct bytes){0};
    return true;
}

bool rocketmq_read_json(struct rocketmq_frame *frame, struct bytes header)
{
    static const yajl_callbacks callbacks = {NULL,      on_flag, on_integer, on_real,  NULL,  on_text,
                                             on_object, on_key,  on_end,     on_array, on_end};
    struct reading reading = {.frame = frame, .header = header};
    frame->head = (struct rocketmq_head){0};
    yajl_handle parser = yajl_alloc(&callbacks, NULL, &reading);
    ASSERT(parser != NULL);
    bool is_whole = yajl_parse(parser, header.data, header.size) == yajl_status_ok && reading.depth == 0;
    yajl_free(parser);
    return is_whole && reading.has_code;
}

static void append(void *buffer, const char *text, size_t size)
{
    buffer_append(buffer, text, size);
}

static void write_text(yajl_gen out, const char *text)
{
    ASSERT(yajl_gen_string(out, (const uint8_t *)text, strlen(text)) == yajl_gen_status_ok);
}

static void write_number(yajl_gen out, const char *key, int32_t number)
{
    char space[DECIMAL_SIZE];
    write_text(out, key);
    struct bytes digits = decimal_of((uint32_t)number, space);
    if (number >= 0)
        yajl_gen_number(out, (const char *)digits.data, digits.size);
    else
        yajl_gen_integer(out, number);
}

/* JSON cannot hold bytes that are not UTF-8, so those are spelt out. */
static void write_pair(yajl_gen out, const char *key, const char *text)
{
    struct buffer escaped = {0};
    write_text(out, key);
    if (!bytes_are_utf8(bytes_of_text(text))) {
        size_t capacity = 4 * strlen(text) + 1;
        text_escape((char *)buffer_extend(&escaped, capacity), capacity, text);
    }
    write_text(out, escaped.data != NULL ? (const char *)escaped.data : text);
    buffer_release(&escaped);
}

void rocketmq_write_json(struct buffer *buffer, const struct rocketmq_output *output)
{
    char number[DECIMAL_SIZE];
    yajl_gen out = yajl_gen_alloc(NULL);
    ASSERT(out != NULL && yajl_gen_config(out, yajl_gen_print_callback, append, buffer));
    yajl_gen_map_open(out);
    write_number(out, "code", output->head.code);
    write_number(out, "version", output->head.version);
    write_number(out, "opaque", output->head.opaque);
    write_number(out, "flag", output->head.flags);
    write_pair(out, "language", "JAVA");
    write_text(out, "extFields");
    yajl_gen_map_open(out);
    for (size_t i = 0; i < output->item_count; i++)
        write_pair(out, output->items[i].name, rocketmq_item_text(&output->items[i], number));
    yajl_gen_map_close(out);
    if (output->remark != NULL)
        write_pair(out, "remark", output->remark);
    yajl_gen_map_close(out);
    yajl_gen_free(out);
}
