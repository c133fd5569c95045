#include "broker/protocols/openwire/ack_rules.h"

#include "common/memory.h"

/* Where a held row stands to a range. A client that sorts by priority has, when it hands over the range's
 * last, handed over all that came earlier and is as urgent. One that does not sort has too. */
enum standing {
    OUTSIDE,
    TAKEN,
    OVERTAKEN,  /* earlier and less urgent */
    OVERTAKING, /* later and more urgent */
    STANDINGS,
};

/* One claim under way. Indexes are the list's count where a row is not held. */
struct trial {
    struct dispatched *list;
    struct ack_claim claim;
    struct ack_verdict *verdict;
    size_t first;
    size_t last;
};

static void add(struct sequences *sequences, uint64_t sequence)
{
    GROW(sequences->at, sequences->capacity, sequences->count + 1);
    sequences->at[sequences->count++] = sequence;
}

void ack_verdict_release(struct ack_verdict *verdict)
{
    free(verdict->seen.at);
    free(verdict->settled.at);
    free(verdict->returned.at);
}

static void see(const struct trial *trial, size_t index)
{
    struct dispatch *row = &trial->list->rows[index];
    if (!row->is_seen && dispatched_holds(trial->list, index))
        add(&trial->verdict->seen, row->sequence);
    row->is_seen = true;
}

/* Only its last end matters: the first may be from an earlier socket, and the window must still open. */
static void see_up_to_last(const struct trial *trial)
{
    struct dispatched *list = trial->list;
    size_t i = dispatched_seek(list, list->seen_up_to + 1);
    for (; i < list->count && list->rows[i].tag <= trial->claim.range.last; i++) {
        see(trial, i);
        list->seen_up_to = list->rows[i].tag;
    }
}

static void settle(const struct trial *trial, size_t index)
{
    static const enum dispatch_state states[] = {[SCOPE_NONE] = DISPATCH_OVER,
                                                 [SCOPE_TRANSACTION] = DISPATCH_IN_TRANSACTION,
                                                 [SCOPE_BRANCH] = DISPATCH_IN_BRANCH};
    struct dispatch *row = &trial->list->rows[index];
    add(&trial->verdict->settled, row->sequence);
    row->state = (uint8_t)states[trial->claim.scope];
    row->claim = trial->list->claims;
    row->is_seen = true;
}

static void give_back(const struct trial *trial, size_t index)
{
    add(&trial->verdict->returned, trial->list->rows[index].sequence);
    trial->list->rows[index].state = DISPATCH_OVER;
    trial->list->may_have_copies = true;
}

/* The client has seen a rollback after that claim, and hands these over again. */
static void prove(struct dispatched *list, uint64_t from, uint64_t to, uint32_t claim)
{
    list->branch_range = (struct ack_range){0};
    for (size_t i = dispatched_seek(list, from); i < list->count && list->rows[i].tag <= to; i++)
        if (dispatched_holds(list, i) && (int32_t)(list->rows[i].claim - claim) <= 0)
            list->rows[i].state = DISPATCH_OPEN;
}

static enum standing standing_of(const struct trial *trial, size_t index)
{
    const struct dispatch *rows = trial->list->rows;
    if (!dispatched_holds(trial->list, index))
        return OUTSIDE;
    if (index == trial->first || (index <= trial->last && rows[index].priority >= rows[trial->last].priority))
        return TAKEN;
    if (index < trial->last)
        return OVERTAKEN;
    return rows[index].priority > rows[trial->last].priority ? OVERTAKING : OUTSIDE;
}

/* With one priority, nothing after the range's ends can stand in it. */
static size_t end_of_candidates(const struct trial *trial)
{
    const struct dispatched *list = trial->list;
    return __builtin_popcount(list->priorities) > 1 ? list->count : trial->last + 1;
}

struct tally {
    size_t counts[STANDINGS];
    unsigned overtaken_priorities;
};

static struct tally tally_standings(const struct trial *trial)
{
    struct tally tally = {{0}, 0};
    for (size_t i = trial->list->start; i < end_of_candidates(trial); i++) {
        enum standing standing = standing_of(trial, i);
        tally.counts[standing]++;
        tally.overtaken_priorities |= standing == OVERTAKEN ? 1U << trial->list->rows[i].priority : 0;
    }
    return tally;
}

static size_t count_held(struct dispatched *list, size_t from, size_t last)
{
    size_t count = 0;
    for (size_t i = from; i <= last; i++)
        count += dispatched_holds(list, i);
    return count;
}

/* Until it sees a branch end, the client begins each later range with what that branch has taken. Returns how
 * many of the range those are, or 0 if it is no such range. */
