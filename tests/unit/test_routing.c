/* Topics, subscriptions, wildcards, temporary destinations and limits. */
#include "broker/core/dispatch/dispatch.h"
#include "broker/core/queue/queue.h"
#include "broker/core/routing/routing.h"
#include "broker/core/transaction/transaction.h"
#include "broker/model/limits.h"
#include "broker/model/names.h"
#include "broker/model/patterns.h"
#include "tests/unit/inbox.h"

#include <fnmatch.h>
#include <stdlib.h>

static const struct consumer_spec durable = {{KIND_TOPIC, "", "t"},
                                             .subscriber = {"me", "sub", .is_durable = true}};

static void count_binding(void *count, const struct pattern *binding)
{
    (void)binding;
    ++*(size_t *)count;
}

static void wildcards_match_as_in_activemq(void)
{
    static const struct {
        const char *pattern;
        const char *name;
        bool matches;
    } cases[] = {
        {"a.b", "a.b", true},  {"a.b", "a", false},     {"a", "a.b", false},    {"a.*", "a.b", true},
        {"a.*", "a", false},   {"a.*", "a.b.c", false}, {"*.b", "a.b", true},   {"a.>", "a.b.c", true},
        {"a.>", "a", true},    {"a.>", "ab", false},    {">", "a.b", true},     {"a*", "ab", false},
        {"*.*.>", "a", false}, {"a.>.c", "a.x", true},  {"a..b", "a..b", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct pattern_tree patterns = {0};
        struct patterns bindings = {0};
        size_t count = 0;
        pattern_tree_bind(&patterns, &bindings, &TOPIC(cases[i].pattern), 1, NULL);
        pattern_tree_match(&patterns, TOPIC(cases[i].name), count_binding, &count);
        pattern_tree_match(&patterns, QUEUE(cases[i].name), count_binding, &count);
        CU_ASSERT_EQUAL(count, cases[i].matches);
        CU_ASSERT_EQUAL(destination_matches(TOPIC(cases[i].pattern), TOPIC(cases[i].name)), cases[i].matches);
        pattern_tree_unbind(&patterns, &bindings);
        CU_ASSERT_EQUAL(patterns.word_count, 0);
    }
}

/* In these tests a letter stands for a word, and a space for the empty one. */
static const char *with_dots(char out[DESTINATION_NAME_MAX + 1], const char *letters)
{
    char *end = out;
    for (const char *letter = letters; *letter != '\0'; letter++) {
        if (letter > letters)
            *end++ = '.';
        if (*letter != ' ')
            *end++ = *letter;
    }
    *end = '\0';
    return out;
}

static void make_up(char *letters, size_t count, const char *from, unsigned *seed)
{
    for (size_t i = 0; i < count; i++)
        letters[i] = from[(size_t)rand_r(seed) % strlen(from)];
    letters[count] = '\0';
}

static bool matches_as_a_glob(const char *pattern, const char *name)
{
    char glob[DESTINATION_NAME_MAX + 1] = {0};
    for (size_t i = 0; pattern[i] != '\0'; i++)
        glob[i] = (char)(pattern[i] == '#' ? '*' : pattern[i] == '*' ? '?' : pattern[i]);
    return fnmatch(glob, name, 0) == 0;
}

static void count_for_owner(void *arg, const struct pattern *binding)
{
    count_binding(binding->owner, arg);
}

static void keys_match_what_globs_match_and_no_word_is_tried_twice(void)
{
    static struct {
        char letters[16];
        struct patterns bindings;
        size_t matches;
    } bound[500];
    struct pattern_tree patterns = {0};
    char key[DESTINATION_NAME_MAX + 1];
    char letters[DESTINATION_NAME_MAX + 2];
    unsigned seed = 1;
    for (size_t i = 0; i < COUNT_OF(bound); i++) {
        make_up(bound[i].letters, 2 + i % 9, "##*ab cd", &seed);
        pattern_tree_bind_key(&patterns, &bound[i].bindings, 1, with_dots(key, bound[i].letters), true,
                              &bound[i].matches);
    }
    for (size_t round = 0; round < 2 * DESTINATION_NAME_MAX; round++) {
        size_t count = 2 + (round % 2 == 0 ? round / 2 : round % 7);
        make_up(letters, count, count > DESTINATION_NAME_MAX / 2 ? " " : "aab  cx", &seed);
        uint64_t before = patterns.tries;
        pattern_tree_match_key(&patterns, 1, with_dots(key, letters), true, count_for_owner, NULL);
        CU_ASSERT(patterns.tries - before <= count + patterns.word_count + COUNT_OF(bound));
        for (size_t i = 0; i < COUNT_OF(bound); bound[i++].matches = 0)
            CU_ASSERT_EQUAL_FATAL(bound[i].matches, matches_as_a_glob(bound[i].letters, letters));
    }
    for (size_t i = 0; i < COUNT_OF(bound); i++)
        pattern_tree_unbind(&patterns, &bound[i].bindings);
}

static void each_subscriber_gets_what_it_selects_once(void)
{
    struct inbox both;
    struct inbox picky;
    struct inbox aloof;
    pair_open(MIB);
    send_to(TOPIC("a.b"), "z");
    inbox_open(&both, (struct consumer_spec){TOPIC("a.*, a.b")});
    inbox_open(&picky, (struct consumer_spec){TOPIC(">"), .selector = "letter = 'y'"});
    inbox_open(&aloof, (struct consumer_spec){TOPIC("a.b"), .subscriber = {"me", .no_local = true}});
    send_as("x", (struct send){TOPIC("a.b"), .client_id = "other"});
    send_as("y", (struct send){TOPIC("a.b"), .client_id = "me"});
    EXPECT_SEEN(both, "xy");
    EXPECT_SEEN(picky, "y");
    EXPECT_SEEN(aloof, "x");
    CU_ASSERT_STRING_EQUAL(picky.last.text, "a.b #0");
    inbox_close(&both);
    inbox_close(&picky);
    inbox_close(&aloof);
    pair_settle();
    CU_ASSERT_EQUAL(core_totals(CORE).bytes, 0);
    pair_close();
}

static void a_composite_send_reaches_all_parts_or_none(void)
{
    struct inbox wild;
    pair_open(MIB);
    send_to(QUEUE("x.1"), "a");
    inbox_open(&wild, (struct consumer_spec){QUEUE("x.*,topic://t")});
    EXPECT_SEEN(wild, "a");
    CU_ASSERT_EQUAL(send_as("z", (struct send){QUEUE("q,x.*")}), ERR_INVALID);
    CU_ASSERT_EQUAL(send_as("z", (struct send){QUEUE("q,temp-queue://gone")}), ERR_NOT_FOUND);
    send_to(QUEUE("q, x.2,topic://t,q"), "b");
    EXPECT_SEEN(wild, "abb");
    inbox_close(&wild);
    EXPECT_IN(QUEUE("q"), "b");
    pair_close();
}

static void a_shared_payload_is_stored_once_and_goes_with_its_last_copy(void)
{
    pair_open(KIB);
    EXPECT_IN(QUEUE("Consumer.A.VirtualTopic.t"), "");
    EXPECT_IN(QUEUE("Consumer.B.VirtualTopic.>"), "");
    send_to(TOPIC("VirtualTopic.t"), "ab");
    pair_checkpoint();
    CU_ASSERT(node_count_rows(&pair.slave, "m") == 2 && node_count_rows(&pair.slave, "e") == 4);
    EXPECT_IN(QUEUE("Consumer.A.VirtualTopic.t"), "ab");
    pair_checkpoint();
    pair_fail_over();
    pair_fail_over();
    EXPECT_IN(QUEUE("Consumer.B.VirtualTopic.>"), "ab");
    pair_checkpoint();
    CU_ASSERT_EQUAL(node_count_rows(&pair.master, "cem") + node_count_rows(&pair.slave, "cem"), 0);
    pair_close();
}

static void a_durable_subscription_waits_until_it_is_changed_or_deleted(void)
{
    struct inbox inbox;
    struct inbox rival;
    pair_open(KIB);
    inbox_open(&inbox, durable);
    CU_ASSERT_EQUAL(inbox_try(&rival, durable), ERR_IN_USE);
    CU_ASSERT_EQUAL(subscription_delete(CORE->dispatcher, NULL, "me", "sub", &err), ERR_IN_USE);
    inbox_close(&inbox);
    CU_ASSERT_EQUAL(destination_delete(CORE->dispatcher, NULL, TOPIC("t"), &err), ERR_IN_USE);
    send_to(TOPIC("t"), "ab");
    pair_checkpoint();
    pair_fail_over();
    pair_pass_time(2 * (uint64_t)ORPHAN_PATIENCE_MS);
    inbox_open(&inbox, durable);
    EXPECT_SEEN(inbox, "ab");
    inbox_close(&inbox);
    struct consumer_spec changed = durable;
    changed.selector = "letter = 'c'";
    inbox_open(&inbox, changed);
    send_to(TOPIC("t"), "bc");
    EXPECT_SEEN(inbox, "c");
    inbox_close(&inbox);
    pair_checkpoint();
    CU_ASSERT_EQUAL(subscription_delete(CORE->dispatcher, NULL, "me", "sub", &err), 0);
    CU_ASSERT_EQUAL(subscription_delete(CORE->dispatcher, NULL, "me", "sub", &err), ERR_NOT_FOUND);
    CU_ASSERT_EQUAL(destination_delete(CORE->dispatcher, NULL, TOPIC("t"), &err), 0);
    pair_checkpoint();
    CU_ASSERT_EQUAL(node_count_rows(&pair.slave, "Qem"), 0);
    pair_close();
}

static void temporary_things_wait_a_while_for_their_client_after_a_takeover(void)
{
    static const struct consumer_spec named = {{KIND_TOPIC, "", "t"}, .subscriber.name = "consumer-1"};
    struct destination kept = {KIND_TEMPORARY_QUEUE, "", "kept"};
    struct destination lost = {KIND_TEMPORARY_QUEUE, "", "lost"};
    struct inbox inbox;
    pair_open(MIB);
    CU_ASSERT(destination_create(CORE->queues, NULL, kept, &err) == 0 &&
              destination_create(CORE->queues, NULL, lost, &err) == 0);
    CU_ASSERT_EQUAL(destination_create(CORE->queues, NULL, kept, &err), ERR_IN_USE);
    inbox_open(&inbox, named);
    pair_settle();
    inbox_close(&inbox);
    pair_fail_over();
    send_to(TOPIC("t,temp-queue://kept,temp-queue://lost"), "a");
    pair_pass_time(ORPHAN_PATIENCE_MS - 1000);
    CU_ASSERT_EQUAL(destination_create(CORE->queues, NULL, kept, &err), 0);
    inbox_open(&inbox, named);
    EXPECT_SEEN(inbox, "a");
    consumer_close(inbox.consumer, true);
    pair_pass_time(ORPHAN_PATIENCE_MS + 1000);
    CU_ASSERT_EQUAL(send_as("b", (struct send){lost}), ERR_NOT_FOUND);
    EXPECT_IN(kept, "a");
    CU_ASSERT_EQUAL(core_totals(CORE).messages, 0);
    pair_close();
}

static void room_in_a_queue_that_was_found_full_is_an_event(void)
{
    struct inbox inbox;
    pair_open(MIB);
    pair.policy.queue.stored.messages = 2;
    CU_ASSERT_EQUAL(send_as("abc", (struct send){QUEUE("q"), .may_overfill = true}), 0);
    CU_ASSERT(destination_is_full(CORE->router, QUEUE("q")));
    inbox_open(&inbox, (struct consumer_spec){0});
    pair_settle();
    for (size_t i = 0; i < 3; i++) {
        CU_ASSERT_EQUAL(inbox_settle(&inbox, i, (struct settle){SETTLE_ACKNOWLEDGE}), 0);
        CU_ASSERT_EQUAL(queues_take_room_event(CORE->queues), i == 1);
    }
    inbox_close(&inbox);
    send_to(QUEUE("q"), "de");
    CU_ASSERT(destination_is_full(CORE->router, QUEUE("q")));
    CU_ASSERT_EQUAL(destination_delete(CORE->dispatcher, NULL, QUEUE("q"), &err), 0);
    CU_ASSERT(queues_take_room_event(CORE->queues));
    pair_close();
}

static void a_full_queue_holds_refuses_or_drops_by_its_policy(void)
{
    pair_open(MIB);
    pair.policy.queue.stored.messages = 2;
    CU_ASSERT_EQUAL(send_as("abc", (struct send){QUEUE("hold")}), ERR_BUSY);
    CU_ASSERT_EQUAL(send_as("d", (struct send){QUEUE("hold"), .may_overfill = true}), 0);
    CU_ASSERT(destination_is_full(CORE->router, QUEUE("other,hold")));
    pair.policy.queue.stored.overflow = OVERFLOW_REFUSE;
    CU_ASSERT_EQUAL(send_as("abc", (struct send){QUEUE("refuse"), .may_overfill = true}), ERR_LIMIT);
    pair.policy.queue.stored.overflow = OVERFLOW_DROP_OLDEST;
    send_to(QUEUE("drop"), "abcd");
    pair_settle();
    EXPECT_IN(QUEUE("hold"), "abd");
    CU_ASSERT_FALSE(destination_is_full(CORE->router, QUEUE("hold")));
    EXPECT_IN(QUEUE("refuse"), "ab");
    EXPECT_IN(QUEUE("drop"), "cd");
    pair_close();
}

static void a_slow_subscriber_loses_its_oldest_and_is_named(void)
{
    struct inbox slow;
    struct inbox fast;
    pair_open(MIB);
    pair.policy.queue.subscriber_backlog = 303;
    inbox_open(&slow, (struct consumer_spec){TOPIC("t"), .prefetch = {1, 0}, .label = "slow\n"});
    inbox_open(&fast, (struct consumer_spec){TOPIC("t")});
    for (const char *letter = "abcdef"; *letter != '\0'; letter++) {
        send_to(TOPIC("t"), (char[]){*letter, '\0'});
        pair_settle();
        inbox_settle(&fast, fast.count - 1, (struct settle){0});
    }
    pair_pass_time(1000);
    const struct laggard *laggard = CORE->laggards;
    CU_ASSERT(CORE->laggard_count == 1 && laggard->dropped == 3 &&
              strcmp(laggard->subscriber, "slow\\x0a") == 0);
    consumer_set_prefetch(slow.consumer, (struct prefetch){9, 0});
    EXPECT_SEEN(slow, "aef");
    EXPECT_SEEN(fast, "abcdef");
    inbox_close(&slow);
    inbox_close(&fast);
    pair_close();
}

static void append_name(void *names, struct destination destination)
{
    error_prefix(names, "%s", destination.name);
}

static void only_idle_and_empty_destinations_are_removed(void)
{
    struct inbox inbox;
    struct error names = {"."};
    pair_open(MIB);
    pair.policy.queue.idle_limit_ms = 5000;
    struct transaction *transaction = transaction_begin(CORE->transactions);
    send_as("a", (struct send){QUEUE("staged"), .transaction = transaction});
    send_to(QUEUE("filled,topic://unheard"), "a");
    EXPECT_IN(QUEUE("idle"), "");
    inbox_open(&inbox, (struct consumer_spec){QUEUE("watched,topic://heard")});
    pair_pass_time(7000);
    destinations_visit(CORE->queues, append_name, &names);
    CU_ASSERT_STRING_EQUAL(names.text, "heard: watched: filled: staged: .");
    transaction_commit(transaction, NULL, 0, &err);
    inbox_close(&inbox);
    EXPECT_IN(QUEUE("staged"), "a");
    pair_close();
}

TESTS(TEST(wildcards_match_as_in_activemq), TEST(keys_match_what_globs_match_and_no_word_is_tried_twice),
      TEST(each_subscriber_gets_what_it_selects_once), TEST(a_composite_send_reaches_all_parts_or_none),
      TEST(a_shared_payload_is_stored_once_and_goes_with_its_last_copy),
      TEST(a_durable_subscription_waits_until_it_is_changed_or_deleted),
      TEST(temporary_things_wait_a_while_for_their_client_after_a_takeover),
      TEST(room_in_a_queue_that_was_found_full_is_an_event),
      TEST(a_full_queue_holds_refuses_or_drops_by_its_policy),
      TEST(a_slow_subscriber_loses_its_oldest_and_is_named),
      TEST(only_idle_and_empty_destinations_are_removed));
