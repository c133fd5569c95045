#include "broker/protocols/openwire/primitives.h"

#include "broker/protocols/openwire/java_text.h"
#include "broker/protocols/reals.h"

enum primitive {
    PRIMITIVE_NULL,
    PRIMITIVE_FLAG,
    PRIMITIVE_BYTE,
    PRIMITIVE_CHARACTER,
    PRIMITIVE_SHORT,
    PRIMITIVE_INT,
    PRIMITIVE_LONG,
    PRIMITIVE_DOUBLE,
    PRIMITIVE_FLOAT,
    PRIMITIVE_STRING,
    PRIMITIVE_BYTES,
    PRIMITIVE_MAP,
    PRIMITIVE_LIST,
    PRIMITIVE_BIG_STRING,
};

static struct value read_value(struct cursor *cursor, struct property *property, unsigned depth);

static struct value read_character(struct cursor *cursor, struct property *property)
{
    unsigned code = cursor_u16(cursor);
    uint8_t overlong[] = {(uint8_t)(0xe0 | code >> 12), 0x80 | (code >> 6 & 0x3f), 0x80 | (code & 0x3f)};
    size_t size = java_text_from_utf8(property->character, (struct bytes){overlong, sizeof overlong});
    return (struct value){VALUE_TEXT, .bytes = {property->character, size}};
}

static struct value read_nested(struct cursor *cursor, bool is_map, unsigned depth)
{
    const uint8_t *start = cursor->data;
    int32_t count = (int32_t)cursor_u32(cursor);
    cursor->overrun |= depth == PROPERTY_DEPTH_MAX || (count < 0 && !is_map);
    for (struct property dropped; count > 0 && !cursor->overrun; count--) {
        if (is_map)
            cursor_sized(cursor, 2);
        read_value(cursor, &dropped, depth + 1);
    }
    return (struct value){VALUE_DATA, .bytes = {start, (size_t)(cursor->data - start)}};
}

static struct value read_value(struct cursor *cursor, struct property *property, unsigned depth)
{
    uint8_t type = cursor_u8(cursor);
    property->is_nested = type == PRIMITIVE_MAP || type == PRIMITIVE_LIST;
    switch (type) {
    case PRIMITIVE_FLAG:
        return (struct value){VALUE_FLAG, .flag = cursor_u8(cursor) != 0};
    case PRIMITIVE_BYTE:
        return value_of_integer((int8_t)cursor_u8(cursor));
    case PRIMITIVE_CHARACTER:
        return read_character(cursor, property);
    case PRIMITIVE_SHORT:
        return value_of_integer((int16_t)cursor_u16(cursor));
    case PRIMITIVE_INT:
        return value_of_integer((int32_t)cursor_u32(cursor));
    case PRIMITIVE_LONG:
        return value_of_integer((int64_t)cursor_u64(cursor));
    case PRIMITIVE_DOUBLE:
        return value_of_double_bits(cursor_u64(cursor));
    case PRIMITIVE_FLOAT:
        return value_of_float_bits(cursor_u32(cursor));
    case PRIMITIVE_STRING:
    case PRIMITIVE_BIG_STRING:
        return value_of_text(cursor_sized(cursor, type == PRIMITIVE_STRING ? 2 : 4));
    case PRIMITIVE_BYTES:
        return (struct value){VALUE_DATA, .bytes = cursor_sized(cursor, 4)};
    case PRIMITIVE_MAP:
    case PRIMITIVE_LIST:
        return read_nested(cursor, type == PRIMITIVE_MAP, depth);
    default:
        cursor->overrun |= type != PRIMITIVE_NULL;
        return (struct value){0};
    }
}

struct property_reader primitives_read(struct bytes map)
{
    struct property_reader reader = {cursor_over(map.data, map.size), 0};
    int32_t count = map.size > 0 ? (int32_t)cursor_u32(&reader.cursor) : 0;
    reader.left = count > 0 ? (uint32_t)count : 0;
    return reader;
}

