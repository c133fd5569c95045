/* The rules for acknowledgements, against a seeded model of ActiveMQ's consumer: its buffer, its list of what
 * the application has had, and the copies that it hands over again after a rollback. Connections are cut,
 * outcomes of XA branches are missed, and a rival shuffles the queue. Whatever is consumed must be what the
 * application has had, each transaction must be exact, and once the faults end the queue must run empty.
 * TANDEMQ_SEEDS sets the number of runs, and TANDEMQ_SEED the first. */
#include "broker/protocols/openwire/ack_rules.h"
#include "tests/unit/dice.h"
#include "tests/unit/unit.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MESSAGES = 150,
    STEPS = 2000,
    CALM_STEPS_MAX = 20000,
    COPIES_MAX = 4096,
    BRANCHES_MAX = 3,
};

enum place {
    UNSENT,
    WAITING,
    WITH_RIVAL,
    HELD,
    LOCKED,
    CONSUMED,
};

struct stored {
    enum place place;
    uint8_t priority;
    bool is_seen;
    bool is_acknowledged; /* by the application, outside a transaction */
    unsigned holder;      /* the socket, if it is held or locked */
};

struct copy {
    uint64_t tag;
    size_t number;
    unsigned rollbacks;
    bool is_captured; /* the client has had it in its list through a reconnect */
};

struct copies {
    struct copy at[COPIES_MAX];
    size_t count;
};

struct work {
    struct copies had;   /* by the application */
    struct copies taken; /* by the broker */
    bool is_doomed;
    bool is_stale;
};

static struct world {
    enum ack_scope scope;
    bool names_each;     /* it acknowledges every message by itself */
    bool sorts;          /* by priority */
    bool does_not_block; /* delivery goes on while copies wait for their delay */
    bool restarts;       /* likewise, because the application starts the connection again */
    bool is_version_6;
    bool is_calm;
    size_t prefetch;
    size_t priority_count;

    struct stored messages[MESSAGES];
    struct dispatched list;
    struct ack_verdict verdict;
    uint64_t last_tag;
    unsigned socket;

    struct copies buffer;
    struct copies delivered;
    struct copies delayed;
    bool is_stopped;
    bool must_roll_back;
    struct work open;
    struct work prepared[BRANCHES_MAX];
} world;

static uint64_t seed;
static size_t findings[3];

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition))

static _Noreturn void fail(const char *condition)
{
    fprintf(stderr, "with TANDEMQ_SEED=%" PRIu64 " this does not hold: %s\n", seed, condition);
    abort();
}

static bool one_in(size_t count)
{
    return dice_below(count) == 0;
}

static void insert(struct copies *copies, size_t index, struct copy copy)
{
    REQUIRE(copies->count < COPIES_MAX);
    memmove(copies->at + index + 1, copies->at + index, (copies->count++ - index) * sizeof copy);
    copies->at[index] = copy;
}

static struct copy take_out(struct copies *copies, size_t index)
{
    struct copy copy = copies->at[index];
    memmove(copies->at + index, copies->at + index + 1, (--copies->count - index) * sizeof copy);
    return copy;
}

/* The broker. */

static enum custody custody_of(void *arg, uint64_t number)
{
    (void)arg;
    enum place place = world.messages[number].place;
    return place == HELD ? CUSTODY_CONSUMER : place == LOCKED ? CUSTODY_TRANSACTION : CUSTODY_NOBODY;
}

static struct stored *next_waiting(void)
{
    struct stored *best = NULL;
    for (struct stored *each = world.messages; each < world.messages + MESSAGES; each++)
        if (each->place == WAITING && (best == NULL || each->priority > best->priority))
            best = each;
    return best;
}

static void dispatch(void)
{
    size_t window = 0;
    for (size_t i = 0; i < MESSAGES; i++)
        window += world.messages[i].place == HELD && !world.messages[i].is_seen;
    struct stored *message = window < world.prefetch ? next_waiting() : NULL;
    if (message == NULL)
        return;
    struct copy copy = {++world.last_tag, (size_t)(message - world.messages)};
    message->place = HELD;
    message->is_seen = false;
    message->holder = world.socket;
    dispatched_add(&world.list, copy.tag, copy.number, message->priority);
    insert(&world.buffer, world.buffer.count, copy);
}

