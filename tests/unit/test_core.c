/* The core by itself, with a second one that replays its records as a slave would.
 * Checkpoints and paging under faults are the simulator's job. */
#include "broker/core/drive.h"
#include "tests/unit/unit.h"

#include <ctype.h>

/* Messages are one letter. A redelivered one is seen in upper case. */
struct inbox {
    struct consumer *consumer;
    char seen[32];
    uint64_t sequences[32];
    uint32_t deliveries[32];
    size_t count;
};

static struct core *core;
static struct core *slave;
static struct error err;

static void ignore_wake(void *arg)
{
    (void)arg;
}

static void begin(void)
{
    core = core_new(MIB);
    slave = core_new(MIB);
    core_start_serving(core, 1, ignore_wake, NULL);
}

static void end(void)
{
    core_free(core);
    core_free(slave);
}

static void commit(void)
{
    core_dispatch(core);
    if (!core_has_records(core))
        return;
    CU_ASSERT_EQUAL(core_replay(slave, core_take_records(core), &err), 0);
    core_drop_records(core);
    CU_ASSERT(core_totals(core).messages == core_totals(slave).messages &&
              core_totals(core).bytes == core_totals(slave).bytes);
}

/* What the master has done since the last commit() is lost. */
static void fail_over(void)
{
    core_free(core);
    core = slave;
    slave = NULL;
    core_begin_epoch(core);
    core_start_serving(core, 100, ignore_wake, NULL);
}

static bool receive(void *arg, const struct delivery *delivery)
{
    struct inbox *inbox = arg;
    int letter = delivery->payload->data[0];
    inbox->sequences[inbox->count] = delivery->sequence;
    inbox->deliveries[inbox->count] = delivery->deliveries;
    inbox->seen[inbox->count++] = (char)(delivery->redelivered ? toupper(letter) : letter);
    return true;
}

static void subscribe(struct inbox *inbox, uint32_t messages, uint64_t bytes)
{
    *inbox = (struct inbox){0};
    CU_ASSERT_EQUAL_FATAL(
        consumer_open(&inbox->consumer, core, "q", (struct prefetch){messages, bytes}, receive, inbox, &err),
        0);
    consumer_resume(inbox->consumer);
}

static int send_as(const char *letters, struct send send)
{
    int rc = 0;
    for (; rc == 0 && *letters != '\0'; letters++) {
        send.queue = send.queue != NULL ? send.queue : "q";
        send.payload = (struct bytes){(const uint8_t *)letters, 1};
        rc = core_send(core, &send, &err);
    }
    return rc;
}

static void send_letters(const char *letters)
{
    CU_ASSERT_EQUAL(send_as(letters, (struct send){0}), 0);
}

static int settle(struct inbox *inbox, size_t index, bool cumulative, enum settlement how,
                  struct transaction *transaction)
{
    return consumer_settle(inbox->consumer, &inbox->sequences[index], 1, cumulative, how, transaction, &err);
}

static void expect_rest(const char *letters)
{
    struct inbox inbox;
    subscribe(&inbox, 30, 0);
    core_dispatch(core);
    CU_ASSERT_STRING_EQUAL(inbox.seen, letters);
    consumer_close(inbox.consumer);
    end();
}

static void consumers_take_turns_within_their_prefetch(void)
{
    struct inbox one;
    struct inbox two;
    begin();
    subscribe(&one, 3, 0);
    subscribe(&two, 9, 2);
    send_letters("abcdefgh");
    commit();
    CU_ASSERT_STRING_EQUAL(one.seen, "ace");
    CU_ASSERT_STRING_EQUAL(two.seen, "bd");
    CU_ASSERT_EQUAL(settle(&one, 1, true, SETTLE_ACKNOWLEDGE, NULL), 0);
    CU_ASSERT_EQUAL(settle(&one, 0, false, SETTLE_ACKNOWLEDGE, NULL), ERR_NOT_FOUND);
    CU_ASSERT_EQUAL(consumer_settle(one.consumer, two.sequences, 1, false, SETTLE_ACKNOWLEDGE, NULL, &err),
                    ERR_NOT_FOUND);
    commit();
    CU_ASSERT_STRING_EQUAL(one.seen, "acefg");
    consumer_close(one.consumer);
    consumer_close(two.consumer);
    expect_rest("BDEFGh");
}

