/* A message's properties. They are kept encoded, ready to be sent, and decoded only when they are read. */
#include "client/library/message/message.h"
#include "common/text.h"
#include "proto/limits.h"

#include <stdlib.h>

enum {
    PROPERTY_NAME_MAX = 255
};

static void *allocate(void *exhausted, size_t size)
{
    void *memory = malloc(size);
    if (memory == NULL)
        *(bool *)exhausted = true;
    return memory;
}

static void release(void *exhausted, void *memory)
{
    (void)exhausted;
    free(memory);
}

static tq_status decode(tq_message *message)
{
    bool exhausted = false;
    ProtobufCAllocator allocator = {allocate, release, &exhausted};
    if (message->decoded == NULL)
        message->decoded =
            native__properties__unpack(&allocator, message->properties.size, message->properties.data);
    if (message->decoded != NULL)
        return TQ_OK;
    return exhausted ? status_no_memory() : status_set(TQ_INVALID, "the message's properties are malformed");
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

static tq_status set(tq_message *message, Native__Property *property)
{
    if (!text_is_printable(property->name, PROPERTY_NAME_MAX))
        return status_set(TQ_INVALID, "a property's name must be 1 to %d bytes of printable UTF-8",
                          PROPERTY_NAME_MAX);
    tq_status status = decode(message);
    if (status != TQ_OK)
        return status;
    const Native__Properties *old = message->decoded;
    size_t index = index_of(old, property->name);
    Native__Properties changed = NATIVE__PROPERTIES__INIT;
    changed.n_items = MAXIMUM(old->n_items, index + 1);
    changed.items = calloc(changed.n_items, sizeof(Native__Property *));
    if (changed.items == NULL)
        return status_no_memory();
    for (size_t i = 0; i < changed.n_items; i++)
        changed.items[i] = i == index ? property : old->items[i];
    status = encode(message, &changed);
    free(changed.items);
    return status;
}

static Native__Property property_of(const char *name, Native__Property__ValueCase type)
{
    Native__Property property = NATIVE__PROPERTY__INIT;
    property.name = (char *)name;
    property.value_case = type;
    return property;
}

tq_status tq_message_set_text(tq_message *message, const char *name, const char *value)
{
    Native__Property property = property_of(name, NATIVE__PROPERTY__VALUE_TEXT);
    property.text = (char *)value;
    return set(message, &property);
}

tq_status tq_message_set_integer(tq_message *message, const char *name, int64_t value)
{
    Native__Property property = property_of(name, NATIVE__PROPERTY__VALUE_INTEGER);
    property.integer = value;
    return set(message, &property);
}

tq_status tq_message_set_real(tq_message *message, const char *name, double value)
{
    Native__Property property = property_of(name, NATIVE__PROPERTY__VALUE_REAL);
    property.real = value;
    return set(message, &property);
}

tq_status tq_message_set_flag(tq_message *message, const char *name, bool value)
{
    Native__Property property = property_of(name, NATIVE__PROPERTY__VALUE_FLAG);
    property.flag = value;
    return set(message, &property);
}

tq_status tq_message_set_data(tq_message *message, const char *name, const void *data, size_t size)
{
    Native__Property property = property_of(name, NATIVE__PROPERTY__VALUE_DATA);
    property.data = (ProtobufCBinaryData){size, size > 0 ? (uint8_t *)data : message->payload};
    return set(message, &property);
}

static tq_type type_of(const Native__Property *property)
{
    switch (property->value_case) {
    case NATIVE__PROPERTY__VALUE_TEXT:
        return TQ_TYPE_TEXT;
    case NATIVE__PROPERTY__VALUE_INTEGER:
        return TQ_TYPE_INTEGER;
    case NATIVE__PROPERTY__VALUE_REAL:
        return TQ_TYPE_REAL;
    case NATIVE__PROPERTY__VALUE_FLAG:
        return TQ_TYPE_FLAG;
    case NATIVE__PROPERTY__VALUE_DATA:
        return TQ_TYPE_DATA;
    default:
        return TQ_TYPE_OTHER;
    }
}

static tq_status get(tq_message *message, const char *name, tq_type type, const Native__Property **property)
{
    tq_status status = decode(message);
    if (status != TQ_OK)
        return status;
    size_t index = index_of(message->decoded, name);
    if (index == message->decoded->n_items)
        return status_set(TQ_NOT_FOUND, "the message has no property '%s'", name);
    *property = message->decoded->items[index];
    return type_of(*property) == type ? TQ_OK
                                      : status_set(TQ_INVALID, "property '%s' has another type", name);
}

tq_status tq_message_get_text(tq_message *message, const char *name, const char **value)
{
    const Native__Property *property = NULL;
    tq_status status = get(message, name, TQ_TYPE_TEXT, &property);
    if (status == TQ_OK)
        *value = property->text;
    return status;
}

tq_status tq_message_get_integer(tq_message *message, const char *name, int64_t *value)
{
    const Native__Property *property = NULL;
    tq_status status = get(message, name, TQ_TYPE_INTEGER, &property);
    if (status == TQ_OK)
        *value = property->integer;
    return status;
}

tq_status tq_message_get_real(tq_message *message, const char *name, double *value)
{
    const Native__Property *property = NULL;
    tq_status status = get(message, name, TQ_TYPE_REAL, &property);
    if (status == TQ_OK)
        *value = property->real;
    return status;
}

tq_status tq_message_get_flag(tq_message *message, const char *name, bool *value)
{
    const Native__Property *property = NULL;
    tq_status status = get(message, name, TQ_TYPE_FLAG, &property);
    if (status == TQ_OK)
        *value = property->flag;
    return status;
}

tq_status tq_message_get_data(tq_message *message, const char *name, const void **data, size_t *size)
{
    const Native__Property *property = NULL;
    tq_status status = get(message, name, TQ_TYPE_DATA, &property);
    if (status == TQ_OK) {
        *size = property->data.len;
        *data = *size > 0 ? property->data.data : message->payload;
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