static struct stored *held(uint64_t number)
{
    REQUIRE(world.messages[number].place == HELD);
    return &world.messages[number];
}

static void acknowledge(enum ack_kind kind, enum ack_scope scope, struct ack_range range)
{
    const struct ack_verdict *verdict = &world.verdict;
    enum ack_finding finding = ack_judge(&world.list, (struct ack_claim){kind, scope, range}, &world.verdict);
    findings[finding]++;
    REQUIRE(finding == ACK_EXACT || scope == SCOPE_NONE || verdict->settled.count == 0);
    for (size_t i = 0; i < verdict->seen.count; i++)
        held(verdict->seen.at[i])->is_seen = true;
    for (size_t i = 0; i < verdict->returned.count; i++)
        held(verdict->returned.at[i])->place = WAITING;
    for (size_t i = 0; i < verdict->settled.count; i++) {
        struct stored *message = held(verdict->settled.at[i]);
        /* Copies that come back amid newer messages can make a range the very image of another. */
        REQUIRE(scope != SCOPE_NONE || message->is_acknowledged ||
                (world.does_not_block && !world.names_each));
        message->place = scope == SCOPE_NONE ? CONSUMED : LOCKED;
        if (scope != SCOPE_NONE)
            insert(&world.open.taken, 0, (struct copy){.number = verdict->settled.at[i]});
    }
    world.open.is_doomed |= scope != SCOPE_NONE && finding != ACK_EXACT;
    world.open.is_stale |= scope != SCOPE_NONE && finding == ACK_STALE;
}

static void conclude(struct work *work, bool commits)
{
    REQUIRE(!commits || work->had.count == work->taken.count);
    for (size_t i = 0; commits && i < work->had.count; i++) {
        bool is_taken = false;
        for (size_t k = 0; k < work->taken.count; k++)
            is_taken |= work->taken.at[k].number == work->had.at[i].number;
        REQUIRE(is_taken && world.messages[work->had.at[i].number].place == LOCKED);
        world.messages[work->had.at[i].number].place = CONSUMED;
    }
    for (size_t i = 0; !commits && i < work->taken.count; i++) {
        struct stored *message = &world.messages[work->taken.at[i].number];
        message->place = message->holder == world.socket ? HELD : WAITING;
        message->is_seen = true;
    }
    work->had.count = work->taken.count = 0;
    work->is_doomed = work->is_stale = false;
}

/* The client. */

static struct ack_range range_of(const struct copies *copies)
{
    return (struct ack_range){copies->at[0].tag, copies->at[copies->count - 1].tag, copies->count};
}

/* Copies that wait for their delay are the only ones that it neither drops nor marks for that. */
static void reconnect(void)
{
    world.socket++;
    for (size_t i = 0; i < world.open.taken.count; i++)
        world.messages[world.open.taken.at[i].number].place = WAITING;
    world.open.taken.count = 0;
    for (size_t i = 0; i < MESSAGES; i++)
        world.messages[i].place = world.messages[i].place == HELD ? WAITING : world.messages[i].place;
    dispatched_release(&world.list);
    world.list = (struct dispatched){custody_of, NULL, .may_have_copies = true,
                                     .sorts_in_transactions = world.list.sorts_in_transactions};

    world.must_roll_back |= world.delivered.count > 0 || (world.is_version_6 && world.buffer.count > 0);
    world.buffer.count = 0;
    if (world.sorts && !world.names_each)
        world.delayed.count = 0;
    for (size_t i = 0; i < world.delivered.count; i++)
        world.delivered.at[i].is_captured = true;
    world.delivered.count = world.scope == SCOPE_NONE ? 0 : world.delivered.count;
}

static void end_delay(void)
{
    size_t place = world.does_not_block ? world.buffer.count : 0;
    while (world.delayed.count > 0)
        insert(&world.buffer, place, take_out(&world.delayed, world.delayed.count - 1));
    world.is_stopped = false;
}