static void higher_priorities_come_first(void)
{
    begin();
    send_as("ab", (struct send){.envelope.priority = 1});
    send_as("cd", (struct send){.envelope.priority = 9});
    send_as("e", (struct send){.envelope.priority = 1});
    expect_rest("cdabe");
}

static void a_takeover_flags_exactly_what_was_delivered_and_keeps_the_counts(void)
{
    struct inbox inbox;
    begin();
    send_letters("abcde");
    subscribe(&inbox, 3, 0);
    commit();
    settle(&inbox, 0, false, SETTLE_ACKNOWLEDGE, NULL);
    settle(&inbox, 2, false, SETTLE_REQUEUE, NULL);
    commit();
    consumer_close(inbox.consumer);
    fail_over();
    subscribe(&inbox, 9, 0);
    core_dispatch(core);
    CU_ASSERT_STRING_EQUAL(inbox.seen, "BCDe");
    CU_ASSERT(inbox.deliveries[0] == 0 && inbox.deliveries[1] == 1);
    consumer_close(inbox.consumer);
    end();
}

static void a_delivery_waits_for_its_mark(void)
{
    struct inbox inbox;
    begin();
    send_letters("a");
    commit();
    uint64_t before = core_barrier(core);
    subscribe(&inbox, 1, 0);
    core_dispatch(core);
    CU_ASSERT_EQUAL(core_barrier(core), before + 1);
    consumer_return_unseen(inbox.consumer);
    consumer_close(inbox.consumer);
    expect_rest("a");
}

static void a_resend_is_stored_once_even_out_of_order_and_after_a_takeover(void)
{
    struct bytes name = {(const uint8_t *)"p", 1};
    begin();
    struct producer *producer = producer_add(core, name);
    send_as("a", (struct send){.producer = producer, .sequence = 5});
    send_as("b", (struct send){.producer = producer, .sequence = 2});
    commit();
    fail_over();
    producer = producer_find(core, name);
    CU_ASSERT_PTR_NOT_NULL_FATAL(producer);
    for (uint64_t sequence = 2; sequence <= 5; sequence++)
        CU_ASSERT_EQUAL(send_as("x", (struct send){.producer = producer, .sequence = sequence}), 0);
    CU_ASSERT(producer_recall(producer, 1) == SEQUENCE_SKIPPED &&
              producer_recall(producer, 6) == SEQUENCE_NEW);
    producer_close(core, producer, true);
    CU_ASSERT_PTR_NULL(producer_find(core, name));
    expect_rest("abxx");
}

static void the_duplicate_window_admits_what_it_has_forgotten(void)
{
    begin();
    struct producer *producer = producer_add(core, (struct bytes){(const uint8_t *)"p", 1});
    for (uint64_t run = 1; run <= PRODUCER_RANGES_MAX + 1; run++)
        send_as("a", (struct send){.producer = producer, .sequence = 2 * run});
    CU_ASSERT(producer_recall(producer, 2) == SEQUENCE_FORGOTTEN &&
              producer_recall(producer, 4) == SEQUENCE_STORED);
    /* It is the idlest, but it is open. */
    for (uint32_t i = 0; i < PRODUCERS_MAX; i++)
        producer_close(core, producer_add(core, (struct bytes){(const uint8_t *)&i, sizeof i}), false);
    uint32_t first = 0;
    CU_ASSERT_PTR_NULL(producer_find(core, (struct bytes){(const uint8_t *)&first, sizeof first}));
    CU_ASSERT_EQUAL(producer_recall(producer, 4), SEQUENCE_STORED);
    commit();
    end();
}

