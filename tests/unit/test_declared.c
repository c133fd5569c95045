/* Declared queues: their ranks, and times to live that are 0 or begin at a commit. */
#include "broker/core/dispatch/dispatch.h"
#include "broker/core/queue/queue.h"
#include "broker/core/transaction/transaction.h"
#include "broker/model/conventions.h"
#include "tests/unit/inbox.h"

static const struct bytes xid = {(const uint8_t *)"x", 1};

static void open_at_format_2(size_t cache_bytes)
{
    pair_open(cache_bytes);
    base_raise_data_format(CORE->base, DATA_FORMAT_2);
}

static int declare(uint64_t max_priority, bool is_quorum)
{
    struct queue_settings settings = QUEUE_SETTINGS_UNSET;
    settings.max_priority = max_priority;
    settings.is_quorum = is_quorum;
    return queue_declare(CORE->queues, NULL, (struct destination){KIND_QUEUE, "", "q"}, &settings, NULL,
                         &err);
}

static void send_ranked(const char *letters, unsigned priority)
{
    CU_ASSERT_EQUAL(send_as(letters, (struct send){.envelope.exact_priority = (uint16_t)(priority + 1)}), 0);
}

static void send_living(const char *letters, uint64_t ttl_ms, struct transaction *transaction)
{
    struct send send = {
        .envelope = {.timestamp_ms = pair.now_ms, .expires_ms = expiry_after(pair.now_ms, ttl_ms)},
        .expiry_is_relative = true,
        .transaction = transaction};
    CU_ASSERT_EQUAL(send_as(letters, send), 0);
}

static bool expect_next_priority(void *next, const struct delivery *delivery)
{
    CU_ASSERT_EQUAL(delivery->envelope->exact_priority, *(unsigned *)next);
    --*(unsigned *)next;
    return true;
}

static void all_256_ranks_keep_their_order_on_disk_and_through_takeovers(void)
{
    static const struct consumer_ops ops = {.deliver = expect_next_priority};
    unsigned next = 256;
    struct consumer *consumer;
    open_at_format_2(TINY_CACHE);
    CU_ASSERT_EQUAL(declare(255, false), 0);
    for (unsigned i = 0; i < 256; i++) {
        send_ranked("a", i * 37 % 256);
        if (i == 128)
            pair_checkpoint();
    }
    pair_settle();
    pair_fail_over();
    pair_checkpoint();
    pair_fail_over();
    struct consumer_spec spec = {QUEUE("q"), .prefetch = {256}, .ops = &ops, .arg = &next};
    CU_ASSERT_EQUAL_FATAL(consumer_open(&consumer, CORE->dispatcher, &spec, &err), 0);
    consumer_resume(consumer);
    pair_settle();
    CU_ASSERT_EQUAL(next, 0);
    consumer_close(consumer, false);
    pair_close();
}

static void format_1_refuses_more_than_16_ranks(void)
{
    pair_open(MIB);
    CU_ASSERT_EQUAL(declare(16, false), ERR_LIMIT);
    CU_ASSERT_PTR_NOT_NULL(strstr(err.text, "waits for the upgrade"));
    CU_ASSERT_EQUAL(declare(15, false), 0);
    pair_close();
}

static void a_quorum_queue_serves_two_urgent_messages_for_each_older_one(void)
{
    open_at_format_2(TINY_CACHE);
    CU_ASSERT_EQUAL(declare(UNSET, true), 0);
    send_ranked("ab", 0);
    send_ranked("c", 4);
    send_ranked("stu", 5);
    send_ranked("vwxyz", 200);
    pair_checkpoint();
    pair_fail_over();
    EXPECT_IN(QUEUE("q"), "stauvbwxcyz");
    send_ranked("wxyz", 9);
    send_ranked("a", 1);
    EXPECT_IN(QUEUE("q"), "wxyza");
    pair_close();
}

static void a_queue_of_format_1_gets_its_ranks_once_it_is_empty(void)
{
    pair_open(MIB);
    CU_ASSERT_EQUAL(declare(UNSET, true), 0);
    send_ranked("a", 0);
    base_raise_data_format(CORE->base, DATA_FORMAT_2);
    pair_pass_time(10000);
    send_ranked("b", 9);
    EXPECT_IN(QUEUE("q"), "ab");
    pair_pass_time(10000);
    pair_fail_over();
    pair_checkpoint();
    pair_fail_over();
    send_ranked("a", 0);
    send_ranked("b", 9);
    EXPECT_IN(QUEUE("q"), "ba");
    pair_close();
}

static void a_time_to_live_of_0_reaches_only_a_consumer_that_is_ready(void)
{
    struct inbox inbox;
    open_at_format_2(MIB);
    send_living("a", 0, NULL);
    inbox_open(&inbox, (struct consumer_spec){.prefetch = {2}});
    send_living("bcd", 0, NULL);
    pair.now_ms += 5000; /* a slow dispatch costs nothing */
    EXPECT_SEEN(inbox, "bc");
    CU_ASSERT_EQUAL(inbox_settle(&inbox, 0, (struct settle){SETTLE_ACKNOWLEDGE}), 0);
    CU_ASSERT_EQUAL(inbox_settle(&inbox, 1, (struct settle){SETTLE_REQUEUE}), 0);
    EXPECT_SEEN(inbox, "bc");
    inbox_close(&inbox);
    EXPECT_IN(QUEUE(DEAD_LETTER_QUEUE_DEFAULT), "adc");
    pair_close();
}

