/* Work in shares, and payloads that are in memory once. */
#include "broker/core/dispatch/dispatch.h"
#include "broker/core/routing/routing.h"
#include "broker/core/transaction/transaction.h"
#include "common/chain.h"
#include "tests/unit/inbox.h"

#include <stdio.h>

static void send_many(const char *queue, size_t count)
{
    for (size_t i = 0; i < count; i++)
        send_to(QUEUE(queue), "m");
}

static void expect_equal_checkpoints(void)
{
    const struct changeset *a = &pair.master.rows;
    const struct changeset *b = &pair.slave.rows;
    CU_ASSERT_EQUAL_FATAL(a->count, b->count);
    for (size_t i = 0; i < a->count; i++) {
        CU_ASSERT(bytes_compare(key_bytes(&a->changes[i].key), key_bytes(&b->changes[i].key)) == 0);
        CU_ASSERT(bytes_compare(blob_bytes(a->changes[i].value), blob_bytes(b->changes[i].value)) == 0);
    }
}

static void checkpoint_has_the_state_of_its_beginning_whatever_changes_while_it_is_sealed(void)
{
    struct inbox taker;
    struct inbox subscribers[2];
    struct inbox late;
    pair_open(TINY_CACHE);
    inbox_open(&taker, (struct consumer_spec){0});
    for (size_t i = 0; i < COUNT_OF(subscribers); i++)
        inbox_open(&subscribers[i], (struct consumer_spec){TOPIC("t")});
    send_to(QUEUE("q"), "abc");
    send_to(QUEUE("waiting"), "de");
    send_to(QUEUE("doomed"), "f");
    send_to(TOPIC("t"), "g");
    struct transaction *committed = transaction_begin(CORE->transactions);
    struct transaction *grown = transaction_begin(CORE->transactions);
    send_as("hi", (struct send){.transaction = committed});
    send_as("j", (struct send){.transaction = grown});
    pair_settle();
    CU_ASSERT_FATAL(node_step_checkpoint(&pair.master, true) && node_step_checkpoint(&pair.slave, true));
    while (node_step_page(&pair.slave) || node_step_checkpoint(&pair.slave, false)) {
    }

    inbox_settle(&taker, 0, (struct settle){SETTLE_ACKNOWLEDGE});
    inbox_settle(&taker, 1, (struct settle){SETTLE_HAND_BACK});
    inbox_settle(&taker, 2, (struct settle){SETTLE_REJECT});
    inbox_settle(&subscribers[0], 0, (struct settle){SETTLE_ACKNOWLEDGE});
    CU_ASSERT_EQUAL(destination_delete(CORE->dispatcher, NULL, QUEUE("doomed"), &err), 0);
    CU_ASSERT_EQUAL(transaction_commit(committed, NULL, 0, &err), 0);
    send_as("k", (struct send){.transaction = grown});
    inbox_open(&late, (struct consumer_spec){QUEUE("waiting")});
    pair_dispatch();
    CU_ASSERT_STRING_EQUAL(late.seen, "de");
    CU_ASSERT(core_is_sealing(CORE));
    pair_settle();
    expect_equal_checkpoints();

    pair_checkpoint();
    expect_equal_checkpoints();
    transaction_rollback(grown, ROLLBACK_REQUEUE);
    inbox_close(&taker);
    inbox_close(&late);
    for (size_t i = 0; i < COUNT_OF(subscribers); i++)
        inbox_close(&subscribers[i]);
    pair_close();
}

/* Returns how many calls it took. */
static size_t tend_in_shares(void)
{
    size_t calls = 0;
    for (bool has_more = true; has_more; calls++) {
        uint64_t before = core_work(CORE);
        has_more = core_tend_memory(CORE);
        CU_ASSERT(core_work(CORE) - before < 2 * core_work_share(CORE));
    }
    return calls;
}

static void sealing_and_evicting_go_in_shares(void)
{
    pair_open(64 * KIB);
    struct transaction *transaction = transaction_begin(CORE->transactions);
    send_many("q", 1000);
    for (size_t i = 0; i < 1000; i++)
        send_as("t", (struct send){.transaction = transaction});
    pair_settle();
    CU_ASSERT_FATAL(node_step_checkpoint(&pair.master, true));
    CU_ASSERT(tend_in_shares() > 40);
    CU_ASSERT_FATAL(node_step_checkpoint(&pair.master, false));
    CU_ASSERT(!core_may_seal(CORE));
    CU_ASSERT(tend_in_shares() > 10);
    CU_ASSERT(core_may_seal(CORE));
    transaction_rollback(transaction, ROLLBACK_REQUEUE);
    pair_close();
}