static void a_transaction_takes_effect_at_its_commit(void)
{
    struct inbox inbox;
    begin();
    send_letters("a");
    subscribe(&inbox, 1, 0);
    commit();
    struct transaction *transaction = transaction_begin(core);
    send_as("xy", (struct send){.transaction = transaction});
    settle(&inbox, 0, false, SETTLE_ACKNOWLEDGE, transaction);
    consumer_close(inbox.consumer);
    send_letters("b");
    CU_ASSERT_EQUAL(transaction_commit(transaction, NULL, 0, &err), 0);
    commit();
    fail_over();
    expect_rest("bxy");
}

static void a_takeover_aborts_an_open_transaction(void)
{
    struct inbox inbox;
    begin();
    send_letters("a");
    subscribe(&inbox, 1, 0);
    commit();
    struct transaction *transaction = transaction_begin(core);
    send_as("xy", (struct send){.transaction = transaction});
    settle(&inbox, 0, false, SETTLE_ACKNOWLEDGE, transaction);
    commit();
    transaction_commit(transaction, NULL, 0, &err);
    consumer_close(inbox.consumer);
    fail_over();
    CU_ASSERT_EQUAL(core_totals(core).bytes, 1);
    expect_rest("A");
}

static void a_refused_step_fails_the_commit(void)
{
    begin();
    struct transaction *transaction = transaction_begin(core);
    send_as("x", (struct send){.transaction = transaction});
    CU_ASSERT_EQUAL(send_as("y", (struct send){.queue = "bad\n", .transaction = transaction}), ERR_INVALID);
    CU_ASSERT_EQUAL(transaction_commit(transaction, NULL, 0, &err), ERR_INVALID);
    transaction = transaction_begin(core);
    for (int i = 0; i < TRANSACTION_STEPS_MAX; i++)
        ASSERT(send_as("x", (struct send){.transaction = transaction}) == 0);
    CU_ASSERT_EQUAL(send_as("x", (struct send){.transaction = transaction}), ERR_LIMIT);
    CU_ASSERT_EQUAL(transaction_commit(transaction, NULL, 0, &err), ERR_LIMIT);
    commit();
    expect_rest("");
}

static void a_consumed_message_never_reaches_the_checkpoint(void)
{
    struct inbox inbox;
    struct changeset set;
    begin();
    send_letters("abc");
    subscribe(&inbox, 2, 0);
    commit();
    settle(&inbox, 1, true, SETTLE_ACKNOWLEDGE, NULL);
    commit();
    core_seal_checkpoint(slave, &set);
    size_t payloads = 0;
    for (size_t i = 0; i < set.count; i++)
        payloads += set.changes[i].key.data[0] == 'm';
    CU_ASSERT_EQUAL(payloads, 1);
    changeset_release(&set);
    consumer_close(inbox.consumer);
    end();
}

/* The checkpoint may be committed although the batch after it is not. */
static void an_empty_transaction_takes_no_id_outside_the_journal(void)
{
    begin();
    struct transaction *transaction = transaction_begin(core);
    CU_ASSERT_FALSE(core_may_seal(core));
    transaction_rollback(transaction);
    commit();
    end();
}

TESTS(TEST(consumers_take_turns_within_their_prefetch), TEST(higher_priorities_come_first),
      TEST(a_takeover_flags_exactly_what_was_delivered_and_keeps_the_counts),
      TEST(a_delivery_waits_for_its_mark),
      TEST(a_resend_is_stored_once_even_out_of_order_and_after_a_takeover),
      TEST(the_duplicate_window_admits_what_it_has_forgotten), TEST(a_transaction_takes_effect_at_its_commit),
      TEST(a_takeover_aborts_an_open_transaction), TEST(a_refused_step_fails_the_commit),
      TEST(a_consumed_message_never_reaches_the_checkpoint),
      TEST(an_empty_transaction_takes_no_id_outside_the_journal));
