/* A RocketMQ message: as a payload, and as the record that consumers get. */
#pragma once

#include "broker/protocols/neutral.h"
#include "common/address.h"
#include "common/chain.h"

enum {
    LETTER_PROPERTIES_MAX = 32767,
    LETTER_HOST_MAX = 16 + 4,
    LETTER_ID_SIZE = 2 * (LETTER_HOST_MAX + 8) + 1,
    LETTER_RECORD_OVERHEAD = 256, /* more than a record takes beside properties and body */

    LETTER_IS_COMPRESSED = 1,
    LETTER_TRANSACTION_BITS = 12,
    LETTER_PREPARED = 4,
    LETTER_COMMIT = 8,
    LETTER_ROLLBACK = 12,
};

/* An IPv4 or IPv6 address, and a port as u32. */
struct letter_host {
    uint8_t size;
    uint8_t data[LETTER_HOST_MAX];
};

/* The bytes are borrowed. */
struct letter {
    uint32_t system_flags;
    uint32_t flag; /* the application's */
    uint32_t retries;
    uint64_t born_ms;
    struct letter_host born_host;
    struct bytes properties; /* name, 1, value, 2, and so on */
    struct bytes body;
};

/* A host that has a name becomes 0.0.0.0. */
struct letter_host letter_host_of(const struct address *address);
/* The id that a broker gives a message: its own address and the message's handle, in hex. */
void letter_format_id(char out[LETTER_ID_SIZE], const struct letter_host *broker, uint64_t handle);

/* Its data is NULL if there is none. */
struct bytes letter_property(struct bytes properties, const char *name);
/* These two add to `out`. The second leaves out the properties whose names are in a list that ends in NULL.
 */
void letter_add_property(struct buffer *out, const char *name, struct bytes value);
void letter_copy_properties(struct buffer *out, struct bytes properties, const char *const *but);

/* Replaces what `out` holds with the payload, and gives its envelope. */
struct envelope letter_encode(struct buffer *out, const struct letter *letter);
struct letter letter_decode(struct bytes payload);

/* A stream's message of any format, as a letter. */
struct letter_view {
    struct letter letter;
    struct blob *owner; /* of the body */
    struct buffer properties;
};

void letter_view_open(struct letter_view *view, struct host *host, const struct item *item);
void letter_view_close(struct letter_view *view);

/* Where a record says that its message is. */
struct letter_place {
    const char *topic;
    uint32_t partition;
    uint64_t offset;
    uint64_t handle;
    uint64_t stored_ms;
    const struct letter_host *broker;
};

/* `owner` holds the body, which is then not copied. It may be NULL. */
void letter_write_record(struct chain *out, const struct letter *letter, struct blob *owner,
                         const struct letter_place *place);
