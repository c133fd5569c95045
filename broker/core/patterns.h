/* A set of patterns, as a tree of their words. Matching a name tries only the words that it can reach, and
 * each of those once. */
#pragma once

#include "broker/core/message.h"
#include "common/list.h"

/* A zeroed one is empty and ready. It holds no memory once all is unbound. */
struct patterns {
    struct word *words;
    size_t word_count;
    uint64_t tries;     /* of words and bindings, in all matching so far */
    uint64_t tries_end; /* optional: matching stops short once `tries` passes it */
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
/* Binds a router's key, apart from destinations and from other routers' keys. With `has_words`, the word * is
 * any word and # any number of them. */
void patterns_bind_key(struct patterns *patterns, struct bindings *bindings, uint64_t router, const char *key,
                       bool has_words, void *owner);
void patterns_unbind(struct patterns *patterns, struct bindings *bindings);

typedef void binding_fn(void *arg, const struct binding *binding);

/* Each visits the bindings that match a name of at most DESTINATION_NAME_MAX bytes, once. The visitor must
 * not use the set. */
void patterns_match(struct patterns *patterns, struct destination destination, binding_fn *visit, void *arg);
void patterns_match_key(struct patterns *patterns, uint64_t router, const char *key, bool has_words,
                        binding_fn *visit, void *arg);
