/* Finding a tap's next entry. A plain tap takes the head of a lane. One that passes over entries, for a
 * selector, a message group or a browser, keeps a bookmark, so it looks at each entry once however deep the
 * backlog, and again only at those that come back. */
#include "broker/core/internal.h"

enum {
    URGENT_STREAK_MAX = 2, /* where two lanes share turns */
};

static bool has_entries(const struct lane *lane)
{
    return lane != NULL && (!list_is_empty(&lane->waiting) || !span_is_empty(lane->cold));
}

enum sight lane_look(struct core *core, struct lane *lane, struct need *need, struct entry **entry)
{
    struct entry *first = list_is_empty(&lane->waiting) ? NULL : entry_at(lane->waiting.next);
    if (!span_is_empty(lane->cold) && (first == NULL || first->sequence > lane->cold.from)) {
        need_page(core, need, lane, lane->cold, false);
        return SIGHT_LATER;
    }
    *entry = first;
    return first != NULL ? SIGHT_ENTRY : SIGHT_NOTHING;
}

bool entry_is_at_hand(struct core *core, struct entry *entry, uint64_t to, struct need *need)
{
    if (!message_find_payload(core, &entry->message))
        need_page(core, need, entry->lane, (struct span){entry->sequence, to}, true);
    return entry->message.payload != NULL;
}

struct bookmark *tap_need_bookmark(struct tap *tap, const struct lane *lane)
{
    if (lane->rank >= tap->bookmark_count)
        tap->bookmarks = memory_resize(tap->bookmarks, (lane->rank + 1U) * sizeof(void *));
    while (tap->bookmark_count <= lane->rank)
        tap->bookmarks[tap->bookmark_count++] = NULL;
    struct bookmark **place = &tap->bookmarks[lane->rank];
    if (*place == NULL) {
        uint64_t end = MAXIMUM(tap->consumer->browse_end, tap->consumer->move_end);
        *place = NEW(struct bookmark);
        spans_add(&(*place)->spans, (struct span){0, end != 0 ? end : UINT64_MAX});
    }
    return *place;
}

void bookmarks_free(struct tap *tap)
{
    for (size_t i = 0; i < tap->bookmark_count; i++) {
        if (tap->bookmarks[i] == NULL)
            continue;
        free(tap->bookmarks[i]->spans.at);
        free(tap->bookmarks[i]->held.at);
        free(tap->bookmarks[i]);
    }
    free(tap->bookmarks);
}

void lane_revisit(struct lane *lane, struct span span)
{
    if (lane->queue->scanner_count > 0)
        spans_add(&lane->revisits, span);
}

/* Once for all that has come back, because a queue may have thousands of taps. */
static void spread_revisits(struct core *core, struct lane *lane)
{
    LIST_FOR_EACH (node, &lane->queue->taps) {
        const struct tap *tap = CONTAINER_OF(node, struct tap, in_queue);
        struct bookmark *bookmark = tap->consumer->browse_end == 0 ? tap_bookmark(tap, lane) : NULL;
        struct span wanted = {0, tap->consumer->move_end != 0 ? tap->consumer->move_end : UINT64_MAX};
        for (size_t i = 0; bookmark != NULL && i < lane->revisits.count; i++)
            spans_add(&bookmark->spans, span_overlap(lane->revisits.at[i], wanted));
        core->work++;
    }
    lane->revisits.count = 0;
}

/* The first entry from `sequence` on that waits in memory, or NULL. */
static struct entry *first_from(struct core *core, struct lane *lane, uint64_t hint, uint64_t sequence)
{
    struct list *node = lane_seek(core, lane, hint, sequence);
    return node != &lane->waiting ? entry_at(node) : NULL;
}

/* The first sequence from `from` on that only the checkpoint may know of. */
static uint64_t first_unknown(const struct lane *lane, const struct bookmark *bookmark, uint64_t from)
{
    from = MAXIMUM(from, lane->cold.from);
    from = span_has(bookmark->warm, from) ? bookmark->warm.to : from;
    return from < lane->cold.to ? from : UINT64_MAX;
}