static void replay_stops_between_records(void)
{
    pair_open(MIB);
    send_many("q", 100);
    struct blob *batch = pair_take_records();
    struct bytes records = blob_bytes(batch);
    struct core *slave = pair.slave.core;
    CU_ASSERT_EQUAL(core_replay_some(slave, batch, &records, core_work(slave) + 50, &err), 0);
    CU_ASSERT(core_totals(slave).messages > 0 && core_totals(slave).messages < 20);
    CU_ASSERT_EQUAL(core_replay(slave, records, &err), 0);
    CU_ASSERT_EQUAL(core_totals(slave).messages, 100);
    blob_unref(batch);
    pair_close();
}

static void subscribers_selectors_give_way_and_go_on(void)
{
    static struct inbox inboxes[300];
    struct verdicts verdicts = {0};
    size_t tries = 1;
    pair_open(TINY_CACHE);
    for (size_t i = 0; i < COUNT_OF(inboxes); i++)
        inbox_open(&inboxes[i], (struct consumer_spec){TOPIC("t"), .selector = i % 3 == 0 ? "letter <> 'n'"
                                                                                          : "letter <> 'y'"});
    struct transaction *transaction = transaction_begin(CORE->transactions);
    struct send send = {TOPIC("t"), .verdicts = &verdicts, .transaction = transaction};
    for (; send_as("y", send) == ERR_UNFINISHED; tries++)
        CU_ASSERT_FATAL(transaction_is_empty(transaction) && tries < 100);
    CU_ASSERT(tries > 2);
    CU_ASSERT_EQUAL(transaction_commit(transaction, NULL, 0, &err), 0);
    pair_settle();
    for (size_t i = 0; i < COUNT_OF(inboxes); i++) {
        CU_ASSERT_STRING_EQUAL(inboxes[i].seen, i % 3 == 0 ? "y" : "");
        inbox_close(&inboxes[i]);
    }
    verdicts_clear(&verdicts);
    pair_close();
}

static uint64_t work_to_select(struct destination destination, const char *of_others)
{
    static struct inbox inboxes[200];
    pair_open(64 * MIB);
    for (size_t i = 0; i < COUNT_OF(inboxes); i++)
        inbox_open(&inboxes[i],
                   (struct consumer_spec){destination, .selector = i == 150 ? "letter = 'y'" : of_others});
    pair_settle();
    uint64_t before = core_work(CORE);
    for (int i = 0; i < 20; i++)
        send_to(destination, "abcdefghijklmy");
    pair_settle();
    uint64_t work = core_work(CORE) - before;
    for (size_t i = 0; i < COUNT_OF(inboxes); i++) {
        CU_ASSERT_STRING_EQUAL(inboxes[i].seen, i == 150 ? "yyyyyyyyyyyyyyyyyyyy" : "");
        inbox_close(&inboxes[i]);
    }
    pair_close();
    return work;
}

static void an_equality_spares_the_run_of_a_selector(void)
{
    CU_ASSERT(work_to_select(QUEUE("q"), "letter = 'n'") < work_to_select(QUEUE("q"), "letter IN ('n')") / 2);
    CU_ASSERT(work_to_select(TOPIC("t"), "letter = 'n'") < work_to_select(TOPIC("t"), "letter IN ('n')"));
}

static unsigned lag_after_a_send(void)
{
    unsigned lag;
    CU_ASSERT_EQUAL_FATAL(send_as("a", (struct send){.lag = &lag}), 0);
    return lag;
}

