/* Expiry, schedules and dead letters. */
#include "broker/core/routing/cron.h"
#include "broker/model/conventions.h"
#include "tests/unit/inbox.h"

#define DEAD_LETTERS QUEUE(DEAD_LETTER_QUEUE_DEFAULT)

static void paged_out_messages_expire_in_order_with_nobody_consuming(void)
{
    struct inbox dead;
    pair_open(KIB);
    send_to(QUEUE("q"), "k");
    send_as("c", (struct send){.envelope.expires_ms = pair.now_ms + 300});
    send_as("a", (struct send){.envelope.expires_ms = pair.now_ms + 100});
    send_as("n", (struct send){.envelope = {.expires_ms = pair.now_ms + 100, .non_persistent = true}});
    pair_checkpoint();
    pair_fail_over();
    send_as("b", (struct send){.envelope.expires_ms = pair.now_ms + 200});
    inbox_open(&dead, (struct consumer_spec){DEAD_LETTERS});
    pair_pass_time(99);
    EXPECT_SEEN(dead, "");
    pair_pass_time(1000);
    EXPECT_SEEN(dead, "abc");
    CU_ASSERT_STRING_EQUAL(dead.last.text, "ActiveMQ.DLQ from q: it expired");
    inbox_close(&dead);
    EXPECT_IN(QUEUE("q"), "k");
    pair_close();
}

static void a_policy_caps_the_time_to_live_and_names_the_dead_letter_queue(void)
{
    pair_open(MIB);
    pair.policy.queue.max_ttl_ms = 50;
    pair.policy.queue.dead_letter_queue = "dead.{}";
    send_to(QUEUE("q"), "a");
    pair_pass_time(5000);
    EXPECT_IN(QUEUE("dead.q"), "a");
    pair_close();
}

static void each_queue_of_a_virtual_topic_has_its_own_cap(void)
{
    pair_open(MIB);
    EXPECT_IN(QUEUE("Consumer.A.VirtualTopic.t,topic://VirtualTopic.t"), "");
    send_to(TOPIC("VirtualTopic.t"), "a");
    pair.policy.queue.max_ttl_ms = 50;
    EXPECT_IN(QUEUE("Consumer.B.VirtualTopic.t"), "");
    send_to(TOPIC("VirtualTopic.t"), "b");
    pair_pass_time(100);
    EXPECT_IN(QUEUE("Consumer.A.VirtualTopic.t"), "ab");
    EXPECT_IN(DEAD_LETTERS, "b");
    pair_close();
}

static void a_message_that_kills_its_consumers_is_dead_lettered_alone(void)
{
    struct inbox inbox;
    pair_open(KIB);
    pair.policy.queue.delivery_limit = 4;
    send_to(QUEUE("q"), "pab");
    for (int death = 0; death < 4; death++) {
        inbox_open(&inbox, (struct consumer_spec){0});
        EXPECT_SEEN(inbox, death == 0 ? "pab" : "PAB");
        inbox_close(&inbox);
        pair_checkpoint();
        pair_fail_over();
    }
    EXPECT_IN(QUEUE("q"), "AB");
    for (int death = 0; death < 5; death++) {
        inbox_open(&inbox, (struct consumer_spec){DEAD_LETTERS});
        pair_settle();
        inbox_close(&inbox);
    }
    CU_ASSERT_PTR_NOT_NULL(strstr(inbox.last.text, "ActiveMQ.DLQ from q: it was delivered 4 times"));
    EXPECT_IN(DEAD_LETTERS, "P");
    pair_close();
}

static void a_rejected_dead_letter_moves_on_rather_than_round(void)
{
    struct inbox inbox;
    pair_open(MIB);
    send_to(QUEUE("q"), "a");
    inbox_open(&inbox, (struct consumer_spec){QUEUE("q," DEAD_LETTER_QUEUE_DEFAULT)});
    for (size_t i = 0; i < 2; i++) {
        pair_settle();
        inbox_settle(&inbox, i, (struct settle){SETTLE_REJECT, .cause = "two\nlines"});
    }
    CU_ASSERT_STRING_EQUAL(inbox.last.text, "ActiveMQ.DLQ from q: two\\x0alines");
    inbox_close(&inbox);
    EXPECT_IN(QUEUE("ActiveMQ.DLQ.DLQ"), "a");
    pair_close();
}

static void ignore_destination(void *arg, struct destination destination, bool exists)
{
    (void)arg;
    (void)destination;
    (void)exists;
}

static bool want_all(void *arg, struct destination origin)
{
    (void)arg;
    (void)origin;
    return true;
}

static void tell_of_death(void *arg, const struct delivery *dead, bool is_kept)
{
    (void)arg;
    send_as((char[]){(char)dead->payload->data[0], is_kept ? '+' : '-', '\0'},
            (struct send){TOPIC("deaths"), .is_notice = true});
}

