/* Reading native payloads. */
#include "broker/protocols/native/session.h"

static struct value value_of(const Native__Property *property)
{
    switch (property->value_case) {
    case NATIVE__PROPERTY__VALUE_TEXT:
        return (struct value){VALUE_TEXT, .bytes = {(const uint8_t *)property->text, strlen(property->text)}};
    case NATIVE__PROPERTY__VALUE_INTEGER:
        return (struct value){VALUE_INTEGER, .integer = property->integer};
    case NATIVE__PROPERTY__VALUE_REAL:
        return (struct value){VALUE_REAL, .real = property->real};
    case NATIVE__PROPERTY__VALUE_FLAG:
        return (struct value){VALUE_FLAG, .flag = property->flag};
    case NATIVE__PROPERTY__VALUE_DATA:
        return (struct value){VALUE_DATA, .bytes = {property->data.data, property->data.len}};
    default:
        return (struct value){0};
    }
}

struct value properties_find(const Native__Properties *properties, const char *name)
{
    for (size_t i = 0; properties != NULL && i < properties->n_items; i++)
        if (strcmp(properties->items[i]->name, name) == 0)
            return value_of(properties->items[i]);
    return (struct value){0};
}

static struct value lookup(const struct envelope *envelope, struct bytes payload, const char *name,
                           struct arena *arena, const void **memo)
{
    if (*memo == NULL)
        *memo = arena_unpack(arena, &native__properties__descriptor,
                             (struct bytes){payload.data, envelope->properties_size});
    return properties_find(*memo, name);
}

const struct format native_format = {.lookup = lookup};
