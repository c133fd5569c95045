/* Whose turn it is, what a browser is shown, and who is blamed for a lost connection. */
#include "broker/core/dispatch/dispatch.h"
#include "broker/core/queue/queue.h"
#include "broker/model/conventions.h"
#include "broker/model/limits.h"
#include "tests/unit/inbox.h"

static const struct bytes client = {(const uint8_t *)"me", 2};

/* Consumers on one socket that has room for one delivery at a time. */
static struct sharer {
    struct consumer *consumer;
    char name;
} sharers[3];
static char turns[INBOX_MAX];

static bool fill_socket(void *arg, const struct delivery *delivery)
{
    (void)delivery;
    turns[strlen(turns)] = ((struct sharer *)arg)->name;
    for (size_t i = 0; i < COUNT_OF(sharers); i++)
        consumer_pause(sharers[i].consumer);
    return false;
}

static const char *share_socket(const char *const queues[COUNT_OF(sharers)])
{
    static const struct consumer_ops ops = {.deliver = fill_socket};
    pair_open(MIB);
    memset(turns, 0, sizeof turns);
    for (size_t i = 0; i < COUNT_OF(sharers); i++) {
        struct consumer_spec spec = {QUEUE(queues[i]), .prefetch = {INBOX_MAX}, .ops = &ops,
                                     .arg = &sharers[i]};
        send_to(spec.destination, "xxxxxxxxx");
        sharers[i].name = (char)('1' + i);
        CU_ASSERT_EQUAL_FATAL(consumer_open(&sharers[i].consumer, CORE->dispatcher, &spec, &err), 0);
    }
    for (int round = 0; round < 9; round++) {
        for (size_t i = 0; i < COUNT_OF(sharers); i++)
            consumer_resume(sharers[i].consumer);
        pair_settle();
    }
    for (size_t i = 0; i < COUNT_OF(sharers); i++)
        consumer_close(sharers[i].consumer, false);
    pair_close();
    return turns;
}

static void consumers_that_share_a_socket_take_turns(void)
{
    CU_ASSERT_STRING_EQUAL(share_socket((const char *[]){"a", "b", "c"}), "123123123");
    CU_ASSERT_STRING_EQUAL(share_socket((const char *[]){"a", "a", "a"}), "123123123");
    CU_ASSERT_STRING_EQUAL(share_socket((const char *[]){"a", "b", "a"}), "123212321");
}

static void the_queues_of_one_consumer_take_turns(void)
{
    struct inbox inbox;
    pair_open(MIB);
    send_to(QUEUE("q.a"), "aaa");
    send_to(QUEUE("q.b"), "bbb");
    send_to(QUEUE("q.c"), "ccc");
    inbox_open(&inbox, (struct consumer_spec){QUEUE("q.*"), .prefetch = {1}});
    for (size_t i = 0; i < 8; i++) {
        pair_settle();
        CU_ASSERT_EQUAL(inbox_settle(&inbox, i, (struct settle){SETTLE_ACKNOWLEDGE}), 0);
    }
    EXPECT_SEEN(inbox, "abcabcabc");
    inbox_close(&inbox);
    pair_close();
}

static void a_new_message_group_goes_to_the_consumer_with_the_fewest(void)
{
    struct inbox one;
    struct inbox two;
    pair_open(MIB);
    inbox_open(&one, (struct consumer_spec){0});
    inbox_open(&two, (struct consumer_spec){0});
    for (const char *letter = "aaxbbxccxddx"; *letter != '\0'; letter++) {
        send_as((char[]){*letter, '\0'},
                (struct send){.envelope.group = *letter != 'x' ? (uint64_t)*letter : 0});
        pair_settle();
    }
    size_t groups_of_one = 0;
    for (const char *group = "abcd"; *group != '\0'; group++) {
        CU_ASSERT_NOT_EQUAL(strchr(one.seen, *group) == NULL, strchr(two.seen, *group) == NULL);
        groups_of_one += strchr(one.seen, *group) != NULL;
    }
    CU_ASSERT_EQUAL(groups_of_one, 2);
    inbox_close(&one);
    inbox_close(&two);
    pair_close();
}

static void expect_browse(const char *selector, const char *letters)
{
    struct inbox browser;
    inbox_open(&browser, (struct consumer_spec){.selector = selector, .is_browser = true});
    EXPECT_SEEN(browser, letters);
    CU_ASSERT_EQUAL(browser.times_dry, 1);
    inbox_close(&browser);
}

static void a_browser_shows_held_entries_in_their_places_wherever_the_payloads_are(void)
{
    static const size_t caches[] = {MIB, TINY_CACHE};
    for (size_t i = 0; i < COUNT_OF(caches); i++) {
        struct inbox picky;
        struct inbox plain;
        pair_open(caches[i]);
        send_to(QUEUE("q"), "abcdef");
        send_as("u", (struct send){.envelope.priority = 9});
        inbox_open(&picky, (struct consumer_spec){.selector = "letter IN ('c', 'e')"});
        EXPECT_SEEN(picky, "ce");
        inbox_open(&plain, (struct consumer_spec){.prefetch = {2}});
        EXPECT_SEEN(plain, "ua");
        expect_browse(NULL, "uabcdef");
        pair_checkpoint();
        expect_browse(NULL, "uabcdef");
        pair_checkpoint();
        expect_browse("letter IN ('a', 'd', 'e')", "ade");
        CU_ASSERT_EQUAL(inbox_settle(&picky, 1, (struct settle){.cumulative = true}), 0);
        expect_browse(NULL, "uabdf");
        inbox_close(&picky);
        inbox_close(&plain);
        pair_close();
    }
}

