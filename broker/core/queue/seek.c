/* Finding a place among a level's waiting entries. Many consumers' entries may come back interleaved, so a
 * long walk leaves signposts for the next ones. */
#include "broker/core/queue/internal.h"

enum {
    NEAR_STEPS = 8,
    SIGNPOST_SPACING = 16,
    SIGNPOSTS_MAX = 65536, /* of a level; then every other one goes */
};

/* NULL if the place is further from `node` than a few steps. */
static struct list *seek_nearby(struct list *node, uint64_t sequence)
{
    for (int i = 0; i < NEAR_STEPS; i++) {
        if (entry_at(node)->sequence < sequence)
            node = node->next;
        else if (entry_at(node->prev)->sequence >= sequence)
            node = node->prev;
        else
            return node;
    }
    return NULL;
}

static size_t count_before(const struct ids *posts, uint64_t sequence)
{
    size_t low = 0;
    for (size_t high = posts->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (posts->at[middle] < sequence)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct entry *find_waiting(struct queues *queues, const struct level *level, uint64_t sequence)
{
    struct entry *entry = entry_find(queues, sequence);
    bool waits = entry != NULL && entry->level == level && entry->state == ENTRY_WAITING;
    return waits && list_is_linked(&entry->node) ? entry : NULL;
}

/* The last signpost before `sequence`, or else the level's first entry. Those that have left are removed. */
static struct list *nearest_signpost(struct queues *queues, struct level *level, uint64_t sequence)
{
    struct ids *posts = &level->signposts;
    struct entry *entry = NULL;
    size_t end = count_before(posts, sequence);
    size_t kept = end;
    while (kept > 0 && (entry = find_waiting(queues, level, posts->at[kept - 1])) == NULL)
        kept--;
    if (kept < end) {
        memmove(posts->at + kept, posts->at + end, (posts->count - end) * sizeof *posts->at);
        posts->count -= end - kept;
    }
    return entry != NULL ? &entry->node : level->waiting.next;
}

static void plant(struct ids *posts, uint64_t sequence)
{
    if (posts->count == SIGNPOSTS_MAX) {
        posts->count /= 2;
        for (size_t i = 0; i < posts->count; i++)
            posts->at[i] = posts->at[2 * i];
    }
    size_t place = count_before(posts, sequence);
    ids_add(posts, sequence);
    memmove(posts->at + place + 1, posts->at + place, (posts->count - 1 - place) * sizeof *posts->at);
    posts->at[place] = sequence;
}

struct list *level_seek(struct queues *queues, struct level *level, uint64_t hint, uint64_t sequence)
{
    struct list *head = &level->waiting;
    if (list_is_empty(head) || entry_at(head->prev)->sequence < sequence)
        return head;
    if (entry_at(head->next)->sequence >= sequence)
        return head->next;
    struct entry *near = find_waiting(queues, level, hint);
    struct list *node = seek_nearby(near != NULL ? &near->node : head->prev, sequence);
    if (node != NULL)
        return node;
    node = nearest_signpost(queues, level, sequence);
    for (size_t steps = 1; entry_at(node)->sequence < sequence; node = node->next, steps++)
        if (steps % SIGNPOST_SPACING == 0)
            plant(&level->signposts, entry_at(node)->sequence);
    return node;
}

void level_revisit(struct level *level, struct span span)
{
    if (level->queue->scanner_count > 0)
        spans_add(&level->revisits, span);
}
