#include "broker/protocols/amqp/methods.h"

#include "broker/protocols/amqp/fields.h"

/* These two come with every message, and the compiler spells out the loops over them. */
#define PUBLISH_LAYOUT "_ssb"
#define DELIVER_LAYOUT "s8bss"

/* A digit is a number of that many bytes, and _ a reserved one of two. b: bits. s, S: a short and a long
 * string. F: a table. The most frequent come first. */
static const struct {
    enum method_id id;
    const char *arguments;
} layouts[] = {
    /* clang-format off */
    {BASIC_PUBLISH, PUBLISH_LAYOUT}, {BASIC_DELIVER, DELIVER_LAYOUT},
    {BASIC_ACK, "8b"}, {BASIC_NACK, "8b"}, {BASIC_REJECT, "8b"},
    {BASIC_GET, "_sb"}, {BASIC_GET_OK, "8bss4"}, {BASIC_GET_EMPTY, "s"}, {BASIC_RETURN, "2sss"},
    {TX_COMMIT, ""}, {TX_COMMIT_OK, ""}, {TX_ROLLBACK, ""}, {TX_ROLLBACK_OK, ""}, {TX_SELECT, ""}, {TX_SELECT_OK, ""},
    {BASIC_QOS, "42b"}, {BASIC_QOS_OK, ""}, {BASIC_CONSUME, "_ssbF"}, {BASIC_CONSUME_OK, "s"},
    {BASIC_CANCEL, "sb"}, {BASIC_CANCEL_OK, "s"},
    {BASIC_RECOVER_ASYNC, "b"}, {BASIC_RECOVER, "b"}, {BASIC_RECOVER_OK, ""},
    {CONFIRM_SELECT, "b"}, {CONFIRM_SELECT_OK, ""},
    {QUEUE_DECLARE, "_sbF"}, {QUEUE_DECLARE_OK, "s44"}, {QUEUE_DELETE, "_sb"}, {QUEUE_DELETE_OK, "4"},
    {QUEUE_BIND, "_sssbF"}, {QUEUE_BIND_OK, ""}, {QUEUE_UNBIND, "_sssF"}, {QUEUE_UNBIND_OK, ""},
    {QUEUE_PURGE, "_sb"}, {QUEUE_PURGE_OK, "4"},
    {EXCHANGE_DECLARE, "_ssbF"}, {EXCHANGE_DECLARE_OK, ""}, {EXCHANGE_DELETE, "_sb"}, {EXCHANGE_DELETE_OK, ""},
    {EXCHANGE_BIND, "_sssbF"}, {EXCHANGE_BIND_OK, ""}, {EXCHANGE_UNBIND, "_sssbF"}, {EXCHANGE_UNBIND_OK, ""},
    {CHANNEL_OPEN, "s"}, {CHANNEL_OPEN_OK, "S"}, {CHANNEL_CLOSE, "2s22"}, {CHANNEL_CLOSE_OK, ""},
    {CHANNEL_FLOW, "b"}, {CHANNEL_FLOW_OK, "b"}, {ACCESS_REQUEST, "sb"}, {ACCESS_REQUEST_OK, "2"},
    {CONNECTION_START, "11FSS"}, {CONNECTION_START_OK, "FsSs"}, {CONNECTION_TUNE, "242"}, {CONNECTION_TUNE_OK, "242"},
    {CONNECTION_OPEN, "ssb"}, {CONNECTION_OPEN_OK, "s"}, {CONNECTION_CLOSE, "2s22"}, {CONNECTION_CLOSE_OK, ""},
    {CONNECTION_BLOCKED, "s"}, {CONNECTION_UNBLOCKED, ""},
    {CONNECTION_UPDATE_SECRET, "Ss"}, {CONNECTION_UPDATE_SECRET_OK, ""},
    /* clang-format on */
};

