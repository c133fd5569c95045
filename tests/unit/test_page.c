/* Pages from the real RocksDB, whose writes are spread over many files. */
#include "broker/core/checkpoint/keys.h"
#include "broker/server/page.h"
#include "tests/unit/dice.h"
#include "tests/unit/unit.h"

enum {
    RUNS = 24, /* more than a write has files */
    RUN_LENGTH = 4200,
};

static struct error err;

static struct blob *value_of(uint64_t number)
{
    struct blob *value = blob_new(sizeof number);
    put_u64(value->data, number);
    return value;
}

static bool is_deleted(uint64_t number)
{
    return number % 7 == 0 || (number > 100 && number < 200);
}

static struct kv *fill(void)
{
    struct kv *kv;
    ASSERT(kv_open(&kv, test_folder(), true, KV_USUAL_STEP, &err) == 0);
    for (int is_second = 0; is_second < 2; is_second++) {
        struct changeset set = {0};
        for (uint64_t run = 1; run <= RUNS; run++)
            for (uint64_t i = 0; i < RUN_LENGTH; i++)
                if (!is_second || is_deleted(i))
                    changeset_add(&set, key_of_entry(run, 0, i), is_second ? NULL : value_of(run * i));
        changeset_add(&set, key_of_entry(1, 0, RUN_LENGTH - 1), NULL);
        changeset_add(&set, key_of_entry(1, 0, RUN_LENGTH - 1), value_of(RUN_LENGTH - 1));
        changeset_sort(&set);
        CU_ASSERT_EQUAL(kv_write(kv, &set, &err), 0);
        changeset_release(&set);
    }
    return kv;
}

static void listed_rows_are_found_however_close_they_lie(void)
{
    struct kv *kv = fill();
    for (uint64_t run = 1; run <= RUNS; run++) {
        struct page page = {0};
        for (uint64_t i = 0; i < RUN_LENGTH + 20; i += run)
            changeset_add(&page.rows, key_of_entry(run, 0, i), NULL);
        CU_ASSERT_EQUAL(page_read(kv, &page, &err), 0);
        for (uint64_t k = 0; k < page.rows.count; k++) {
            const struct blob *found = page.rows.changes[k].value;
            struct blob *expected = value_of(run * k * run);
            CU_ASSERT_EQUAL(found == NULL, is_deleted(k * run) || k * run >= RUN_LENGTH);
            CU_ASSERT(found == NULL || bytes_compare(blob_bytes(found), blob_bytes(expected)) == 0);
            blob_unref(expected);
        }
        changeset_release(&page.rows);
    }
    kv_close(kv);
}

static void listed_rows_may_come_in_any_order_and_twice(void)
{
    struct kv *kv = fill();
    struct page page = {0};
    uint64_t runs[2000];
    uint64_t numbers[COUNT_OF(runs)];
    for (size_t k = 0; k < COUNT_OF(runs); k++) {
        runs[k] = 1 + dice_below(3) * 10;
        numbers[k] = dice_below(2) == 0 ? dice_below(300) : dice_below(RUN_LENGTH);
        changeset_add(&page.rows, key_of_entry(runs[k], 0, numbers[k]), NULL);
    }
    CU_ASSERT_EQUAL(page_read(kv, &page, &err), 0);
    for (size_t k = 0; k < COUNT_OF(runs); k++) {
        const struct blob *found = page.rows.changes[k].value;
        struct blob *expected = value_of(runs[k] * numbers[k]);
        CU_ASSERT_EQUAL(found == NULL, is_deleted(numbers[k]));
        CU_ASSERT(found == NULL || bytes_equal(blob_bytes(found), blob_bytes(expected)));
        blob_unref(expected);
    }
    changeset_release(&page.rows);
    kv_close(kv);
}

TESTS(TEST(listed_rows_are_found_however_close_they_lie), TEST(listed_rows_may_come_in_any_order_and_twice));
