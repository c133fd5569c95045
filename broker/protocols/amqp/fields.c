#include "broker/protocols/amqp/fields.h"

#include "broker/protocols/reals.h"

static struct value signed_value(struct cursor *cursor, size_t size)
{
    uint64_t sign = 1ULL << (8 * size - 1);
    return value_of_integer((int64_t)((cursor_integer(cursor, size) ^ sign) - sign));
}

static struct value unsigned_value(struct cursor *cursor, size_t size)
{
    return value_of_integer((int64_t)cursor_integer(cursor, size));
}

static struct value decimal_value(struct cursor *cursor)
{
    double divisor = 1;
    for (uint8_t scale = cursor_u8(cursor); scale > 0; scale--)
        divisor *= 10;
    return (struct value){VALUE_REAL, .real = (double)signed_value(cursor, 4).integer / divisor};
}

/* An unknown type counts as an overrun. */
static struct value read_value(struct cursor *cursor, uint8_t type)
{
    switch (type) {
    case 't':
        return (struct value){VALUE_FLAG, .flag = cursor_u8(cursor) != 0};
    case 'b':
    case 's':
    case 'I':
        return signed_value(cursor, type == 'b' ? 1 : type == 's' ? 2 : 4);
    case 'B':
    case 'u':
    case 'i':
        return unsigned_value(cursor, type == 'B' ? 1 : type == 'u' ? 2 : 4);
    case 'l':
    case 'L':
    case 'T':
        return signed_value(cursor, 8);
    case 'f':
        return value_of_float_bits(cursor_u32(cursor));
    case 'd':
        return value_of_double_bits(cursor_u64(cursor));
    case 'D':
        return decimal_value(cursor);
    case 'S':
    case 'x':
    case 'A':
    case 'F':
        return (struct value){type == 'S' ? VALUE_TEXT : VALUE_DATA, .bytes = cursor_sized(cursor, 4)};
    default:
        cursor->overrun |= type != 'V';
        return (struct value){0};
    }
}

static bool read_field(struct cursor *cursor, struct field *field, bool has_name)
{
    const uint8_t *start = cursor->data;
    if (cursor->left == 0)
        return false;
    field->name = has_name ? cursor_sized(cursor, 1) : (struct bytes){0};
    field->type = cursor_u8(cursor);
    field->value = read_value(cursor, field->type);
    field->raw = (struct bytes){start, (size_t)(cursor->data - start)};
    return !cursor->overrun;
}

bool table_next(struct cursor *table, struct field *field)
{
    return read_field(table, field, true);
}

bool array_next(struct cursor *array, struct field *field)
{
    return read_field(array, field, false);
}

int table_check(struct bytes table, struct error *err)
{
    struct level {
        struct cursor cursor;
        bool has_names;
    } levels[TABLE_DEPTH_MAX];
    size_t depth = 1;
    size_t count = 0;
    levels[0] = (struct level){cursor_over(table.data, table.size), true};
    while (depth > 0) {
        struct level *level = &levels[depth - 1];
        struct field field;
        bool is_there = read_field(&level->cursor, &field, level->has_names);
        bool nests = is_there && (field.type == 'F' || field.type == 'A');
        if (level->cursor.overrun)
            return error_set(err, ERR_INVALID, "a table is cut short, or has a field of an unknown type");
        count += is_there;
        if (count > TABLE_FIELDS_MAX || (nests && depth == TABLE_DEPTH_MAX))
            return error_set(err, ERR_INVALID, "a table can have %d fields, nested %d deep", TABLE_FIELDS_MAX,
                             TABLE_DEPTH_MAX);
        if (nests)
            levels[depth++] = (struct level){cursor_over(field.value.bytes.data, field.value.bytes.size),
                                             field.type == 'F'};
        depth -= !is_there;
    }
    return 0;
}

