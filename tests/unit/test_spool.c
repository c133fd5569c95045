/* Batches and their parts keep their bytes, however the spool moves them and uses its buffers again. */
#include "common/spool.h"
#include "tests/unit/dice.h"
#include "tests/unit/unit.h"

#define BUFFER_SIZE (64 * KIB)

enum {
    ROUNDS = 20000,
    KEPT_PARTS = 300,
};

/* Its bytes count up from `first`. */
struct kept {
    struct blob *blob;
    uint8_t first;
};

static struct bytes write_record(struct spool *spool, size_t size)
{
    uint8_t first = (uint8_t)spool_size(spool);
    uint8_t *place = spool_reserve(spool, size);
    for (size_t i = 0; i < size; i++)
        place[i] = (uint8_t)(first + i);
    spool_advance(spool, size);
    return (struct bytes){place, size};
}

static void replace(struct kept *kept, struct blob *blob)
{
    size_t wrong = 0;
    for (size_t i = 0; kept->blob != NULL && i < kept->blob->size; i++)
        wrong += kept->blob->data[i] != (uint8_t)(kept->first + i);
    CU_ASSERT_EQUAL_FATAL(wrong, 0);
    blob_unref(kept->blob);
    *kept = (struct kept){blob, blob != NULL ? blob->data[0] : 0};
}

static void nothing_changes_under_whoever_keeps_it(void)
{
    static const size_t sizes[] = {4, 300, 300, 5000, 30000, 3 * BUFFER_SIZE};
    static struct kept parts[KEPT_PARTS];
    static struct kept batches[2 * SPOOL_BUFFERS_MAX];
    struct spool *spool = spool_new(BUFFER_SIZE);
    dice_state = dice_setting("TANDEMQ_SEED", 1);
    for (size_t round = 0; round < ROUNDS; round++) {
        struct bytes record = write_record(spool, 1 + dice_below(sizes[dice_below(COUNT_OF(sizes))]));
        replace(&parts[dice_below(KEPT_PARTS)], blob_part(spool_space(spool), record));
        size_t size = spool_size(spool);
        if (dice_below(3) == 0) {
            struct blob *batch = spool_cut(spool);
            CU_ASSERT_FATAL(batch->size == size && batch->data[0] == 0);
            /* Some stay, so that the buffers run out in the second half. */
            replace(&batches[dice_below(round < ROUNDS / 2 ? 4 : COUNT_OF(batches))], batch);
        }
        struct kept *any = &parts[dice_below(KEPT_PARTS)];
        if (any->blob != NULL && dice_below(10) == 0)
            blob_pin(any->blob);
        if (dice_below(10) == 0)
            spool_tidy(spool);
    }
    spool_free(spool);
    for (size_t i = 0; i < COUNT_OF(batches); i++)
        replace(&batches[i], NULL);
    for (size_t i = 0; i < KEPT_PARTS; i++)
        replace(&parts[i], NULL);
}

static void a_large_batch_is_not_copied_and_a_small_one_holds_no_buffer(void)
{
    struct spool *spool = spool_new(BUFFER_SIZE);
    struct bytes record = write_record(spool, BUFFER_SIZE / 2);
    struct blob *part = blob_part(spool_space(spool), record);
    struct blob *large = spool_cut(spool);
    write_record(spool, 100);
    struct blob *small = spool_cut(spool);
    CU_ASSERT(large->data == record.data && part->data == record.data);
    CU_ASSERT_PTR_EQUAL(blob_first_block(large), record.data - SPOOL_HEADROOM);
    CU_ASSERT_EQUAL((uintptr_t)blob_first_block(large) % (4 * KIB), 0);
    CU_ASSERT_PTR_NULL(blob_first_block(small));
    blob_unref(part);
    blob_unref(large);
    blob_unref(small);
    spool_free(spool);
}

static void a_pinned_part_never_moves_again(void)
{
    struct spool *spool = spool_new(BUFFER_SIZE);
    struct bytes record = write_record(spool, 1000);
    struct blob *part = blob_pin(blob_part(spool_space(spool), record));
    const uint8_t *pinned = part->data;
    blob_unref(spool_cut(spool));
    spool_free(spool);
    CU_ASSERT(pinned != record.data && part->data == pinned && part->data[999] == (uint8_t)999);
    blob_unref(part);
}

TESTS(TEST(nothing_changes_under_whoever_keeps_it),
      TEST(a_large_batch_is_not_copied_and_a_small_one_holds_no_buffer),
      TEST(a_pinned_part_never_moves_again));