static void a_lag_grows_with_the_backlog_until_that_is_bound_for_the_disk(void)
{
    struct inbox stalled;
    char steps[LAG_MAX + 3] = "0";
    pair_open(MIB);
    for (int i = 0; i < 10000; i++)
        CU_ASSERT_EQUAL_FATAL(lag_after_a_send(), 0); /* for nobody consumes */
    pair_close();
    pair_open(MIB);
    inbox_open(&stalled, (struct consumer_spec){.prefetch = {1}});
    for (size_t i = 0, last = 0; i < 10000; i++) {
        char step = (char)('0' + lag_after_a_send());
        if (step != steps[last] && last <= LAG_MAX)
            steps[++last] = step;
    }
    CU_ASSERT_STRING_EQUAL(steps, "012340");
    CU_ASSERT_EQUAL(lag_after_a_send(), 0);
    inbox_close(&stalled);
    pair_close();
}

static void selectors_give_way_for_scheduled_messages_too(void)
{
    static struct inbox inboxes[200];
    char selectors[2][2048];
    pair_open(TINY_CACHE);
    for (size_t i = 0; i < COUNT_OF(selectors); i++) {
        size_t size = (size_t)snprintf(selectors[i], sizeof selectors[i], "letter = '%c'", "yn"[i]);
        while (size < 2000)
            size += (size_t)snprintf(selectors[i] + size, sizeof selectors[i] - size, " OR letter = 'z'");
    }
    for (size_t i = 0; i < COUNT_OF(inboxes); i++)
        inbox_open(&inboxes[i], (struct consumer_spec){TOPIC("t"), .selector = selectors[i % 50 != 0]});
    uint64_t before = core_work(CORE);
    send_to(TOPIC("t"), "x");
    uint64_t in_one_go = core_work(CORE) - before;
    CU_ASSERT_EQUAL(send_as("yxy", (struct send){TOPIC("t"), .schedule.delay_ms = 10}), 0);
    pair_pass_time(1000);
    CU_ASSERT(pair.longest_dispatch < in_one_go / 4);
    for (size_t i = 0; i < COUNT_OF(inboxes); i++) {
        EXPECT_SEEN(inboxes[i], i % 50 == 0 ? "yy" : "");
        inbox_close(&inboxes[i]);
    }
    pair_close();
}

static void a_send_that_is_over_its_work_stores_nothing(void)
{
    static struct inbox inboxes[100];
    pair_open(MIB);
    for (size_t i = 0; i < COUNT_OF(inboxes); i++)
        inbox_open(&inboxes[i], (struct consumer_spec){TOPIC("t")});
    uint64_t before = core_work(CORE);
    CU_ASSERT_EQUAL(send_as("a", (struct send){TOPIC("t"), .work_max = 10}), ERR_UNFINISHED);
    CU_ASSERT(core_work(CORE) - before < 30);
    CU_ASSERT_EQUAL(send_as("b", (struct send){TOPIC("t"), .work_max = 1000}), 0);
    for (size_t i = 0; i < COUNT_OF(inboxes); i++) {
        EXPECT_SEEN(inboxes[i], "b");
        inbox_close(&inboxes[i]);
    }
    pair_close();
}

/* A consumer whose socket takes nothing. */
struct slow {
    struct consumer *consumer;
    struct chain output;
};

static size_t output_bytes;

static bool add_to_output(void *arg, const struct delivery *delivery)
{
    chain_add_blob(&((struct slow *)arg)->output, delivery->payload);
    return true;
}

static void slow_open(struct slow *slow, struct destination destination)
{
    static const struct consumer_ops ops = {.deliver = add_to_output};
    struct consumer_spec spec = {destination, .prefetch = {10, 0}, .ops = &ops, .arg = slow};
    *slow = (struct slow){.output.tally = &output_bytes};
    CU_ASSERT_EQUAL_FATAL(consumer_open(&slow->consumer, CORE->dispatcher, &spec, &err), 0);
}

static void slow_read(struct slow *slow)
{
    chain_drop(&slow->output, slow->output.size);
    core_note_output_room(CORE);
    pair_settle();
}

static const uint8_t large[100 * KIB];

static void send_large(struct destination destination)
{
    CU_ASSERT_EQUAL(
        router_send(CORE->router, &(struct send){destination, .payload = {large, sizeof large}}, &err), 0);
}