struct field table_find(struct bytes table, const char *name)
{
    struct cursor cursor = cursor_over(table.data, table.size);
    for (struct field field; table_next(&cursor, &field);)
        if (field_is(&field, name))
            return field;
    return (struct field){0};
}

static void add_sized(struct buffer *out, struct bytes bytes, size_t width)
{
    put_bytes(put_integer(buffer_extend(out, width + bytes.size), bytes.size, width), bytes.data, bytes.size);
}

static void add_head(struct buffer *out, const char *name, uint8_t type)
{
    if (name != NULL)
        add_sized(out, bytes_of_text(name), 1);
    buffer_append(out, &type, 1);
}

static void add_number(struct buffer *out, const char *name, uint8_t type, uint64_t number, size_t width)
{
    add_head(out, name, type);
    put_integer(buffer_extend(out, width), number, width);
}

void field_add(struct buffer *out, const char *name, struct value value)
{
    if (value.type == VALUE_FLAG) {
        add_number(out, name, 't', value.flag, 1);
    } else if (value.type == VALUE_INTEGER) {
        bool is_small = value.integer >= INT32_MIN && value.integer <= INT32_MAX;
        add_number(out, name, is_small ? 'I' : 'l', (uint64_t)value.integer, is_small ? 4 : 8);
    } else if (value.type == VALUE_REAL) {
        add_number(out, name, 'd', (uint64_t)value.integer, 8); /* which shares its bits */
    } else if (value.type == VALUE_NULL) {
        add_head(out, name, 'V');
    } else {
        add_head(out, name, value.type == VALUE_TEXT ? 'S' : 'x');
        add_sized(out, value.bytes, 4);
    }
}

void field_add_text(struct buffer *out, const char *name, const char *text)
{
    field_add(out, name, value_of_text(bytes_of_text(text)));
}

void field_add_long(struct buffer *out, const char *name, uint8_t type, uint64_t number)
{
    add_number(out, name, type, number, 8);
}

size_t field_open(struct buffer *out, const char *name, uint8_t type)
{
    add_number(out, name, type, 0, 4);
    return out->size;
}

void field_close(struct buffer *out, size_t opened)
{
    put_u32(out->data + opened - 4, (uint32_t)(out->size - opened));
}

/* The size of a property that is a number; else 0. */
static size_t fixed_size(enum basic_property property)
{
    return property == BASIC_TIMESTAMP ? 8 : property == BASIC_DELIVERY_MODE || property == BASIC_PRIORITY;
}

static uint16_t flag_of(enum basic_property property)
{
    return (uint16_t)(0x8000 >> property);
}

bool basic_properties_read(struct basic_properties *properties, struct bytes data)
{
    struct cursor cursor = cursor_over(data.data, data.size);
    uint16_t flags = cursor_u16(&cursor);
    UNROLLED
    for (enum basic_property each = 0; each < BASIC_PROPERTIES; each++) {
        size_t size = fixed_size(each);
        if ((flags & flag_of(each)) == 0)
            properties->at[each] = (struct bytes){0};
        else if (size > 0)
            properties->at[each] = (struct bytes){cursor_take(&cursor, size), size};
        else
            properties->at[each] = cursor_sized(&cursor, each == BASIC_HEADERS ? 4 : 1);
    }
    return !cursor.overrun && cursor.left == 0 && flags % flag_of(BASIC_CLUSTER_ID) == 0;
}

void basic_properties_write(struct buffer *out, const struct basic_properties *properties)
{
    uint16_t flags = 0;
    for (enum basic_property each = 0; each < BASIC_PROPERTIES; each++)
        flags |= properties->at[each].data != NULL ? flag_of(each) : 0;
    put_u16(buffer_extend(out, 2), flags);
    for (enum basic_property each = 0; each < BASIC_PROPERTIES; each++)
        if (properties->at[each].data != NULL)
            add_sized(out, properties->at[each], fixed_size(each) > 0 ? 0 : each == BASIC_HEADERS ? 4 : 1);
}
