#include "client/library/destination.h"

#include "common/text.h"
#include "proto/limits.h"

#include <string.h>

static const char *const prefixes[] = {
    [NATIVE__KIND__QUEUE] = "queue:",
    [NATIVE__KIND__TOPIC] = "topic:",
    [NATIVE__KIND__TEMPORARY_QUEUE] = "temp-queue:",
    [NATIVE__KIND__TEMPORARY_TOPIC] = "temp-topic:",
};

tq_status destination_parse(struct destination *destination, const char *text)
{
    for (size_t kind = 0; kind < COUNT_OF(prefixes); kind++) {
        size_t size = strlen(prefixes[kind]);
        if (strncmp(text, prefixes[kind], size) != 0)
            continue;
        *destination = (struct destination){(Native__Kind)kind, text + size};
        if (!text_is_printable(destination->name, DESTINATION_NAME_MAX))
            return status_set(TQ_INVALID, "a destination's name must be 1 to %d bytes of printable UTF-8",
                              DESTINATION_NAME_MAX);
        return TQ_OK;
    }
    return status_set(TQ_INVALID, "'%.100s' is not a destination; write queue:NAME or topic:NAME", text);
}

/* A later broker may know more kinds. */
static const char *prefix_of(Native__Kind kind)
{
    return (size_t)kind < COUNT_OF(prefixes) ? prefixes[kind] : "other:";
}

size_t destination_text_size(struct destination destination)
{
    return strlen(prefix_of(destination.kind)) + strlen(destination.name) + 1;
}

char *destination_write(char *out, struct destination destination)
{
    return stpcpy(stpcpy(out, prefix_of(destination.kind)), destination.name) + 1;
}