static void see_rollback(void)
{
    struct copies *delivered = &world.delivered;
    for (size_t i = delivered->count; i > 0; i--)
        if (delivered->at[i - 1].is_captured)
            take_out(delivered, i - 1);
    world.must_roll_back = false;
    if (delivered->count == 0)
        return;
    if (world.is_version_6 || delivered->at[delivered->count - 1].rollbacks > 0)
        acknowledge(ACK_REDELIVERED, SCOPE_NONE, range_of(delivered));
    if (!world.does_not_block)
        end_delay();
    while (delivered->count > 0) {
        delivered->at[0].rollbacks++;
        insert(&world.delayed, world.delayed.count, take_out(delivered, 0));
    }
    world.is_stopped = !world.does_not_block;
}

static void receive(void)
{
    size_t next = 0;
    if (world.is_stopped || world.buffer.count == 0)
        return;
    for (size_t i = 1; world.sorts && i < world.buffer.count; i++)
        if (world.messages[world.buffer.at[i].number].priority >
            world.messages[world.buffer.at[next].number].priority)
            next = i;
    struct copy copy = take_out(&world.buffer, next);
    insert(&world.delivered, world.delivered.count, copy);
    if (world.scope != SCOPE_NONE)
        insert(&world.open.had, 0, copy);
    if (world.scope != SCOPE_NONE && world.names_each)
        acknowledge(ACK_INDIVIDUAL, world.scope, (struct ack_range){0, copy.tag, 1});
    else if (one_in(3))
        acknowledge(ACK_DELIVERED, SCOPE_NONE, (struct ack_range){copy.tag, copy.tag, 1});
}

static void acknowledge_plainly(void)
{
    struct copies *delivered = &world.delivered;
    size_t only = dice_below(delivered->count);
    struct ack_range range =
        world.names_each ? (struct ack_range){0, delivered->at[only].tag, 1} : range_of(delivered);
    for (size_t i = delivered->count; i > 0; i--)
        if (!world.names_each || i - 1 == only)
            world.messages[take_out(delivered, i - 1).number].is_acknowledged = true;
    /* An acknowledgement that meets a broken socket is sent again on the next. */
    if (!world.is_calm && one_in(20))
        reconnect();
    acknowledge(world.names_each ? ACK_INDIVIDUAL : ACK_STANDARD, SCOPE_NONE, range);
}

/* The client misses the outcome of a branch that another process ends, or that ends after its next has begun.
 */
static void end_transaction(void)
{
    struct work *later = &world.prepared[dice_below(BRANCHES_MAX)];
    bool is_missed = world.scope == SCOPE_BRANCH && !world.is_calm && one_in(4);
    if (!world.names_each && !world.must_roll_back)
        acknowledge(ACK_STANDARD, world.scope, range_of(&world.delivered));
    bool commits = !world.must_roll_back && !world.open.is_doomed && (world.is_calm || !one_in(4));
    if (world.open.is_stale)
        reconnect();
    if (commits && is_missed && later->had.count == 0) {
        *later = world.open;
        world.open.had.count = world.open.taken.count = 0;
        return;
    }
    conclude(&world.open, commits);
    if (commits && !is_missed)
        world.delivered.count = 0;
    else if (!is_missed)
        see_rollback();
}

static void end_batch(void)
{
    if (world.scope != SCOPE_NONE && world.open.had.count > 0)
        end_transaction();
    else if (world.scope == SCOPE_NONE && world.delivered.count > 0)
        (world.is_calm || !one_in(4) ? acknowledge_plainly : see_rollback)();
}

static void disturb(void)
{
    struct stored *message = &world.messages[dice_below(MESSAGES)];
    struct stored *head = next_waiting();
    if (message->place == UNSENT || message->place == WITH_RIVAL)
        message->place = WAITING;
    if (head != NULL && one_in(30))
        head->place = WITH_RIVAL;
    if (one_in(25))
        reconnect();
    if (one_in(10))
        conclude(&world.prepared[dice_below(BRANCHES_MAX)], one_in(2));
    if (world.restarts && one_in(40))
        world.is_stopped = false;
}

