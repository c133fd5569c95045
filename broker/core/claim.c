#include "broker/core/claim.h"

#include <inttypes.h>

enum {
    ID_OFFSET_BITS = 52,
    MARK_AHEAD = 1024, /* offsets, so that few deliveries need a record */
};

enum loan_state {
    LOAN_HELD,
    LOAN_REQUEUED,
    LOAN_DONE, /* taken back and acknowledged before the reader has come to it */
};

struct loan {
    UT_hash_handle by_id;
    struct list in_claim;
    struct list in_member; /* while it is held */
    struct claim *claim;
    uint64_t id;
    uint64_t sent_ms;
    uint32_t size;
    enum loan_state state;
};

static uint64_t id_of(uint32_t partition, uint64_t offset)
{
    return ((uint64_t)partition << ID_OFFSET_BITS) + offset + 1;
}

uint32_t partition_of_id(uint64_t id)
{
    return (uint32_t)((id - 1) >> ID_OFFSET_BITS);
}

static uint64_t offset_of_id(uint64_t id)
{
    return (id - 1) % (1ULL << ID_OFFSET_BITS);
}

static struct standing *standing_of(const struct claim *claim)
{
    return &claim->member->group->standings[claim->partition];
}

static const struct partition *partition_of(const struct claim *claim)
{
    return claim->member->group->stream->partitions[claim->partition];
}

static struct loan *loan_at(struct list *node)
{
    return CONTAINER_OF(node, struct loan, in_claim);
}

static struct loan *loan_find(const struct member *member, uint64_t id)
{
    struct loan *loan;
    TABLE_FIND_ID(by_id, member->loans, id, loan);
    return loan;
}

static struct loan *loan_new(struct claim *claim, uint64_t id)
{
    struct loan *loan = NEW(struct loan);
    struct list *place = &claim->loans;
    loan->claim = claim;
    loan->id = id;
    while (place->prev != &claim->loans && loan_at(place->prev)->id > id)
        place = place->prev;
    list_insert_before(place, &loan->in_claim);
    TABLE_ADD_ID(by_id, claim->member->loans, loan->id, loan);
    claim->member->group->stream->core->streams.loan_count++;
    return loan;
}

static void hold(struct loan *loan, uint32_t size)
{
    struct member *member = loan->claim->member;
    loan->state = LOAN_HELD;
    loan->size = size;
    member->held_count++;
    member->held_bytes += size;
    list_append(&member->held, &loan->in_member);
}

static void let_go(struct loan *loan, enum loan_state state)
{
    struct member *member = loan->claim->member;
    if (list_is_linked(&loan->in_member)) {
        member->held_count--;
        member->held_bytes -= loan->size;
    }
    list_remove(&loan->in_member);
    loan->state = state;
}

static void loan_free(struct loan *loan)
{
    struct member *member = loan->claim->member;
    let_go(loan, LOAN_DONE);
    list_remove(&loan->in_claim);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it imagines that the table lacks the loan. */
    HASH_DELETE(by_id, member->loans, loan);
    member->group->stream->core->streams.loan_count--;
    free(loan);
}

static bool has_room(const struct member *member)
{
    const struct prefetch *prefetch = &member->spec.prefetch;
    bool is_crowded = member->group->stream->core->streams.loan_count >= HELD_MAX;
    return !member->is_paused && member->held_count < (is_crowded ? 1 : prefetch->messages) &&
           (prefetch->bytes == 0 || member->held_bytes < prefetch->bytes);
}

/* Whether it has anything left to read for. */
static bool wants_items(const struct claim *claim)
{
    return !claim->is_leaving || reader_offset(claim->reader) < claim->fresh_from;
}

void claims_resume(struct member *member)
{
    if (!has_room(member))
        return;
    LIST_FOR_EACH (node, &member->claims) {
        struct claim *claim = CONTAINER_OF(node, struct claim, node);
        if (wants_items(claim))
            reader_resume(claim->reader, member->spec.prefetch.messages - member->held_count);
    }
}