static size_t count_carried(const struct trial *trial)
{
    struct dispatched *list = trial->list;
    struct ack_range earlier = list->branch_range;
    if (trial->claim.scope != SCOPE_BRANCH || trial->claim.range.first != earlier.first)
        return 0;
    for (size_t i = list->start; i < list->count && list->rows[i].tag <= earlier.last; i++)
        if (dispatched_holds(list, i))
            return 0;
    return earlier.count;
}

/* Whether the client may have messages that it hands over again after others that came later. */
static bool may_be_out_of_turn(struct dispatched *list)
{
    size_t oldest = list->start;
    while (oldest < list->count && !dispatched_holds(list, oldest))
        oldest++;
    return oldest < list->count && list->rows[oldest].tag <= list->rolled_back_up_to;
}

/* Whether priorities are the only thing that can have upset the order. A stale copy could be counted in place
 * of any message. */
static bool may_be_sorted(const struct trial *trial)
{
    struct dispatched *list = trial->list;
    if (__builtin_popcount(list->priorities) == 1 || list->may_have_copies || trial->first == list->count ||
        (trial->claim.scope != SCOPE_NONE && !list->sorts_in_transactions) || may_be_out_of_turn(list))
        return false;
    for (size_t i = list->start; i < trial->first; i++)
        if (dispatched_holds(list, i) && list->rows[i].priority >= list->rows[trial->first].priority)
            return false;
    return true;
}

/* Whether it is all that is held from `*from` to its last. */
static bool fits_in_order(const struct trial *trial, size_t *from)
{
    struct dispatched *list = trial->list;
    struct ack_range range = trial->claim.range;
    size_t carried = count_carried(trial);
    *from = range.first == 0 || carried > 0 ? list->start : trial->first;
    if (*from > trial->last || carried + count_held(list, *from, trial->last) != range.count)
        return false;
    if (range.count <= 2)
        return true;
    /* A client that has passed a message over may have taken it, in place of one between the ends. */
    bool has_passed_over = *from > list->start && count_held(list, list->start, *from - 1) > 0;
    if (!has_passed_over && !list->reorders)
        return true;
    if (has_passed_over && !may_be_sorted(trial))
        return false;
    size_t less_urgent = 0;
    for (size_t i = *from + 1; i < trial->last; i++)
        less_urgent += standing_of(trial, i) == OVERTAKEN;
    struct tally tally = tally_standings(trial);
    return less_urgent == 0 || tally.counts[OVERTAKEN] + tally.counts[OVERTAKING] == less_urgent;
}

/* The count tells which of the rows in doubt were taken, if there is only one way to make it up. */
static bool fits_by_priority(const struct trial *trial, struct tally tally)
{
    size_t doubtful = tally.counts[OVERTAKEN] + tally.counts[OVERTAKING];
    size_t count = trial->claim.range.count;
    if (trial->first == trial->last || count < tally.counts[TAKEN] || !may_be_sorted(trial))
        return false;
    size_t further = count - tally.counts[TAKEN];
    bool is_one_line = tally.counts[OVERTAKEN] == 0 ||
                       (tally.counts[OVERTAKING] == 0 && __builtin_popcount(tally.overtaken_priorities) == 1);
    return further == 0 || further == doubtful || (further < doubtful && is_one_line);
}

static void settle_by_priority(const struct trial *trial, size_t further)
{
    trial->list->reorders = true;
    for (size_t i = trial->list->start; i < end_of_candidates(trial); i++) {
        enum standing standing = standing_of(trial, i);
        bool is_further = (standing == OVERTAKEN || standing == OVERTAKING) && further > 0;
        further -= is_further;
        if (standing == TAKEN || is_further)
            settle(trial, i);
    }
}

/* Outside a transaction, the client has let go of the range whatever we make of it. Its ends are certain, but
 * a rejection may be due to stale copies. What may still lie in its buffer stays held. */
static void settle_what_is_certain(const struct trial *trial, struct tally tally)
{
    struct dispatched *list = trial->list;
    bool may_settle = trial->claim.kind != ACK_POISON;
    bool is_sorted = may_be_sorted(trial) && tally.counts[TAKEN] <= trial->claim.range.count;
    bool is_out_of_turn = may_be_out_of_turn(list);
    for (size_t i = list->start;
         i < end_of_candidates(trial) || (i <= trial->first && trial->first < list->count); i++) {
        enum standing standing = standing_of(trial, i);
        bool is_earlier = standing == TAKEN || standing == OVERTAKEN;
        bool is_certain = i == trial->first || i == trial->last || (standing == TAKEN && is_sorted) ||
                          (is_earlier && list->is_transient);
        if (is_certain && may_settle)
            settle(trial, i);
        else if (standing == TAKEN || (is_earlier && is_out_of_turn))
            give_back(trial, i);
        else if (standing != OUTSIDE)
            see(trial, i);
    }
}

