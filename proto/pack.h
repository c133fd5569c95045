/* Bare protobuf messages, for what is stored rather than sent. */
#pragma once

#include "common/buffer.h"

#include <protobuf-c/protobuf-c.h>

static inline struct blob *pack_to_blob(const void *message)
{
    struct blob *blob = blob_new(protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, blob->data);
    return blob;
}
