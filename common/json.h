/* JSON for people's and peers' bytes, which need not be UTF-8. Results are new references, or NULL for lack
 * of memory. */
#pragma once

#include "common/bytes.h"

#include <jansson.h>

/* Bytes that are not UTF-8 are written as \xNN. */
json_t *json_of_text(const char *text);
json_t *json_of_base64(struct bytes data);
/* Sixteen hex digits, since many readers round integers over 2^53. */
json_t *json_of_store_id(uint64_t store_id);
json_t *json_of_count(uint64_t count);

/* The string at `key`, or `fallback` if there is no string. */
const char *json_text_at(const json_t *object, const char *key, const char *fallback);

/* The same for a count, or 0. */
static inline uint64_t json_count_at(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}
