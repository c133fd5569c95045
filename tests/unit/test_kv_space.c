/* What the real RocksDB rewrites in one compaction, and what a check of its files finds. */
#include "broker/core/checkpoint/keys.h"
#include "broker/model/stream.h"
#include "broker/store/kv.h"
#include "common/disk.h"
#include "tests/unit/unit.h"

#define STEP (256 * KIB)

enum {
    WRITES = 32,
    ROWS_PER_WRITE = 128,
    ROWS = WRITES * ROWS_PER_WRITE,
    VALUE_SIZE = 2000,
};

static const struct key_range all_keys = {{1, {'@'}}, {1, {0xff}}};
static struct error err;

static void write_rows(struct kv *kv, size_t first, size_t end, size_t stride, bool is_deletion)
{
    struct changeset set = {0};
    for (size_t id = first; id < end; id += stride) {
        struct blob *value = is_deletion ? NULL : blob_new(VALUE_SIZE);
        if (value != NULL)
            memset(value->data, (int)id, VALUE_SIZE);
        changeset_add(&set, key_of(ROW_PAYLOAD, id), value);
    }
    ASSERT(kv_write(kv, &set, &err) == 0);
    changeset_release(&set);
}

static struct kv *open_filled(void)
{
    struct kv *kv;
    ASSERT(kv_open(&kv, test_folder(), true, STEP, &err) == 0);
    for (size_t id = 0; id < ROWS; id += ROWS_PER_WRITE)
        write_rows(kv, id, id + ROWS_PER_WRITE, 1, false);
    return kv;
}

static void deletions_all_over_the_store_are_compacted_a_step_at_a_time(void)
{
    struct kv *kv = open_filled();
    uint64_t full = kv_size(kv);
    write_rows(kv, 0, ROWS, 2, true);
    for (struct key_range rest = all_keys; key_is_below(&rest.from, &rest.to);) {
        struct key_range step = kv_range_head(kv, &rest, STEP);
        uint64_t before = kv_size(kv);
        CU_ASSERT_EQUAL_FATAL(kv_compact(kv, &step, &err), 0);
        /* It gives back as much as it rewrites. */
        CU_ASSERT(kv_size(kv) + 2 * STEP >= before);
        rest.from = step.to;
    }
    CU_ASSERT(kv_size(kv) < full * 55 / 100);
    for (size_t id = 0; id < ROWS; id++) {
        struct blob *value = NULL;
        struct key key = key_of(ROW_PAYLOAD, id);
        ASSERT(kv_get(kv, &key, &value, &err) == (id % 2 == 0 ? ERR_NOT_FOUND : 0));
        blob_unref(value);
    }
    kv_close(kv);
}

static void flip(struct file *file, uint64_t offset)
{
    uint8_t byte;
    ASSERT(file_read(file, offset, &byte, 1, &err) == 0);
    byte ^= 4;
    ASSERT(file_write(file, offset, &byte, 1, &err) == 0);
}

static int scan_to_the_end(struct kv *kv, size_t *rows)
{
    struct kv_scan *scan = kv_scan_open(kv, &all_keys.from, &all_keys.to);
    int rc;
    *rows = 0;
    for (struct bytes key, value; (rc = kv_scan_next(scan, &key, &value, &err)) == 0;)
        ++*rows;
    kv_scan_close(scan);
    return rc;
}

/* The places are a block of rows, the index or what lies beside it, and the footer. */
static int damage_and_mend(void *arg, const char *name, struct error *unused)
{
    char path[DISK_PATH_MAX];
    struct file *file;
    uint64_t size;
    (void)unused;
    if (strstr(name, ".sst") == NULL && strstr(name, "MANIFEST") == NULL)
        return 0;
    ASSERT(file_open(&file, disk_path(path, test_folder(), "%s", name), FILE_WRITE, &err) == 0);
    ASSERT(file_size(file, &size, &err) == 0);
    const uint64_t offsets[] = {0, size / 2, size - 200, size - 1};
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        flip(file, offsets[i]);
        CU_ASSERT_EQUAL(kv_verify(arg, &all_keys, &err), ERR_DAMAGED);
        /* Nor may an ordinary scan pass over it with rows missing. */
        size_t rows;
        CU_ASSERT(scan_to_the_end(arg, &rows) == ERR_DAMAGED || rows == ROWS_PER_WRITE);
        flip(file, offsets[i]);
    }
    file_close(file);
    return 0;
}

static void a_flipped_bit_is_found_in_any_file_even_if_its_rows_are_dead_or_cached(void)
{
    struct kv *kv;
    struct blob *value = NULL;
    struct key cached = key_of(ROW_PAYLOAD, ROWS_PER_WRITE * 3 / 2);
    ASSERT(kv_open(&kv, test_folder(), true, KV_USUAL_STEP, &err) == 0);
    write_rows(kv, 0, ROWS_PER_WRITE, 1, false);
    write_rows(kv, ROWS_PER_WRITE, (size_t)2 * ROWS_PER_WRITE, 1, false);
    write_rows(kv, 0, ROWS_PER_WRITE, 1, true);
    CU_ASSERT_EQUAL(kv_get(kv, &cached, &value, &err), 0);
    blob_unref(value);
    CU_ASSERT_EQUAL(disk_list(test_folder(), damage_and_mend, kv, &err), 0);
    CU_ASSERT_EQUAL(kv_verify(kv, &all_keys, &err), 0);
    kv_close(kv);
}

/* Of the file that has the payloads. */
static int damage_first_block(void *arg, const char *name, struct error *unused)
{
    char path[DISK_PATH_MAX];
    struct file *file;
    uint64_t size;
    (void)arg;
    (void)unused;
    if (strstr(name, ".sst") == NULL)
        return 0;
    ASSERT(file_open(&file, disk_path(path, test_folder(), "%s", name), FILE_WRITE, &err) == 0);
    ASSERT(file_size(file, &size, &err) == 0);
    if (size > VALUE_SIZE)
        flip(file, 0);
    file_close(file);
    return 0;
}

static void damaged_rows_can_be_deleted(void)
{
    struct kv *kv;
    struct changeset set = {0};
    struct blob *value = NULL;
    struct key first = key_of(ROW_CORE, 0);
    struct key damaged = key_of(ROW_PAYLOAD, 0);
    ASSERT(kv_open(&kv, test_folder(), true, KV_USUAL_STEP, &err) == 0);
    write_rows(kv, 0, ROWS_PER_WRITE, 1, false);
    changeset_add(&set, first, blob_new(0));
    CU_ASSERT_EQUAL(kv_write(kv, &set, &err), 0);
    kv_close(kv); /* it has the block in its cache */
    disk_list(test_folder(), damage_first_block, NULL, &err);
    ASSERT(kv_open(&kv, test_folder(), false, KV_USUAL_STEP, &err) == 0);
    CU_ASSERT_EQUAL(kv_get(kv, &damaged, &value, &err), ERR_DAMAGED);
    for (size_t id = 0; id < ROWS; id++)
        changeset_add(&set, key_of(ROW_PAYLOAD, id), NULL);
    CU_ASSERT_EQUAL(kv_write(kv, &set, &err), 0);
    CU_ASSERT_EQUAL(kv_get(kv, &damaged, &value, &err), ERR_NOT_FOUND);
    changeset_release(&set);
    kv_close(kv);
}

TESTS(TEST(damaged_rows_can_be_deleted), TEST(deletions_all_over_the_store_are_compacted_a_step_at_a_time),
      TEST(a_flipped_bit_is_found_in_any_file_even_if_its_rows_are_dead_or_cached));
