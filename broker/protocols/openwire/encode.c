#include "broker/protocols/openwire/codec.h"
#include "broker/protocols/openwire/hot_layouts.h"

/* An object begins by making room for all its fields of fixed size, and makes it again after any other. */
enum {
    FIXED_SIZE_MAX = 512
};

/* Each takes the place to write at, and returns the next, because the compiler must assume that any byte
 * which is written may change the buffer's own fields. */
static uint8_t *write_object(struct encoder *encoder, uint8_t *at, const uint8_t *object);

static OUT_OF_LINE uint8_t *grow(struct buffer *out, const uint8_t *at, size_t size)
{
    out->size = (size_t)(at - out->data);
    return buffer_reserve(out, size);
}

INLINED uint8_t *make_room(struct encoder *encoder, uint8_t *at, size_t size)
{
    struct buffer *out = encoder->out;
    return (size_t)(out->data + out->capacity - at) >= size + FIXED_SIZE_MAX
               ? at
               : grow(out, at, size + FIXED_SIZE_MAX);
}

INLINED uint8_t *write_run(struct encoder *encoder, uint8_t *at, struct bytes bytes)
{
    return put_bytes(make_room(encoder, at, bytes.size), bytes.data, bytes.size);
}

INLINED uint8_t *write_string(struct encoder *encoder, uint8_t *at, struct bytes text)
{
    if (text.data == NULL)
        return put_u8(at, false);
    ASSERT(text.size <= CODEC_STRING_MAX);
    return write_run(encoder, put_u16(put_u8(at, true), (uint16_t)text.size), text);
}

INLINED uint8_t *write_bytes(struct encoder *encoder, uint8_t *at, const struct bytes *bytes)
{
    if (bytes->data == NULL)
        return put_u8(at, false);
    at = put_u32(put_u8(at, true), (uint32_t)bytes->size);
    if (bytes != encoder->left_out)
        return write_run(encoder, at, *bytes);
    encoder->gap = (size_t)(at - encoder->out->data);
    return at;
}

static uint8_t *write_exception(struct encoder *encoder, uint8_t *at, const struct wire_exception *exception)
{
    if (exception->class_name == NULL)
        return put_u8(at, false);
    at = write_string(encoder, put_u8(at, true), bytes_of_text(exception->class_name));
    return write_string(encoder, at, exception->text);
}

INLINED uint8_t *write_nested(struct encoder *encoder, uint8_t *at, const uint8_t *object)
{
    if (object == NULL || *object == TYPE_NULL)
        return put_u8(at, false);
    return make_room(encoder, write_object(encoder, put_u8(at, true), object), 0);
}

INLINED uint8_t *write_array(struct encoder *encoder, uint8_t *at, const struct wire_array *array)
{
    if (array->items.data == NULL)
        return put_u8(at, false);
    return write_run(encoder, put_u16(put_u8(at, true), array->count), array->items);
}

INLINED uint8_t *write_encoded(struct encoder *encoder, uint8_t *at, const struct bytes *encoded)
{
    return encoded->data != NULL ? write_run(encoder, put_u8(at, true), *encoded) : put_u8(at, false);
}

INLINED uint8_t *write_field(struct encoder *encoder, uint8_t *at, const struct field *field,
                             const uint8_t *object)
{
    if (encoder->version < field->since_version)
        return at;
    if (field->offset == FIELD_UNUSED)
        return put_integer(at, 0, field->kind == FIELD_LONG ? 8 : field->kind == FIELD_INT ? 4 : 1);
    const void *place = object + field->offset;
    switch (field->kind) {
    case FIELD_FLAG:
    case FIELD_BYTE:
        return put_u8(at, *(const uint8_t *)place);
    case FIELD_INT:
        return put_u32(at, *(const uint32_t *)place);
    case FIELD_LONG:
        return put_u64(at, *(const uint64_t *)place);
    case FIELD_STRING:
        return write_string(encoder, at, *(const struct bytes *)place);
    case FIELD_BYTES:
        return write_bytes(encoder, at, place);
    case FIELD_EXCEPTION:
        return write_exception(encoder, at, place);
    case FIELD_OBJECT:
        return write_nested(encoder, at, place);
    case FIELD_ARRAY:
        return write_array(encoder, at, place);
    case FIELD_ENCODED:
        return write_encoded(encoder, at, place);
    default:
        return write_nested(encoder, at, (const uint8_t *)*(const struct wire_command *const *)place);
    }
}

#define DEFINE_WRITER(layout, first_type, last_type)                                                        \
    static OUT_OF_LINE uint8_t *write_##layout(struct encoder *encoder, uint8_t *at, const uint8_t *object) \
    {                                                                                                       \
        UNROLLED                                                                                            \
        for (size_t i = 0; i < COUNT_OF(layout) - 1; i++)                                                   \
            at = write_field(encoder, at, &(layout)[i], object);                                            \
        return at;                                                                                          \
    }
HOT_LAYOUTS(DEFINE_WRITER)

static uint8_t *write_object(struct encoder *encoder, uint8_t *at, const uint8_t *object)
{
    at = put_u8(make_room(encoder, at, 0), *object);
#define TRY_WRITER(layout, first_type, last_type)                        \
    if ((uint8_t)(*object - (first_type)) <= (last_type) - (first_type)) \
        return write_##layout(encoder, at, object);
    HOT_LAYOUTS(TRY_WRITER)
    ASSERT(wire_layouts[*object] != NULL);
    for (const struct field *field = wire_layouts[*object]; field->kind != FIELD_END; field++)
        at = write_field(encoder, at, field, object);
    return at;
}

void codec_encode(struct encoder *encoder, const struct wire_command *command)
{
    const uint8_t *end = write_object(encoder, buffer_reserve(encoder->out, 1), (const uint8_t *)command);
    encoder->out->size = (size_t)(end - encoder->out->data);
}

void codec_encode_xid(struct encoder *encoder, const struct wire_transaction_id *id)
{
    const uint8_t *end = write_nested(encoder, buffer_reserve(encoder->out, 1), (const uint8_t *)id);
    encoder->out->size = (size_t)(end - encoder->out->data);
}
