/* The protobuf encoding of a message's fields, for codec.c alone. Each function is inlined with a constant
 * descriptor, so that all its tests of a field's type vanish. It knows the types that the .proto files use.
 */
#pragma once

#include "common/check.h"
#include "proto/codec.h"

#define FOR_EACH_FIELD(field, descriptor)                              \
    UNROLLED                                                           \
    for (const ProtobufCFieldDescriptor *field = (descriptor)->fields; \
         field != (descriptor)->fields + (descriptor)->n_fields; field++)

INLINED size_t varint_size(uint64_t value)
{
    return (size_t)((63 - __builtin_clzll(value | 1)) * 9 + 73) / 64;
}

#define VARINT_FLAGS 0x8080808080808080

/* Ids and times take four to eight bytes, which go as two stores. */
INLINED uint8_t *put_varint(uint8_t *out, uint64_t value)
{
    if (value >= 1U << 21 && value < 1ULL << 56) {
        size_t size = varint_size(value);
        value = (value & 0xfffffff) | (value << 4 & 0x0fffffff00000000);
        value = (value & 0x00003fff00003fff) | (value << 2 & 0x3fff00003fff0000);
        value = (value & 0x007f007f007f007f) | (value << 1 & 0x7f007f007f007f00);
        value |= VARINT_FLAGS >> (72 - 8 * size);
        put_bytes(out, &(uint32_t){htole32((uint32_t)value)}, 4);
        return put_bytes(out + size - 4, &(uint32_t){htole32((uint32_t)(value >> (8 * size - 32)))}, 4);
    }
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    return put_u8(out, (uint8_t)value);
}

/* What is left of the input. */
struct reading {
    const uint8_t *at;
    const uint8_t *end;
};

INLINED bool take_varint(struct reading *in, uint64_t *value)
{
    uint64_t word = VARINT_FLAGS;
    if (in->at < in->end && *in->at < 0x80) {
        *value = *in->at++;
        return true;
    }
    if ((size_t)(in->end - in->at) >= sizeof word)
        memcpy(&word, in->at, sizeof word);
    uint64_t ends = ~le64toh(word) & VARINT_FLAGS;
    if (ends != 0) {
        in->at += __builtin_ctzll(ends) / 8 + 1;
        word = le64toh(word) & (ends ^ (ends - 1));
        word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
        word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
        *value = (word & 0xfffffff) | (word & 0x0fffffff00000000) >> 4;
        return true;
    }
    *value = 0;
    for (unsigned shift = 0; shift < 64 && in->at < in->end; shift += 7) {
        *value |= (uint64_t)(*in->at & 0x7f) << shift;
        if (*in->at++ < 0x80)
            return true;
    }
    return false;
}

INLINED bool take_delimited(struct reading *in, struct bytes *bytes)
{
    const uint8_t *start = in->at;
    uint64_t size;
    if (!take_varint(in, &size) || size > (size_t)(in->end - in->at) || in->at - start > 5)
        return false;
    *bytes = (struct bytes){in->at, size};
    in->at += size;
    return true;
}

INLINED bool is_fixed(const ProtobufCFieldDescriptor *field)
{
    return field->type == PROTOBUF_C_TYPE_FIXED64 || field->type == PROTOBUF_C_TYPE_DOUBLE;
}

INLINED bool is_number(const ProtobufCFieldDescriptor *field)
{
    return field->type != PROTOBUF_C_TYPE_STRING && field->type != PROTOBUF_C_TYPE_BYTES &&
           field->type != PROTOBUF_C_TYPE_MESSAGE;
}

INLINED bool is_list(const ProtobufCFieldDescriptor *field)
{
    return field->label == PROTOBUF_C_LABEL_REPEATED;
}

INLINED bool is_choice(const ProtobufCFieldDescriptor *field)
{
    return (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) != 0;
}

/* Of one value in the struct. */
INLINED size_t width_of(const ProtobufCFieldDescriptor *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_SINT32:
    case PROTOBUF_C_TYPE_ENUM:
    case PROTOBUF_C_TYPE_BOOL:
        return sizeof(uint32_t);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    default:
        ASSERT(is_fixed(field) || field->type == PROTOBUF_C_TYPE_UINT64 ||
               field->type == PROTOBUF_C_TYPE_SINT64);
        return sizeof(uint64_t);
    }
}

INLINED uint64_t tag_of(const ProtobufCFieldDescriptor *field)
{
    ProtobufCWireType wire = !is_number(field) || is_list(field) ? PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED
                             : is_fixed(field)                   ? PROTOBUF_C_WIRE_TYPE_64BIT
                                                                 : PROTOBUF_C_WIRE_TYPE_VARINT;
    return (uint64_t)field->id << 3 | wire;
}

/* Members go through memcpy, because their types differ with the field. */
#define LOAD(type, place)                      \
    ({                                         \
        type loaded;                           \
        memcpy(&loaded, place, sizeof loaded); \
        loaded;                                \
    })
