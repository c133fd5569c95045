/* A RocketMQ message: as a payload, and as the record that consumers get. */
#pragma once

#include "broker/protocols/neutral.h"

enum {
    MESSAGE_PROPERTIES_MAX = 32767,
    MESSAGE_HOST_MAX = 16 + 4,
    MESSAGE_ID_SIZE = 2 * (MESSAGE_HOST_MAX + 8) + 1,
    MESSAGE_RECORD_OVERHEAD = 256, /* more than a record takes beside properties and body */

    MESSAGE_IS_COMPRESSED = 1,
    MESSAGE_TRANSACTION_BITS = 12,
    MESSAGE_PREPARED = 4,
    MESSAGE_COMMIT = 8,
    MESSAGE_ROLLBACK = 12,
};

/* An IPv4 or IPv6 address, and a port as u32. */
struct rocketmq_host {
    uint8_t size;
    uint8_t data[MESSAGE_HOST_MAX];
};

/* The bytes are borrowed. */
struct rocketmq_message {
    uint32_t system_flags;
    uint32_t flag; /* the application's */
    uint32_t retries;
    uint64_t born_ms;
    struct rocketmq_host born_host;
    struct bytes properties; /* name, 1, value, 2, and so on */
    struct bytes body;
};

/* A host that has a name becomes 0.0.0.0. */
struct rocketmq_host rocketmq_host_of(const struct address *address);
/* The id that a broker gives a message: its own address and the message's handle, in hex. */
void rocketmq_format_id(char out[MESSAGE_ID_SIZE], const struct rocketmq_host *broker, uint64_t handle);

/* Its data is NULL if there is none. */
struct bytes rocketmq_property(struct bytes properties, const char *name);
/* These two add to `out`. The second leaves out those whose names are in a list that ends in NULL. */
void rocketmq_add_property(struct buffer *out, const char *name, struct bytes value);
void rocketmq_copy_properties(struct buffer *out, struct bytes properties, const char *const *but);

/* Replaces what `out` holds with the payload, and gives its envelope. */
struct envelope rocketmq_encode(struct buffer *out, const struct rocketmq_message *message);
struct rocketmq_message rocketmq_decode(struct bytes payload);

/* A stream's message of any format, as RocketMQ has it. */
struct message_view {
    struct rocketmq_message message;
    struct blob *owner; /* of the body */
    struct buffer properties;
};

void message_view_open(struct message_view *view, struct host *host, const struct item *item);
void message_view_close(struct message_view *view);

/* Where a record says that its message is. */
struct record_place {
    const char *topic;
    uint32_t partition;
    uint64_t offset;
    uint64_t handle;
    uint64_t stored_ms;
    const struct rocketmq_host *broker;
};

/* `owner` holds the body, which is then not copied. It may be NULL. */
void rocketmq_write_record(struct chain *out, const struct rocketmq_message *message, struct blob *owner,
                           const struct record_place *place);