static void an_observer_is_shown_the_payload_of_what_dies_on_disk(void)
{
    static const struct core_observer observer = {ignore_destination, want_all, tell_of_death, NULL};
    struct inbox notices;
    pair_open(KIB);
    core_observe(CORE, &observer);
    inbox_open(&notices, (struct consumer_spec){TOPIC("deaths"), .wants_notices = true});
    send_as("a", (struct send){.envelope.expires_ms = pair.now_ms + 1});
    send_as("b", (struct send){.envelope = {.expires_ms = pair.now_ms + 2, .non_persistent = true}});
    pair_checkpoint();
    pair_pass_time(2);
    EXPECT_SEEN(notices, "a+b-");
    inbox_close(&notices);
    EXPECT_IN(DEAD_LETTERS, "a");
    pair_close();
}

static void a_delayed_message_is_routed_when_it_is_due_and_never_early(void)
{
    struct inbox inbox;
    pair_open(KIB);
    send_as("b", (struct send){TOPIC("t"), .schedule.delay_ms = 2000});
    send_as("a", (struct send){TOPIC("t"), .schedule.delay_ms = 1000});
    pair_checkpoint();
    pair_fail_over();
    pair_fail_over();
    inbox_open(&inbox, (struct consumer_spec){TOPIC("t"), .selector = "letter <> 'x'"});
    pair_pass_time(1000);
    EXPECT_SEEN(inbox, "");
    pair_pass_time(1001);
    EXPECT_SEEN(inbox, "ab");
    inbox_close(&inbox);
    pair_close();
}

static void a_schedule_repeats_until_it_ends_or_is_consumed(void)
{
    struct inbox inbox;
    pair_open(KIB);
    pair.now_ms = 30000;
    inbox_open(&inbox, (struct consumer_spec){0});
    send_as("r", (struct send){.schedule = {.period_ms = 5000, .repeats = 2}});
    send_as("c", (struct send){.schedule.cron = "* * * * *"});
    CU_ASSERT_EQUAL(send_as("x", (struct send){.schedule.cron = "soon"}), ERR_INVALID);
    CU_ASSERT_EQUAL(send_as("x", (struct send){QUEUE(SCHEDULE_NAME)}), ERR_INVALID);
    pair_pass_time(100000);
    EXPECT_SEEN(inbox, "rrrcc");
    CU_ASSERT_STRING_EQUAL(inbox.last.text, "q #2");
    EXPECT_IN(QUEUE(SCHEDULE_NAME), "c");
    pair_pass_time(100000);
    EXPECT_SEEN(inbox, "rrrcc");
    inbox_close(&inbox);
    pair_close();
}

static void cron_entries_name_the_next_minute(void)
{
    static const uint64_t friday_noon_s = 1798200000; /* 2026-12-25 12:00 UTC */
    static const struct {
        const char *entry;
        uint64_t minutes; /* 0: invalid */
    } cases[] = {
        {"* * * * *", 1},        {"*/15 * * * *", 15},  {" 5,7-9  13 * * * ", 65}, {"0 12 * * *", 1440},
        {"0 12 * * 7", 2880},    {"0 12 1 1 *", 10080}, {"0 12 31 * 1", 4320},     {"10/20 * ? * *", 10},
        {"0 12 29 2 *", 620640}, {"0 0 30 2 *", 0},     {"60 * * * *", 0},         {"* * * *", 0},
        {"* * * * * *", 0},      {"*/0 * * * *", 0},    {"5-1 * * * *", 0},        {"-1 * * * *", 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t next_ms = friday_noon_s * 1000;
        CU_ASSERT_EQUAL(cron_next(cases[i].entry, next_ms, &next_ms, &err),
                        cases[i].minutes != 0 ? 0 : ERR_INVALID);
        CU_ASSERT_EQUAL(next_ms / 1000, friday_noon_s + cases[i].minutes * 60);
    }
}

TESTS(TEST(paged_out_messages_expire_in_order_with_nobody_consuming),
      TEST(a_policy_caps_the_time_to_live_and_names_the_dead_letter_queue),
      TEST(each_queue_of_a_virtual_topic_has_its_own_cap),
      TEST(a_message_that_kills_its_consumers_is_dead_lettered_alone),
      TEST(a_rejected_dead_letter_moves_on_rather_than_round),
      TEST(an_observer_is_shown_the_payload_of_what_dies_on_disk),
      TEST(a_delayed_message_is_routed_when_it_is_due_and_never_early),
      TEST(a_schedule_repeats_until_it_ends_or_is_consumed), TEST(cron_entries_name_the_next_minute));
