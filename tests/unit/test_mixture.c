/* All of the core's features at once, in a seeded order, with a tiny cache, slow pages and takeovers.
 * Each copy of each message must be acknowledged exactly once, where it was sent or as a dead letter.
 * TANDEMQ_SEEDS sets the number of runs, and TANDEMQ_SEED the first. */
#include "broker/core/dispatch/dispatch.h"
#include "broker/core/routing/routing.h"
#include "broker/core/transaction/transaction.h"
#include "broker/model/conventions.h"
#include "tests/unit/dice.h"
#include "tests/unit/inbox.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    STEPS = 1500,
    MESSAGES_MAX = 4 * STEPS,
    WORKERS = 8,
    WORKS = 3,
    WORK_MAX = 12,
};

/* The first five must have every copy. */
enum spot {
    PICKED,
    GROUPED,
    VIRTUAL,
    DURABLE_ALL,
    DURABLE_A,
    DEAD,
    FLEETING,
    PLACES
};

static const struct consumer_spec places[PLACES] = {
    [PICKED] = {{KIND_QUEUE, "", "q.picked"}},
    [GROUPED] = {{KIND_QUEUE, "", "*.grouped"}},
    [VIRTUAL] = {{KIND_QUEUE, "", "Consumer.A.VirtualTopic.t"}},
    [DURABLE_ALL] = {{KIND_TOPIC, "", "VirtualTopic.*"}, .subscriber = {.name = "all", .is_durable = true}},
    [DURABLE_A] = {{KIND_TOPIC, "", "VirtualTopic.t"}, "letter = 'a'", {.name = "a", .is_durable = true}},
    [DEAD] = {{KIND_QUEUE, "", DEAD_LETTER_QUEUE_DEFAULT}},
    [FLEETING] = {{KIND_TOPIC, "", ">"}},
};

struct fact {
    unsigned places; /* one bit for each that gets it */
    unsigned acknowledged;
    unsigned delivered;
    unsigned taken; /* held or locked now */
    int copies_left;
    char letter;
    bool is_sent;
    bool may_die;
    uint64_t group;
    uint64_t due_ms;
};

struct copy {
    uint32_t number;
    enum spot place;
    uint64_t sequence;
    struct worker *worker;
};

struct worker {
    struct consumer *consumer;
    enum spot place;
    char letter; /* that it selects, or 0 */
    bool is_browser;
    bool has_shown[MESSAGES_MAX];
    struct copy held[3 * MESSAGES_MAX];
    size_t count;
};

struct work {
    struct transaction *transaction;
    bool is_prepared;
    uint32_t sent[WORK_MAX];
    size_t sent_count;
    struct copy acknowledged[WORK_MAX];
    size_t acknowledged_count;
};

static struct fact facts[MESSAGES_MAX];
static uint32_t fact_count;
static struct worker workers[WORKERS];
static struct work works[WORKS];
static uint64_t seed;

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition))

static _Noreturn void fail(const char *condition)
{
    fprintf(stderr, "with TANDEMQ_SEED=%" PRIu64 " this does not hold: %s\n", seed, condition);
    abort();
}

static void check_group(const struct worker *taker, uint64_t group)
{
    for (const struct worker *other = workers; other < workers + WORKERS; other++)
        for (size_t i = 0; other != taker && other->place == GROUPED && i < other->count; i++)
            REQUIRE(facts[other->held[i].number].group != group);
}

