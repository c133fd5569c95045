/* Streams in the core: offsets, reading from memory and disk, retention, consumer groups and members. */
#include "broker/core/routing/routing.h"
#include "broker/core/stream/stream.h"
#include "broker/core/transaction/transaction.h"
#include "tests/unit/dice.h"
#include "tests/unit/pair.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>

#define NAME "s"

enum {
    GOT_MAX = 40000
};

static struct error err;

static struct stream *stream(void)
{
    return stream_find(pair.master.core->streams, NAME);
}

static void declare(uint32_t partitions, uint64_t keep_ms, uint64_t keep_bytes)
{
    struct stream_settings settings = {partitions, keep_ms, keep_bytes};
    CU_ASSERT_EQUAL_FATAL(stream_declare(pair.master.core->streams, NULL, NAME, &settings, &err), 0);
}

static int send_with(struct send send, const char *text)
{
    send.destination = (struct destination){KIND_STREAM, "", NAME};
    send.payload = bytes_of_text(text);
    return router_send(pair.master.core->router, &send, &err);
}

/* Each payload is ten bytes: a or b, and the offset that it is to get. */
static void fill(uint32_t partition, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char text[32];
        uint64_t offset = stream() != NULL ? partition_inspect(stream(), partition).next : 0;
        snprintf(text, sizeof text, "%c%09lu", offset % 2 == 0 ? 'a' : 'b', offset);
        CU_ASSERT_EQUAL_FATAL(send_with((struct send){.partition = partition + 1}, text), 0);
    }
    pair_settle();
}

struct got {
    uint64_t id;
    uint32_t partition;
    uint64_t offset;
    bool is_redelivered;
};

struct tray {
    struct stream_member *member;
    struct got got[GOT_MAX];
    size_t count;
    enum rest rest;
};

static struct tray trays[2];

static bool put(void *arg, uint64_t id, const struct item *item, bool is_redelivered)
{
    struct tray *tray = arg;
    char text[16] = "";
    memcpy(text, item->payload.data, MINIMUM(item->payload.size, sizeof text - 1));
    ASSERT(tray->count < GOT_MAX &&
           (item->payload.size != 10 || strtoul(text + 1, NULL, 10) == item->offset));
    tray->got[tray->count++] = (struct got){id, item->partition, item->offset, is_redelivered};
    return true;
}

static bool take(void *tray, const struct item *item)
{
    return put(tray, 0, item, false);
}

static void note_rest(void *tray, enum rest rest)
{
    ((struct tray *)tray)->rest = rest;
}

static struct reader *read_from(uint64_t offset, uint64_t from_ms, struct selector *selector)
{
    static const struct reader_ops ops = {take, note_rest};
    struct reader *reader;
    trays[0].count = 0;
    ASSERT(reader_open(&reader, &(struct reader_spec){{stream(), 0, offset}, from_ms, selector, &ops, trays},
                       &err) == 0);
    reader_resume(reader, 7);
    pair_settle();
    return reader;
}

static void expect_run(const struct tray *tray, uint64_t first, size_t count, uint64_t step)
{
    CU_ASSERT_EQUAL_FATAL(tray->count, count);
    for (size_t i = 0; i < count; i++)
        CU_ASSERT_EQUAL_FATAL(tray->got[i].offset, first + i * step);
}

static void expect_to_read(uint64_t offset, uint64_t from_ms, uint64_t first, size_t count)
{
    reader_close(read_from(offset, from_ms, NULL));
    expect_run(trays, first, count, 1);
    CU_ASSERT_EQUAL(trays[0].rest, REST_AT_END);
}

static void open_member(struct tray *tray, struct member_spec spec)
{
    spec.stream = NAME;
    spec.group = spec.group != NULL ? spec.group : "g";
    spec.partition = ANY_PARTITION;
    spec.prefetch.messages = spec.prefetch.messages != 0 ? spec.prefetch.messages : 1000;
    spec.deliver = put;
    spec.arg = tray;
    tray->count = 0;
    CU_ASSERT_EQUAL_FATAL(member_open(&tray->member, pair.master.core->streams, &spec, &err), 0);
}

