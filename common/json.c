#include "common/json.h"

#include "common/check.h"
#include "common/text.h"

#include <inttypes.h>
#include <sodium.h>

json_t *json_of_text(const char *text)
{
    json_t *string = json_string(text);
    size_t capacity = 4 * strlen(text) + 1;
    char *escaped = string == NULL ? malloc(capacity) : NULL;
    if (escaped == NULL)
        return string;
    text_escape(escaped, capacity, text);
    string = json_string(escaped);
    free(escaped);
    return string;
}

json_t *json_of_base64(struct bytes data)
{
    size_t size = sodium_base64_encoded_len(data.size, sodium_base64_VARIANT_ORIGINAL);
    char *text = malloc(size);
    if (text == NULL)
        return NULL;
    sodium_bin2base64(text, size, data.size > 0 ? data.data : (const uint8_t *)"", data.size,
                      sodium_base64_VARIANT_ORIGINAL);
    json_t *string = json_stringn_nocheck(text, size - 1);
    free(text);
    return string;
}

json_t *json_of_store_id(uint64_t store_id)
{
    return json_sprintf("%016" PRIx64, store_id);
}

json_t *json_of_count(uint64_t count)
{
    return json_integer((json_int_t)MINIMUM(count, (uint64_t)INT64_MAX));
}

const char *json_text_at(const json_t *object, const char *key, const char *fallback)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text != NULL ? text : fallback;
}