static void step(void)
{
    if (!world.is_calm)
        disturb();
    for (size_t i = dice_below(3); i > 0; i--)
        dispatch();
    if (one_in(2))
        receive();
    if (one_in(6))
        end_batch();
    if (one_in(5))
        end_delay();
}

static size_t count_left(void)
{
    size_t count = 0;
    for (size_t i = 0; i < MESSAGES; i++)
        count += world.messages[i].place != CONSUMED;
    return count;
}

/* In a transaction the client names each message by itself if it sorts or does not block, but older ones sort
 * and name ranges. Two kinds of range can be the very image of others, and are left out: a sorted one with
 * three priorities or a stale copy, and one with several priorities that follows a rollback of which version
 * 5 says nothing. */
static void choose_client(void)
{
    memset(&world, 0, sizeof world);
    world.list.custody_of = custody_of;
    world.scope = (enum ack_scope)dice_below(3);
    world.names_each = one_in(3);
    world.sorts = one_in(4) && (world.names_each || world.scope != SCOPE_BRANCH);
    world.does_not_block = one_in(3) && (world.names_each || (world.scope == SCOPE_NONE && !world.sorts));
    world.is_version_6 = one_in(2);
    world.prefetch = 1 + dice_below(12);
    world.priority_count = 1 + dice_below(world.sorts && !world.names_each ? 2 : 4);
    world.restarts = one_in(2) && (world.names_each || !world.sorts);
    world.list.sorts_in_transactions = world.sorts;
    if (world.scope == SCOPE_NONE && !world.names_each && !world.is_version_6 &&
        (world.restarts || world.does_not_block))
        world.priority_count = 1;
    for (size_t i = 0; i < MESSAGES; i++)
        world.messages[i].priority = (uint8_t)(3 + dice_below(world.priority_count));
}

static void run(void)
{
    dice_state = seed;
    choose_client();
    for (size_t i = 0; i < STEPS; i++)
        step();
    world.is_calm = true;
    for (size_t i = 0; i < BRANCHES_MAX; i++)
        conclude(&world.prepared[i], one_in(2));
    for (size_t i = 0; i < MESSAGES; i++)
        if (world.messages[i].place == UNSENT || world.messages[i].place == WITH_RIVAL)
            world.messages[i].place = WAITING;
    reconnect();
    for (size_t i = 0; i < CALM_STEPS_MAX && count_left() > 0; i++)
        step();
    REQUIRE(count_left() == 0);
    dispatched_release(&world.list);
    ack_verdict_release(&world.verdict);
}

static void what_is_consumed_is_what_the_application_has_had(void)
{
    uint64_t first = dice_setting("TANDEMQ_SEED", 1);
    uint64_t count = dice_setting("TANDEMQ_SEEDS", 1000);
    for (seed = first; seed < first + count; seed++)
        run();
    CU_ASSERT(count < 100 || (findings[ACK_STALE] > count && findings[ACK_UNPROVEN] > count / 10));
}

static enum ack_finding take_in_branch(uint64_t first, uint64_t last)
{
    struct ack_claim claim = {ACK_STANDARD, SCOPE_BRANCH, {first, last, (size_t)(last - first + 1)}};
    return ack_judge(&world.list, claim, &world.verdict);
}

/* Every branch here is rolled back at once, so the consumer always holds both messages. */
static void a_rollback_that_the_client_has_seen_proves_nothing_of_a_later_one(void)
{
    memset(&world, 0, sizeof world);
    world.list.custody_of = custody_of;
    for (uint64_t tag = 1; tag <= 2; tag++) {
        world.messages[tag].place = HELD;
        dispatched_add(&world.list, tag, tag, 4);
    }
    CU_ASSERT(take_in_branch(1, 2) == ACK_EXACT);
    CU_ASSERT(take_in_branch(1, 1) == ACK_EXACT);
    CU_ASSERT(take_in_branch(1, 2) == ACK_UNPROVEN);
    CU_ASSERT(take_in_branch(1, 2) == ACK_EXACT);
    dispatched_release(&world.list);
    ack_verdict_release(&world.verdict);
}

TESTS(TEST(what_is_consumed_is_what_the_application_has_had),
      TEST(a_rollback_that_the_client_has_seen_proves_nothing_of_a_later_one));