static void join(struct tray *tray, struct member_spec spec)
{
    open_member(tray, spec);
    member_resume(tray->member);
    pair_settle();
}

static void settle(struct tray *tray, size_t index, enum settlement how, bool cumulative)
{
    struct settle request = {how, &tray->got[index].id, 1, .cumulative = cumulative};
    CU_ASSERT_EQUAL_FATAL(member_settle(tray->member, &request, &err), 0);
    pair_settle();
}

static uint64_t stored_offset(uint32_t partition)
{
    return consumer_group_offset(consumer_group_find(stream(), "g"), partition);
}

static void test_offsets_are_gapless_across_disk_memory_and_failovers(void)
{
    pair_open(1 << 20);
    fill(0, 100);
    pair_checkpoint();
    fill(0, 50);
    expect_to_read(0, 0, 0, 150);
    for (int i = 0; i < 2; i++) {
        pair_fail_over();
        fill(0, 5);
    }
    expect_to_read(95, 0, 95, 65);
    pair_close();
}

static void test_reader_at_the_end_gets_the_next_match_at_once(void)
{
    struct selector *selector;
    pair_open(1 << 20);
    ASSERT(selector_compile(&selector, "letter = 'b'", &err) == 0);
    fill(0, 20);
    pair_checkpoint();
    struct reader *reader = read_from(0, 0, selector);
    fill(0, 3);
    expect_run(trays, 1, 11, 2);
    CU_ASSERT_EQUAL(reader_offset(reader), 23);
    CU_ASSERT_EQUAL(stream_delete(pair.master.core->streams, NULL, NAME, &err), 0);
    pair_settle();
    CU_ASSERT_EQUAL(trays[0].rest, REST_FOR_GOOD);
    reader_close(reader);
    selector_free(selector);
    pair_close();
}

static void test_reading_from_a_time_finds_the_first_message_stored_then(void)
{
    pair_open(1 << 20);
    uint64_t start_ms = pair.now_ms;
    for (int i = 0; i < 30; i++) {
        fill(0, 10);
        pair.now_ms += 10;
        if (i == 19)
            pair_checkpoint();
    }
    for (uint64_t i = 0; i <= 30; i++) {
        expect_to_read(0, start_ms + 10 * i, 10 * i, 300 - 10 * i);
        expect_to_read(0, start_ms + 10 * i - 1, 10 * i, 300 - 10 * i);
    }
    pair_close();
}

static void test_old_messages_go_and_their_rows_with_them(void)
{
    pair_open(1 << 20);
    declare(1, 10000, 0);
    fill(0, 35000);
    pair_checkpoint();
    pair_pass_time(6000);
    fill(0, 10);
    pair_pass_time(4000);
    CU_ASSERT_EQUAL(partition_inspect(stream(), 0).first, 0);
    pair_pass_time(1000);
    expect_to_read(0, 0, 35000, 10);
    pair_checkpoint();
    CU_ASSERT_EQUAL(node_count_rows(&pair.slave, "i"), 10);
    pair_fail_over();
    pair_pass_time(6000);
    pair_checkpoint();
    struct partition_facts facts = partition_inspect(stream(), 0);
    CU_ASSERT(facts.first == 35010 && facts.next == 35010 && facts.bytes == 0);
    CU_ASSERT_EQUAL(node_count_rows(&pair.master, "i") + node_count_rows(&pair.slave, "i"), 0);
    pair_close();
}

static void test_stream_over_its_size_loses_from_its_largest_partition(void)
{
    pair_open(1 << 20);
    declare(2, 0, 1000);
    fill(0, 200);
    pair_checkpoint();
    fill(1, 30);
    pair_pass_time(1000);
    CU_ASSERT_EQUAL(stream_inspect(stream()).bytes, 1000);
    CU_ASSERT_EQUAL(partition_inspect(stream(), 0).first, 130);
    CU_ASSERT_EQUAL(partition_inspect(stream(), 1).first, 0);
    pair_close();
}