static void lend(struct claim *claim, struct loan *loan, const struct item *item)
{
    struct member *member = claim->member;
    struct standing standing = *standing_of(claim);
    bool is_redelivered = loan != NULL || item->offset < claim->suspect;
    loan = loan != NULL ? loan : loan_new(claim, id_of(claim->partition, item->offset));
    if (item->offset >= standing.mark) {
        standing.mark = MINIMUM(item->offset + MARK_AHEAD, partition_of(claim)->next);
        consumer_group_record(member->group, claim->partition, standing);
    }
    loan->sent_ms = item->envelope.timestamp_ms;
    hold(loan, item->envelope.size);
    list_move_to_end(&member->claims, &claim->node);
    member->is_paused = !member->spec.deliver(member->spec.arg, loan->id, item, is_redelivered);
}

static bool take(void *arg, const struct item *item)
{
    struct claim *claim = arg;
    struct loan *loan = loan_find(claim->member, id_of(claim->partition, item->offset));
    bool is_due = loan != NULL ? loan->state == LOAN_REQUEUED : item->offset >= claim->fresh_from;
    /* Another partition may have taken the room since this one was resumed. */
    if (is_due && (!has_room(claim->member) || (claim->is_leaving && loan == NULL))) {
        reader_rewind(claim->reader, item->offset);
        return false;
    }
    if (is_due)
        lend(claim, loan, item);
    else if (loan != NULL && loan->state == LOAN_DONE)
        loan_free(loan);
    else if (loan != NULL)
        loan->sent_ms = item->envelope.timestamp_ms;
    claim->fresh_from = MAXIMUM(claim->fresh_from, item->offset + 1);
    return has_room(claim->member);
}

bool claim_has_loans(const struct claim *claim)
{
    LIST_FOR_EACH (node, &claim->loans)
        if (loan_at(node)->state != LOAN_DONE)
            return true;
    return false;
}

uint64_t member_oldest_ms(const struct member *member)
{
    return list_is_empty(&member->held) ? 0
                                        : CONTAINER_OF(member->held.next, struct loan, in_member)->sent_ms;
}

uint64_t claim_backlog(const struct claim *claim)
{
    const struct partition *partition = partition_of(claim);
    uint64_t from = MAXIMUM(reader_offset(claim->reader), claim->fresh_from);
    return partition->next - MAXIMUM(from, partition->first);
}

/* Stores the offset before which all is settled, and ends a claim that is leaving and has nothing out. */
static void store_progress(struct claim *claim)
{
    struct standing standing = *standing_of(claim);
    uint64_t offset = reader_offset(claim->reader);
    /* The reader has passed these without showing them: they are trimmed, or no longer match. */
    struct list *node = claim->loans.next;
    while (node != &claim->loans && loan_at(node)->state != LOAN_HELD &&
           offset_of_id(loan_at(node)->id) < offset) {
        struct loan *passed = loan_at(node);
        node = node->next;
        loan_free(passed);
    }
    offset = MAXIMUM(offset, claim->fresh_from);
    for (; node != &claim->loans && loan_at(node)->state == LOAN_DONE; node = node->next)
        offset += offset_of_id(loan_at(node)->id) == offset;
    if (node != &claim->loans)
        offset = MINIMUM(offset, offset_of_id(loan_at(node)->id));
    if (!reader_is_seeking(claim->reader) && (standing.offset == NO_OFFSET || offset > standing.offset)) {
        standing.offset = offset;
        consumer_group_record(claim->member->group, claim->partition, standing);
    }
    if (claim->is_leaving && !claim_has_loans(claim))
        members_rebalance_later(claim->member->group);
}

static void on_rest(void *claim, enum rest rest)
{
    ASSERT(rest != REST_FOR_GOOD);
    store_progress(claim);
}