bool primitives_next(struct property_reader *reader, struct property *property)
{
    if (reader->left == 0 || reader->cursor.overrun)
        return false;
    reader->left--;
    const uint8_t *start = reader->cursor.data;
    property->name = cursor_sized(&reader->cursor, 2);
    property->value = read_value(&reader->cursor, property, 0);
    property->encoded = (struct bytes){start, (size_t)(reader->cursor.data - start)};
    return !reader->cursor.overrun;
}

bool primitives_are_valid(struct bytes map)
{
    struct property_reader reader = primitives_read(map);
    for (struct property property; primitives_next(&reader, &property);)
        if (!java_text_is_valid(property.name))
            return false;
    return !reader.cursor.overrun && reader.cursor.left == 0;
}

bool primitives_find(struct bytes map, struct bytes name, struct property *property)
{
    for (struct property_reader reader = primitives_read(map); primitives_next(&reader, property);)
        if (property->name.size == name.size && bytes_compare(property->name, name) == 0)
            return true;
    return false;
}

void primitives_begin(struct buffer *map)
{
    map->size = 0;
    put_u32(buffer_extend(map, 4), 0);
}

static void count_one(struct buffer *map)
{
    struct cursor count = cursor_over(map->data, 4);
    put_u32(map->data, cursor_u32(&count) + 1);
}

/* Returns the place for the value's `size` bytes. */
static uint8_t *add_entry(struct buffer *map, struct bytes name, enum primitive type, size_t size)
{
    count_one(map);
    uint8_t *out = put_u16(buffer_extend(map, 2 + name.size + 1 + size), (uint16_t)name.size);
    return put_u8(put_bytes(out, name.data, name.size), (uint8_t)type);
}

void primitives_add(struct buffer *map, struct bytes name, struct value value)
{
    if (name.size > UINT16_MAX || (value.type == VALUE_TEXT && value.bytes.size > UINT16_MAX))
        return;
    if (value.type == VALUE_NULL) {
        add_entry(map, name, PRIMITIVE_NULL, 0);
    } else if (value.type == VALUE_FLAG) {
        put_u8(add_entry(map, name, PRIMITIVE_FLAG, 1), value.flag);
    } else if (value.type == VALUE_INTEGER && value.integer == (int32_t)value.integer) {
        put_u32(add_entry(map, name, PRIMITIVE_INT, 4), (uint32_t)value.integer);
    } else if (value.type == VALUE_INTEGER || value.type == VALUE_REAL) {
        /* A real number shares its bits with the integer. */
        put_u64(add_entry(map, name, value.type == VALUE_REAL ? PRIMITIVE_DOUBLE : PRIMITIVE_LONG, 8),
                (uint64_t)value.integer);
    } else if (value.type == VALUE_TEXT) {
        uint8_t *out = add_entry(map, name, PRIMITIVE_STRING, 2 + value.bytes.size);
        put_bytes(put_u16(out, (uint16_t)value.bytes.size), value.bytes.data, value.bytes.size);
    } else {
        uint8_t *out = add_entry(map, name, PRIMITIVE_BYTES, 4 + value.bytes.size);
        put_bytes(put_u32(out, (uint32_t)value.bytes.size), value.bytes.data, value.bytes.size);
    }
}

void primitives_add_text(struct buffer *map, const char *name, const char *text)
{
    primitives_add(map, bytes_of_text(name), value_of_text(bytes_of_text(text)));
}

void primitives_add_long(struct buffer *map, const char *name, int64_t value)
{
    put_u64(add_entry(map, bytes_of_text(name), PRIMITIVE_LONG, 8), (uint64_t)value);
}

void primitives_add_others(struct buffer *map, struct bytes from, const char *const *except)
{
    struct property_reader reader = primitives_read(from);
    for (struct property property; primitives_next(&reader, &property);) {
        const char *const *name = except;
        while (*name != NULL && bytes_compare(property.name, bytes_of_text(*name)) != 0)
            name++;
        if (*name != NULL)
            continue;
        count_one(map);
        buffer_append(map, property.encoded.data, property.encoded.size);
    }
}
