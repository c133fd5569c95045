/* Queues, consumers, duplicates and transactions. */
#include "broker/core/dispatch/dispatch.h"
#include "broker/core/producer/producer.h"
#include "broker/core/transaction/transaction.h"
#include "tests/unit/inbox.h"

static const struct bytes xid = {(const uint8_t *)"xid", 3};

static void end_with(const char *letters)
{
    EXPECT_IN(QUEUE("q"), letters);
    pair_close();
}

static void consumers_take_turns_within_their_prefetch(void)
{
    struct inbox one;
    struct inbox two;
    pair_open(MIB);
    inbox_open(&one, (struct consumer_spec){.prefetch = {3, 0}});
    inbox_open(&two, (struct consumer_spec){.prefetch = {9, 2}});
    send_to(QUEUE("q"), "abcdefgh");
    EXPECT_SEEN(one, "ace");
    EXPECT_SEEN(two, "bd");
    CU_ASSERT_EQUAL(inbox_settle(&one, 1, (struct settle){.cumulative = true}), 0);
    CU_ASSERT_EQUAL(inbox_settle(&one, 0, (struct settle){0}), ERR_NOT_FOUND);
    CU_ASSERT_EQUAL(
        consumer_settle(one.consumer, &(struct settle){.sequences = two.sequences, .count = 1}, &err),
        ERR_NOT_FOUND);
    EXPECT_SEEN(one, "acefg");
    inbox_close(&one);
    inbox_close(&two);
    end_with("BDEFGh");
}

static void what_is_seen_leaves_the_window(void)
{
    struct inbox inbox;
    pair_open(MIB);
    inbox_open(&inbox, (struct consumer_spec){.prefetch = {2, 0}});
    send_to(QUEUE("q"), "abcdefg");
    EXPECT_SEEN(inbox, "ab");
    inbox_settle(&inbox, 1, (struct settle){SETTLE_SEEN, .cumulative = true});
    EXPECT_SEEN(inbox, "abcd");
    inbox_settle(&inbox, 1, (struct settle){SETTLE_ACKNOWLEDGE});
    inbox_settle(&inbox, 2, (struct settle){SETTLE_ACKNOWLEDGE});
    EXPECT_SEEN(inbox, "abcde");
    consumer_return_unseen(inbox.consumer, inbox.sequences[3]);
    inbox_close(&inbox);
    end_with("ADefg");
}

static void many_consumers_return_their_messages_to_their_places(void)
{
    enum {
        CONSUMERS = 61,
        EACH = 16
    };
    static struct inbox inboxes[CONSUMERS];
    uint64_t last = 0;
    pair_open(16 * MIB);
    for (size_t i = 0; i < CONSUMERS; i++)
        inbox_open(&inboxes[i], (struct consumer_spec){.prefetch = {EACH, 0}});
    for (size_t i = 0; i < (size_t)CONSUMERS * EACH; i++)
        send_to(QUEUE("q"), "a");
    pair_dispatch();
    for (size_t i = 0; i < CONSUMERS; i++)
        inbox_close(&inboxes[i * 17 % CONSUMERS]);
    for (size_t i = 0; i < CONSUMERS; i++) {
        inbox_open(&inboxes[0], (struct consumer_spec){.prefetch = {EACH, 0}});
        EXPECT_SEEN(inboxes[0], "AAAAAAAAAAAAAAAA");
        for (size_t k = 0; k < EACH; last = inboxes[0].sequences[k++])
            CU_ASSERT(inboxes[0].sequences[k] > last);
        inbox_settle(&inboxes[0], EACH - 1, (struct settle){.cumulative = true});
        inbox_close(&inboxes[0]);
    }
    end_with("");
}

static void higher_priorities_come_first(void)
{
    pair_open(MIB);
    send_as("ab", (struct send){.envelope.priority = 1});
    send_as("cd", (struct send){.envelope.priority = 9});
    send_as("e", (struct send){.envelope.priority = 1});
    end_with("cdabe");
}

