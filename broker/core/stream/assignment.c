/* Delivering a partition's messages to a member, and settling them. */
#include "broker/core/stream/internal.h"

#include <inttypes.h>

enum {
    ID_OFFSET_BITS = 52,
    MARK_AHEAD = 1024, /* offsets, so that few deliveries need a record */
};

enum pending_state {
    PENDING_HELD,
    PENDING_REQUEUED,
    PENDING_DONE, /* taken back and acknowledged before the reader has come to it */
};

struct pending {
    UT_hash_handle by_id;
    struct list in_assignment;
    struct list in_member; /* while it is held */
    struct assignment *assignment;
    uint64_t id;
    uint64_t sent_ms;
    uint32_t size;
    enum pending_state state;
};

static uint64_t id_of(uint32_t partition, uint64_t offset)
{
    return ((uint64_t)partition << ID_OFFSET_BITS) + offset + 1;
}

static uint64_t offset_of_id(uint64_t id)
{
    return (id - 1) % (1ULL << ID_OFFSET_BITS);
}

static struct group_offset *stored_of(const struct assignment *assignment)
{
    return &assignment->member->group->offsets[assignment->partition];
}

static const struct partition *partition_of(const struct assignment *assignment)
{
    return assignment->member->group->stream->partitions[assignment->partition];
}

static struct pending *pending_at(struct list *node)
{
    return CONTAINER_OF(node, struct pending, in_assignment);
}

static struct pending *pending_find(const struct stream_member *member, uint64_t id)
{
    return TABLE_FIND_ID(by_id, member->pending, id);
}

static struct pending *pending_new(struct assignment *assignment, uint64_t id)
{
    struct pending *pending = NEW(struct pending);
    struct list *place = &assignment->pending;
    pending->assignment = assignment;
    pending->id = id;
    while (place->prev != &assignment->pending && pending_at(place->prev)->id > id)
        place = place->prev;
    list_insert_before(place, &pending->in_assignment);
    TABLE_ADD_ID(by_id, assignment->member->pending, pending->id, pending);
    assignment->member->streams->pending_count++;
    return pending;
}

static void hold(struct pending *pending, uint32_t size)
{
    struct stream_member *member = pending->assignment->member;
    pending->state = PENDING_HELD;
    pending->size = size;
    member->held_count++;
    member->held_bytes += size;
    list_append(&member->held, &pending->in_member);
}

static void let_go(struct pending *pending, enum pending_state state)
{
    struct stream_member *member = pending->assignment->member;
    if (list_is_linked(&pending->in_member)) {
        member->held_count--;
        member->held_bytes -= pending->size;
    }
    list_remove(&pending->in_member);
    pending->state = state;
}

static void pending_free(struct pending *pending)
{
    struct stream_member *member = pending->assignment->member;
    let_go(pending, PENDING_DONE);
    list_remove(&pending->in_assignment);
    HASH_DELETE(by_id, member->pending, pending);
    member->streams->pending_count--;
    free(pending);
}

static bool has_room(const struct stream_member *member)
{
    const struct prefetch *prefetch = &member->spec.prefetch;
    bool is_crowded = member->streams->pending_count >= HELD_MAX;
    return !member->is_paused && member->held_count < (is_crowded ? 1 : prefetch->messages) &&
           (prefetch->bytes == 0 || member->held_bytes < prefetch->bytes);
}

/* Whether it has anything left to read for. */
static bool wants_items(const struct assignment *assignment)
{
    return !assignment->is_leaving || reader_offset(assignment->reader) < assignment->fresh_from;
}

void assignments_resume(struct stream_member *member)
{
    if (!has_room(member))
        return;
    LIST_FOR_ITEMS (struct assignment, assignment, &member->assignments, node)
        if (wants_items(assignment))
            reader_resume(assignment->reader, member->spec.prefetch.messages - member->held_count);
}

