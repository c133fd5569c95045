/* Ranges of sequences. */
#pragma once

#include "common/bytes.h"
#include "common/check.h"

/* Numbers from `from` up to, but not including, `to`. */
struct span {
    uint64_t from;
    uint64_t to;
};

static inline bool span_has(struct span span, uint64_t number)
{
    return number >= span.from && number < span.to;
}

static inline bool span_is_empty(struct span span)
{
    return span.from >= span.to;
}

static inline struct span span_overlap(struct span a, struct span b)
{
    return (struct span){MAXIMUM(a.from, b.from), MINIMUM(a.to, b.to)};
}

/* The smallest span that has all of `span`, and the number. */
static inline struct span span_with(struct span span, uint64_t number)
{
    return span_is_empty(span) ? (struct span){number, number + 1}
                               : (struct span){MINIMUM(span.from, number), MAXIMUM(span.to, number + 1)};
}

enum {
    SPANS_MAX = 64
};

/* Ascending, and apart from each other. A zeroed one is empty; free `at`. */
struct spans {
    struct span *at;
    size_t count;
    size_t capacity;
};

/* Past SPANS_MAX the two closest are joined, so it may come to have numbers that were never added. */
void spans_add(struct spans *spans, struct span added);
void spans_remove(struct spans *spans, size_t index);