static void a_takeover_flags_exactly_what_was_delivered_and_keeps_the_counts(void)
{
    struct inbox inbox;
    pair_open(MIB);
    send_to(QUEUE("q"), "abcde");
    inbox_open(&inbox, (struct consumer_spec){.prefetch = {3, 0}});
    pair_settle();
    inbox_settle(&inbox, 0, (struct settle){0});
    inbox_settle(&inbox, 2, (struct settle){SETTLE_REQUEUE});
    pair_settle();
    inbox_close(&inbox);
    pair_fail_over();
    inbox_open(&inbox, (struct consumer_spec){0});
    EXPECT_SEEN(inbox, "BCDe");
    CU_ASSERT(inbox.deliveries[0] == 0 && inbox.deliveries[1] == 1);
    inbox_close(&inbox);
    pair_close();
}

static void a_delivery_waits_for_its_mark(void)
{
    struct inbox inbox;
    pair_open(MIB);
    send_to(QUEUE("q"), "a");
    pair_settle();
    uint64_t before = core_barrier(CORE);
    inbox_open(&inbox, (struct consumer_spec){0});
    core_dispatch(CORE, false);
    CU_ASSERT_EQUAL(core_barrier(CORE), before + 1);
    consumer_return_unseen(inbox.consumer, 0);
    inbox_close(&inbox);
    end_with("a");
}

static void a_resend_is_stored_once_even_out_of_order_and_after_a_takeover(void)
{
    struct bytes name = {(const uint8_t *)"p", 1};
    pair_open(MIB);
    struct producer *producer = producer_add(CORE->producers, name);
    send_as("a", (struct send){.producer = producer, .sequence = 5});
    struct transaction *transaction = transaction_begin(CORE->transactions);
    send_as("b", (struct send){.producer = producer, .sequence = 2, .transaction = transaction});
    CU_ASSERT_EQUAL(producer_recall(producer, 2), SEQUENCE_SKIPPED);
    transaction_commit(transaction, NULL, 0, &err);
    pair_settle();
    pair_fail_over();
    producer = producer_find(CORE->producers, name);
    CU_ASSERT_PTR_NOT_NULL_FATAL(producer);
    for (uint64_t sequence = 2; sequence <= 5; sequence++)
        CU_ASSERT_EQUAL(send_as("x", (struct send){.producer = producer, .sequence = sequence}), 0);
    CU_ASSERT(producer_recall(producer, 1) == SEQUENCE_SKIPPED &&
              producer_recall(producer, 6) == SEQUENCE_NEW);
    producer_close(CORE->producers, producer, true);
    CU_ASSERT_PTR_NULL(producer_find(CORE->producers, name));
    end_with("abxx");
}

static void the_duplicate_window_admits_what_it_has_forgotten(void)
{
    pair_open(MIB);
    struct producer *producer = producer_add(CORE->producers, (struct bytes){(const uint8_t *)"p", 1});
    for (uint64_t run = 1; run <= PRODUCER_RANGES_MAX + 1; run++)
        send_as("a", (struct send){.producer = producer, .sequence = 2 * run});
    CU_ASSERT(producer_recall(producer, 2) == SEQUENCE_FORGOTTEN &&
              producer_recall(producer, 4) == SEQUENCE_STORED);
    /* It is the idlest, but it is open. */
    pair_pass_time(ORPHAN_PATIENCE_MS);
    for (uint32_t i = 0; i < PRODUCERS_MAX; i++)
        producer_close(CORE->producers,
                       producer_add(CORE->producers, (struct bytes){(const uint8_t *)&i, sizeof i}), false);
    uint32_t first = 0;
    CU_ASSERT_PTR_NULL(producer_find(CORE->producers, (struct bytes){(const uint8_t *)&first, sizeof first}));
    CU_ASSERT_EQUAL(producer_recall(producer, 4), SEQUENCE_STORED);
    pair_settle();
    pair_close();
}

