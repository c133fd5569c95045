/* What is dropped is counted once, under its reason; what is kept is not. */
#include "broker/core/dispatch/dispatch.h"
#include "broker/core/queue/queue.h"
#include "broker/core/transaction/transaction.h"
#include "broker/model/conventions.h"
#include "tests/unit/inbox.h"

#define PLACE(name) ((struct destination){KIND_QUEUE, "", name})

/* All other reasons must have none. */
static void expect_drops(enum drop_reason expected, uint64_t count)
{
    pair_settle();
    for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++) {
        CU_ASSERT_EQUAL(base_dropped(CORE->base, reason), reason == expected ? count : 0);
        CU_ASSERT_EQUAL(base_dropped(pair.slave.core->base, reason), 0);
    }
}

static void settle_first(const char *queue, enum settlement how)
{
    struct inbox inbox;
    inbox_open(&inbox, (struct consumer_spec){QUEUE(queue), .prefetch = {1}});
    pair_settle();
    CU_ASSERT_EQUAL(inbox_settle(&inbox, 0, (struct settle){how}), 0);
    inbox_close(&inbox);
    pair_settle();
}

static void declare(const char *name, struct queue_settings settings)
{
    CU_ASSERT_EQUAL(queue_declare(CORE->queues, NULL, PLACE(name), &settings, NULL, &err), 0);
}

static void a_death_counts_only_without_a_dead_letter_queue(void)
{
    static const struct {
        enum settlement how;
        enum drop_reason reason;
    } deaths[] = {
        {SETTLE_REJECT, DROP_REJECTED}, {SETTLE_EXPIRE, DROP_EXPIRED}, {SETTLE_REQUEUE, DROP_DELIVERY_LIMIT}};
    for (size_t i = 0; i < 2 * COUNT_OF(deaths); i++) {
        bool is_kept = i % 2 == 0;
        pair_open(MIB);
        pair.policy.queue.delivery_limit = 1;
        pair.policy.queue.dead_letter_queue = is_kept ? "dead" : NULL;
        send_to(QUEUE("q"), "a");
        settle_first("q", deaths[i / 2].how);
        expect_drops(deaths[i / 2].reason, !is_kept);
        EXPECT_IN(QUEUE("dead"), is_kept ? "a" : "");
        pair_close();
    }
}

static void of_non_persistent_messages_only_the_expired_are_dropped(void)
{
    pair_open(MIB);
    pair.policy.queue.delivery_limit = 1;
    send_as("abc", (struct send){.envelope.non_persistent = true});
    settle_first("q", SETTLE_REJECT);
    settle_first("q", SETTLE_EXPIRE);
    settle_first("q", SETTLE_REQUEUE);
    expect_drops(DROP_EXPIRED, 1);
    EXPECT_IN(QUEUE(DEAD_LETTER_QUEUE_DEFAULT), "ac");
    pair_close();
}

static void a_dead_letter_is_kept_however_often_it_is_rejected(void)
{
    static const char *const chain[] = {"q", "dead", "dead.DLQ", "dead.DLQ.DLQ", "dead.DLQ.DLQ"};
    pair_open(MIB);
    pair.policy.queue.dead_letter_queue = "dead";
    declare("dead", QUEUE_SETTINGS_UNSET);
    send_to(QUEUE("q"), "a");
    for (size_t i = 0; i < COUNT_OF(chain); i++)
        settle_first(chain[i], SETTLE_REJECT);
    send_to(QUEUE("dead.DLQ.DLQ"), "b");
    settle_first("dead.DLQ.DLQ", SETTLE_REJECT);
    expect_drops(DROP_REJECTED, 0);
    EXPECT_IN(QUEUE("dead.DLQ.DLQ"), "ba");
    pair_close();
}

static void a_dead_letter_queue_over_its_own_length_does_not_take_back_what_it_lets_go(void)
{
    struct queue_settings settings = QUEUE_SETTINGS_UNSET;
    settings.waiting.messages = 1;
    settings.dead_letter_exchange = "missing";
    pair_open(MIB);
    declare(DEAD_LETTER_QUEUE_DEFAULT, settings);
    send_to(QUEUE(DEAD_LETTER_QUEUE_DEFAULT), "ab");
    expect_drops(DROP_OVERFLOW, 1);
    EXPECT_IN(QUEUE(DEAD_LETTER_QUEUE_DEFAULT), "b");
    pair_close();
}