void claim_open(struct member *member, uint32_t partition)
{
    static const struct reader_ops ops = {take, on_rest};
    struct consumer_group *group = member->group;
    struct standing *standing = &group->standings[partition];
    bool has_offset = standing->offset != NO_OFFSET;
    struct claim *claim = NEW(struct claim);
    struct reader_spec spec = {.from = {group->stream, partition, has_offset ? standing->offset : 0},
                               .from_ms = has_offset ? 0 : group->start_ms,
                               .selector = member->selector,
                               .ops = &ops,
                               .arg = claim};
    struct error ignored;
    *claim = (struct claim){.member = member, .partition = partition, .suspect = standing->mark};
    if (reader_open(&claim->reader, &spec, &ignored) != 0) {
        free(claim);
        return;
    }
    list_init(&claim->loans);
    list_append(&member->claims, &claim->node);
    member->claim_count++;
    standing->claim = claim;
}

void claim_close(struct claim *claim, bool is_known)
{
    struct standing standing = *standing_of(claim);
    standing.mark = is_known ? MAXIMUM(claim->suspect, claim->seen_to) : standing.mark;
    consumer_group_record(claim->member->group, claim->partition, standing);
    standing_of(claim)->claim = NULL;
    for (struct list *node; (node = list_pop(&claim->loans)) != NULL;)
        loan_free(loan_at(node));
    claim->member->claim_count -= !claim->is_leaving;
    reader_close(claim->reader);
    list_remove(&claim->node);
    free(claim);
}

enum reclaim claim_take_back(struct claim *claim, uint64_t id)
{
    const struct standing *standing = standing_of(claim);
    uint64_t offset = offset_of_id(id);
    if (offset >= standing->mark || (standing->offset != NO_OFFSET && offset < standing->offset))
        return RECLAIM_GONE;
    if (loan_find(claim->member, id) == NULL)
        hold(loan_new(claim, id), 0);
    claim->seen_to = MAXIMUM(claim->seen_to, offset + 1);
    return RECLAIM_HELD;
}

static void settle_loan(struct loan *loan, enum settlement how)
{
    struct claim *claim = loan->claim;
    uint64_t offset = offset_of_id(loan->id);
    claim->seen_to = MAXIMUM(claim->seen_to, offset + 1);
    if (how == SETTLE_REQUEUE) {
        let_go(loan, LOAN_REQUEUED);
        claim->fresh_from = MAXIMUM(claim->fresh_from, reader_offset(claim->reader));
        reader_rewind(claim->reader, offset);
    } else if (how == SETTLE_ACKNOWLEDGE && offset >= claim->fresh_from) {
        let_go(loan, LOAN_DONE);
    } else if (how == SETTLE_ACKNOWLEDGE) {
        loan_free(loan);
    }
}

int member_settle(struct member *member, const struct settle *settle, struct error *err)
{
    int rc = 0;
    if (settle->transaction != NULL ||
        (settle->how != SETTLE_ACKNOWLEDGE && settle->how != SETTLE_REQUEUE && settle->how != SETTLE_SEEN))
        return error_set(err, ERR_INVALID,
                         "a stream's message can be neither rejected nor acknowledged in a transaction");
    for (size_t i = 0; i < settle->count; i++) {
        struct loan *loan = loan_find(member, settle->sequences[i]);
        if (loan == NULL || loan->state != LOAN_HELD) {
            rc = error_set(err, ERR_NOT_FOUND, "message %" PRIu64 " is not held by this consumer",
                           settle->sequences[i]);
            continue;
        }
        for (struct list *node = member->held.next, *next; settle->cumulative && node != &loan->in_member;
             node = next) {
            next = node->next;
            settle_loan(CONTAINER_OF(node, struct loan, in_member), settle->how);
        }
        settle_loan(loan, settle->how);
    }
    LIST_FOR_EACH (node, &member->claims)
        store_progress(CONTAINER_OF(node, struct claim, node));
    core_charge(member->group->stream->core, settle->count + member->claim_count / 4);
    claims_resume(member);
    return rc;
}
