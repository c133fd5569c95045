/* The settings in RabbitMQ's export that decide where messages go or whether they survive, and that an import
 * cannot carry. Whatever is not known to be harmless counts as one. Any thread may call it. */
#pragma once

#include "common/json.h"

enum {
    UNSUPPORTED_NAMED_MAX = 10000,
};

struct unsupported {
    json_t *names; /* a line of text for each of the first ones; the caller frees it */
    size_t count;
};

struct unsupported unsupported_find(json_t *document);