static void what_a_full_queue_drops_or_silently_turns_away_counts(void)
{
    struct queue_settings settings = QUEUE_SETTINGS_UNSET;
    enum outcome outcome;
    pair_open(MIB);
    pair.policy.queue.stored.messages = 2;
    pair.policy.queue.stored.overflow = OVERFLOW_DROP_OLDEST;
    send_to(QUEUE("q"), "abcde");
    expect_drops(DROP_OVERFLOW, 3);
    settings.waiting.messages = 1;
    settings.waiting.overflow = OVERFLOW_TURN_AWAY;
    declare("short", settings);
    send_as("ab", (struct send){QUEUE("short"), .outcome = &outcome, .hears_of_refusal = true});
    CU_ASSERT_EQUAL(send_as("c", (struct send){QUEUE("short")}), ERR_LIMIT);
    expect_drops(DROP_OVERFLOW, 3);
    send_as("d", (struct send){QUEUE("short"), .outcome = &outcome});
    expect_drops(DROP_OVERFLOW, 4);
    pair_close();
}

static void a_send_that_nobody_takes_counts_unless_it_is_given_back(void)
{
    struct route nowhere = {PLACE(""), (const char *[]){"missing"}, 1};
    pair_open(MIB);
    send_as("a", (struct send){.route = &nowhere, .is_mandatory = true});
    send_as("a", (struct send){TOPIC("t"), .is_notice = true});
    send_as("a", (struct send){TOPIC("t"), .schedule.delay_ms = 10});
    expect_drops(DROP_UNROUTABLE, 0);
    send_as("a", (struct send){.route = &nowhere});
    send_to(TOPIC("t"), "a");
    pair_pass_time(100);
    expect_drops(DROP_UNROUTABLE, 3);
    pair_close();
}

static void a_repeat_counts_at_the_send_or_at_the_commit(void)
{
    pair_open(MIB);
    struct transaction *transaction = transaction_begin(CORE->transactions);
    send_as("a", (struct send){.token = bytes_of_text("t"), .transaction = transaction});
    send_as("bc", (struct send){.token = bytes_of_text("t")});
    CU_ASSERT_EQUAL(transaction_commit(transaction, NULL, 0, &err), 0);
    expect_drops(DROP_DUPLICATE, 2);
    EXPECT_IN(QUEUE("q"), "b");
    pair_close();
}

static void a_purge_and_a_deletion_count_what_is_on_disk_too(void)
{
    for (int purges = 0; purges < 2; purges++) {
        pair_open(TINY_CACHE);
        send_to(QUEUE("q"), "abc");
        pair_checkpoint();
        CU_ASSERT_EQUAL(purges ? queue_purge(CORE->queues, NULL, PLACE("q"), &err)
                               : queue_remove(CORE->dispatcher, NULL, PLACE("q"), &err),
                        0);
        expect_drops(purges ? DROP_PURGED : DROP_DELETED, 3);
        pair_close();
    }
}

static void retention_counts(void)
{
    pair_open(MIB);
    pair.policy.stream.keep_ms = 1000;
    send_to((struct destination){KIND_STREAM, "", "s"}, "abc");
    pair_pass_time(20000);
    expect_drops(DROP_RETENTION, 3);
    pair_close();
}

static void reports_come_ten_seconds_apart_and_leave_nothing_out(void)
{
    struct drop_report report;
    pair_open(MIB);
    send_to(TOPIC("first"), "a");
    CU_ASSERT(base_take_drop_report(CORE->base, DROP_UNROUTABLE, false, &report) && report.count == 1);
    send_to(TOPIC("second"), "ab");
    send_to(TOPIC("third"), "a");
    pair_pass_time(9000);
    CU_ASSERT_FALSE(base_take_drop_report(CORE->base, DROP_UNROUTABLE, false, &report));
    pair_pass_time(1000);
    CU_ASSERT(base_take_drop_report(CORE->base, DROP_UNROUTABLE, false, &report) && report.count == 3);
    CU_ASSERT_STRING_EQUAL(report.first.text, "a send to second");
    send_to(TOPIC("last"), "a");
    CU_ASSERT(base_take_drop_report(CORE->base, DROP_UNROUTABLE, true, &report) && report.count == 1);
    CU_ASSERT_FALSE(base_take_drop_report(CORE->base, DROP_UNROUTABLE, true, &report));
    pair_close();
}

TESTS(TEST(a_death_counts_only_without_a_dead_letter_queue),
      TEST(of_non_persistent_messages_only_the_expired_are_dropped),
      TEST(a_dead_letter_is_kept_however_often_it_is_rejected),
      TEST(a_dead_letter_queue_over_its_own_length_does_not_take_back_what_it_lets_go),
      TEST(what_a_full_queue_drops_or_silently_turns_away_counts),
      TEST(a_send_that_nobody_takes_counts_unless_it_is_given_back),
      TEST(a_repeat_counts_at_the_send_or_at_the_commit),
      TEST(a_purge_and_a_deletion_count_what_is_on_disk_too), TEST(retention_counts),
      TEST(reports_come_ten_seconds_apart_and_leave_nothing_out));