/* It acknowledges the queue's only message, a, and sends x and y. */
static struct transaction *begin_work(struct inbox *inbox)
{
    pair_open(KIB);
    send_to(QUEUE("q"), "a");
    inbox_open(inbox, (struct consumer_spec){.prefetch = {1, 0}});
    pair_settle();
    struct transaction *transaction = transaction_begin(CORE->transactions);
    send_as("xy", (struct send){.transaction = transaction});
    inbox_settle(inbox, 0, (struct settle){.transaction = transaction});
    return transaction;
}

static void a_transaction_takes_effect_at_its_commit(void)
{
    struct inbox inbox;
    struct transaction *transaction = begin_work(&inbox);
    inbox_close(&inbox);
    send_to(QUEUE("q"), "b");
    CU_ASSERT_EQUAL(transaction_commit(transaction, NULL, 0, &err), 0);
    pair_settle();
    pair_fail_over();
    end_with("bxy");
}

static void a_takeover_aborts_an_open_transaction(void)
{
    struct inbox inbox;
    struct transaction *transaction = begin_work(&inbox);
    pair_settle();
    transaction_commit(transaction, NULL, 0, &err);
    inbox_close(&inbox);
    pair_fail_over();
    CU_ASSERT_EQUAL(core_totals(CORE).bytes, 1);
    end_with("A");
}

static void a_rollback_can_leave_messages_with_their_consumer(void)
{
    struct inbox inbox;
    transaction_rollback(begin_work(&inbox), ROLLBACK_KEEP);
    send_to(QUEUE("q"), "b");
    EXPECT_SEEN(inbox, "ab");
    CU_ASSERT_EQUAL(inbox_settle(&inbox, 1, (struct settle){.cumulative = true}), 0);
    inbox_close(&inbox);
    end_with("");
}

static void a_prepared_branch_outlives_takeovers_and_restarts_with_its_locks(void)
{
    for (int commits = 0; commits < 2; commits++) {
        struct inbox inbox;
        CU_ASSERT_EQUAL(transaction_prepare(begin_work(&inbox), NULL, xid, &err), 0);
        CU_ASSERT_EQUAL(transaction_prepare(transaction_begin(CORE->transactions), NULL, xid, &err),
                        ERR_IN_USE);
        inbox_close(&inbox);
        pair_checkpoint();
        for (int i = 0; i < 2; i++) {
            pair_fail_over();
            EXPECT_IN(QUEUE("q"), "");
        }
        CU_ASSERT_PTR_NOT_NULL_FATAL(branch_find(CORE->transactions, xid));
        if (commits)
            CU_ASSERT_EQUAL(transaction_commit(branch_find(CORE->transactions, xid), NULL, 0, &err), 0)
        else
            transaction_rollback(branch_find(CORE->transactions, xid), ROLLBACK_KEEP);
        pair_settle();
        pair_fail_over();
        CU_ASSERT(branch_find(CORE->transactions, xid) == NULL &&
                  branch_has_committed(CORE->transactions, xid) == commits);
        end_with(commits ? "xy" : "A");
    }
}

static void a_refused_step_fails_the_commit(void)
{
    pair_open(MIB);
    struct transaction *transaction = transaction_begin(CORE->transactions);
    send_as("x", (struct send){.transaction = transaction});
    CU_ASSERT_EQUAL(send_as("y", (struct send){QUEUE("bad\n"), .transaction = transaction}), ERR_INVALID);
    CU_ASSERT_EQUAL(transaction_commit(transaction, NULL, 0, &err), ERR_INVALID);
    transaction = transaction_begin(CORE->transactions);
    for (int i = 0; i < TRANSACTION_STEPS_MAX; i++)
        ASSERT(send_as("x", (struct send){.transaction = transaction}) == 0);
    CU_ASSERT_EQUAL(send_as("x", (struct send){.transaction = transaction}), ERR_LIMIT);
    CU_ASSERT_EQUAL(transaction_commit(transaction, NULL, 0, &err), ERR_LIMIT);
    end_with("");
}

