/* Finding an attachment's next entry. A plain attachment takes the head of a level. One that passes over
 * entries, for a selector, a message group or a browser, keeps a bookmark, so it looks at each entry once
 * however deep the backlog, and again only at those that come back. */
#include "broker/core/dispatch/internal.h"

enum {
    URGENT_STREAK_MAX = 2, /* where two levels share turns */
    MISFITS_PER_WORK = 16,
    MISFITS_MAX = 1024, /* between two looks at the share */
};

static bool has_entries(const struct level *level)
{
    return level != NULL && (!list_is_empty(&level->waiting) || !span_is_empty(level->cold));
}

struct bookmark *attachment_need_bookmark(struct attachment *attachment, const struct level *level)
{
    if (level->rank >= attachment->bookmark_count)
        attachment->bookmarks = memory_resize(attachment->bookmarks, (level->rank + 1U) * sizeof(void *));
    while (attachment->bookmark_count <= level->rank)
        attachment->bookmarks[attachment->bookmark_count++] = NULL;
    struct bookmark **place = &attachment->bookmarks[level->rank];
    if (*place == NULL) {
        uint64_t end = MAXIMUM(attachment->consumer->browse_end, attachment->consumer->move_end);
        *place = NEW(struct bookmark);
        spans_add(&(*place)->spans, (struct span){0, end != 0 ? end : UINT64_MAX});
    }
    return *place;
}

void bookmarks_free(struct attachment *attachment)
{
    for (size_t i = 0; i < attachment->bookmark_count; i++) {
        if (attachment->bookmarks[i] == NULL)
            continue;
        free(attachment->bookmarks[i]->spans.at);
        free(attachment->bookmarks[i]->held.at);
        free(attachment->bookmarks[i]);
    }
    free(attachment->bookmarks);
}

/* Once for all that has come back, because a queue may have thousands of attachments. */
static OUT_OF_LINE void spread_revisits(struct queues *queues, struct level *level)
{
    LIST_FOR_ITEMS (const struct attachment, attachment, &level->queue->attachments, in_queue) {
        struct bookmark *bookmark =
            attachment->consumer->browse_end == 0 ? attachment_bookmark(attachment, level) : NULL;
        struct span wanted = {0, least_given(attachment->consumer->move_end, UINT64_MAX)};
        for (size_t i = 0; bookmark != NULL && i < level->revisits.count; i++)
            spans_add(&bookmark->spans, span_overlap(level->revisits.at[i], wanted));
        queues->base->work++;
    }
    level->revisits.count = 0;
}

/* The first sequence from `from` on that only the checkpoint may know of. */
static uint64_t first_unknown(const struct level *level, const struct bookmark *bookmark, uint64_t from)
{
    from = MAXIMUM(from, level->cold.from);
    from = span_has(bookmark->warm, from) ? bookmark->warm.to : from;
    return from < level->cold.to ? from : UINT64_MAX;
}

/* Moves the bookmark up to the next entry that waits or, for a browser, is held. */
static enum scan seek(struct attachment *attachment, struct level *level, struct bookmark *bookmark,
                      struct entry **found)
{
    struct queues *queues = attachment->consumer->dispatcher->queues;
    for (; bookmark->spans.count > 0; spans_remove(&bookmark->spans, 0)) {
        struct span *span = &bookmark->spans.at[0];
        struct list *node = level_seek(queues, level, bookmark->hint, span->from);
        struct entry *entry = node != &level->waiting ? entry_at(node) : NULL;
        struct entry *held = bookmark_first_held(queues, bookmark, span->from);
        entry = held != NULL && (entry == NULL || held->sequence < entry->sequence) ? held : entry;
        uint64_t next = entry != NULL ? MINIMUM(entry->sequence, span->to) : span->to;
        uint64_t unknown = first_unknown(level, bookmark, span->from);
        if (unknown < next) {
            span->from = unknown;
            need_page(queues, &attachment->need, level, *span, false);
            return SCAN_LATER;
        }
        if (entry != NULL && next < span->to) {
            span->from = next;
            *found = entry;
            return SCAN_ENTRY;
        }
        if (span->to == UINT64_MAX) {
            span->from = queues->base->next_id;
            break;
        }
    }
    return SCAN_NOTHING;
}

void attachment_pass(struct attachment *attachment, struct entry *entry)
{
    struct bookmark *bookmark = attachment_bookmark(attachment, entry->level);
    if (bookmark == NULL)
        return;
    bookmark->spans.at[0].from = entry->sequence + 1;
    /* This one may be about to go; the one before it has been passed over, and so is likely to stay. */
    if (entry->state == ENTRY_WAITING && entry->node.prev != &entry->level->waiting)
        bookmark->hint = entry_at(entry->node.prev)->sequence;
    /* Its consumer has the payload, which may have been paged in for a browser. */
    if (entry->state == ENTRY_HELD)
        message_unload(&entry->message);
}

static bool matches(const struct attachment *attachment, struct entry *entry)
{
    struct selector_key key = selector_key(attachment->selector);
    struct message_properties properties;
    struct delivery subject;
    struct arena arena;
    arena_init(&arena);
    entry_describe(&subject, entry, &arena);
    properties_begin(&properties, &attachment->consumer->dispatcher->base->matcher, &subject,
                     blob_bytes(subject.payload));
    properties.print = entry->print;
    bool is_match =
        !properties_rule_out(&properties, key) && properties_matches(&properties, attachment->selector);
    entry->print = properties.print;
    properties_end(&properties);
    arena_reset(&arena);
    return is_match;
}