/* A client that does not sort has dropped them, and they would spoil every later range. */
static void give_back_passed_over(const struct trial *trial)
{
    struct dispatched *list = trial->list;
    for (size_t i = list->start; trial->first < trial->last && i < trial->first; i++)
        if (dispatched_holds(list, i) &&
            (!list->sorts_in_transactions || list->rows[i].priority >= list->rows[trial->first].priority))
            give_back(trial, i);
}

/* A range's last message has been handed over in this transaction. If that one was rolled back, the client
 * has seen the rollback, though maybe not that of a later branch. A range that is refused is rolled back too,
 * and so needs the same proof. */
static bool is_proven(const struct trial *trial)
{
    struct dispatched *list = trial->list;
    bool has_unproven = false;
    if (list->rows[trial->last].state == DISPATCH_UNPROVEN)
        prove(list, 0, UINT64_MAX, list->rows[trial->last].claim);
    if (trial->first == trial->last)
        return true;
    for (size_t i = list->start; i <= trial->last; i++)
        has_unproven |= dispatched_holds(list, i) && list->rows[i].state == DISPATCH_UNPROVEN &&
                        list->rows[i].tag >= trial->claim.range.first;
    for (size_t i = list->start; has_unproven && i <= trial->last; i++) {
        if (!dispatched_holds(list, i))
            continue;
        list->rows[i].state = DISPATCH_UNPROVEN;
        list->rows[i].claim = list->claims;
    }
    return !has_unproven;
}

static enum ack_finding judge_range(const struct trial *trial)
{
    struct dispatched *list = trial->list;
    size_t from;
    if (trial->claim.scope == SCOPE_BRANCH && !is_proven(trial))
        return ACK_UNPROVEN;
    if (fits_in_order(trial, &from)) {
        for (size_t i = from; i <= trial->last; i++)
            if (dispatched_holds(list, i))
                settle(trial, i);
        return ACK_EXACT;
    }
    struct tally tally = tally_standings(trial);
    if (fits_by_priority(trial, tally)) {
        settle_by_priority(trial, trial->claim.range.count - tally.counts[TAKEN]);
        return ACK_EXACT;
    }
    if (trial->claim.scope == SCOPE_NONE)
        settle_what_is_certain(trial, tally);
    else
        give_back_passed_over(trial);
    return ACK_STALE;
}

static enum ack_finding judge_settlement(const struct trial *trial)
{
    struct dispatched *list = trial->list;
    enum ack_kind kind = trial->claim.kind;
    if (trial->last == list->count) {
        if (trial->claim.scope == SCOPE_NONE && trial->first < list->count)
            (kind == ACK_POISON ? give_back : settle)(trial, trial->first);
        return ACK_STALE;
    }
    if (kind == ACK_INDIVIDUAL || kind == ACK_EXPIRED) {
        settle(trial, trial->last);
        return ACK_EXACT;
    }
    enum ack_finding finding = judge_range(trial);
    /* A client that names ranges in a transaction would have handed a stale copy over before this one. */
    if (finding == ACK_EXACT && trial->claim.scope != SCOPE_NONE &&
        list->rows[trial->last].priority == __builtin_ctz(list->priorities))
        list->may_have_copies = false;
    return finding;
}

enum ack_finding ack_judge(struct dispatched *list, struct ack_claim claim, struct ack_verdict *verdict)
{
    struct ack_range *range = &claim.range;
    if (range->count <= 1 && (range->first == 0 || range->first == range->last))
        *range = (struct ack_range){range->last, range->last, 1};
    struct trial trial = {list, claim, verdict, dispatched_find(list, range->first),
                          dispatched_find(list, range->last)};
    list->claims++;
    verdict->seen.count = verdict->settled.count = verdict->returned.count = 0;
    if (claim.kind == ACK_REDELIVERED) {
        prove(list, MINIMUM(range->first, range->last), MAXIMUM(range->first, range->last), list->claims);
        list->rolled_back_up_to = MAXIMUM(list->rolled_back_up_to, MAXIMUM(range->first, range->last));
    }
    if (claim.kind == ACK_DELIVERED || claim.kind == ACK_REDELIVERED || claim.kind == ACK_INDIVIDUAL)
        see_up_to_last(&trial);
    if (claim.kind == ACK_DELIVERED || claim.kind == ACK_REDELIVERED)
        return ACK_EXACT;
    /* Once a row is settled nothing may ask for its custody, which changes only with the verdict. */
    enum ack_finding finding = judge_settlement(&trial);
    if (claim.scope == SCOPE_BRANCH && claim.kind == ACK_STANDARD)
        list->branch_range = finding == ACK_EXACT ? *range : (struct ack_range){0};
    if (claim.scope != SCOPE_NONE && finding != ACK_EXACT)
        see_up_to_last(&trial);
    return finding;
}
