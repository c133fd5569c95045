/* Protobuf messages to bytes and back. The bytes and the structs are protobuf-c's, and so is the work, but
 * for the few types that go with every message: those take a tenth of the time here. */
#pragma once

#include "proto/arena.h"

#include <protobuf-c/protobuf-c.h>

enum {
    VARINT_SIZE_MAX = 10
};

size_t codec_size(const void *message);

/* Returns the size. The caller provides the room. */
size_t codec_pack(const void *message, uint8_t *out);

/* NULL if it is malformed, or would take the arena past its limit. */
void *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor, struct bytes data);
