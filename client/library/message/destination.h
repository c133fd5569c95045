/* Destinations as people write them: "queue:NAME", "topic:NAME", "stream:NAME", "temp-queue:NAME",
 * "temp-topic:NAME". */
#pragma once

#include "client/library/base/status.h"

struct destination {
    Native__Kind kind;
    const char *name; /* borrowed */
};

/* The name points into the text. */
tq_status destination_parse(struct destination *destination, const char *text);

/* Which groups serve it, where there are several. */
enum reach {
    REACH_DEFAULT, /* the default group: topics, what they feed, temporary destinations and composites */
    REACH_ROUTED,  /* those that hold it */
    REACH_ALL,     /* a queue's name with wildcards */
};

enum reach destination_reach(struct destination destination);

/* The room that destination_write needs. */
size_t destination_text_size(struct destination destination);

/* Writes the text and a zero byte, and returns the place after them. */
char *destination_write(char *out, struct destination destination);
