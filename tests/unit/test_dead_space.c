/* The map of dead space, against rows whose sizes are known. */
#include "broker/core/checkpoint/keys.h"
#include "broker/store/dead_space.h"
#include "tests/unit/unit.h"

#define STEP (64 * KIB)

enum {
    ROWS = 4000,
    ROW_BYTES = 12 + 9, /* beside the value */
    ROUNDS = 300,
};

static const struct key_range all_keys = {{1, {'@'}}, {1, {0xff}}};
static struct dead_space space;
static uint64_t live[ROWS];
static uint64_t dead[ROWS];
static uint64_t rewritten;
static uint64_t state;

static uint64_t random_below(uint64_t limit)
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 33) % limit;
}

static void begin(void)
{
    memset(live, 0, sizeof live);
    memset(dead, 0, sizeof dead);
    rewritten = 0;
    state = 1;
    dead_space_init(&space, &all_keys, 0, STEP);
}

/* A size of 0 deletes. */
static void change_rows(size_t first, size_t end, size_t stride, size_t size)
{
    struct changeset set = {0};
    for (size_t id = first; id < MINIMUM(end, (size_t)ROWS); id += stride) {
        changeset_add(&set, key_of(ROW_PAYLOAD, id), size > 0 ? blob_new(size) : NULL);
        dead[id] += live[id] + (size > 0 ? 0 : ROW_BYTES);
        live[id] = size > 0 ? ROW_BYTES + size : 0;
    }
    dead_space_note_write(&space, &set);
    changeset_release(&set);
}

static uint64_t sum(const uint64_t *bytes)
{
    uint64_t total = 0;
    for (size_t id = 0; id < ROWS; id++)
        total += bytes[id];
    return total;
}

static bool is_in(const struct key_range *range, size_t id)
{
    struct key key = key_of(ROW_PAYLOAD, id);
    return !key_is_below(&key, &range->from) && key_is_below(&key, &range->to);
}

/* Measures a step of the zone and compacts it, as compaction.c does. */
static struct measurement take_step(const struct key_range *zone, enum urgency urgency)
{
    struct measurement found = {.range = *zone, .usage.top = zone->from};
    struct usage *usage = &found.usage;
    for (size_t id = 0; id < ROWS; id++) {
        struct key key = key_of(ROW_PAYLOAD, id);
        if (!is_in(&found.range, id)) {
            found.rest_bytes += is_in(zone, id) ? live[id] + dead[id] : 0;
            continue;
        }
        usage->bytes += live[id] + dead[id];
        usage->dead_bytes += dead[id];
        usage->largest_row = MAXIMUM(usage->largest_row, live[id]);
        usage->top = live[id] > 0 ? key_after(key_bytes(&key)) : usage->top;
        found.range.to = usage->bytes >= STEP ? key_after(key_bytes(&key)) : found.range.to;
    }
    if (dead_space_is_worth_compacting(usage, STEP, urgency)) {
        usage->bytes -= usage->dead_bytes;
        usage->dead_bytes = 0;
        rewritten += usage->bytes;
        for (size_t id = 0; id < ROWS; id++)
            dead[id] = is_in(&found.range, id) ? 0 : dead[id];
    }
    return found;
}

/* Returns the number of steps. */
static size_t settle(enum urgency urgency)
{
    size_t steps = 0;
    for (struct key_range zone; dead_space_choose(&space, urgency, &zone); ASSERT(++steps < ROWS)) {
        struct measurement found = take_step(&zone, urgency);
        dead_space_note_measurement(&space, &found, false);
    }
    return steps;
}

static void change_at_random(void)
{
    static const size_t sizes[] = {0, 0, 0, 10, 300, 20000};
    size_t first = random_below(ROWS);
    size_t size = sizes[random_below(COUNT_OF(sizes))];
    change_rows(first, first + 1 + random_below(size > 1000 ? 20 : 1500), 1 + random_below(4), size);
}

static void the_bound_holds_and_the_store_stays_under_twice_its_live_rows(void)
{
    begin();
    for (size_t round = 0; round < ROUNDS; round++) {
        struct key_range zone;
        change_at_random();
        if (dead_space_choose(&space, URGENCY_DUE, &zone)) {
            struct measurement found = take_step(&zone, URGENCY_DUE);
            change_at_random(); /* while the zone is measured */
            dead_space_note_measurement(&space, &found, false);
        }
        CU_ASSERT_FATAL(dead_space_bytes(&space) >= sum(dead));
        settle(URGENCY_DUE);
        CU_ASSERT_FATAL(sum(dead) <= sum(live) + STEP);
    }
    dead_space_release(&space);
}