#define STORE(type, place, value)              \
    ({                                         \
        type stored = (value);                 \
        memcpy(place, &stored, sizeof stored); \
    })

/* As it goes on the wire. */
INLINED uint64_t load_number(const ProtobufCFieldDescriptor *field, const uint8_t *place)
{
    uint64_t value = width_of(field) == sizeof(uint32_t) ? LOAD(uint32_t, place) : LOAD(uint64_t, place);
    switch (field->type) {
    case PROTOBUF_C_TYPE_BOOL:
        return value != 0;
    case PROTOBUF_C_TYPE_ENUM:
        return (uint64_t)(int64_t)(int32_t)value;
    case PROTOBUF_C_TYPE_SINT32:
        return (uint32_t)(value << 1 ^ -(value >> 31));
    case PROTOBUF_C_TYPE_SINT64:
        return value << 1 ^ -(value >> 63);
    default:
        return value;
    }
}

INLINED bool take_number(const ProtobufCFieldDescriptor *field, struct reading *in, uint8_t *place)
{
    uint64_t value;
    if (is_fixed(field) ? (size_t)(in->end - in->at) < sizeof value : !take_varint(in, &value))
        return false;
    if (is_fixed(field)) {
        value = le64toh(LOAD(uint64_t, in->at));
        in->at += sizeof value;
    }
    if (field->type == PROTOBUF_C_TYPE_BOOL && (value > 1 || in->at[-1] != value))
        return false;
    if (field->type == PROTOBUF_C_TYPE_SINT32)
        value = (uint32_t)value;
    if (field->type == PROTOBUF_C_TYPE_SINT32 || field->type == PROTOBUF_C_TYPE_SINT64)
        value = value >> 1 ^ -(value & 1);
    if (width_of(field) == sizeof(uint32_t))
        STORE(uint32_t, place, (uint32_t)value);
    else
        STORE(uint64_t, place, value);
    return true;
}

INLINED struct bytes load_bytes(const ProtobufCFieldDescriptor *field, const uint8_t *place)
{
    if (field->type == PROTOBUF_C_TYPE_BYTES) {
        ProtobufCBinaryData binary = LOAD(ProtobufCBinaryData, place);
        return (struct bytes){binary.data, binary.len};
    }
    const char *text = LOAD(const char *, place);
    return bytes_of_text(text != NULL ? text : "");
}

INLINED bool is_present(const ProtobufCFieldDescriptor *field, const uint8_t *message)
{
    const uint8_t *place = message + field->offset;
    if (is_list(field))
        return LOAD(size_t, message + field->quantifier_offset) > 0;
    if (is_choice(field) && LOAD(uint32_t, message + field->quantifier_offset) != field->id)
        return false;
    if (is_number(field))
        return is_choice(field) || load_number(field, place) != 0;
    if (field->type == PROTOBUF_C_TYPE_BYTES)
        return is_choice(field) || load_bytes(field, place).size > 0;
    const char *pointer = LOAD(const char *, place);
    return pointer != NULL && (field->type == PROTOBUF_C_TYPE_MESSAGE ||
                               (is_choice(field) ? pointer != field->default_value : pointer[0] != '\0'));
}

/* A field that is no list is treated as a list of one. */
INLINED struct bytes values_of(const ProtobufCFieldDescriptor *field, const uint8_t *message)
{
    if (!is_list(field))
        return (struct bytes){message + field->offset, width_of(field)};
    return (struct bytes){LOAD(const uint8_t *, message + field->offset),
                          LOAD(size_t, message + field->quantifier_offset) * width_of(field)};
}

INLINED size_t value_size(const ProtobufCFieldDescriptor *field, const uint8_t *place)
{
    if (is_number(field))
        return is_fixed(field) ? sizeof(uint64_t) : varint_size(load_number(field, place));
    size_t size = field->type == PROTOBUF_C_TYPE_MESSAGE ? codec_size(LOAD(const void *, place))
                                                         : load_bytes(field, place).size;
    return varint_size(size) + size;
}

INLINED size_t fields_size(const ProtobufCMessageDescriptor *descriptor, const uint8_t *message)
{
    size_t total = 0;
    FOR_EACH_FIELD (field, descriptor) {
        if (!is_present(field, message))
            continue;
        struct bytes values = values_of(field, message);
        size_t size = 0;
        for (size_t at = 0; at < values.size; at += width_of(field))
            size += value_size(field, values.data + at);
        size_t tags = is_number(field) ? 1 : values.size / width_of(field);
        total += tags * varint_size(tag_of(field)) + size +
                 (is_number(field) && is_list(field) ? varint_size(size) : 0);
    }
    return total;
}

/* The contents have been written from `start + 1` up to `end`, as if their size took one byte. */
INLINED uint8_t *put_size_before(uint8_t *start, uint8_t *end)
{
    size_t size = (size_t)(end - start) - 1;
    if (varint_size(size) > 1)
        memmove(start + varint_size(size), start + 1, size);
    return put_varint(start, size) + size;
}