static void test_deleted_stream_leaves_no_rows_and_its_name_starts_anew(void)
{
    struct consumer_group *group;
    struct stream_place place;
    pair_open(1 << 20);
    fill(0, 20000);
    uint64_t handle = place_to_handle((struct stream_place){stream(), 0, 3});
    CU_ASSERT(place_from_handle(&place, pair.master.core->streams, handle) && place.offset == 3);
    ASSERT(consumer_group_open(&group, stream(), "g", &err) == 0);
    pair_checkpoint();
    CU_ASSERT_EQUAL(stream_delete(pair.master.core->streams, NULL, NAME, &err), 0);
    fill(0, 5);
    pair_checkpoint();
    pair_fail_over();
    pair_pass_time(1000);
    pair_checkpoint();
    expect_to_read(0, 0, 0, 5);
    CU_ASSERT_PTR_NULL(consumer_group_find(stream(), "g"));
    CU_ASSERT_FALSE(place_from_handle(&place, pair.master.core->streams, handle));
    CU_ASSERT_EQUAL(node_count_rows(&pair.master, "iVW"), 5 + 1);
    CU_ASSERT_EQUAL(node_count_rows(&pair.slave, "iVW"), 5 + 1);
    pair_close();
}

static void test_delayed_and_staged_messages_get_offsets_when_they_take_effect(void)
{
    pair_open(1 << 20);
    declare(2, 0, 0);
    struct transaction *transaction = transaction_begin(pair.master.core->transactions);
    CU_ASSERT_EQUAL(send_with((struct send){.partition = 2, .schedule.delay_ms = 1500}, "late"), 0);
    CU_ASSERT_EQUAL(send_with((struct send){.partition = 2, .transaction = transaction}, "staged"), 0);
    CU_ASSERT_EQUAL(transaction_prepare(transaction, NULL, bytes_of_text("x"), &err), 0);
    pair_checkpoint();
    pair_fail_over();
    CU_ASSERT_EQUAL(stream_inspect(stream()).messages, 0);
    CU_ASSERT_EQUAL(
        transaction_commit(branch_find(pair.master.core->transactions, bytes_of_text("x")), NULL, 0, &err),
        0);
    pair_pass_time(1000);
    CU_ASSERT_EQUAL(partition_inspect(stream(), 1).bytes, strlen("staged"));
    pair_pass_time(1000);
    CU_ASSERT_EQUAL(partition_inspect(stream(), 1).next, 2);
    CU_ASSERT_EQUAL(core_totals(pair.master.core).messages, 0);
    pair_close();
}

static void test_group_offset_stops_at_the_oldest_unacknowledged_message(void)
{
    pair_open(1 << 20);
    fill(0, 10);
    join(trays, (struct member_spec){0});
    settle(trays, 2, SETTLE_ACKNOWLEDGE, true);
    settle(trays, 5, SETTLE_ACKNOWLEDGE, false);
    CU_ASSERT_EQUAL(stored_offset(0), 3);
    settle(trays, 3, SETTLE_REQUEUE, false);
    CU_ASSERT(trays[0].count == 11 && trays[0].got[10].offset == 3 && trays[0].got[10].is_redelivered);
    settle(trays, 10, SETTLE_ACKNOWLEDGE, false);
    settle(trays, 4, SETTLE_ACKNOWLEDGE, false);
    member_close(trays[0].member, LEAVING_FOR_NOW);
    pair_checkpoint();
    pair_fail_over();
    pair_fail_over();
    CU_ASSERT_EQUAL(stored_offset(0), 6);
    fill(0, 1);
    join(trays, (struct member_spec){0});
    expect_run(trays, 6, 5, 1);
    CU_ASSERT(trays[0].got[3].is_redelivered && !trays[0].got[4].is_redelivered);
    member_close(trays[0].member, LEAVING_ABRUPTLY);
    pair_close();
}