const char *reply_name(enum reply_code code)
{
    static const char *const names[] = {
        [REPLY_CONTENT_TOO_LARGE] = "CONTENT_TOO_LARGE",
        [REPLY_NO_ROUTE] = "NO_ROUTE",
        [REPLY_CONNECTION_FORCED] = "CONNECTION_FORCED",
        [REPLY_ACCESS_REFUSED] = "ACCESS_REFUSED",
        [REPLY_NOT_FOUND] = "NOT_FOUND",
        [REPLY_RESOURCE_LOCKED] = "RESOURCE_LOCKED",
        [REPLY_PRECONDITION_FAILED] = "PRECONDITION_FAILED",
        [REPLY_FRAME_ERROR] = "FRAME_ERROR",
        [REPLY_SYNTAX_ERROR] = "SYNTAX_ERROR",
        [REPLY_COMMAND_INVALID] = "COMMAND_INVALID",
        [REPLY_CHANNEL_ERROR] = "CHANNEL_ERROR",
        [REPLY_UNEXPECTED_FRAME] = "UNEXPECTED_FRAME",
        [REPLY_NOT_ALLOWED] = "NOT_ALLOWED",
        [REPLY_NOT_IMPLEMENTED] = "NOT_IMPLEMENTED",
    };
    ASSERT(code < COUNT_OF(names) && names[code] != NULL);
    return names[code];
}

static const char *layout_of(enum method_id id)
{
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].id == id)
            return layouts[i].arguments;
    return NULL;
}

enum {
    ARGUMENTS_MAX = 6
};

/* How many arguments of each sort have been dealt with. */
struct progress {
    size_t numbers;
    size_t texts;
    size_t data;
};

INLINED int read_text(struct cursor *cursor, char *out, struct error *err)
{
    struct bytes text = cursor_sized(cursor, 1);
    *put_bytes((uint8_t *)out, text.data, text.size) = '\0';
    return text.size == 0 || memchr(text.data, 0, text.size) == NULL
               ? 0
               : error_set(err, REPLY_PRECONDITION_FAILED, "a name or key has a NUL byte");
}

INLINED int read_argument(struct method *method, struct method_texts *texts, char sort, struct cursor *cursor,
                          struct progress *done, struct error *err)
{
    if (sort == '_') {
        cursor_u16(cursor);
    } else if (sort == 'b') {
        method->bits = cursor_u8(cursor);
    } else if (sort == 's') {
        method->texts[done->texts] = texts->at[done->texts];
        return read_text(cursor, texts->at[done->texts++], err);
    } else if (sort == 'S' || sort == 'F') {
        struct bytes data = method->data[done->data++] = cursor_sized(cursor, 4);
        return sort == 'F' && table_check(data, err) != 0 ? REPLY_SYNTAX_ERROR : 0;
    } else {
        method->numbers[done->numbers++] = cursor_integer(cursor, (size_t)(sort - '0'));
    }
    return 0;
}

INLINED int read_arguments(struct method *method, struct method_texts *texts, const char *layout,
                           struct cursor cursor, struct error *err)
{
    struct progress done = {0};
    size_t count = strlen(layout);
    int rc = 0;
    UNROLLED
    for (size_t i = 0; i < MINIMUM(count, (size_t)ARGUMENTS_MAX); i++)
        if (rc == 0)
            rc = read_argument(method, texts, layout[i], &cursor, &done, err);
    if (rc == 0 && (cursor.overrun || cursor.left > 0))
        return error_set(err, REPLY_FRAME_ERROR, "a method's arguments do not fit its frame");
    return rc;
}

int method_read(struct method *method, struct method_texts *texts, struct bytes payload, struct error *err)
{
    struct cursor cursor = cursor_over(payload.data, payload.size);
    *method = (struct method){.id = (enum method_id)cursor_u32(&cursor)};
    if (method->id == BASIC_PUBLISH)
        return read_arguments(method, texts, PUBLISH_LAYOUT, cursor, err);
    const char *layout = cursor.overrun ? "" : layout_of(method->id);
    if (layout == NULL)
        return error_set(err, REPLY_NOT_IMPLEMENTED, "method %u of class %u is not known",
                         method->id & 0xffff, method->id >> 16);
    return read_arguments(method, texts, layout, cursor, err);
}

static uint8_t *put_prefix(uint8_t *out, enum amqp_frame_type type, uint16_t channel, size_t size)
{
    return put_u32(put_u16(put_u8(out, (uint8_t)type), channel), (uint32_t)size);
}

/* A number of some width, and what follows it if that is a size. */
struct argument {
    uint64_t number;
    size_t width;
    struct bytes tail;
};

