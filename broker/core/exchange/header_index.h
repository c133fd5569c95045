/* The bindings of a headers exchange, filed under the headers that they ask for. A message is then compared
 * with the few that it may match, however many there are. */
#pragma once

#include "common/bytes.h"
#include "common/list.h"

struct message_properties;
struct binding;

/* A zeroed one is empty and ready. It holds no memory once all is removed. */
struct header_index {
    struct header_name *names;
    struct header_bucket *unconditional;
};

/* Where one binding is filed. */
struct header_places {
    struct header_place *at;
    size_t count;
};

/* The binding must have its conditions. */
void header_index_add(struct header_index *index, struct binding *binding);
void header_index_remove(struct header_index *index, struct binding *binding);

typedef void binding_fn(void *arg, const struct binding *binding);

/* Visits the bindings that the message matches; one that needs any of several headers, perhaps repeatedly.
 * It stops short once the core's work reaches `work_end`. */
void header_index_match(const struct header_index *index, struct message_properties *properties,
                        uint64_t work_end, binding_fn *visit, void *arg);
