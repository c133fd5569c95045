/* What the routes, the metrics and the definitions share about streams. */
#pragma once

#include "broker/admin/call.h"

/* `destination`: a stream that exists, and on which the user has the right. A monitor passes for RIGHT_ANY.
 * NULL if it has failed the call. */
struct stream *call_stream(struct call *call, enum right right);

bool call_has_stream_settings(const struct call *call);
/* The part of serve_create that is for streams. */
void serve_create_stream(struct call *call, const char *name, bool must_exist);

struct stream_readers {
    uint64_t groups;
    uint64_t greatest_lag;
    uint64_t total_lag;
};

struct stream_readers stream_count_readers(const struct stream *stream);

/* Its name and its declared settings, as an item of the document of definitions. */
json_t *json_of_stream_definition(const struct stream *stream);