static void deliver(struct assignment *assignment, struct pending *pending, const struct item *item)
{
    struct stream_member *member = assignment->member;
    struct group_offset stored = *stored_of(assignment);
    bool is_redelivered = pending != NULL || item->offset < assignment->suspect;
    pending = pending != NULL ? pending : pending_new(assignment, id_of(assignment->partition, item->offset));
    if (item->offset >= stored.mark) {
        stored.mark = MINIMUM(item->offset + MARK_AHEAD, partition_of(assignment)->next);
        consumer_group_record(member->group, assignment->partition, stored);
    }
    pending->sent_ms = item->envelope.timestamp_ms;
    hold(pending, item->envelope.size);
    list_move_to_end(&member->assignments, &assignment->node);
    member->is_paused = !member->spec.deliver(member->spec.arg, pending->id, item, is_redelivered);
}

static bool take(void *arg, const struct item *item)
{
    struct assignment *assignment = arg;
    struct pending *pending = pending_find(assignment->member, id_of(assignment->partition, item->offset));
    bool is_due =
        pending != NULL ? pending->state == PENDING_REQUEUED : item->offset >= assignment->fresh_from;
    /* Another partition may have taken the room since this one was resumed. */
    if (is_due && (!has_room(assignment->member) || (assignment->is_leaving && pending == NULL))) {
        reader_rewind(assignment->reader, item->offset);
        return false;
    }
    if (is_due)
        deliver(assignment, pending, item);
    else if (pending != NULL && pending->state == PENDING_DONE)
        pending_free(pending);
    else if (pending != NULL)
        pending->sent_ms = item->envelope.timestamp_ms;
    assignment->fresh_from = MAXIMUM(assignment->fresh_from, item->offset + 1);
    return has_room(assignment->member);
}

bool assignment_has_pending(const struct assignment *assignment)
{
    LIST_FOR_EACH (node, &assignment->pending)
        if (pending_at(node)->state != PENDING_DONE)
            return true;
    return false;
}

uint64_t member_oldest_ms(const struct stream_member *member)
{
    const struct pending *first = LIST_FIRST(struct pending, &member->held, in_member);
    return first != NULL ? first->sent_ms : 0;
}

uint64_t assignment_backlog(const struct assignment *assignment)
{
    const struct partition *partition = partition_of(assignment);
    uint64_t from = MAXIMUM(reader_offset(assignment->reader), assignment->fresh_from);
    return partition->next - MAXIMUM(from, partition->first);
}

/* Stores the offset before which all is settled, and ends a leaving assignment that has nothing out. */
static void store_progress(struct assignment *assignment)
{
    struct group_offset stored = *stored_of(assignment);
    uint64_t offset = reader_offset(assignment->reader);
    /* The reader has passed these without showing them: they are trimmed, or no longer match. */
    struct list *node = assignment->pending.next;
    while (node != &assignment->pending && pending_at(node)->state != PENDING_HELD &&
           offset_of_id(pending_at(node)->id) < offset) {
        struct pending *passed = pending_at(node);
        node = node->next;
        pending_free(passed);
    }
    offset = MAXIMUM(offset, assignment->fresh_from);
    for (; node != &assignment->pending && pending_at(node)->state == PENDING_DONE; node = node->next)
        offset += offset_of_id(pending_at(node)->id) == offset;
    if (node != &assignment->pending)
        offset = MINIMUM(offset, offset_of_id(pending_at(node)->id));
    if (!reader_is_seeking(assignment->reader) && (stored.offset == NO_OFFSET || offset > stored.offset)) {
        stored.offset = offset;
        consumer_group_record(assignment->member->group, assignment->partition, stored);
    }
    if (assignment->is_leaving && !assignment_has_pending(assignment))
        members_rebalance_later(assignment->member->group);
}

static void on_rest(void *assignment, enum rest rest)
{
    ASSERT(rest != REST_FOR_GOOD);
    store_progress(assignment);
}

void assignment_open(struct stream_member *member, uint32_t partition)
{
    static const struct reader_ops ops = {take, on_rest};
    struct consumer_group *group = member->group;
    struct group_offset *stored = &group->offsets[partition];
    bool has_offset = stored->offset != NO_OFFSET;
    struct assignment *assignment = NEW(struct assignment);
    struct reader_spec spec = {.from = {group->stream, partition, has_offset ? stored->offset : 0},
                               .from_ms = has_offset ? 0 : group->start_ms,
                               .selector = member->selector,
                               .ops = &ops,
                               .arg = assignment};
    *assignment = (struct assignment){.member = member, .partition = partition, .suspect = stored->mark};
    if (reader_open(&assignment->reader, &spec, ERROR_IGNORED) != 0) {
        free(assignment);
        return;
    }
    list_init(&assignment->pending);
    list_append(&member->assignments, &assignment->node);
    member->assignment_count++;
    stored->assignment = assignment;
}

