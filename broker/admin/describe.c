/* A definition as an item of the document. */
#include "broker/admin/document.h"
#include "broker/protocols/amqp/declarations.h"

#include <math.h>

const char *const document_sections[SECTIONS] = {
    [DEFINED_USER] = "users",       [DEFINED_QUEUE] = "queues",
    [DEFINED_TOPIC] = "topics",     [DEFINED_EXCHANGE] = "exchanges",
    [DEFINED_BINDING] = "bindings", [DEFINED_SUBSCRIPTION] = "subscriptions",
    [SECTION_STREAMS] = "streams",
};

static json_t *json_of_value(struct value value)
{
    json_t *text =
        value.type == VALUE_TEXT
            ? json_stringn(value.bytes.size > 0 ? (const char *)value.bytes.data : "", value.bytes.size)
            : NULL;
    switch (value.type) {
    case VALUE_FLAG:
        return json_boolean(value.flag);
    case VALUE_INTEGER:
        return json_integer(value.integer);
    case VALUE_REAL:
        return isfinite(value.real) ? json_real(value.real) : json_null();
    case VALUE_TEXT:
    case VALUE_DATA:
        return text != NULL ? text : json_pack("{so}", "base64", json_of_base64(value.bytes));
    default:
        return json_null();
    }
}

void json_set_value(json_t *object, const char *name, struct value value)
{
    json_t *key = json_of_text(name);
    json_object_set_new(object, json_string_value(key), json_of_value(value));
    json_decref(key);
}

/* Frees the table. */
static json_t *json_of_arguments(struct buffer *table)
{
    json_t *object = json_object();
    struct cursor cursor = cursor_over(table->data, table->size);
    for (struct field field; table_next(&cursor, &field);) {
        short_text name;
        *put_bytes((uint8_t *)name, field.name.data, field.name.size) = '\0';
        json_set_value(object, name, field.value);
    }
    buffer_release(table);
    return object;
}

static json_t *describe_queue(struct destination place, const struct queue_settings *settings)
{
    struct buffer table = {0};
    if (settings == NULL)
        return json_pack("{ss sb}", "name", place.name, "declared", false);
    queue_declaration_write(&table, settings);
    return json_pack("{ss ss sb sb so}", "name", place.name, "vhost", vhost_to_text(place.vhost), "durable",
                     settings->is_durable, "auto_delete", settings->is_auto_delete, "arguments",
                     json_of_arguments(&table));
}

static json_t *describe_exchange(struct destination place, const struct exchange_settings *settings)
{
    struct buffer table = {0};
    const char *type = exchange_declaration_write(&table, settings);
    return json_pack("{ss ss ss sb sb sb so}", "name", place.name, "vhost", vhost_to_text(place.vhost),
                     "type", type, "durable", settings->is_durable, "auto_delete", settings->is_auto_delete,
                     "internal", settings->is_internal, "arguments", json_of_arguments(&table));
}

static json_t *describe_binding(const struct binding_spec *binding)
{
    json_t *arguments = json_object();
    for (size_t i = 0; i < binding->condition_count; i++)
        json_set_value(arguments, binding->conditions[i].name, binding->conditions[i].value);
    return json_pack("{ss ss ss ss so so}", "source", binding->exchange.name, "vhost",
                     vhost_to_text(binding->exchange.vhost), "destination", binding->target,
                     "destination_type", binding->leads_to_exchange ? "exchange" : "queue", "routing_key",
                     json_of_value((struct value){VALUE_TEXT, .bytes = bytes_of_text(binding->key)}),
                     "arguments", arguments);
}

static json_t *describe_subscription(const struct consumer_spec *spec)
{
    return json_pack("{ss ss so so sb}", "name", spec->subscriber.name, "client_id",
                     spec->subscriber.client_id, "topic", json_of_text(spec->destination.name), "selector",
                     json_of_text(spec->selector), "no_local", spec->subscriber.no_local);
}

json_t *document_describe(enum definition_kind kind, const struct defined *defined)
{
    switch (kind) {
    case DEFINED_USER:
        return json_of_user(defined->user, true);
    case DEFINED_QUEUE:
        return describe_queue(defined->address, defined->queue);
    case DEFINED_TOPIC:
        return json_pack("{ss}", "name", defined->address.name);
    case DEFINED_EXCHANGE:
        return describe_exchange(defined->address, defined->exchange);
    case DEFINED_BINDING:
        return describe_binding(defined->binding);
    default:
        return describe_subscription(defined->subscription);
    }
}