INLINED uint8_t *put_value(const ProtobufCFieldDescriptor *field, const uint8_t *place, uint8_t *out)
{
    if (is_fixed(field))
        return put_bytes(out, &(uint64_t){htole64(load_number(field, place))}, sizeof(uint64_t));
    if (is_number(field))
        return put_varint(out, load_number(field, place));
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        return put_size_before(out, out + 1 + codec_pack(LOAD(const void *, place), out + 1));
    struct bytes bytes = load_bytes(field, place);
    return put_bytes(put_varint(out, bytes.size), bytes.data, bytes.size);
}

INLINED size_t fields_pack(const ProtobufCMessageDescriptor *descriptor, const uint8_t *message,
                           uint8_t *start)
{
    uint8_t *out = start;
    FOR_EACH_FIELD (field, descriptor) {
        if (!is_present(field, message))
            continue;
        struct bytes values = values_of(field, message);
        bool is_packed = is_number(field) && is_list(field);
        uint8_t *list = is_packed ? put_varint(out, tag_of(field)) : NULL;
        out = is_packed ? list + 1 : out;
        for (size_t at = 0; at < values.size; at += width_of(field))
            out = put_value(field, values.data + at, is_packed ? out : put_varint(out, tag_of(field)));
        out = is_packed ? put_size_before(list, out) : out;
    }
    return (size_t)(out - start);
}

INLINED bool take_tag(const ProtobufCFieldDescriptor *field, struct reading *in)
{
    uint8_t tag[VARINT_SIZE_MAX];
    size_t size = (size_t)(put_varint(tag, tag_of(field)) - tag);
    if ((size_t)(in->end - in->at) < size || in->at[0] != tag[0] ||
        (size > 1 && memcmp(in->at, tag, size) != 0))
        return false;
    in->at += size;
    return true;
}

INLINED bool take_value(const ProtobufCFieldDescriptor *field, struct reading *in, struct arena *arena,
                        uint8_t *place)
{
    struct bytes bytes;
    if (is_number(field))
        return take_number(field, in, place);
    if (!take_delimited(in, &bytes))
        return false;
    void *value = field->type == PROTOBUF_C_TYPE_MESSAGE ? arena_unpack(arena, field->descriptor, bytes)
                                                         : arena_copy_text(arena, bytes);
    if (field->type == PROTOBUF_C_TYPE_BYTES)
        STORE(ProtobufCBinaryData, place, ((ProtobufCBinaryData){bytes.size, bytes.size > 0 ? value : NULL}));
    else
        STORE(void *, place, value);
    return value != NULL;
}

/* Stands behind the first one's tag, or at the first of packed numbers. */
INLINED size_t count_values(const ProtobufCFieldDescriptor *field, struct reading in)
{
    size_t count = 0;
    struct bytes skipped;
    if (is_fixed(field))
        return (size_t)(in.end - in.at) / sizeof(uint64_t);
    while (is_number(field) && in.at < in.end)
        count += *in.at++ < 0x80;
    while (!is_number(field) && (count == 0 || take_tag(field, &in)) && take_delimited(&in, &skipped))
        count++;
    return count;
}

INLINED bool take_list(const ProtobufCFieldDescriptor *field, struct reading *in, struct arena *arena,
                       uint8_t *message)
{
    struct bytes packed = {in->at, (size_t)(in->end - in->at)};
    if (is_number(field) && !take_delimited(in, &packed))
        return false;
    struct reading items = {packed.data, packed.data + packed.size};
    size_t count = count_values(field, items);
    uint8_t *values = count > 0 ? arena_allocate(arena, count * width_of(field)) : NULL;
    if (values == NULL)
        return false;
    for (size_t i = 0; i < count; i++)
        if ((i > 0 && !is_number(field) && !take_tag(field, &items)) ||
            !take_value(field, &items, arena, values + i * width_of(field)))
            return false;
    STORE(size_t, message + field->quantifier_offset, count);
    STORE(uint8_t *, message + field->offset, values);
    in->at = is_number(field) ? in->at : items.at;
    return items.at == in->at;
}

/* False unless the fields are well formed, known, and in the order of their numbers. */
INLINED bool fields_unpack(const ProtobufCMessageDescriptor *descriptor, uint8_t *message,
                           struct arena *arena, struct bytes data)
{
    if (data.size == 0)
        return true;
    struct reading in = {data.data, data.data + data.size};
    bool is_usual = true;
    FOR_EACH_FIELD (field, descriptor) {
        if (!take_tag(field, &in))
            continue;
        if (is_choice(field))
            STORE(uint32_t, message + field->quantifier_offset, field->id);
        is_usual &= is_list(field) ? take_list(field, &in, arena, message)
                                   : take_value(field, &in, arena, message + field->offset);
    }
    return is_usual && in.at == in.end;
}
