#include "client/library/message/message.h"

enum {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_SIZED = 2,
    WIRE_FIXED32 = 5,
    TAG_BODY_TYPE = 2 << 3 | WIRE_VARINT,
    TAG_COMPRESSED = 3 << 3 | WIRE_VARINT,
    ONE_BYTE_MAX = 127,
};

static uint64_t take_varint(struct cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(cursor);
        value |= (uint64_t)(byte & ONE_BYTE_MAX) << shift;
        if (byte <= ONE_BYTE_MAX)
            return value;
    }
    cursor->overrun = true;
    return 0;
}

/* Returns a varint's value, and skips any other. */
static uint64_t take_value(struct cursor *cursor, uint64_t tag)
{
    switch (tag & 7) {
    case WIRE_VARINT:
        return take_varint(cursor);
    case WIRE_SIZED:
        cursor_take(cursor, (size_t)take_varint(cursor));
        return 0;
    case WIRE_FIXED64:
        return cursor_u64(cursor);
    case WIRE_FIXED32:
        return cursor_u32(cursor);
    default:
        cursor->overrun = true;
        return 0;
    }
}

size_t body_marks_extract(struct body_marks *marks, uint8_t *properties, size_t size)
{
    struct cursor cursor = cursor_over(properties, size);
    size_t kept = 0;
    *marks = (struct body_marks){0};
    while (cursor.left > 0 && !cursor.overrun) {
        struct cursor start = cursor;
        uint64_t tag = take_varint(&cursor);
        uint64_t value = take_value(&cursor, tag);
        if (tag == TAG_BODY_TYPE && !cursor.overrun) {
            marks->type = (uint8_t)MINIMUM(value, (uint64_t)ONE_BYTE_MAX);
        } else if (tag == TAG_COMPRESSED && !cursor.overrun) {
            marks->compressed = value != 0;
        } else {
            size_t field_size = start.left - (cursor.overrun ? 0 : cursor.left);
            memmove(properties + kept, start.data, field_size);
            kept += field_size;
        }
    }
    return kept;
}

size_t body_marks_encode(struct body_marks marks, uint8_t out[BODY_MARKS_SIZE_MAX])
{
    uint8_t *end = out;
    if (marks.type != 0)
        end = put_u8(put_u8(end, TAG_BODY_TYPE), marks.type);
    if (marks.compressed)
        end = put_u8(put_u8(end, TAG_COMPRESSED), 1);
    return (size_t)(end - out);
}