static bool receive(void *arg, const struct delivery *delivery)
{
    struct worker *worker = arg;
    uint32_t number = (uint32_t)strtoul((const char *)delivery->payload->data + 1, NULL, 10);
    struct fact *fact = &facts[number];
    unsigned bit = 1U << worker->place;
    REQUIRE(fact->is_sent && pair.now_ms >= fact->due_ms);
    REQUIRE(worker->letter == 0 || worker->letter == fact->letter);
    REQUIRE(delivery->envelope->expires_ms == 0 || delivery->envelope->expires_ms > pair.now_ms ||
            (worker->is_browser && (fact->taken & bit) != 0));
    REQUIRE(worker->place != DEAD || fact->may_die);
    REQUIRE(worker->place >= DEAD || (fact->places & ~fact->acknowledged & bit) != 0);
    if (worker->is_browser) {
        REQUIRE(!worker->has_shown[number]);
        worker->has_shown[number] = true;
        return true;
    }
    REQUIRE(worker->place >= DEAD || (fact->taken & bit) == 0);
    REQUIRE(worker->place >= DEAD || (fact->delivered & bit) == 0 || delivery->redelivered);
    if (worker->place == GROUPED)
        check_group(worker, fact->group);
    fact->delivered |= bit;
    fact->taken |= bit;
    worker->held[worker->count++] = (struct copy){number, worker->place, delivery->sequence, worker};
    return true;
}

static void ignore_dry(void *arg)
{
    (void)arg;
}

static int try_worker(struct worker *worker, enum spot place, bool is_plain)
{
    static const struct consumer_ops ops = {receive, ignore_dry};
    struct consumer_spec spec = places[place];
    char selector[] = "letter = '?'";
    worker->place = place;
    memset(worker->has_shown, 0, sizeof worker->has_shown);
    worker->letter = (char)(place == PICKED && !is_plain && dice_below(4) != 0 ? 'a' + dice_below(3) : 0);
    worker->is_browser = place <= VIRTUAL && !is_plain && dice_below(6) == 0;
    selector[sizeof selector - 3] = worker->letter;
    spec.selector = worker->letter != 0 ? selector : spec.selector;
    spec.is_browser = worker->is_browser;
    spec.prefetch.messages = (uint32_t)(1 + dice_below(6));
    spec.priority = (int)dice_below(2);
    spec.ops = &ops;
    spec.arg = worker;
    int rc = consumer_open(&worker->consumer, CORE->dispatcher, &spec, &err);
    if (rc == 0)
        consumer_resume(worker->consumer);
    return rc;
}

static void give_up(struct copy copy)
{
    facts[copy.number].taken &= ~(1U << copy.place);
}

static void close_worker(struct worker *worker)
{
    if (worker->consumer != NULL)
        consumer_close(worker->consumer, dice_below(2));
    worker->consumer = NULL;
    while (worker->count > 0)
        give_up(worker->held[--worker->count]);
    for (struct work *work = works; work < works + WORKS; work++)
        for (size_t i = 0; i < work->acknowledged_count; i++)
            if (work->acknowledged[i].worker == worker)
                work->acknowledged[i].worker = NULL;
}

static void count_as_acknowledged(struct copy copy)
{
    give_up(copy);
    facts[copy.number].acknowledged |= 1U << copy.place;
    facts[copy.number].copies_left -= copy.place != FLEETING;
    REQUIRE(facts[copy.number].copies_left >= 0);
}

static struct work *open_work(void)
{
    struct work *work = &works[dice_below(WORKS)];
    if (dice_below(3) != 0 || work->is_prepared || work->sent_count == WORK_MAX ||
        work->acknowledged_count == WORK_MAX)
        return NULL;
    work->transaction = work->transaction != NULL ? work->transaction : transaction_begin(CORE->transactions);
    return work;
}