static void a_full_disk_drives_no_message_to_its_delivery_limit(void)
{
    struct inbox inbox;
    pair_open(MIB);
    send_to(QUEUE("q"), "a");
    core_refuse_sends(CORE, "the disk is full");
    for (int i = 0; i < 50; i++) {
        inbox_open(&inbox, (struct consumer_spec){.prefetch = {1, 0}});
        EXPECT_SEEN(inbox, i == 0 ? "a" : "A");
        struct transaction *transaction = transaction_begin(CORE->transactions);
        transaction_on_failure(transaction, i % 2 == 0 ? ROLLBACK_KEEP : ROLLBACK_REQUEUE);
        inbox_settle(&inbox, 0, (struct settle){.transaction = transaction});
        CU_ASSERT_EQUAL(send_as("x", (struct send){QUEUE("out"), .transaction = transaction}), ERR_NO_SPACE);
        CU_ASSERT_EQUAL(transaction_commit(transaction, NULL, 0, &err), ERR_NO_SPACE);
        inbox_close(&inbox);
    }
    core_refuse_sends(CORE, NULL);
    inbox_open(&inbox, (struct consumer_spec){.prefetch = {1, 0}});
    EXPECT_SEEN(inbox, "A");
    inbox_close(&inbox);
    end_with("A");
}

static void a_consumed_message_never_reaches_the_checkpoint(void)
{
    struct inbox inbox;
    pair_open(MIB);
    send_to(QUEUE("q"), "abc");
    inbox_open(&inbox, (struct consumer_spec){.prefetch = {2, 0}});
    pair_settle();
    inbox_settle(&inbox, 1, (struct settle){.cumulative = true});
    pair_checkpoint();
    CU_ASSERT_EQUAL(node_count_rows(&pair.slave, "m"), 1);
    inbox_close(&inbox);
    pair_close();
}

/* The checkpoint may be committed although the batch after it is not. */
static void an_empty_transaction_takes_no_id_outside_the_journal(void)
{
    pair_open(MIB);
    struct transaction *transaction = transaction_begin(CORE->transactions);
    CU_ASSERT_FALSE(core_may_seal(CORE));
    transaction_rollback(transaction, ROLLBACK_REQUEUE);
    end_with("");
}

static void consumer_priority_and_exclusiveness_decide_who_takes(void)
{
    struct inbox low;
    struct inbox high;
    struct inbox first;
    struct inbox second;
    pair_open(MIB);
    inbox_open(&low, (struct consumer_spec){0});
    inbox_open(&high, (struct consumer_spec){.priority = 5, .prefetch = {2, 0}});
    send_to(QUEUE("q"), "abc");
    EXPECT_SEEN(high, "ab");
    inbox_open(&first, (struct consumer_spec){.is_exclusive = true, .prefetch = {1, 0}});
    inbox_open(&second, (struct consumer_spec){.is_exclusive = true});
    send_to(QUEUE("q"), "de");
    EXPECT_SEEN(first, "d");
    inbox_close(&first);
    EXPECT_SEEN(second, "De");
    inbox_close(&second);
    EXPECT_SEEN(low, "cDE");
    inbox_close(&low);
    inbox_close(&high);
    pair_close();
}

