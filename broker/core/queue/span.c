#include "broker/core/queue/span.h"

#include "common/memory.h"

void spans_remove(struct spans *spans, size_t index)
{
    struct span *span = &spans->at[index];
    memmove(span, span + 1, (--spans->count - index) * sizeof *span);
}

static void join_with_next(struct spans *spans, size_t index)
{
    spans->at[index].to = MAXIMUM(spans->at[index].to, spans->at[index + 1].to);
    spans_remove(spans, index + 1);
}

void spans_add(struct spans *spans, struct span added)
{
    size_t index = spans->count;
    if (span_is_empty(added))
        return;
    GROW(spans->at, spans->capacity, spans->count + 1);
    struct span *at = spans->at;
    for (spans->count++; index > 0 && at[index - 1].from > added.from; index--)
        at[index] = at[index - 1];
    at[index] = added;
    index -= index > 0 && at[index - 1].to >= added.from;
    while (index + 1 < spans->count && at[index].to >= at[index + 1].from)
        join_with_next(spans, index);
    if (spans->count <= SPANS_MAX)
        return;
    size_t closest = 0;
    for (size_t i = 1; i + 1 < spans->count; i++)
        if (at[i + 1].from - at[i].to < at[closest + 1].from - at[closest].to)
            closest = i;
    join_with_next(spans, closest);
}