static void send_one(void)
{
    static const struct destination targets[] = {
        {KIND_QUEUE, "", "q.picked"}, {KIND_QUEUE, "", "q.grouped"}, {KIND_TOPIC, "", "VirtualTopic.t"}};
    struct fact *fact = &facts[fact_count];
    struct work *work = open_work();
    size_t target = dice_below(COUNT_OF(targets));
    char text[16];
    *fact = (struct fact){
        .letter = (char)('a' + dice_below(3)), .group = 1 + dice_below(4), .is_sent = work == NULL};
    fact->places = target < VIRTUAL
                       ? 1U << target
                       : 1U << VIRTUAL | 1U << DURABLE_ALL | (unsigned)(fact->letter == 'a') << DURABLE_A;
    fact->copies_left = __builtin_popcount(fact->places);
    fact->may_die = dice_below(4) == 0;
    struct send send = {
        .destination = targets[target],
        .envelope = {.priority = (uint8_t)(dice_below(5) / 2), .group = target == GROUPED ? fact->group : 0},
        .payload = {(const uint8_t *)text,
                    (size_t)snprintf(text, sizeof text, "%c%u", fact->letter, fact_count) + 1},
        .schedule.delay_ms = dice_below(6) == 0 ? dice_below(3000) : 0,
        .transaction = work != NULL ? work->transaction : NULL,
    };
    send.envelope.expires_ms = fact->may_die ? pair.now_ms + 1 + dice_below(5000) : 0;
    fact->due_ms = pair.now_ms + send.schedule.delay_ms;
    if (work != NULL)
        work->sent[work->sent_count++] = fact_count;
    fact_count++;
    REQUIRE(router_send(CORE->router, &send, &err) == 0);
}

static void settle_one(struct worker *worker, enum settlement how, struct work *work)
{
    size_t index = dice_below(worker->count);
    struct copy copy = worker->held[index];
    struct settle settle = {how, &copy.sequence, 1, .transaction = work != NULL ? work->transaction : NULL};
    if (how == SETTLE_REJECT && copy.place == DEAD)
        return;
    REQUIRE(consumer_settle(worker->consumer, &settle, &err) == 0);
    if (how == SETTLE_SEEN)
        return;
    worker->held[index] = worker->held[--worker->count];
    facts[copy.number].may_die |= how == SETTLE_REJECT;
    if (work != NULL)
        work->acknowledged[work->acknowledged_count++] = copy;
    else
        (how == SETTLE_ACKNOWLEDGE ? count_as_acknowledged : give_up)(copy);
}

static struct bytes xid_of(const struct work *work)
{
    return (struct bytes){(const uint8_t *)"0123456789" + (work - works), 1};
}

static void forget_work(struct work *work, bool is_committed, bool is_kept)
{
    for (size_t i = 0; i < work->sent_count; i++)
        facts[work->sent[i]].is_sent = is_committed;
    for (const struct copy *copy = work->acknowledged; copy < work->acknowledged + work->acknowledged_count;
         copy++) {
        if (is_kept && copy->worker != NULL)
            copy->worker->held[copy->worker->count++] = *copy;
        else
            (is_committed ? count_as_acknowledged : give_up)(*copy);
    }
    *work = (struct work){0};
}

static void end_work(struct work *work, size_t way)
{
    struct transaction *transaction =
        work->is_prepared ? branch_find(CORE->transactions, xid_of(work)) : work->transaction;
    REQUIRE(transaction != NULL || !work->is_prepared);
    if (transaction == NULL)
        return;
    if (way < 2 && !work->is_prepared) {
        REQUIRE(transaction_prepare(transaction, NULL, xid_of(work), &err) == 0);
        work->is_prepared = true;
    } else if (way < 4) {
        REQUIRE(transaction_commit(transaction, NULL, 0, &err) == 0);
        forget_work(work, true, false);
    } else {
        transaction_rollback(transaction, way == 4 ? ROLLBACK_KEEP : ROLLBACK_REQUEUE);
        forget_work(work, false, way == 4);
    }
}

static void fail_over(void)
{
    pair_dispatch();
    for (struct worker *worker = workers; worker < workers + WORKERS; worker++)
        close_worker(worker);
    for (struct work *work = works; work < works + WORKS; work++)
        if (!work->is_prepared)
            forget_work(work, false, false);
    pair_fail_over();
}