static void test_returning_member_keeps_what_it_held_and_gets_only_the_rest(void)
{
    pair_open(1 << 20);
    fill(0, 6);
    pair_checkpoint();
    join(trays, (struct member_spec){0});
    settle(trays, 0, SETTLE_ACKNOWLEDGE, false);
    member_close(trays[0].member, LEAVING_FOR_NOW);
    pair_fail_over();
    open_member(&trays[1], (struct member_spec){0});
    for (size_t i = 0; i < 3; i++)
        CU_ASSERT_EQUAL(member_take_back(trays[1].member, trays[0].got[i].id),
                        i == 0 ? TAKE_BACK_GONE : TAKE_BACK_HELD);
    struct settle both = {SETTLE_ACKNOWLEDGE, &trays[0].got[2].id, 1, .cumulative = true};
    CU_ASSERT_EQUAL(member_settle(trays[1].member, &both, &err), 0);
    CU_ASSERT_EQUAL(stored_offset(0), 3);
    member_resume(trays[1].member);
    pair_settle();
    expect_run(&trays[1], 3, 3, 1);
    member_close(trays[1].member, LEAVING_ABRUPTLY);
    pair_close();
}

static void test_partition_changes_hands_only_when_all_from_it_is_settled(void)
{
    pair_open(1 << 20);
    declare(2, 0, 0);
    fill(0, 3);
    fill(1, 3);
    join(&trays[0], (struct member_spec){0});
    join(&trays[1], (struct member_spec){0});
    fill(0, 1);
    fill(1, 1);
    CU_ASSERT(trays[0].count == 7 && trays[1].count == 0);
    settle(trays, 6, SETTLE_ACKNOWLEDGE, true);
    expect_run(&trays[1], 3, 1, 1);
    CU_ASSERT(trays[1].got[0].partition != trays[0].got[6].partition && !trays[1].got[0].is_redelivered);
    member_close(trays[1].member, LEAVING_ABRUPTLY);
    pair_settle();
    CU_ASSERT(trays[0].count == 8 && trays[0].got[7].is_redelivered);
    member_close(trays[0].member, LEAVING_ABRUPTLY);
    pair_close();
}

static void test_small_prefetch_serves_every_partition_in_turn(void)
{
    pair_open(1 << 20);
    declare(3, 0, 0);
    for (uint32_t i = 0; i < 3; i++)
        fill(i, 10);
    join(trays, (struct member_spec){.prefetch.messages = 1});
    size_t counts[3] = {0};
    for (size_t i = 0; i < 9; i++) {
        CU_ASSERT_EQUAL_FATAL(trays[0].count, i + 1);
        counts[trays[0].got[i].partition]++;
        settle(trays, i, SETTLE_ACKNOWLEDGE, false);
    }
    CU_ASSERT(counts[0] == 3 && counts[1] == 3 && counts[2] == 3);
    member_close(trays[0].member, LEAVING_ABRUPTLY);
    pair_close();
}

static void test_lease_outlives_a_takeover_and_ends_by_itself(void)
{
    struct consumer_group *group;
    pair_open(1 << 20);
    declare(1, 0, 0);
    ASSERT(consumer_group_open(&group, stream(), "g", &err) == 0);
    CU_ASSERT_TRUE(consumer_group_lease(group, 0, 7));
    pair_pass_time(LEASE_MS / 2);
    pair_fail_over();
    pair_pass_time(LEASE_MS);
    group = consumer_group_find(stream(), "g");
    CU_ASSERT_FALSE(consumer_group_lease(group, 0, 8));
    pair_pass_time(1000);
    CU_ASSERT_TRUE(consumer_group_lease(group, 0, 8));
    pair_close();
}

