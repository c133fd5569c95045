/* OpenWire's loose encoding without the object cache, versions 9 to 12. On a socket each command follows its
 * size, as four bytes. No I/O; decoding allocates nothing. */
#pragma once

#include "broker/protocols/openwire/commands.h"
#include "broker/session/host.h"
#include "proto/openwire.h"

enum {
    CODEC_DEPTH_MAX = 8, /* of objects within objects */
    CODEC_STRING_MAX = UINT16_MAX,
};

/* `data` is exactly one command, which the result borrows from. Each object's type is checked against its
 * field, and each string as Java would. On ERR_INVALID the fields before the fault are filled in. */
int codec_decode(struct wire_command *command, struct bytes data, unsigned version, struct error *err);

struct encoder {
    struct buffer *out;
    unsigned version;
    /* Optional: a byte array of which only the size is written, so that the caller can send it by reference.
     * Its bytes belong at `gap` in the output. */
    const struct bytes *left_out;
    size_t gap;
};

/* Appends a command. Its strings must be valid, and at most CODEC_STRING_MAX bytes. */
void codec_encode(struct encoder *encoder, const struct wire_command *command);
/* Appends an item of a wire_array. */
void codec_encode_xid(struct encoder *encoder, const struct wire_transaction_id *id);
