#include "broker/protocols/openwire/codec.h"
#include "broker/protocols/openwire/layouts.h"

static void write_object(struct encoder *encoder, const uint8_t *object);

static inline uint8_t *extend(struct encoder *encoder, size_t size)
{
    struct buffer *out = encoder->out;
    if (out->capacity - out->size < size)
        buffer_reserve(out, size);
    out->size += size;
    return out->data + out->size - size;
}

static bool write_flag(struct encoder *encoder, bool flag)
{
    put_u8(extend(encoder, 1), flag);
    return flag;
}

static void write_string(struct encoder *encoder, struct bytes text)
{
    ASSERT(text.size <= CODEC_STRING_MAX);
    if (write_flag(encoder, text.data != NULL))
        put_bytes(put_u16(extend(encoder, 2 + text.size), (uint16_t)text.size), text.data, text.size);
}

static void write_bytes(struct encoder *encoder, const struct bytes *bytes)
{
    if (!write_flag(encoder, bytes->data != NULL))
        return;
    put_u32(extend(encoder, 4), (uint32_t)bytes->size);
    if (bytes == encoder->left_out)
        encoder->gap = encoder->out->size;
    else
        buffer_append(encoder->out, bytes->data, bytes->size);
}

static void write_exception(struct encoder *encoder, const struct wire_exception *exception)
{
    if (!write_flag(encoder, exception->class_name != NULL))
        return;
    write_string(encoder, bytes_of_text(exception->class_name));
    write_string(encoder, exception->text);
}

static void write_nested(struct encoder *encoder, const uint8_t *object)
{
    if (write_flag(encoder, object != NULL && *object != TYPE_NULL))
        write_object(encoder, object);
}

static void write_array(struct encoder *encoder, const struct wire_array *array)
{
    if (write_flag(encoder, array->items.data != NULL))
        put_bytes(put_u16(extend(encoder, 2 + array->items.size), array->count), array->items.data,
                  array->items.size);
}

static void write_encoded(struct encoder *encoder, const struct bytes *encoded)
{
    if (write_flag(encoder, encoded->data != NULL))
        buffer_append(encoder->out, encoded->data, encoded->size);
}

static void write_field(struct encoder *encoder, enum field_kind kind, const void *place)
{
    switch (kind) {
    case FIELD_FLAG:
    case FIELD_BYTE:
        put_u8(extend(encoder, 1), *(const uint8_t *)place);
        break;
    case FIELD_INT:
        put_u32(extend(encoder, 4), *(const uint32_t *)place);
        break;
    case FIELD_LONG:
        put_u64(extend(encoder, 8), *(const uint64_t *)place);
        break;
    case FIELD_STRING:
        write_string(encoder, *(const struct bytes *)place);
        break;
    case FIELD_BYTES:
        write_bytes(encoder, place);
        break;
    case FIELD_EXCEPTION:
        write_exception(encoder, place);
        break;
    case FIELD_OBJECT:
        write_nested(encoder, place);
        break;
    case FIELD_ARRAY:
        write_array(encoder, place);
        break;
    case FIELD_ENCODED:
        write_encoded(encoder, place);
        break;
    default:
        write_nested(encoder, (const uint8_t *)*(const struct wire_command *const *)place);
    }
}

static void write_unused(struct encoder *encoder, enum field_kind kind)
{
    size_t size = kind == FIELD_LONG ? 8 : kind == FIELD_INT ? 4 : 1;
    memset(extend(encoder, size), 0, size);
}

static void write_object(struct encoder *encoder, const uint8_t *object)
{
    const struct field *field = wire_layouts[*object];
    ASSERT(field != NULL);
    put_u8(extend(encoder, 1), *object);
    for (; field->kind != FIELD_END; field++) {
        if (encoder->version < field->since_version)
            continue;
        if (field->offset == FIELD_UNUSED)
            write_unused(encoder, field->kind);
        else
            write_field(encoder, field->kind, object + field->offset);
    }
}

void codec_encode(struct encoder *encoder, const struct wire_command *command)
{
    write_object(encoder, (const uint8_t *)command);
}

void codec_encode_xid(struct encoder *encoder, const struct wire_transaction_id *id)
{
    write_nested(encoder, (const uint8_t *)id);
}
