/* protobuf-c reads a message's descriptor each time that it packs one. Here the compiler does that once: the
 * generated descriptors are in this file, so each loop over their fields unrolls into code for one type. The
 * .proto files stay the only list of fields. */
#include "proto/codec.h"

#include "proto/codec_fields.h"

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "proto/client.pb-c.c"
#include "proto/journal.pb-c.c"
#include "proto/replication.pb-c.c"
/* NOLINTEND(bugprone-suspicious-include) */

/* The most frequent come first. */
#define HOT_TYPES(EACH)       \
    EACH(record__envelope)    \
    EACH(record__enqueue)     \
    EACH(native__send)        \
    EACH(native__deliver)     \
    EACH(record__note)        \
    EACH(record__route)       \
    EACH(record__append)      \
    EACH(record__stage)       \
    EACH(record__entry_state) \
    EACH(native__property)    \
    EACH(native__properties)  \
    EACH(record__remove)      \
    EACH(record__schedule)    \
    EACH(record__move)        \
    EACH(record__mark)        \
    EACH(record__offset)      \
    EACH(native__settle)      \
    EACH(native__confirm)     \
    EACH(native__done)        \
    EACH(stream__batch)       \
    EACH(stream__confirm)

#define DEFINE_CODEC(type)                                                                \
    static OUT_OF_LINE size_t size_##type(const void *message)                            \
    {                                                                                     \
        return fields_size(&type##__descriptor, message);                                 \
    }                                                                                     \
    static OUT_OF_LINE size_t pack_##type(const void *message, uint8_t *out)              \
    {                                                                                     \
        return fields_pack(&type##__descriptor, message, out);                            \
    }                                                                                     \
    static OUT_OF_LINE void *unpack_##type(struct arena *arena, struct bytes data)        \
    {                                                                                     \
        void *message = arena_allocate(arena, type##__descriptor.sizeof_message);         \
        if (message == NULL)                                                              \
            return NULL;                                                                  \
        type##__init(message);                                                            \
        return fields_unpack(&type##__descriptor, message, arena, data) ? message : NULL; \
    }
HOT_TYPES(DEFINE_CODEC)

/* NULL if it has fields of a newer release, which only protobuf-c knows how to write again. */
static const ProtobufCMessageDescriptor *plain_type_of(const ProtobufCMessage *message)
{
    return message->n_unknown_fields == 0 ? message->descriptor : NULL;
}

size_t codec_size(const void *message)
{
    const ProtobufCMessageDescriptor *descriptor = plain_type_of(message);
#define TRY_SIZE(type)                     \
    if (descriptor == &type##__descriptor) \
        return size_##type(message);
    HOT_TYPES(TRY_SIZE)
    return protobuf_c_message_get_packed_size(message);
}

size_t codec_pack(const void *message, uint8_t *out)
{
    const ProtobufCMessageDescriptor *descriptor = plain_type_of(message);
#define TRY_PACK(type)                     \
    if (descriptor == &type##__descriptor) \
        return pack_##type(message, out);
    HOT_TYPES(TRY_PACK)
    return protobuf_c_message_pack(message, out);
}

/* NULL also for what is well formed but unusual: fields that are unknown, repeated or out of order. */
static void *unpack_if_usual(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                             struct bytes data)
{
#define TRY_UNPACK(type)                   \
    if (descriptor == &type##__descriptor) \
        return unpack_##type(arena, data);
    HOT_TYPES(TRY_UNPACK)
    return NULL;
}

static void *allocate_for_protobuf(void *arena, size_t size)
{
    return arena_allocate(arena, size);
}

static void ignore_free(void *arg, void *pointer)
{
    (void)arg;
    (void)pointer;
}

void *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor, struct bytes data)
{
    void *message = unpack_if_usual(arena, descriptor, data);
    if (message != NULL)
        return message;
    ProtobufCAllocator allocator = {allocate_for_protobuf, ignore_free, arena};
    return protobuf_c_message_unpack(descriptor, &allocator, data.size, data.data);
}
