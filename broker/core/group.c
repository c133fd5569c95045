/* Message groups: all of a group's entries in a queue go to one consumer. Only the master knows to which. */
#include "broker/core/internal.h"

enum {
    IDLER_SEARCH_MAX = 64 /* taps that are next in turn */
};

struct group_key {
    uint64_t queue;
    uint64_t group;
};

struct group {
    UT_hash_handle by_key;
    struct group_key key;
    struct tap *tap;
    struct list in_tap;
    struct list by_use;
    struct span passed; /* has all its entries that other taps passed over, and that may still wait */
    struct span passed_ranks;
};

static struct group *find(const struct tap *tap, const struct entry *entry)
{
    struct group_key key = {tap->queue->id, entry->message.envelope.group};
    struct group *group;
    TABLE_FIND(by_key, tap->consumer->core->groups, &key, sizeof key, group);
    return group;
}

static bool has_group(const struct tap *tap, const struct entry *entry)
{
    return entry->message.envelope.group != 0 && tap->consumer->browse_end == 0 &&
           tap->consumer->move_end == 0 && tap->queue->subscription == NULL;
}

bool group_admits(struct tap *tap, const struct entry *entry)
{
    struct group *group = has_group(tap, entry) ? find(tap, entry) : NULL;
    if (group == NULL || group->tap == tap || tap->queue->exclusive == tap)
        return true;
    group->passed = span_with(group->passed, entry->sequence);
    group->passed_ranks = span_with(group->passed_ranks, entry->lane->rank);
    return false;
}

struct tap *group_find_idler(const struct tap *tap, const struct entry *entry)
{
    struct tap *best = NULL;
    size_t fewest = tap->group_count;
    if (fewest == 0 || !has_group(tap, entry) || find(tap, entry) != NULL)
        return NULL;
    struct list *node = tap->turn.next;
    for (size_t i = 0; i < IDLER_SEARCH_MAX && node != &tap->queue->takers; i++, node = node->next) {
        struct tap *other = CONTAINER_OF(node, struct tap, turn);
        if (other->consumer->priority == tap->consumer->priority && other->group_count < fewest &&
            tap_is_consuming(other) && !tap_stands_by(other) && consumer_has_room(other->consumer)) {
            best = other;
            fewest = other->group_count;
        }
    }
    return best;
}

static void release(struct core *core, struct group *group)
{
    struct queue *queue = group->tap->queue;
    group->tap->group_count--;
    for (size_t i = group->passed_ranks.from; i < group->passed_ranks.to; i++)
        if (queue->lanes[i] != NULL && !span_is_empty(group->passed))
            lane_revisit(queue->lanes[i], group->passed);
    queue_wake(core, queue);
    HASH_DELETE(by_key, core->groups, group);
    list_remove(&group->in_tap);
    list_remove(&group->by_use);
    free(group);
}

static struct group *assign(struct tap *tap, const struct entry *entry)
{
    struct core *core = tap->consumer->core;
    if (HASH_CNT(by_key, core->groups) >= MESSAGE_GROUPS_MAX)
        release(core, CONTAINER_OF(core->groups_by_use.next, struct group, by_use));
    struct group *group = NEW(struct group);
    group->key = (struct group_key){tap->queue->id, entry->message.envelope.group};
    group->tap = tap;
    tap->group_count++;
    list_append(&tap->groups, &group->in_tap);
    TABLE_ADD(by_key, core->groups, &group->key, sizeof group->key, group);
    return group;
}

bool group_note_delivery(struct tap *tap, const struct entry *entry, bool is_in_order)
{
    struct core *core = tap->consumer->core;
    if (!has_group(tap, entry))
        return false;
    struct group *group = find(tap, entry);
    if (group != NULL && group->tap != tap)
        release(core, group);
    group = find(tap, entry);
    bool is_new = group == NULL;
    if (is_new)
        group = assign(tap, entry);
    list_move_to_end(&core->groups_by_use, &group->by_use);
    if (is_in_order && group->passed_ranks.from == entry->lane->rank &&
        group->passed_ranks.to == entry->lane->rank + 1U)
        group->passed.from = MAXIMUM(group->passed.from, entry->sequence + 1);
    if (entry->message.envelope.ends_group)
        release(core, group);
    return is_new;
}

void groups_release(struct tap *tap)
{
    LIST_FOR_EACH (node, &tap->groups)
        release(tap->consumer->core, CONTAINER_OF(node, struct group, in_tap));
}