/* Moves the bookmark up to the next entry that waits or, for a browser, is held. */
static enum sight seek(struct tap *tap, struct lane *lane, struct bookmark *bookmark, struct entry **found)
{
    struct core *core = tap->consumer->core;
    for (; bookmark->spans.count > 0; spans_remove(&bookmark->spans, 0)) {
        struct span *span = &bookmark->spans.at[0];
        struct entry *entry = first_from(core, lane, bookmark->hint, span->from);
        struct entry *held = bookmark_first_held(core, bookmark, span->from);
        entry = held != NULL && (entry == NULL || held->sequence < entry->sequence) ? held : entry;
        uint64_t next = entry != NULL ? MINIMUM(entry->sequence, span->to) : span->to;
        uint64_t unknown = first_unknown(lane, bookmark, span->from);
        if (unknown < next) {
            span->from = unknown;
            need_page(core, &tap->need, lane, *span, false);
            return SIGHT_LATER;
        }
        if (entry != NULL && next < span->to) {
            span->from = next;
            *found = entry;
            return SIGHT_ENTRY;
        }
        if (span->to == UINT64_MAX) {
            span->from = core->next_id;
            break;
        }
    }
    return SIGHT_NOTHING;
}

void tap_pass(struct tap *tap, struct entry *entry)
{
    struct bookmark *bookmark = tap_bookmark(tap, entry->lane);
    if (bookmark == NULL)
        return;
    bookmark->spans.at[0].from = entry->sequence + 1;
    /* This one may be about to go; the one before it has been passed over, and so is likely to stay. */
    if (entry->state == ENTRY_WAITING && entry->node.prev != &entry->lane->waiting)
        bookmark->hint = entry_at(entry->node.prev)->sequence;
    /* Its consumer has the payload, which may have been paged in for a browser. */
    if (entry->state == ENTRY_HELD)
        message_unload(&entry->message);
}

static bool matches(const struct tap *tap, const struct entry *entry)
{
    struct arena arena;
    arena_init(&arena);
    struct delivery subject = entry_describe(entry, &arena);
    bool is_match =
        message_matches(tap->consumer->core, tap->selector, &subject, blob_bytes(subject.payload));
    arena_reset(&arena);
    return is_match;
}

static bool is_too_late(const struct tap *tap, const struct entry *entry)
{
    const struct core *core = tap->consumer->core;
    return entry->state == ENTRY_WAITING && entry_is_expired(core, entry) &&
           !(entry_awaits_offer(core, entry) && tap->since <= entry->sequence);
}

static enum sight look_in_lane(struct tap *tap, struct lane *lane, struct entry **found)
{
    struct core *core = tap->consumer->core;
    if (lane->revisits.count > 0)
        spread_revisits(core, lane);
    for (; core_has_share_left(core); core->work++) {
        struct bookmark *bookmark = tap->is_scanning ? tap_need_bookmark(tap, lane) : NULL;
        enum sight sight =
            bookmark != NULL ? seek(tap, lane, bookmark, found) : lane_look(core, lane, &tap->need, found);
        if (sight != SIGHT_ENTRY)
            return sight;
        struct entry *entry = *found;
        if (is_too_late(tap, entry)) {
            entry_die(core, entry, DEATH_EXPIRED, NULL);
        } else if (!group_admits(tap, entry)) {
            tap_start_scanning(tap);
            tap_pass(tap, entry);
        } else if (!entry_may_leave(core, entry) ||
                   !entry_is_at_hand(core, entry, bookmark != NULL ? bookmark->spans.at[0].to : UINT64_MAX,
                                     &tap->need)) {
            return SIGHT_LATER;
        } else if (tap->selector == NULL || matches(tap, entry)) {
            return SIGHT_ENTRY;
        } else {
            tap_pass(tap, entry);
        }
    }
    return SIGHT_LATER;
}

/* A lower bound. The lane has entries. */
static uint64_t first_sequence(const struct lane *lane)
{
    uint64_t warm = list_is_empty(&lane->waiting) ? UINT64_MAX : entry_at(lane->waiting.next)->sequence;
    return span_is_empty(lane->cold) ? warm : MINIMUM(warm, lane->cold.from);
}

static bool is_normal_lanes_turn(const struct queue *queue)
{
    return queue->urgent_streak >= URGENT_STREAK_MAX && traits_share_turns(queue->traits) &&
           has_entries(queue->lanes[0]) && has_entries(queue->lanes[1]) &&
           first_sequence(queue->lanes[0]) < first_sequence(queue->lanes[1]);
}

enum sight tap_look(struct tap *tap, struct entry **entry)
{
    struct queue *queue = tap->queue;
    bool is_browser = tap->consumer->browse_end != 0;
    enum sight sight = !is_browser && is_normal_lanes_turn(queue) ? look_in_lane(tap, queue->lanes[0], entry)
                                                                  : SIGHT_NOTHING;
    for (size_t i = queue->lane_count; sight == SIGHT_NOTHING && i > 0 && queue->messages > 0; i--)
        if (is_browser ? queue->lanes[i - 1] != NULL : has_entries(queue->lanes[i - 1]))
            sight = look_in_lane(tap, queue->lanes[i - 1], entry);
    return sight;
}