static void a_delayed_message_with_a_time_to_live_of_0_reaches_a_ready_consumer(void)
{
    struct inbox inbox;
    open_at_format_2(MIB);
    inbox_open(&inbox, (struct consumer_spec){0});
    send_as("a", (struct send){.envelope.expires_ms = EXPIRES_UNLESS_TAKEN, .schedule.delay_ms = 10});
    for (int round = 0; round < 10; round++) {
        pair.now_ms += 5;
        pair_dispatch();
    }
    EXPECT_SEEN(inbox, "a");
    inbox_close(&inbox);
    pair_close();
}

static bool take_and_count(void *count, const struct delivery *delivery)
{
    (void)delivery;
    ++*(size_t *)count;
    return true;
}

static void expiry_goes_on_while_the_dispatch_never_catches_up(void)
{
    static const struct consumer_ops ops = {.deliver = take_and_count};
    struct consumer *pickers[40];
    size_t taken = 0;
    struct queue_facts dead;
    open_at_format_2(64 * MIB);
    for (int i = 0; i < 40000; i++)
        send_to(QUEUE("deep"), "a");
    struct consumer_spec spec = {QUEUE("deep"), "letter LIKE 'z%'", .prefetch = {1}, .ops = &ops,
                                 .arg = &taken};
    for (size_t i = 0; i < COUNT_OF(pickers); i++) {
        CU_ASSERT_EQUAL_FATAL(consumer_open(&pickers[i], CORE->dispatcher, &spec, &err), 0);
        consumer_resume(pickers[i]);
    }
    send_living("a", 0, NULL);
    send_living("b", 1, NULL);
    pair.now_ms += 10;
    for (int round = 0; round < 150; round++)
        pair_dispatch();
    CU_ASSERT(core_dispatch(CORE, false) && taken == 0);
    CU_ASSERT(
        queue_inspect(CORE->queues, (struct destination){KIND_QUEUE, "", DEAD_LETTER_QUEUE_DEFAULT}, &dead) &&
        dead.waiting == 2);
    for (size_t i = 0; i < COUNT_OF(pickers); i++)
        consumer_close(pickers[i], false);
    pair_close();
}

static void a_time_to_live_counts_from_the_commit_of_a_branch_that_outlives_its_master(void)
{
    open_at_format_2(TINY_CACHE);
    pair.policy.queue.max_ttl_ms = 4000;
    struct transaction *transaction = transaction_begin(CORE->transactions);
    send_living("a", 2000, transaction);
    send_living("b", 60000, transaction);
    send_as("c", (struct send){.transaction = transaction});
    send_as("d", (struct send){.envelope.expires_ms = pair.now_ms + 5000, .transaction = transaction});
    CU_ASSERT_EQUAL(transaction_prepare(transaction, NULL, xid, &err), 0);
    pair_checkpoint();
    pair_fail_over();
    pair_pass_time(10000);
    pair_fail_over();
    CU_ASSERT_EQUAL(transaction_commit(branch_find(CORE->transactions, xid), NULL, 0, &err), 0);
    pair_pass_time(1999);
    EXPECT_IN(QUEUE(DEAD_LETTER_QUEUE_DEFAULT), "d");
    pair_fail_over();
    pair_pass_time(1);
    EXPECT_IN(QUEUE(DEAD_LETTER_QUEUE_DEFAULT), "a");
    pair_pass_time(1999);
    EXPECT_IN(QUEUE(DEAD_LETTER_QUEUE_DEFAULT), "");
    pair_pass_time(1);
    EXPECT_IN(QUEUE(DEAD_LETTER_QUEUE_DEFAULT), "bc");
    pair_close();
}

static void format_1_counts_a_time_to_live_from_the_send(void)
{
    pair_open(MIB);
    struct transaction *transaction = transaction_begin(CORE->transactions);
    send_living("a", 2000, transaction);
    send_living("b", 4000, transaction);
    pair_pass_time(3000);
    CU_ASSERT_EQUAL(transaction_commit(transaction, NULL, 0, &err), 0);
    EXPECT_IN(QUEUE("q"), "b");
    pair_close();
}

TESTS(TEST(all_256_ranks_keep_their_order_on_disk_and_through_takeovers),
      TEST(format_1_refuses_more_than_16_ranks),
      TEST(a_quorum_queue_serves_two_urgent_messages_for_each_older_one),
      TEST(a_queue_of_format_1_gets_its_ranks_once_it_is_empty),
      TEST(a_time_to_live_of_0_reaches_only_a_consumer_that_is_ready),
      TEST(a_delayed_message_with_a_time_to_live_of_0_reaches_a_ready_consumer),
      TEST(expiry_goes_on_while_the_dispatch_never_catches_up),
      TEST(a_time_to_live_counts_from_the_commit_of_a_branch_that_outlives_its_master),
      TEST(format_1_counts_a_time_to_live_from_the_send));
