/* The framing that every TandemQ protocol, and the journal's records, share. No I/O, and it never aborts
 * for lack of memory, so the client library uses it too.
 *
 *   preamble, once from each side:  89 'T' 'Q' | protocol u8 | oldest version u16 | newest version u16
 *   frame:                          type u8 | header size u24 | body size u32 | protobuf header | body
 */
#pragma once

#include "common/bytes.h"
#include "common/error.h"
#include "proto/codec.h"

enum {
    PREAMBLE_SIZE = 8,
    FRAME_PREFIX_SIZE = 8,

    PORT_NAMESERVER = 9876,
    PORT_NATIVE = 7650,
    PORT_REPLICATION = 7651,
};

struct frame_kind {
    const ProtobufCMessageDescriptor *header; /* NULL: no such type */
    size_t max_header_size;
    bool has_body;
};

struct protocol {
    const char *name;
    uint8_t letter;
    uint16_t oldest_version;
    uint16_t newest_version;
    const struct frame_kind *kinds; /* by type */
    size_t kind_count;
};

extern const struct protocol native_protocol;
extern const struct protocol cluster_protocol;
extern const struct protocol replication_protocol;
extern const struct protocol liveness_protocol;
extern const struct protocol gateway_protocol;
extern const struct protocol journal_protocol;

void preamble_write(uint8_t out[PREAMBLE_SIZE], const struct protocol *protocol);

/* Whether it is that protocol's, in whatever version. */
bool preamble_names(const uint8_t data[PREAMBLE_SIZE], const struct protocol *protocol);

/* Checks the peer's preamble and gives the newest version that both sides speak. */
int preamble_read(const uint8_t data[PREAMBLE_SIZE], const struct protocol *protocol, uint16_t *version,
                  struct error *err);

struct frame {
    unsigned type;
    size_t size; /* of the whole frame */
    size_t header_size;
    const void *header; /* in the arena */
    struct bytes body;  /* points into the input */
    struct blob *owner; /* unless a channel gives this, which is the body */
};

/* Reads the frame that `data` begins with, after resetting the arena. Sizes are checked against the limits
 * as soon as the prefix is there, and nothing is allocated before the whole frame is.
 * ERR_BUSY: incomplete; `frame->size` is the number of bytes needed so far, and `err` is not set.
 * ERR_LIMIT: the body is over `max_body_size`. ERR_INVALID: anything else. */
int frame_read(struct frame *frame, const struct protocol *protocol, struct bytes data, size_t max_body_size,
               struct arena *arena, struct error *err);

/* For a frame of which only the body is incomplete. ERR_INVALID. */
int frame_read_header(struct frame *frame, const struct protocol *protocol, struct bytes data,
                      struct arena *arena, struct error *err);

/* The size of a frame's prefix and header. `header` is a protobuf-c message. */
size_t frame_head_size(const void *header);

/* At least that, without the walk over the fields, which costs as much as writing them. It holds for up to 32
 * fields with those of nested messages, and `variable_size` bytes of text, data and lists. */
static inline size_t frame_head_bound(size_t variable_size)
{
    return FRAME_PREFIX_SIZE + (size_t)32 * (2 + VARINT_SIZE_MAX) + variable_size;
}

/* Writes the prefix and the header, and returns the place for the body. */
uint8_t *frame_write_head(uint8_t *out, unsigned type, const void *header, size_t body_size);
