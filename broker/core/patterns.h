/* A set of patterns, as a tree of their words: matching a name costs by what matches, not by the set's size.
 */
#pragma once

#include "broker/core/message.h"
#include "common/list.h"

/* A zeroed one is empty and ready. It holds no memory once all is unbound. */
struct patterns {
    struct word *words;
    size_t word_count;
};

struct binding {
    struct list node;
    struct word *word;
    void *owner;
    bool is_exact; /* it has no wildcard */
};

/* One owner's bindings. A zeroed one has none. */
struct bindings {
    struct binding *at;
    size_t count;
};

/* Binds checked names or patterns. `bindings` must have none yet. */
void patterns_bind(struct patterns *patterns, struct bindings *bindings, const struct destination *names,
                   size_t count, void *owner);
void patterns_unbind(struct patterns *patterns, struct bindings *bindings);

typedef void binding_fn(void *arg, const struct binding *binding);

/* Visits each binding that matches a checked name. The visitor must not change the set. */
void patterns_match(const struct patterns *patterns, struct destination destination, binding_fn *visit,
                    void *arg);
