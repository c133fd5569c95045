#include "broker/protocols/openwire/codec.h"
#include "broker/protocols/openwire/hot_layouts.h"
#include "broker/protocols/openwire/java_text.h"

struct decoder {
    struct cursor cursor;
    unsigned version;
    unsigned depth;
    const char *problem;
};

/* Room for whatever is read and dropped. */
union any_object {
    struct wire_command command;
    struct wire_id id;
    struct wire_destination destination;
    struct wire_message_id message_id;
    struct wire_transaction_id transaction_id;
    struct wire_exception exception;
    struct wire_array array;
    struct bytes bytes;
    int64_t number;
};

static void read_object(struct decoder *decoder, uint8_t *object, uint8_t first_type, uint8_t last_type);

/* From here on the cursor yields zeros, which are nulls. */
INLINED void fail(struct decoder *decoder, const char *problem)
{
    if (!decoder->cursor.overrun)
        decoder->problem = problem;
    decoder->cursor.overrun = true;
}

INLINED bool read_flag(struct decoder *decoder)
{
    return cursor_u8(&decoder->cursor) != 0;
}

INLINED struct bytes read_bytes(struct decoder *decoder, size_t size_size)
{
    return read_flag(decoder) ? cursor_sized(&decoder->cursor, size_size) : (struct bytes){0};
}

INLINED struct bytes read_string(struct decoder *decoder)
{
    struct bytes text = read_bytes(decoder, 2);
    if (text.size == 0 || java_text_is_valid(text))
        return text;
    fail(decoder, "a string is not modified UTF-8");
    return (struct bytes){0};
}

static struct wire_exception read_exception(struct decoder *decoder)
{
    struct bytes class_name = read_string(decoder);
    return (struct wire_exception){.text = read_string(decoder), .sent_class_name = class_name};
}

static struct bytes read_since(const struct decoder *decoder, const uint8_t *start)
{
    return (struct bytes){start, (size_t)(decoder->cursor.data - start)};
}

/* Yields the bytes of an object, from its type on. */
static struct bytes skip_object(struct decoder *decoder, const struct field *field)
{
    union any_object dropped;
    const uint8_t *start = decoder->cursor.data;
    read_object(decoder, (uint8_t *)&dropped, field->first_type, field->last_type);
    return read_since(decoder, start);
}

static struct wire_array read_array(struct decoder *decoder, const struct field *field)
{
    uint16_t count = cursor_u16(&decoder->cursor);
    const uint8_t *start = decoder->cursor.data;
    for (size_t i = 0; i < count && !decoder->cursor.overrun; i++)
        if (read_flag(decoder))
            skip_object(decoder, field);
    return (struct wire_array){count, read_since(decoder, start)};
}

/* A field that is seldom there, behind its flag. */
static OUT_OF_LINE void read_rare(struct decoder *decoder, const struct field *field, void *place)
{
    if (field->kind == FIELD_EXCEPTION)
        *(struct wire_exception *)place = read_exception(decoder);
    else if (field->kind == FIELD_ARRAY)
        *(struct wire_array *)place = read_array(decoder, field);
    else if (field->kind == FIELD_ENCODED)
        *(struct bytes *)place = skip_object(decoder, field);
    else
        skip_object(decoder, field);
}

/* The caller's decoder is a local one, which stays in registers as long as no function gets its address. */
INLINED void read_field(struct decoder *decoder, const struct field *field, uint8_t *object)
{
    union any_object dropped;
    if (decoder->version < field->since_version)
        return;
    void *place = field->offset == FIELD_UNUSED ? (void *)&dropped : object + field->offset;
    if (field->kind == FIELD_FLAG) {
        *(bool *)place = read_flag(decoder);
    } else if (field->kind == FIELD_BYTE) {
        *(uint8_t *)place = cursor_u8(&decoder->cursor);
    } else if (field->kind == FIELD_INT) {
        *(uint32_t *)place = cursor_u32(&decoder->cursor);
    } else if (field->kind == FIELD_LONG) {
        *(uint64_t *)place = cursor_u64(&decoder->cursor);
    } else if (field->kind == FIELD_STRING || field->kind == FIELD_BYTES) {
        *(struct bytes *)place = field->kind == FIELD_STRING ? read_string(decoder) : read_bytes(decoder, 4);
    } else if (read_flag(decoder)) {
        struct decoder copy = *decoder;
        if (field->kind == FIELD_OBJECT)
            read_object(&copy, place, field->first_type, field->last_type);
        else
            read_rare(&copy, field, place);
        decoder->cursor = copy.cursor;
        decoder->problem = copy.problem;
    }
}

#define DEFINE_READER(layout, first_type, last_type)                                \
    static OUT_OF_LINE void read_##layout(struct decoder *decoder, uint8_t *object) \
    {                                                                               \
        struct decoder local = *decoder;                                            \
        UNROLLED                                                                    \
        for (size_t i = 0; i < COUNT_OF(layout) - 1; i++)                           \
            read_field(&local, &(layout)[i], object);                               \
        decoder->cursor = local.cursor;                                             \
        decoder->problem = local.problem;                                           \
    }
HOT_LAYOUTS(DEFINE_READER)

static void read_fields(struct decoder *decoder, uint8_t *object)
{
#define TRY_READER(layout, first_type, last_type)                          \
    if ((uint8_t)(*object - (first_type)) <= (last_type) - (first_type)) { \
        read_##layout(decoder, object);                                    \
        return;                                                            \
    }
    HOT_LAYOUTS(TRY_READER)
    for (const struct field *field = wire_layouts[*object]; field->kind != FIELD_END; field++)
        read_field(decoder, field, object);
}

static void read_object(struct decoder *decoder, uint8_t *object, uint8_t first_type, uint8_t last_type)
{
    uint8_t type = cursor_u8(&decoder->cursor);
    const struct field *field = wire_layouts[type];
    if (field == NULL || type < first_type || type > last_type) {
        fail(decoder,
             field == NULL ? "an object's type is unknown" : "an object's type does not fit its place");
        return;
    }
    if (decoder->depth == CODEC_DEPTH_MAX) {
        _Static_assert(CODEC_DEPTH_MAX == 8, "the text names it");
        fail(decoder, "objects are nested too deeply; the limit is 8");
        return;
    }
    *object = type;
    decoder->depth++;
    read_fields(decoder, object);
    decoder->depth--;
}

int codec_decode(struct wire_command *command, struct bytes data, unsigned version, struct error *err)
{
    struct decoder decoder = {
        .cursor = cursor_over(data.data, data.size), .version = version, .problem = "it ends too soon"};
    memset(command, 0, sizeof *command);
    read_object(&decoder, (uint8_t *)command, TYPE_WIRE_FORMAT_INFO, TYPE_INTEGER_RESPONSE);
    if (decoder.cursor.left > 0)
        fail(&decoder, "it has bytes after its last field");
    if (!decoder.cursor.overrun)
        return 0;
    return error_set(err, ERR_INVALID, "an OpenWire command of type %u is malformed: %s",
                     data.size > 0 ? data.data[0] : 0U, decoder.problem);
}
