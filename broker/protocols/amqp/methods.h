/* AMQP 0-9-1's frames and methods, as RabbitMQ has them. No I/O. */
#pragma once

#include "common/chain.h"
#include "common/error.h"

#define AMQP_GREETING "AMQP\0\0\x09\x01"
#define METHOD_ID(class, method) ((class) << 16 | (method))

enum {
    AMQP_GREETING_SIZE = 8,
    AMQP_FRAME_PREFIX = 7,
    AMQP_FRAME_OVERHEAD = 8,
    AMQP_FRAME_END = 0xce,
    AMQP_CONTENT_PREFIX = 12, /* class, weight and the body's size */
    SHORT_TEXT_MAX = 255,
    CLASS_CONNECTION = 10,
    CLASS_BASIC = 60,
};

typedef char short_text[SHORT_TEXT_MAX + 1];

enum amqp_frame_type {
    AMQP_METHOD = 1,
    AMQP_HEADER = 2,
    AMQP_BODY = 3,
    AMQP_HEARTBEAT = 8,
};

/* Those below 500, but for CONNECTION_FORCED, close only a channel. */
enum reply_code {
    REPLY_CONTENT_TOO_LARGE = 311,
    REPLY_NO_ROUTE = 312,
    REPLY_CONNECTION_FORCED = 320,
    REPLY_ACCESS_REFUSED = 403,
    REPLY_NOT_FOUND = 404,
    REPLY_RESOURCE_LOCKED = 405,
    REPLY_PRECONDITION_FAILED = 406,
    REPLY_FRAME_ERROR = 501,
    REPLY_SYNTAX_ERROR = 502,
    REPLY_COMMAND_INVALID = 503,
    REPLY_CHANNEL_ERROR = 504,
    REPLY_UNEXPECTED_FRAME = 505,
    REPLY_NOT_ALLOWED = 530,
    REPLY_NOT_IMPLEMENTED = 540,
};

const char *reply_name(enum reply_code code);

enum method_id {
    CONNECTION_START = METHOD_ID(10, 10),
    CONNECTION_START_OK = METHOD_ID(10, 11),
    CONNECTION_TUNE = METHOD_ID(10, 30),
    CONNECTION_TUNE_OK = METHOD_ID(10, 31),
    CONNECTION_OPEN = METHOD_ID(10, 40),
    CONNECTION_OPEN_OK = METHOD_ID(10, 41),
    CONNECTION_CLOSE = METHOD_ID(10, 50),
    CONNECTION_CLOSE_OK = METHOD_ID(10, 51),
    CONNECTION_BLOCKED = METHOD_ID(10, 60),
    CONNECTION_UNBLOCKED = METHOD_ID(10, 61),
    CONNECTION_UPDATE_SECRET = METHOD_ID(10, 70),
    CONNECTION_UPDATE_SECRET_OK = METHOD_ID(10, 71),
    CHANNEL_OPEN = METHOD_ID(20, 10),
    CHANNEL_OPEN_OK = METHOD_ID(20, 11),
    CHANNEL_FLOW = METHOD_ID(20, 20),
    CHANNEL_FLOW_OK = METHOD_ID(20, 21),
    CHANNEL_CLOSE = METHOD_ID(20, 40),
    CHANNEL_CLOSE_OK = METHOD_ID(20, 41),
    ACCESS_REQUEST = METHOD_ID(30, 10),
    ACCESS_REQUEST_OK = METHOD_ID(30, 11),
    EXCHANGE_DECLARE = METHOD_ID(40, 10),
    EXCHANGE_DECLARE_OK = METHOD_ID(40, 11),
    EXCHANGE_DELETE = METHOD_ID(40, 20),
    EXCHANGE_DELETE_OK = METHOD_ID(40, 21),
    EXCHANGE_BIND = METHOD_ID(40, 30),
    EXCHANGE_BIND_OK = METHOD_ID(40, 31),
    EXCHANGE_UNBIND = METHOD_ID(40, 40),
    EXCHANGE_UNBIND_OK = METHOD_ID(40, 51),
    QUEUE_DECLARE = METHOD_ID(50, 10),
    QUEUE_DECLARE_OK = METHOD_ID(50, 11),
    QUEUE_BIND = METHOD_ID(50, 20),
    QUEUE_BIND_OK = METHOD_ID(50, 21),
    QUEUE_PURGE = METHOD_ID(50, 30),
    QUEUE_PURGE_OK = METHOD_ID(50, 31),
    QUEUE_DELETE = METHOD_ID(50, 40),
    QUEUE_DELETE_OK = METHOD_ID(50, 41),
    QUEUE_UNBIND = METHOD_ID(50, 50),
    QUEUE_UNBIND_OK = METHOD_ID(50, 51),
    BASIC_QOS = METHOD_ID(60, 10),
    BASIC_QOS_OK = METHOD_ID(60, 11),
    BASIC_CONSUME = METHOD_ID(60, 20),
    BASIC_CONSUME_OK = METHOD_ID(60, 21),
    BASIC_CANCEL = METHOD_ID(60, 30),
    BASIC_CANCEL_OK = METHOD_ID(60, 31),
    BASIC_PUBLISH = METHOD_ID(60, 40),
    BASIC_RETURN = METHOD_ID(60, 50),
    BASIC_DELIVER = METHOD_ID(60, 60),
    BASIC_GET = METHOD_ID(60, 70),
    BASIC_GET_OK = METHOD_ID(60, 71),
    BASIC_GET_EMPTY = METHOD_ID(60, 72),
    BASIC_ACK = METHOD_ID(60, 80),
    BASIC_REJECT = METHOD_ID(60, 90),
    BASIC_RECOVER_ASYNC = METHOD_ID(60, 100),
    BASIC_RECOVER = METHOD_ID(60, 110),
    BASIC_RECOVER_OK = METHOD_ID(60, 111),
    BASIC_NACK = METHOD_ID(60, 120),
    CONFIRM_SELECT = METHOD_ID(85, 10),
    CONFIRM_SELECT_OK = METHOD_ID(85, 11),
    TX_SELECT = METHOD_ID(90, 10),
    TX_SELECT_OK = METHOD_ID(90, 11),
    TX_COMMIT = METHOD_ID(90, 20),
    TX_COMMIT_OK = METHOD_ID(90, 21),
    TX_ROLLBACK = METHOD_ID(90, 30),
    TX_ROLLBACK_OK = METHOD_ID(90, 31),
};

/* The arguments of each sort, in the specification's order; the reserved number that many begin with is left
 * out. All is borrowed. To write one, a NULL text is empty. */
struct method {
    enum method_id id;
    uint64_t numbers[3];
    const char *texts[3]; /* short strings */
    struct bytes data[3]; /* long strings, and the contents of tables */
    uint8_t bits;         /* the first is the lowest */
};

struct method_texts {
    short_text at[3];
};

/* Tables are checked. Returns 0 or a reply code; `method->id` is set either way. */
int method_read(struct method *method, struct method_texts *texts, struct bytes payload, struct error *err);
void method_write(struct chain *out, uint16_t channel, const struct method *method);

static inline bool method_has(const struct method *method, unsigned bit)
{
    return (method->bits >> bit & 1) != 0;
}

/* The header frame and the body frames of a message. `body` is a part of `owner`. */
void content_write(struct chain *out, uint16_t channel, struct bytes properties, struct blob *owner,
                   struct bytes body, size_t frame_max);
void heartbeat_write(struct chain *out);
