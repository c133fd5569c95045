/* Reading the JSON objects that people write. */
#pragma once

#include "common/error.h"
#include "common/json.h"

/* A key that an object may have. Exactly one of the places is set, and it keeps its value if the key is
 * absent. */
struct json_field {
    const char *key;
    const char **text; /* borrowed from the object. NULL there makes the key required */
    bool *flag;
    json_t **other;
};

/* ERR_INVALID for what is no object, a missing key or a wrong type; with `is_strict` also for an unknown key.
 */
int json_read_fields(json_t *object, const struct json_field *fields, size_t count, bool is_strict,
                     struct error *err);

/* Any thread. The text may begin with a byte order mark. NULL, with the line and column, if it is malformed.
 */
json_t *json_parse(struct bytes text, struct error *err);