/* With room everywhere, nothing that some consumer would take may be left waiting. */
static void check_nothing_is_stuck(void)
{
    unsigned wanted[3] = {0};
    for (struct worker *worker = workers; worker < workers + WORKERS; worker++) {
        if (worker->consumer == NULL || worker->is_browser)
            continue;
        consumer_set_prefetch(worker->consumer, (struct prefetch){UINT32_MAX, 0});
        for (char letter = 0; letter < 3; letter++)
            wanted[(int)letter] |= (unsigned)(worker->letter == 0 || worker->letter == 'a' + letter)
                                   << worker->place;
    }
    pair_pass_time(1);
    for (const struct fact *fact = facts; fact < facts + fact_count; fact++)
        REQUIRE(!fact->is_sent || fact->may_die || fact->due_ms >= pair.now_ms ||
                (wanted[fact->letter - 'a'] & fact->places & ~fact->acknowledged & ~fact->taken) == 0);
    for (struct worker *worker = workers; worker < workers + WORKERS; worker++)
        if (worker->consumer != NULL)
            consumer_set_prefetch(worker->consumer, (struct prefetch){2, 0});
}

static void step_worker(struct worker *worker)
{
    static const enum settlement others[] = {SETTLE_REQUEUE, SETTLE_REQUEUE, SETTLE_REJECT, SETTLE_SEEN};
    if (worker->consumer == NULL)
        REQUIRE(try_worker(worker, dice_below(3) == 0 ? dice_below(2) : dice_below(PLACES), false) %
                    ERR_IN_USE ==
                0);
    else if (dice_below(12) == 0)
        close_worker(worker);
    else if (worker->count > 0 && dice_below(3) == 0)
        settle_one(worker, others[dice_below(COUNT_OF(others))], NULL);
    else if (worker->count > 0)
        settle_one(worker, SETTLE_ACKNOWLEDGE, open_work());
}

static void step(void)
{
    struct node *node = dice_below(3) == 0 ? &pair.slave : &pair.master;
    for (size_t i = dice_below(3) == 0 ? 1 + dice_below(3) : 0; i > 0; i--)
        send_one();
    step_worker(&workers[dice_below(WORKERS)]);
    if (dice_below(10) == 0)
        end_work(&works[dice_below(WORKS)], dice_below(6));
    if (dice_below(2) == 0)
        pair_dispatch();
    node_step_page(node);
    if (dice_below(4) == 0)
        node_step_checkpoint(node, dice_below(3) == 0);
    pair.now_ms += dice_below(30);
    core_tick(CORE, 15);
    if (dice_below(300) == 0)
        fail_over();
    else if (dice_below(300) == 0)
        check_nothing_is_stuck();
}

static void consume_all(enum spot place)
{
    REQUIRE(try_worker(workers, place, true) == 0);
    for (pair_settle(); workers->count > 0; pair_settle())
        settle_one(workers, SETTLE_ACKNOWLEDGE, NULL);
    close_worker(workers);
}

static void run(void)
{
    dice_state = seed;
    fact_count = 0;
    pair_open(KIB << dice_below(8));
    pair.policy.queue.delivery_limit = 0;
    pair.policy.queue.subscriber_backlog = 2000;
    for (enum spot place = 0; place < PLACES; place++)
        consume_all(place);
    for (size_t i = 0; i < STEPS; i++)
        step();
    for (size_t i = 0; i < WORKS; i++)
        end_work(&works[i], 2);
    fail_over();
    pair_pass_time(3001);
    for (enum spot place = 0; place < PLACES; place++)
        consume_all(place);
    pair_pass_time(2000);
    for (const struct fact *fact = facts; fact < facts + fact_count; fact++)
        REQUIRE(!fact->is_sent || fact->copies_left == 0);
    pair_checkpoint();
    REQUIRE(core_totals(CORE).bytes == 0 && checkpoint_dirty_bytes(CORE->checkpoint) == 0);
    REQUIRE(node_count_rows(&pair.master, "TXcdem") + node_count_rows(&pair.slave, "TXcdem") == 0);
    pair_close();
}

static void every_copy_is_consumed_once_and_leaves_nothing_behind(void)
{
    uint64_t first = dice_setting("TANDEMQ_SEED", 1);
    for (seed = first; seed < first + dice_setting("TANDEMQ_SEEDS", 30); seed++) {
        run();
        CU_ASSERT(fact_count > STEPS / 2);
    }
}

TESTS(TEST(every_copy_is_consumed_once_and_leaves_nothing_behind));