static void a_browser_shows_once_what_is_taken_and_returned_while_it_waits(void)
{
    struct inbox browser;
    struct inbox inbox;
    pair_open(TINY_CACHE);
    send_to(QUEUE("q"), "abcde");
    inbox_open(&browser, (struct consumer_spec){.is_browser = true});
    consumer_pause(browser.consumer);
    inbox_open(&inbox, (struct consumer_spec){.prefetch = {3}});
    EXPECT_SEEN(inbox, "abc");
    CU_ASSERT_EQUAL(inbox_settle(&inbox, 0, (struct settle){SETTLE_ACKNOWLEDGE}), 0);
    CU_ASSERT_EQUAL(inbox_settle(&inbox, 1, (struct settle){SETTLE_REQUEUE}), 0);
    send_to(QUEUE("q"), "z");
    pair_checkpoint();
    EXPECT_SEEN(inbox, "abcBd");
    consumer_resume(browser.consumer);
    EXPECT_SEEN(browser, "Bcde");
    inbox_close(&browser);
    inbox_close(&inbox);
    pair_close();
}

static void lose_connection(void)
{
    struct inbox inbox;
    inbox_open(&inbox, (struct consumer_spec){0});
    pair_settle();
    client_loss_begin(CORE->queues, client);
    inbox_close(&inbox);
    client_loss_end(CORE->queues);
    pair_settle();
}

static void open_with_limit_of_3(void)
{
    pair_open(MIB);
    pair.policy.queue.delivery_limit = 3;
    send_to(QUEUE("q"), "a");
}

static void a_client_that_comes_back_costs_its_message_no_strike(void)
{
    open_with_limit_of_3();
    for (int i = 0; i < 10; i++) {
        lose_connection();
        client_pardon(CORE->queues, client);
    }
    pair_fail_over();
    EXPECT_IN(QUEUE("q"), "A");
    pair_close();
}

static void strikes_stay_if_another_client_comes_or_the_same_one_late(void)
{
    open_with_limit_of_3();
    lose_connection();
    client_pardon(CORE->queues, bytes_of_text("other"));
    pair_pass_time(2 * ORPHAN_PATIENCE_MS);
    client_pardon(CORE->queues, client);
    lose_connection();
    EXPECT_IN(QUEUE(DEAD_LETTER_QUEUE_DEFAULT), "");
    lose_connection();
    EXPECT_IN(QUEUE(DEAD_LETTER_QUEUE_DEFAULT), "a");
    pair_close();
}

static void a_message_that_breaks_every_connection_dies_in_the_end(void)
{
    open_with_limit_of_3();
    for (int i = 0; i < 103; i++) {
        EXPECT_IN(QUEUE(DEAD_LETTER_QUEUE_DEFAULT), "");
        lose_connection();
        client_pardon(CORE->queues, client);
    }
    EXPECT_IN(QUEUE(DEAD_LETTER_QUEUE_DEFAULT), "a");
    pair_close();
}

static void a_subscription_is_new_only_after_its_client_was_away_too_long(void)
{
    static const uint64_t absences_ms[] = {0, ORPHAN_PATIENCE_MS / 2, 2 * ORPHAN_PATIENCE_MS};
    pair_open(MIB);
    for (size_t i = 0; i < COUNT_OF(absences_ms); i++) {
        struct inbox inbox;
        pair_pass_time(absences_ms[i]);
        inbox_open(&inbox, (struct consumer_spec){TOPIC("t"), .subscriber = {"me", "1"}});
        CU_ASSERT_EQUAL(consumer_has_new_subscription(inbox.consumer), i != 1);
        consumer_close(inbox.consumer, true);
    }
    pair_close();
}

static void a_consumer_gets_nothing_that_a_purge_has_counted(void)
{
    struct inbox inbox;
    pair_open(TINY_CACHE);
    inbox_open(&inbox, (struct consumer_spec){0});
    pair_settle();
    send_to(QUEUE("q"), "abc");
    CU_ASSERT_EQUAL(queue_purge(CORE->queues, NULL, QUEUE("q"), &err), 0);
    send_to(QUEUE("q"), "d");
    EXPECT_SEEN(inbox, "d");
    inbox_close(&inbox);
    pair_close();
}

TESTS(TEST(a_consumer_gets_nothing_that_a_purge_has_counted), TEST(consumers_that_share_a_socket_take_turns),
      TEST(the_queues_of_one_consumer_take_turns),
      TEST(a_new_message_group_goes_to_the_consumer_with_the_fewest),
      TEST(a_browser_shows_held_entries_in_their_places_wherever_the_payloads_are),
      TEST(a_browser_shows_once_what_is_taken_and_returned_while_it_waits),
      TEST(a_client_that_comes_back_costs_its_message_no_strike),
      TEST(strikes_stay_if_another_client_comes_or_the_same_one_late),
      TEST(a_message_that_breaks_every_connection_dies_in_the_end),
      TEST(a_subscription_is_new_only_after_its_client_was_away_too_long));