static void a_group_stays_with_its_consumer_until_either_ends(void)
{
    struct inbox one;
    struct inbox two;
    pair_open(MIB);
    inbox_open(&one, (struct consumer_spec){.prefetch = {1, 0}});
    inbox_open(&two, (struct consumer_spec){0});
    send_as("a", (struct send){.envelope.group = 1});
    send_as("b", (struct send){.envelope = {.group = 1, .ends_group = true}});
    send_as("cd", (struct send){.envelope.group = 1});
    send_as("x", (struct send){.envelope.group = 2});
    EXPECT_SEEN(two, "x");
    inbox_settle(&one, 0, (struct settle){0});
    EXPECT_SEEN(one, "ab");
    EXPECT_SEEN(two, "xcd");
    inbox_settle(&one, 1, (struct settle){0});
    send_as("e", (struct send){.envelope.group = 1});
    EXPECT_SEEN(one, "ab");
    consumer_set_prefetch(one.consumer, (struct prefetch){9, 0});
    inbox_close(&two);
    EXPECT_SEEN(one, "abCDXE");
    inbox_close(&one);
    pair_close();
}

static void a_browser_sees_what_waited_when_it_began_and_takes_nothing(void)
{
    struct inbox browser;
    pair_open(KIB);
    send_to(QUEUE("q"), "abcabc");
    pair_checkpoint();
    inbox_open(&browser, (struct consumer_spec){.is_browser = true, .selector = "letter <> 'b'"});
    send_to(QUEUE("q"), "d");
    EXPECT_SEEN(browser, "acac");
    CU_ASSERT_EQUAL(browser.times_dry, 1);
    inbox_close(&browser);
    end_with("abcabcd");
}

static void a_selector_passes_a_backlog_once_and_looks_again_only_at_what_returns(void)
{
    struct inbox picky;
    struct inbox plain;
    pair_open(64 * KIB);
    send_to(QUEUE("q"), "a");
    for (int i = 0; i < 20000; i++)
        send_to(QUEUE("q"), "x");
    send_to(QUEUE("q"), "b");
    pair_checkpoint();
    inbox_open(&plain, (struct consumer_spec){.prefetch = {1, 0}});
    pair_settle();
    inbox_open(&picky, (struct consumer_spec){.selector = "letter IN ('a', 'b')"});
    consumer_ask_if_dry(picky.consumer);
    EXPECT_SEEN(picky, "b");
    CU_ASSERT_EQUAL(picky.times_dry, 0);
    inbox_close(&plain);
    size_t pages = 0;
    for (pair_dispatch(); node_step_page(&pair.master); pair_dispatch())
        pages++;
    CU_ASSERT(pages <= 2);
    consumer_ask_if_dry(picky.consumer);
    EXPECT_SEEN(picky, "bA");
    CU_ASSERT_EQUAL(picky.times_dry, 1);
    inbox_close(&picky);
    pair_close();
}

TESTS(TEST(consumers_take_turns_within_their_prefetch), TEST(what_is_seen_leaves_the_window),
      TEST(many_consumers_return_their_messages_to_their_places), TEST(higher_priorities_come_first),
      TEST(a_takeover_flags_exactly_what_was_delivered_and_keeps_the_counts),
      TEST(a_delivery_waits_for_its_mark),
      TEST(a_resend_is_stored_once_even_out_of_order_and_after_a_takeover),
      TEST(the_duplicate_window_admits_what_it_has_forgotten), TEST(a_transaction_takes_effect_at_its_commit),
      TEST(a_takeover_aborts_an_open_transaction), TEST(a_rollback_can_leave_messages_with_their_consumer),
      TEST(a_prepared_branch_outlives_takeovers_and_restarts_with_its_locks),
      TEST(a_refused_step_fails_the_commit), TEST(a_full_disk_drives_no_message_to_its_delivery_limit),
      TEST(a_consumed_message_never_reaches_the_checkpoint),
      TEST(an_empty_transaction_takes_no_id_outside_the_journal),
      TEST(consumer_priority_and_exclusiveness_decide_who_takes),
      TEST(a_group_stays_with_its_consumer_until_either_ends),
      TEST(a_browser_sees_what_waited_when_it_began_and_takes_nothing),
      TEST(a_selector_passes_a_backlog_once_and_looks_again_only_at_what_returns));