void assignment_close(struct assignment *assignment, bool is_known)
{
    struct group_offset stored = *stored_of(assignment);
    stored.mark = is_known ? MAXIMUM(assignment->suspect, assignment->seen_to) : stored.mark;
    consumer_group_record(assignment->member->group, assignment->partition, stored);
    stored_of(assignment)->assignment = NULL;
    for (struct list *node; (node = list_pop(&assignment->pending)) != NULL;)
        pending_free(pending_at(node));
    assignment->member->assignment_count -= !assignment->is_leaving;
    reader_close(assignment->reader);
    list_remove(&assignment->node);
    free(assignment);
}

enum take_back member_take_back(struct stream_member *member, uint64_t id)
{
    uint32_t partition = (uint32_t)((id - 1) >> ID_OFFSET_BITS);
    uint64_t offset = offset_of_id(id);
    if (partition >= member->group->stream->partition_count || !member_reads(&member->spec, partition))
        return TAKE_BACK_GONE;
    const struct group_offset *stored = &member->group->offsets[partition];
    if (stored->assignment == NULL)
        assignment_open(member, partition);
    struct assignment *assignment = stored->assignment;
    if (assignment == NULL || assignment->member != member)
        return TAKE_BACK_TAKEN;
    if (offset >= stored->mark || (stored->offset != NO_OFFSET && offset < stored->offset))
        return TAKE_BACK_GONE;
    if (pending_find(member, id) == NULL)
        hold(pending_new(assignment, id), 0);
    assignment->seen_to = MAXIMUM(assignment->seen_to, offset + 1);
    return TAKE_BACK_HELD;
}

static void settle_pending(struct pending *pending, enum settlement how)
{
    struct assignment *assignment = pending->assignment;
    uint64_t offset = offset_of_id(pending->id);
    assignment->seen_to = MAXIMUM(assignment->seen_to, offset + 1);
    if (how == SETTLE_REQUEUE) {
        let_go(pending, PENDING_REQUEUED);
        assignment->fresh_from = MAXIMUM(assignment->fresh_from, reader_offset(assignment->reader));
        reader_rewind(assignment->reader, offset);
    } else if (how == SETTLE_ACKNOWLEDGE && offset >= assignment->fresh_from) {
        let_go(pending, PENDING_DONE);
    } else if (how == SETTLE_ACKNOWLEDGE) {
        pending_free(pending);
    }
}

int member_settle(struct stream_member *member, const struct settle *settle, struct error *err)
{
    int rc = 0;
    if (settle->transaction != NULL ||
        (settle->how != SETTLE_ACKNOWLEDGE && settle->how != SETTLE_REQUEUE && settle->how != SETTLE_SEEN))
        return error_set(err, ERR_INVALID,
                         "a stream's message can be neither rejected nor acknowledged in a transaction");
    for (size_t i = 0; i < settle->count; i++) {
        struct pending *pending = pending_find(member, settle->sequences[i]);
        if (pending == NULL || pending->state != PENDING_HELD) {
            rc = error_set(err, ERR_NOT_FOUND, "message %" PRIu64 " is not held by this consumer",
                           settle->sequences[i]);
            continue;
        }
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see that a freed one has left the list. */
        LIST_FOR_ITEMS (struct pending, earlier, &member->held, in_member) {
            if (!settle->cumulative || earlier == pending)
                break;
            settle_pending(earlier, settle->how);
        }
        settle_pending(pending, settle->how);
    }
    LIST_FOR_ITEMS (struct assignment, each, &member->assignments, node)
        store_progress(each);
    member->streams->base->work += settle->count + member->assignment_count / 4;
    assignments_resume(member);
    return rc;
}
