/* The frames of RocketMQ's remoting protocol, which both brokers and name servers speak. No I/O.
 *
 *   frame:  size of the rest u32 | encoding u8 | header size u24 | header, in JSON or binary | body
 */
#pragma once

#include "common/chain.h"
#include "common/error.h"
#include "proto/arena.h"

#include <jansson.h>

#define ROCKETMQ_DEFAULT_TOPIC "TBW102" /* whose route a producer takes for a topic that is new */

enum {
    ROCKETMQ_FRAME_MAX = 16 << 20,
    ROCKETMQ_HEADER_MAX = 256 << 10,
    ROCKETMQ_FIELDS_MAX = 64,
    ROCKETMQ_TOPIC_MAX = 127,
    ROCKETMQ_DEFAULT_QUEUES = 8,

    ROCKETMQ_IS_RESPONSE = 1,
    ROCKETMQ_IS_ONE_WAY = 2,
};

enum rocketmq_result {
    ROCKETMQ_OK = 0,
    ROCKETMQ_ERROR = 1,
    ROCKETMQ_UNKNOWN_REQUEST = 3,
    ROCKETMQ_ILLEGAL_MESSAGE = 13,
    ROCKETMQ_UNAVAILABLE = 14,
    ROCKETMQ_DENIED = 16,
    ROCKETMQ_NO_TOPIC = 17,
    ROCKETMQ_NOTHING_NEW = 19,
    ROCKETMQ_PULL_AGAIN = 20,
    ROCKETMQ_OFFSET_MOVED = 21,
    ROCKETMQ_NO_OFFSET = 22,
    ROCKETMQ_BAD_FILTER = 23,
    ROCKETMQ_NO_SUBSCRIPTION = 24,
    ROCKETMQ_OLD_SUBSCRIPTION = 25,
};

struct rocketmq_head {
    int32_t code;
    int32_t version;
    int32_t opaque;
    int32_t flags;
    bool is_binary;
};

struct rocketmq_field {
    struct bytes name;
    struct bytes value;
};

/* It borrows from the input. */
struct rocketmq_frame {
    size_t size;
    struct rocketmq_head head;
    struct rocketmq_field fields[ROCKETMQ_FIELDS_MAX];
    size_t field_count;
    struct bytes body;
    struct arena arena; /* has the texts that were escaped */
};

/* Reads the frame that `data` begins with; release it after any result. ERR_BUSY: incomplete, and `size`
 * bytes are needed so far. ERR_INVALID: malformed, or over `max_size`. */
int rocketmq_read(struct rocketmq_frame *frame, struct bytes data, size_t max_size, struct error *err);
void rocketmq_release(struct rocketmq_frame *frame);

/* Its data is NULL if the frame lacks the field. */
struct bytes rocketmq_field(const struct rocketmq_frame *frame, const char *name);
/* False if it is missing, empty, too long, or not printable UTF-8. */
bool rocketmq_text(const struct rocketmq_frame *frame, const char *name, char *out, size_t capacity);
/* False, and `*number` is untouched, unless it is a decimal number. */
bool rocketmq_parse_number(struct bytes text, int64_t *number);

/* A field to write: the text, or with NULL the number. */
struct rocketmq_item {
    const char *name;
    const char *text;
    uint64_t number;
};

/* All but the head is optional. */
struct rocketmq_output {
    struct rocketmq_head head;
    const char *remark;
    const struct rocketmq_item *items;
    size_t item_count;
    struct chain *body; /* is emptied */
};

struct rocketmq_head rocketmq_response_to(struct rocketmq_head request, enum rocketmq_result result);
void rocketmq_write(struct chain *out, const struct rocketmq_output *output);
/* Takes over the reference. */
void rocketmq_add_json(struct chain *body, json_t *json);
