/* A message's properties. They are kept encoded, ready to be sent, and decoded only when they are read. */
#include "client/library/message/message.h"
#include "common/text.h"
#include "proto/limits.h"

#include <errno.h>
#include <stdlib.h>

enum {
    PROPERTY_NAME_MAX = 255
};

static tq_status decode(tq_message *message)
{
    if (message->decoded != NULL)
        return TQ_OK;
    errno = 0; /* which only malloc sets */
    message->decoded = native__properties__unpack(NULL, message->properties.size, message->properties.data);
    if (message->decoded != NULL)
        return TQ_OK;
    return errno == ENOMEM ? status_no_memory()
                           : status_set(TQ_INVALID, "the message's properties are malformed");
}

static size_t index_of(const Native__Properties *properties, const char *name)
{
    size_t index = 0;
    while (index < properties->n_items && strcmp(properties->items[index]->name, name) != 0)
        index++;
    return index;
}

void tq_message_clear_properties(tq_message *message)
{
    native__properties__free_unpacked(message->decoded, NULL);
    free(message->own_properties);
    message->decoded = NULL;
    message->own_properties = NULL;
    message->properties.size = 0;
    message->properties.data = message->payload;
}

static tq_status encode(tq_message *message, const Native__Properties *properties)
{
    size_t size = native__properties__get_packed_size(properties);
    if (size > PROPERTIES_SIZE_MAX)
        return status_set(TQ_TOO_LARGE, "the properties would take %zu bytes; the limit is %d", size,
                          PROPERTIES_SIZE_MAX);
    uint8_t *encoded = malloc(size);
    if (encoded == NULL)
        return status_no_memory();
    native__properties__pack(properties, encoded);
    tq_message_clear_properties(message);
    message->own_properties = encoded;
    message->properties = (struct bytes){encoded, size};
    return TQ_OK;
}

/* Of `property` only the value is filled. */
static tq_status set(tq_message *message, const char *name, Native__Property__ValueCase type,
                     Native__Property property)
{
    property.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&native__property__descriptor);
    property.name = (char *)name;
    property.value_case = type;
    if (!text_is_printable(name, PROPERTY_NAME_MAX))
        return status_set(TQ_INVALID, "a property's name must be 1 to %d bytes of printable UTF-8",
                          PROPERTY_NAME_MAX);
    tq_status status = decode(message);
    if (status != TQ_OK)
        return status;
    const Native__Properties *old = message->decoded;
    size_t index = index_of(old, name);
    Native__Properties changed = NATIVE__PROPERTIES__INIT;
    changed.n_items = MAXIMUM(old->n_items, index + 1);
    changed.items = calloc(changed.n_items, sizeof(Native__Property *));
    if (changed.items == NULL)
        return status_no_memory();
    for (size_t i = 0; i < changed.n_items; i++)
        changed.items[i] = i == index ? &property : old->items[i];
    status = encode(message, &changed);
    free(changed.items);
    return status;
}

tq_status tq_message_set_text(tq_message *message, const char *name, const char *value)
{
    return set(message, name, NATIVE__PROPERTY__VALUE_TEXT, (Native__Property){.text = (char *)value});
}

tq_status tq_message_set_integer(tq_message *message, const char *name, int64_t value)
{
    return set(message, name, NATIVE__PROPERTY__VALUE_INTEGER, (Native__Property){.integer = value});
}

tq_status tq_message_set_real(tq_message *message, const char *name, double value)
{
    return set(message, name, NATIVE__PROPERTY__VALUE_REAL, (Native__Property){.real = value});
}

tq_status tq_message_set_flag(tq_message *message, const char *name, bool value)
{
    return set(message, name, NATIVE__PROPERTY__VALUE_FLAG, (Native__Property){.flag = value});
}

tq_status tq_message_set_data(tq_message *message, const char *name, const void *data, size_t size)
{
    return set(message, name, NATIVE__PROPERTY__VALUE_DATA,
               (Native__Property){.data = {size, size > 0 ? (uint8_t *)data : message->payload}});
}

static tq_type type_of(const Native__Property *property)
{
    static const tq_type types[] = {
        [NATIVE__PROPERTY__VALUE_TEXT] = TQ_TYPE_TEXT, [NATIVE__PROPERTY__VALUE_INTEGER] = TQ_TYPE_INTEGER,
        [NATIVE__PROPERTY__VALUE_REAL] = TQ_TYPE_REAL, [NATIVE__PROPERTY__VALUE_FLAG] = TQ_TYPE_FLAG,
        [NATIVE__PROPERTY__VALUE_DATA] = TQ_TYPE_DATA,
    };
    return (size_t)property->value_case < COUNT_OF(types) ? types[property->value_case] : TQ_TYPE_OTHER;
}

/* Copies the value, which has that size if it has that type. */
static tq_status get(tq_message *message, const char *name, tq_type type, void *value, size_t size)
{
    tq_status status = decode(message);
    if (status != TQ_OK)
        return status;
    size_t index = index_of(message->decoded, name);
    if (index == message->decoded->n_items)
        return status_set(TQ_NOT_FOUND, "the message has no property '%s'", name);
    const Native__Property *property = message->decoded->items[index];
    if (type_of(property) != type)
        return status_set(TQ_INVALID, "property '%s' has another type", name);
    memcpy(value, &property->data, size); /* the union's largest member */
    return TQ_OK;
}

tq_status tq_message_get_text(tq_message *message, const char *name, const char **value)
{
    return get(message, name, TQ_TYPE_TEXT, value, sizeof *value);
}

tq_status tq_message_get_integer(tq_message *message, const char *name, int64_t *value)
{
    return get(message, name, TQ_TYPE_INTEGER, value, sizeof *value);
}

tq_status tq_message_get_real(tq_message *message, const char *name, double *value)
{
    return get(message, name, TQ_TYPE_REAL, value, sizeof *value);
}

tq_status tq_message_get_flag(tq_message *message, const char *name, bool *value)
{
    return get(message, name, TQ_TYPE_FLAG, value, sizeof *value);
}

tq_status tq_message_get_data(tq_message *message, const char *name, const void **data, size_t *size)
{
    ProtobufCBinaryData value;
    tq_status status = get(message, name, TQ_TYPE_DATA, &value, sizeof value);
    if (status == TQ_OK) {
        *size = value.len;
        *data = *size > 0 ? value.data : message->payload;
    }
    return status;
}

tq_status tq_message_property_at(tq_message *message, size_t index, const char **name, tq_type *type)
{
    tq_status status = decode(message);
    if (status != TQ_OK)
        return status;
    if (index >= message->decoded->n_items)
        return status_set(TQ_NOT_FOUND, "the message has %zu properties", message->decoded->n_items);
    *name = message->decoded->items[index]->name;
    *type = type_of(message->decoded->items[index]);
    return TQ_OK;
}