static void consumers_share_a_payload_that_has_been_paged_out(void)
{
    struct slow slow[5];
    pair_open(TINY_CACHE);
    checkpoint_limit_output(CORE->checkpoint, &output_bytes, sizeof large);
    for (size_t i = 0; i < COUNT_OF(slow); i++)
        slow_open(&slow[i], TOPIC("t"));
    send_large(TOPIC("t"));
    for (size_t i = 0; i < COUNT_OF(slow); i++) {
        pair_pass_time(1000);
        pair_checkpoint();
        consumer_resume(slow[i].consumer);
        pair_settle();
        CU_ASSERT_EQUAL(slow[i].output.size, sizeof large);
    }
    CU_ASSERT_EQUAL(output_bytes, sizeof large);
    for (size_t i = 0; i < COUNT_OF(slow); i++) {
        slow_read(&slow[i]);
        consumer_close(slow[i].consumer, false);
    }
    CU_ASSERT_EQUAL(output_bytes, 0);
    pair_close();
}

static void large_payloads_take_turns_in_a_full_output_and_small_ones_pass(void)
{
    struct slow slow[3];
    char name[8];
    pair_open(TINY_CACHE);
    checkpoint_limit_output(CORE->checkpoint, &output_bytes, sizeof large);
    for (size_t i = 0; i < COUNT_OF(slow); i++) {
        snprintf(name, sizeof name, "q%zu", i);
        send_large(QUEUE(name));
        send_large(QUEUE(name));
        slow_open(&slow[i], QUEUE(name));
        consumer_resume(slow[i].consumer);
    }
    pair_settle();
    for (size_t turn = 0, served = 0; turn < 2 * COUNT_OF(slow); turn++) {
        CU_ASSERT_EQUAL_FATAL(output_bytes, sizeof large);
        send_to(QUEUE("small"), "s");
        EXPECT_IN(QUEUE("small"), "s");
        if (turn == COUNT_OF(slow))
            pair_checkpoint();
        while (slow[served].output.size == 0)
            served = (served + 1) % COUNT_OF(slow);
        slow_read(&slow[served]);
    }
    CU_ASSERT(output_bytes == 0 && !core_awaits_output_room(CORE));
    for (size_t i = 0; i < COUNT_OF(slow); i++)
        consumer_close(slow[i].consumer, false);
    pair_close();
}

static void a_smaller_payload_passes_one_that_has_overfilled_the_output(void)
{
    static const uint8_t huge[4 * MIB];
    static const char *const names[] = {"first", "second", "smaller"};
    struct slow slow[3];
    pair_open(TINY_CACHE);
    checkpoint_limit_output(CORE->checkpoint, &output_bytes, sizeof huge / 2);
    for (size_t i = 0; i < COUNT_OF(slow); i++) {
        struct bytes payload =
            i < 2 ? (struct bytes){huge, sizeof huge} : (struct bytes){large, sizeof large};
        for (size_t copy = 0; copy < 4; copy++)
            CU_ASSERT_EQUAL(
                router_send(CORE->router, &(struct send){QUEUE(names[i]), .payload = payload}, &err), 0);
        slow_open(&slow[i], QUEUE(names[i]));
        consumer_resume(slow[i].consumer);
        pair_settle();
    }
    CU_ASSERT_EQUAL(slow[2].output.size, 3 * sizeof large); /* the fourth is over a quarter of what is left */
    slow_read(&slow[2]);
    CU_ASSERT_EQUAL(slow[2].output.size, sizeof large);
    CU_ASSERT(slow[0].output.size == sizeof huge && slow[1].output.size == 0);
    for (size_t i = 0; i < COUNT_OF(slow); i++) {
        consumer_close(slow[i].consumer, false);
        chain_drop(&slow[i].output, slow[i].output.size);
    }
    pair_close();
}

TESTS(TEST(checkpoint_has_the_state_of_its_beginning_whatever_changes_while_it_is_sealed),
      TEST(sealing_and_evicting_go_in_shares), TEST(replay_stops_between_records),
      TEST(subscribers_selectors_give_way_and_go_on), TEST(an_equality_spares_the_run_of_a_selector),
      TEST(a_lag_grows_with_the_backlog_until_that_is_bound_for_the_disk),
      TEST(selectors_give_way_for_scheduled_messages_too), TEST(a_send_that_is_over_its_work_stores_nothing),
      TEST(a_smaller_payload_passes_one_that_has_overfilled_the_output),
      TEST(consumers_share_a_payload_that_has_been_paged_out),
      TEST(large_payloads_take_turns_in_a_full_output_and_small_ones_pass));
