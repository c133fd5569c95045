/* A set of patterns, as a tree of their words. Matching a name tries only the words that it can reach, and
 * each of those once. */
#pragma once

#include "broker/model/message.h"
#include "common/list.h"

/* A zeroed one is empty and ready. It holds no memory once all is unbound. */
struct pattern_tree {
    struct word *words;
    size_t word_count;
    uint64_t tries;     /* of words and bindings, in all matching so far */
    uint64_t tries_end; /* optional: matching stops short once `tries` passes it */
};

struct pattern {
    struct list node;
    struct word *word;
    void *owner;
    bool is_exact; /* it has no wildcard */
};

/* One owner's patterns. A zeroed one has none. */
struct patterns {
    struct pattern *at;
    size_t count;
};

/* Binds checked names or patterns. `patterns` must have none yet. */
void pattern_tree_bind(struct pattern_tree *tree, struct patterns *patterns, const struct destination *names,
                       size_t count, void *owner);
/* Binds an exchange's key, apart from destinations and from other exchanges' keys. With `has_words`, the word
 * * is any word and # any number of them. */
void pattern_tree_bind_key(struct pattern_tree *tree, struct patterns *patterns, uint64_t exchange,
                           const char *key, bool has_words, void *owner);
void pattern_tree_unbind(struct pattern_tree *tree, struct patterns *patterns);

typedef void pattern_fn(void *arg, const struct pattern *pattern);
/* A visitor that sets a bool. */
pattern_fn pattern_note_found;

/* Each visits the patterns that match a name of at most DESTINATION_NAME_MAX bytes, once. The visitor must
 * not use the tree. */
void pattern_tree_match(struct pattern_tree *tree, struct destination destination, pattern_fn *visit,
                        void *arg);
void pattern_tree_match_key(struct pattern_tree *tree, uint64_t exchange, const char *key, bool has_words,
                            pattern_fn *visit, void *arg);
