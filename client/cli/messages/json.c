#include "client/cli/messages/json.h"

#include "client/cli/cli.h"

#include <inttypes.h>
#include <math.h>

static json_t *json_of_property(tq_message *message, const char *name)
{
    const char *text = NULL;
    int64_t integer = 0;
    double real = 0;
    bool flag = false;
    const void *data = NULL;
    size_t size = 0;
    if (tq_message_get_text(message, name, &text) == TQ_OK)
        return json_of_text(text);
    if (tq_message_get_integer(message, name, &integer) == TQ_OK)
        return json_integer(integer);
    if (tq_message_get_real(message, name, &real) == TQ_OK && isfinite(real))
        return json_real(real);
    if (tq_message_get_flag(message, name, &flag) == TQ_OK)
        return json_boolean(flag);
    if (tq_message_get_data(message, name, &data, &size) == TQ_OK)
        return json_pack("{so}", "base64", cli_need(json_of_base64((struct bytes){data, size})));
    return json_null();
}

/* Null if the sender's bytes are malformed. */
static json_t *json_of_properties(tq_message *message)
{
    json_t *properties = json_object();
    const char *name = NULL;
    tq_type type = TQ_TYPE_OTHER;
    tq_status status = TQ_OK;
    for (size_t i = 0; (status = tq_message_property_at(message, i, &name, &type)) == TQ_OK; i++) {
        json_t *key = json_of_text(name);
        json_object_set_new(properties, json_string_value(key), json_of_property(message, name));
        json_decref(key);
    }
    if (status == TQ_NOT_FOUND)
        return properties;
    json_decref(properties);
    return json_null();
}

static json_t *json_of_death(const tq_message *message)
{
    static const char *const reasons[] = {[TQ_DEATH_REJECTED] = "rejected",
                                          [TQ_DEATH_EXPIRED] = "expired",
                                          [TQ_DEATH_DELIVERY_LIMIT] = "delivery-limit",
                                          [TQ_DEATH_LENGTH_LIMIT] = "length-limit"};
    if (tq_message_death(message) == TQ_DEATH_NONE)
        return json_null();
    return json_pack("{ss so so}", "reason",
                     tq_message_death(message) < COUNT_OF(reasons) ? reasons[tq_message_death(message)]
                                                                   : "other",
                     "origin", json_of_text(tq_message_death_origin(message)), "cause",
                     json_of_text(tq_message_death_cause(message)));
}

json_t *json_of_message(tq_message *message)
{
    static const char *const body_types[] = {
        [TQ_BODY_BYTES] = "bytes", [TQ_BODY_TEXT] = "text",     [TQ_BODY_EMPTY] = "empty",
        [TQ_BODY_MAP] = "map",     [TQ_BODY_STREAM] = "stream", [TQ_BODY_OBJECT] = "object",
        [TQ_BODY_OTHER] = "other"};
    const void *data = tq_message_body(message);
    size_t size = tq_message_body_size(message);
    uint64_t expires_ms = tq_message_expires_ms(message);
    json_t *object = json_object();
    json_object_set_new(object, "id", json_sprintf("%" PRIu64, tq_message_id(message)));
    json_object_set_new(object, "destination", json_of_text(tq_message_destination(message)));
    if (text_begins_with(tq_message_destination(message), "stream:")) {
        json_object_set_new(object, "group", json_of_text(tq_message_group(message)));
        json_object_set_new(object, "partition", json_of_count(tq_message_partition(message)));
        json_object_set_new(object, "offset", json_of_count(tq_message_offset(message)));
    }
    json_object_set_new(object, "redelivered", json_boolean(tq_message_is_redelivered(message)));
    json_object_set_new(object, "deliveries", json_of_count(tq_message_deliveries(message)));
    json_object_set_new(object, "persistent", json_boolean(tq_message_is_persistent(message)));
    json_object_set_new(object, "priority", json_integer(tq_message_priority(message)));
    json_object_set_new(object, "timestamp_ms", json_of_count(tq_message_timestamp_ms(message)));
    json_object_set_new(object, "expires_ms", expires_ms != 0 ? json_of_count(expires_ms) : json_null());
    json_object_set_new(object, "death", json_of_death(message));
    json_object_set_new(object, "properties", json_of_properties(message));
    json_object_set_new(object, "body_type", json_string(body_types[tq_message_body_type(message)]));
    if (tq_message_is_compressed(message))
        json_object_set_new(object, "compressed", json_true());
    json_t *text = json_stringn(data, size);
    json_object_set_new(object, text != NULL ? "body" : "body_base64",
                        text != NULL ? text : cli_need(json_of_base64((struct bytes){data, size})));
    return object;
}