static void a_backlog_is_neither_read_as_it_grows_nor_rewritten_as_it_drains(void)
{
    begin();
    for (size_t id = 0; id < ROWS; id += 100) {
        change_rows(id, id + 100, 1, 1000);
        CU_ASSERT_EQUAL(settle(URGENCY_DUE), 0);
    }
    uint64_t full = sum(live);
    for (size_t id = 0; id < ROWS; id += 10) {
        change_rows(id, id + 10, 1, 0);
        settle(URGENCY_DUE);
    }
    CU_ASSERT(rewritten < full / 20 && sum(dead) <= STEP);
    dead_space_release(&space);
}

static void a_full_disk_makes_smaller_gains_worthwhile(void)
{
    begin();
    change_rows(0, ROWS, 1, 1000);
    change_rows(0, ROWS, 8, 0);
    uint64_t before = sum(dead);
    CU_ASSERT_EQUAL(settle(URGENCY_DUE), 0);
    settle(URGENCY_LOW_ON_SPACE);
    CU_ASSERT(sum(dead) < before / 10);
    dead_space_release(&space);
}

static void without_urgency_only_what_is_nearly_dead_is_compacted(void)
{
    begin();
    change_rows(0, ROWS, 1, 1000);
    change_rows(0, ROWS, 2, 0);
    CU_ASSERT(dead_space_is_excessive(&space) && settle(URGENCY_NONE) == 0);
    change_rows(1, ROWS, 2, 0);
    settle(URGENCY_NONE);
    CU_ASSERT(rewritten == 0 && sum(dead) <= STEP);
    dead_space_release(&space);
}

static void new_rows_among_old_ones_raise_no_doubt(void)
{
    struct changeset set = {0};
    begin();
    change_rows(0, ROWS, 2, 1000);
    for (size_t id = 1; id < ROWS; id += 2)
        changeset_insert(&set, key_of(ROW_PAYLOAD, id), blob_new(1000));
    dead_space_note_write(&space, &set);
    CU_ASSERT_EQUAL(dead_space_bytes(&space), 0);
    changeset_release(&set);
    dead_space_release(&space);
}

static void what_is_sure_to_be_dead_is_dead(void)
{
    struct key_range zone;
    uint64_t dead_in_zone = 0;
    begin();
    change_rows(0, ROWS, 1, 1000);
    change_rows(0, ROWS, 16, 100);
    for (size_t first = 1; first < 16; first++)
        change_rows(first, ROWS, 16, 0);
    CU_ASSERT_FATAL(dead_space_choose(&space, URGENCY_DUE, &zone));
    for (size_t id = 0; id < ROWS; id++)
        dead_in_zone += is_in(&zone, id) ? dead[id] : 0;
    struct usage usage = dead_space_chosen_usage(&space);
    CU_ASSERT(usage.sure_bytes > 0 && usage.sure_bytes <= dead_in_zone && dead_in_zone <= usage.dead_bytes);
    dead_space_release(&space);
}

static void a_zone_that_has_failed_waits_for_the_retry(void)
{
    struct key_range zone;
    begin();
    change_rows(0, 50, 1, 1000);
    change_rows(0, 50, 1, 0);
    CU_ASSERT_FATAL(dead_space_choose(&space, URGENCY_DUE, &zone));
    struct measurement failure = {zone, {sum(dead), sum(dead), 0, zone.from}, 0, true};
    dead_space_note_measurement(&space, &failure, false);
    CU_ASSERT_EQUAL(settle(URGENCY_DUE), 0);
    dead_space_retry(&space);
    CU_ASSERT(settle(URGENCY_DUE) > 0 && sum(dead) == 0);
    dead_space_release(&space);
}

TESTS(TEST(the_bound_holds_and_the_store_stays_under_twice_its_live_rows),
      TEST(a_backlog_is_neither_read_as_it_grows_nor_rewritten_as_it_drains),
      TEST(a_full_disk_makes_smaller_gains_worthwhile), TEST(a_zone_that_has_failed_waits_for_the_retry),
      TEST(without_urgency_only_what_is_nearly_dead_is_compacted),
      TEST(new_rows_among_old_ones_raise_no_doubt), TEST(what_is_sure_to_be_dead_is_dead));
