#include "broker/protocols/openwire/dispatched.h"

#include "common/memory.h"

bool dispatched_holds(struct dispatched *list, size_t index)
{
    struct dispatch *row = &list->rows[index];
    if (row->state == DISPATCH_IN_TRANSACTION || row->state == DISPATCH_IN_BRANCH) {
        enum custody custody = list->custody_of(list->arg, row->sequence);
        if (custody == CUSTODY_CONSUMER)
            row->state = row->state == DISPATCH_IN_BRANCH ? DISPATCH_UNPROVEN : DISPATCH_OPEN;
        else if (custody == CUSTODY_NOBODY)
            row->state = DISPATCH_OVER;
    }
    return row->state == DISPATCH_OPEN || row->state == DISPATCH_UNPROVEN;
}

static bool is_over(struct dispatched *list, size_t index)
{
    return !dispatched_holds(list, index) && list->rows[index].state == DISPATCH_OVER;
}

/* It leaves at least half of the rows free, so that its cost is spread over as many additions. */
static void make_room(struct dispatched *list)
{
    size_t kept = 0;
    for (size_t i = list->start; i < list->count; i++)
        if (!is_over(list, i))
            list->rows[kept++] = list->rows[i];
    list->start = 0;
    list->count = kept;
    GROW(list->rows, list->capacity, 2 * kept + 1);
}

void dispatched_add(struct dispatched *list, uint64_t tag, uint64_t sequence, uint8_t priority)
{
    if (list->count == list->capacity)
        make_room(list);
    list->rows[list->count++] = (struct dispatch){tag, sequence, 0, priority, DISPATCH_OPEN, false};
    list->first_tag = list->first_tag != 0 ? list->first_tag : tag;
    list->priorities |= 1U << priority;
}

void dispatched_release(struct dispatched *list)
{
    free(list->rows);
}

size_t dispatched_seek(struct dispatched *list, uint64_t tag)
{
    while (list->start < list->count && is_over(list, list->start))
        list->start++;
    size_t low = list->start;
    for (size_t high = list->count; low < high && list->rows[low].tag < tag;) {
        size_t middle = low + (high - low) / 2;
        if (list->rows[middle].tag < tag)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t dispatched_find(struct dispatched *list, uint64_t tag)
{
    size_t index = dispatched_seek(list, tag);
    return index < list->count && list->rows[index].tag == tag && dispatched_holds(list, index) ? index
                                                                                                : list->count;
}

void dispatched_mark_exposed(struct dispatched *list, uint64_t last, bool is_shared)
{
    /* A copy from an earlier socket can be handed over after any of these. */
    bool is_unknown = list->may_have_copies && last < list->first_tag;
    /* What came before a message that has been acknowledged is marked already, or was overtaken by it. */
    bool has_older = is_shared || dispatched_find(list, last) < list->count;
    uint8_t least_urgent = UINT8_MAX;
    for (size_t i = list->start; i < list->count; i++) {
        struct dispatch *row = &list->rows[i];
        if (!dispatched_holds(list, i))
            continue;
        if (has_older && row->tag <= last)
            least_urgent = MINIMUM(least_urgent, row->priority);
        row->is_seen |= is_unknown || (has_older && row->tag <= last) || row->priority > least_urgent;
    }
}
