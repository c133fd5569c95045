/* The codec against protobuf-c, on random messages and on damaged ones. */
#include "common/buffer.h"
#include "proto/client.pb-c.h"
#include "proto/codec.h"
#include "proto/journal.pb-c.h"
#include "proto/replication.pb-c.h"
#include "tests/unit/dice.h"
#include "tests/unit/unit.h"

enum {
    ROUNDS = 3000,
    DEPTH_MAX = 3,
};

static const ProtobufCMessageDescriptor *const types[] = {
    &record__envelope__descriptor,    &record__enqueue__descriptor, &record__note__descriptor,
    &record__route__descriptor,       &record__append__descriptor,  &record__stage__descriptor,
    &record__entry_state__descriptor, &record__remove__descriptor,  &record__schedule__descriptor,
    &record__move__descriptor,        &record__mark__descriptor,    &record__offset__descriptor,
    &native__send__descriptor,        &native__deliver__descriptor, &native__property__descriptor,
    &native__properties__descriptor,  &native__settle__descriptor,  &native__confirm__descriptor,
    &native__done__descriptor,        &stream__batch__descriptor,   &stream__confirm__descriptor,
};

static void add_varint(struct buffer *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *buffer_extend(out, 1) = (uint8_t)(value | 0x80);
    *buffer_extend(out, 1) = (uint8_t)value;
}

/* Of any width, and often at the edge of one. */
static uint64_t random_number(void)
{
    size_t bits = dice_below(64);
    if (dice_below(3) == 0)
        return ((uint64_t)1 << bits) - dice_below(3);
    return ((uint64_t)dice_below(1U << 30) << 34 ^ (uint64_t)dice_below(1U << 30) << 4 ^ dice_below(16)) >>
           bits;
}

static void add_fields(struct buffer *out, const ProtobufCMessageDescriptor *type, size_t depth);

static void add_field(struct buffer *out, const ProtobufCFieldDescriptor *field, size_t depth)
{
    struct buffer inner = {0};
    bool is_fixed = field->type == PROTOBUF_C_TYPE_FIXED64 || field->type == PROTOBUF_C_TYPE_DOUBLE;
    uint64_t wire = PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        add_fields(&inner, field->descriptor, depth + 1);
    } else if (field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_BYTES) {
        for (size_t left = dice_below(dice_below(8) == 0 ? 300 : 5); left > 0; left--)
            *buffer_extend(&inner, 1) = (uint8_t)(1 + dice_below(255));
    } else {
        bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;
        for (size_t left = is_list ? 1 + dice_below(40) : 1; left > 0; left--) {
            if (is_fixed)
                put_u64(buffer_extend(&inner, sizeof(uint64_t)), random_number());
            else
                add_varint(&inner, random_number());
        }
        if (!is_list)
            wire = is_fixed ? PROTOBUF_C_WIRE_TYPE_64BIT : PROTOBUF_C_WIRE_TYPE_VARINT;
    }
    add_varint(out, (uint64_t)field->id << 3 | wire);
    if (wire == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        add_varint(out, inner.size);
    buffer_append(out, inner.data, inner.size);
    buffer_release(&inner);
}

static void add_fields(struct buffer *out, const ProtobufCMessageDescriptor *type, size_t depth)
{
    for (unsigned i = 0; i < type->n_fields && depth < DEPTH_MAX; i++)
        for (size_t left = dice_below(type->fields[i].label == PROTOBUF_C_LABEL_REPEATED ? 4 : 2); left > 0;
             left--)
            add_field(out, &type->fields[i], depth);
}

static struct blob *packed_by_protobuf(const ProtobufCMessage *message)
{
    struct blob *packed = blob_new(protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, packed->data);
    return packed;
}

/* Gives the message as protobuf-c writes it, or NULL if both refuse it. */
static struct blob *expect_the_same(const ProtobufCMessageDescriptor *type, struct bytes given)
{
    struct arena arena = {0};
    struct blob *input = blob_copy(given); /* of the exact size, for the sanitizers */
    ProtobufCMessage *theirs = protobuf_c_message_unpack(type, NULL, input->size, input->data);
    ProtobufCMessage *ours = arena_unpack(&arena, type, blob_bytes(input));
    struct blob *expected = NULL;
    CU_ASSERT_EQUAL_FATAL(ours == NULL, theirs == NULL);
    if (theirs != NULL) {
        expected = packed_by_protobuf(theirs);
        struct blob *unpacked = packed_by_protobuf(ours);
        struct blob *packed = blob_new(expected->size);
        CU_ASSERT_FATAL(bytes_equal(blob_bytes(unpacked), blob_bytes(expected)));
        CU_ASSERT_EQUAL_FATAL(codec_size(theirs), expected->size);
        CU_ASSERT_EQUAL_FATAL(codec_pack(theirs, packed->data), expected->size);
        CU_ASSERT_FATAL(bytes_equal(blob_bytes(packed), blob_bytes(expected)));
        blob_unref(packed);
        blob_unref(unpacked);
        protobuf_c_message_free_unpacked(theirs, NULL);
    }
    blob_unref(input);
    arena_reset(&arena);
    return expected;
}

static struct blob *random_message(const ProtobufCMessageDescriptor *type)
{
    struct buffer wire = {0};
    add_fields(&wire, type, 0);
    struct blob *usual = expect_the_same(type, buffer_bytes(&wire));
    buffer_release(&wire);
    CU_ASSERT_PTR_NOT_NULL_FATAL(usual);
    return usual;
}

static void any_message_has_the_bytes_and_the_fields_that_protobuf_gives(void)
{
    dice_state = dice_setting("TANDEMQ_SEED", 1);
    for (size_t round = 0; round < ROUNDS * COUNT_OF(types); round++) {
        const ProtobufCMessageDescriptor *type = types[round % COUNT_OF(types)];
        struct blob *usual = random_message(type);
        blob_unref(expect_the_same(type, blob_bytes(usual)));
        blob_unref(usual);
    }
}

static void damage_is_refused_or_read_as_protobuf_does(void)
{
    size_t refused = 0;
    dice_state = dice_setting("TANDEMQ_SEED", 1);
    for (size_t round = 0; round < ROUNDS * COUNT_OF(types); round++) {
        const ProtobufCMessageDescriptor *type = types[round % COUNT_OF(types)];
        struct blob *usual = random_message(type);
        struct bytes damaged = blob_bytes(usual);
        if (damaged.size > 0 && dice_below(4) == 0)
            damaged.size = dice_below(damaged.size);
        else if (damaged.size > 0)
            usual->data[dice_below(damaged.size)] ^= (uint8_t)(1U << dice_below(8));
        struct blob *read = expect_the_same(type, damaged);
        refused += read == NULL;
        blob_unref(read);
        blob_unref(usual);
    }
    CU_ASSERT(refused > ROUNDS && refused < ROUNDS * (COUNT_OF(types) - 1));
}

TESTS(TEST(any_message_has_the_bytes_and_the_fields_that_protobuf_gives),
      TEST(damage_is_refused_or_read_as_protobuf_does));
