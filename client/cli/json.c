#include "client/cli/json.h"

#include "client/cli/cli.h"

#include <inttypes.h>
#include <math.h>

json_t *json_of_text(const char *text)
{
    json_t *string = json_string(text);
    if (string != NULL)
        return string;
    size_t capacity = 4 * strlen(text) + 1;
    char *escaped = cli_need(malloc(capacity));
    text_escape(escaped, capacity, text);
    string = cli_need(json_string(escaped));
    free(escaped);
    return string;
}

json_t *json_of_store_id(uint64_t store_id)
{
    return cli_need(json_sprintf("%016" PRIx64, store_id));
}

json_t *json_of_count(uint64_t count)
{
    return cli_need(json_integer((json_int_t)MINIMUM(count, (uint64_t)INT64_MAX)));
}

static json_t *json_of_base64(const uint8_t *data, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *text = cli_need(malloc(size / 3 * 4 + 4));
    size_t used = 0;
    for (size_t i = 0; i < size; i += 3) {
        size_t taken = MINIMUM(size - i, (size_t)3);
        uint32_t bits = 0;
        for (size_t j = 0; j < 3; j++)
            bits = bits << 8 | (j < taken ? data[i + j] : 0U);
        for (size_t j = 0; j < 4; j++)
            text[used++] = (char)(j <= taken ? digits[bits >> (18 - 6 * j) & 63] : '=');
    }
    json_t *string = cli_need(json_stringn_nocheck(text, used));
    free(text);
    return string;
}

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
        return json_pack("{so}", "base64", json_of_base64(data, size));
    return json_null();
}

/* Null if the sender's bytes are malformed. */
static json_t *json_of_properties(tq_message *message)
{
    json_t *properties = cli_need(json_object());
    const char *name = NULL;
    tq_type type = TQ_TYPE_OTHER;
    tq_status status = TQ_OK;
    for (size_t i = 0; (status = tq_message_property_at(message, i, &name, &type)) == TQ_OK; i++) {
        json_t *key = json_of_text(name);
        json_object_set_new(properties, json_string_value(key), cli_need(json_of_property(message, name)));
        json_decref(key);
    }
    if (status == TQ_NOT_FOUND)
        return properties;
    json_decref(properties);
    return json_null();
}

json_t *json_of_message(tq_message *message)
{
    const void *data = tq_message_body(message);
    size_t size = tq_message_body_size(message);
    json_t *text = json_stringn(data, size);
    return cli_need(json_pack(
        "{so sb so sb so so so}", "id", json_of_count(tq_message_id(message)), "redelivered",
        tq_message_is_redelivered(message), "deliveries", json_of_count(tq_message_deliveries(message)),
        "persistent", tq_message_is_persistent(message), "timestamp_ms",
        json_of_count(tq_message_timestamp_ms(message)), "properties", json_of_properties(message),
        text != NULL ? "body" : "body_base64", text != NULL ? text : json_of_base64(data, size)));
}

void json_print(json_t *value)
{
    json_dumpf(cli_need(value), stdout, JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(value);
}
