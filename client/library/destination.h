/* Destinations as people write them: "queue:NAME", "topic:NAME", "temp-queue:NAME", "temp-topic:NAME". */
#pragma once

#include "client/library/status.h"

struct destination {
    Native__Kind kind;
    const char *name; /* borrowed */
};

/* The name points into the text. */
tq_status destination_parse(struct destination *destination, const char *text);

/* The room that destination_write needs. */
size_t destination_text_size(struct destination destination);

/* Writes the text and a zero byte, and returns the place after them. */
char *destination_write(char *out, struct destination destination);