INLINED struct argument next_argument(const struct method *method, char sort, struct progress *done)
{
    if (sort == 'b' || sort == '_')
        return (struct argument){sort == 'b' ? method->bits : 0, sort == 'b' ? 1 : 2, {0}};
    if (sort == 's') {
        const char *text = method->texts[done->texts++];
        size_t size = text != NULL && text[0] != '\0' ? strnlen(text, SHORT_TEXT_MAX) : 0;
        return (struct argument){size, 1, {(const uint8_t *)text, size}};
    }
    if (sort == 'S' || sort == 'F') {
        struct bytes data = method->data[done->data++];
        return (struct argument){data.size, 4, data};
    }
    size_t width = (size_t)(sort - '0');
    uint64_t number = method->numbers[done->numbers++];
    return (struct argument){MINIMUM(number, UINT64_MAX >> (64 - 8 * width)), width, {0}};
}

INLINED void write_by_layout(struct chain *chain, uint16_t channel, const struct method *method,
                             const char *layout)
{
    struct argument arguments[ARGUMENTS_MAX] = {0};
    struct progress done = {0};
    size_t count = strlen(layout);
    size_t size = sizeof(uint32_t);
    ASSERT(count <= ARGUMENTS_MAX);
    UNROLLED
    for (size_t i = 0; i < count; i++) {
        arguments[i] = next_argument(method, layout[i], &done);
        size += arguments[i].width + arguments[i].tail.size;
    }
    uint8_t *out = chain_extend(chain, size + AMQP_FRAME_OVERHEAD);
    out = put_u32(put_prefix(out, AMQP_METHOD, channel, size), method->id);
    UNROLLED
    for (size_t i = 0; i < count; i++)
        out = put_bytes(put_integer(out, arguments[i].number, arguments[i].width), arguments[i].tail.data,
                        arguments[i].tail.size);
    put_u8(out, AMQP_FRAME_END);
}

void method_write(struct chain *chain, uint16_t channel, const struct method *method)
{
    if (method->id == BASIC_DELIVER)
        write_by_layout(chain, channel, method, DELIVER_LAYOUT);
    else
        write_by_layout(chain, channel, method, layout_of(method->id));
}

void content_write(struct chain *chain, uint16_t channel, struct bytes properties, struct blob *owner,
                   struct bytes body, size_t frame_max)
{
    size_t size = AMQP_CONTENT_PREFIX + properties.size;
    uint8_t *out = put_prefix(chain_extend(chain, size + AMQP_FRAME_OVERHEAD), AMQP_HEADER, channel, size);
    out = put_u64(put_u16(put_u16(out, CLASS_BASIC), 0), body.size);
    put_u8(put_bytes(out, properties.data, properties.size), AMQP_FRAME_END);
    if (body.size > 0 && body.size < CHAIN_SHARES_FROM && body.size <= frame_max - AMQP_FRAME_OVERHEAD) {
        out = put_prefix(chain_extend(chain, body.size + AMQP_FRAME_OVERHEAD), AMQP_BODY, channel, body.size);
        put_u8(put_bytes(out, body.data, body.size), AMQP_FRAME_END);
        return;
    }
    for (size_t done = 0; done < body.size; done += size) {
        size = MINIMUM(body.size - done, frame_max - AMQP_FRAME_OVERHEAD);
        put_prefix(chain_extend(chain, AMQP_FRAME_PREFIX), AMQP_BODY, channel, size);
        /* Each of these frames is followed by another of its size. */
        struct bytes run = {body.data + done, ((body.size - done) / size - 1) * size};
        if (run.size > 0) {
            uint8_t between[CHAIN_SEPARATOR_SIZE];
            _Static_assert(sizeof between == AMQP_FRAME_OVERHEAD,
                           "one frame's end, and the next one's start");
            put_prefix(put_u8(between, AMQP_FRAME_END), AMQP_BODY, channel, size);
            chain_add_pieces(chain, owner, run, size, between);
            done += run.size;
        }
        chain_add_part(chain, owner, (struct bytes){body.data + done, size});
        put_u8(chain_extend(chain, 1), AMQP_FRAME_END);
    }
}

void heartbeat_write(struct chain *chain)
{
    put_u8(put_prefix(chain_extend(chain, AMQP_FRAME_OVERHEAD), AMQP_HEARTBEAT, 0, 0), AMQP_FRAME_END);
}