/* Passes this entry and those behind it, for as long as their prints rule them out. False if it stays here.
 */
static bool pass_misfits(struct attachment *attachment, const struct bookmark *bookmark, struct entry *entry)
{
    struct selector_key key = selector_key(attachment->selector);
    struct level *level = entry->level;
    if (key.name == NULL || attachment->consumer->browse_end != 0 ||
        !selector_key_rules_out(key, entry->print))
        return false;
    uint64_t end = MINIMUM(bookmark->spans.at[0].to, first_unknown(level, bookmark, entry->sequence));
    size_t count = 0;
    for (struct list *node = entry->node.next; node != &level->waiting && count < MISFITS_MAX;
         node = node->next, count++) {
        if (entry_at(node)->sequence >= end || !selector_key_rules_out(key, entry_at(node)->print))
            break;
        entry = entry_at(node);
    }
    attachment->consumer->dispatcher->base->work += count / MISFITS_PER_WORK;
    attachment_pass(attachment, entry);
    return true;
}

static bool is_too_late(const struct attachment *attachment, const struct entry *entry)
{
    const struct queues *queues = attachment->consumer->dispatcher->queues;
    return entry->state == ENTRY_WAITING && entry_is_expired(queues, entry) &&
           !(entry_awaits_offer(queues, entry) && attachment->since <= entry->sequence);
}

static enum scan scan_level(struct attachment *attachment, struct level *level, struct entry **found)
{
    struct queues *queues = attachment->consumer->dispatcher->queues;
    if (level->revisits.count > 0)
        spread_revisits(queues, level);
    for (; base_has_share_left(queues->base); queues->base->work++) {
        struct bookmark *bookmark =
            attachment->is_scanning ? attachment_need_bookmark(attachment, level) : NULL;
        enum scan scan = bookmark != NULL ? seek(attachment, level, bookmark, found)
                                          : level_first(queues, level, &attachment->need, found);
        if (scan != SCAN_ENTRY)
            return scan;
        struct entry *entry = *found;
        if (bookmark != NULL && pass_misfits(attachment, bookmark, entry))
            continue;
        if (is_too_late(attachment, entry)) {
            entry_die(queues, entry, DEATH_EXPIRED, NULL);
        } else if (!message_group_admits(attachment, entry)) {
            attachment_start_scanning(attachment);
            attachment_pass(attachment, entry);
        } else if (!entry_may_leave(queues, entry) ||
                   !entry_is_at_hand(queues, entry, bookmark != NULL ? bookmark->spans.at[0].to : UINT64_MAX,
                                     &attachment->need)) {
            return SCAN_LATER;
        } else if (attachment->selector == NULL || matches(attachment, entry)) {
            return SCAN_ENTRY;
        } else {
            attachment_pass(attachment, entry);
        }
    }
    return SCAN_LATER;
}

/* A lower bound. The level has entries. */
static uint64_t first_sequence(const struct level *level)
{
    uint64_t warm = list_is_empty(&level->waiting) ? UINT64_MAX : entry_at(level->waiting.next)->sequence;
    return span_is_empty(level->cold) ? warm : MINIMUM(warm, level->cold.from);
}

static bool is_normal_levels_turn(const struct queue *queue)
{
    return queue->urgent_streak >= URGENT_STREAK_MAX && settings_share_turns(queue->declared) &&
           has_entries(queue->levels[0]) && has_entries(queue->levels[1]) &&
           first_sequence(queue->levels[0]) < first_sequence(queue->levels[1]);
}

enum scan attachment_next(struct attachment *attachment, struct entry **entry)
{
    struct queue *queue = attachment->queue;
    bool is_browser = attachment->consumer->browse_end != 0;
    enum scan scan = !is_browser && is_normal_levels_turn(queue)
                         ? scan_level(attachment, queue->levels[0], entry)
                         : SCAN_NOTHING;
    for (size_t i = queue->level_count; scan == SCAN_NOTHING && i > 0 && queue->messages > 0; i--)
        if (is_browser ? queue->levels[i - 1] != NULL : has_entries(queue->levels[i - 1]))
            scan = scan_level(attachment, queue->levels[i - 1], entry);
    return scan;
}

void bookmarks_cool(struct level *level, struct span spared)
{
    LIST_FOR_ITEMS (const struct attachment, attachment, &level->queue->attachments, in_queue) {
        struct bookmark *bookmark = attachment_bookmark(attachment, level);
        if (bookmark != NULL)
            bookmark->warm = span_overlap(bookmark->warm, spared);
    }
}

void bookmarks_warm(struct level *level, struct span loaded)
{
    LIST_FOR_ITEMS (const struct attachment, attachment, &level->queue->attachments, in_queue) {
        struct bookmark *bookmark = attachment_bookmark(attachment, level);
        if (bookmark != NULL && bookmark->spans.count > 0 && span_has(loaded, bookmark->spans.at[0].from))
            bookmark->warm = loaded;
    }
}