static void step_at_random(struct tray *tray, bool acknowledged[2][GOT_MAX], size_t *settled)
{
    size_t choice = dice_below(10);
    if (choice < 2) {
        uint32_t partition = (uint32_t)(dice_below(2));
        char text[32];
        snprintf(text, sizeof text, "a%09lu", partition_inspect(stream(), partition).next);
        ASSERT(send_with((struct send){.partition = partition + 1}, text) == 0);
    } else if (choice < 5 && *settled < tray->count) {
        const struct got *got = &tray->got[(*settled)++];
        struct settle request = {dice_below(5) == 0 ? SETTLE_REQUEUE : SETTLE_ACKNOWLEDGE, &got->id, 1};
        ASSERT(member_settle(tray->member, &request, &err) == 0);
        acknowledged[got->partition][got->offset] |= request.how == SETTLE_ACKNOWLEDGE;
    } else if (choice == 5) {
        node_step_checkpoint(dice_below(2) ? &pair.master : &pair.slave, dice_below(4) == 0);
    } else if (choice < 8) {
        node_step_page(&pair.master);
    } else {
        pair_dispatch();
    }
}

static void test_seeded_mixture_passes_no_message_that_is_not_acknowledged(void)
{
    static bool acknowledged[2][GOT_MAX];
    for (unsigned seed = 1; seed <= 40; seed++) {
        size_t settled[2] = {0};
        dice_state = seed;
        memset(acknowledged, 0, sizeof acknowledged);
        pair_open(1 << 16);
        declare(2, 0, 0);
        for (size_t i = 0; i < 2; i++)
            join(&trays[i], (struct member_spec){.prefetch.messages = 4});
        for (int step = 0; step < 3000; step++) {
            size_t i = dice_below(2);
            step_at_random(&trays[i], acknowledged, &settled[i]);
            if (dice_below(150) != 0)
                continue;
            member_close(trays[i].member, LEAVING_ABRUPTLY);
            open_member(&trays[i], (struct member_spec){.prefetch.messages = 4});
            member_resume(trays[i].member);
            settled[i] = 0;
        }
        for (pair_settle(); settled[0] < trays[0].count || settled[1] < trays[1].count;) {
            size_t i = settled[0] < trays[0].count ? 0 : 1;
            acknowledged[trays[i].got[settled[i]].partition][trays[i].got[settled[i]].offset] = true;
            settle(&trays[i], settled[i]++, SETTLE_ACKNOWLEDGE, false);
        }
        for (uint32_t i = 0; i < 2; i++) {
            CU_ASSERT_EQUAL_FATAL(stored_offset(i), partition_inspect(stream(), i).next);
            for (uint64_t offset = 0; offset < stored_offset(i); offset++)
                CU_ASSERT_TRUE_FATAL(acknowledged[i][offset]);
        }
        member_close(trays[0].member, LEAVING_ABRUPTLY);
        member_close(trays[1].member, LEAVING_ABRUPTLY);
        pair_close();
    }
}

TESTS(TEST(test_offsets_are_gapless_across_disk_memory_and_failovers),
      TEST(test_reader_at_the_end_gets_the_next_match_at_once),
      TEST(test_reading_from_a_time_finds_the_first_message_stored_then),
      TEST(test_old_messages_go_and_their_rows_with_them),
      TEST(test_stream_over_its_size_loses_from_its_largest_partition),
      TEST(test_deleted_stream_leaves_no_rows_and_its_name_starts_anew),
      TEST(test_delayed_and_staged_messages_get_offsets_when_they_take_effect),
      TEST(test_group_offset_stops_at_the_oldest_unacknowledged_message),
      TEST(test_returning_member_keeps_what_it_held_and_gets_only_the_rest),
      TEST(test_partition_changes_hands_only_when_all_from_it_is_settled),
      TEST(test_small_prefetch_serves_every_partition_in_turn),
      TEST(test_lease_outlives_a_takeover_and_ends_by_itself),
      TEST(test_seeded_mixture_passes_no_message_that_is_not_acknowledged));
