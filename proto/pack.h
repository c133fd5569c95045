/* Bare protobuf messages, for what is stored rather than sent. */
#pragma once

#include "common/buffer.h"
#include "proto/codec.h"

static inline struct blob *pack_to_blob(const void *message)
{
    struct blob *blob = blob_new(codec_size(message));
    codec_pack(message, blob->data);
    return blob;
}
