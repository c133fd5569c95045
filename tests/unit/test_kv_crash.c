/* The simulator takes it on trust that a checkpoint is written whole or not at all. This checks the real
 * RocksDB: a writer is killed at every kind of moment, and the rows must be exactly those of one write. */
#include "broker/core/keys.h"
#include "broker/store/kv.h"
#include "common/disk.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    KILLS = 40,
    ROWS = 24,
    PAYLOAD_SIZE = 48 * 1024, /* so that a write is several files */
    PAUSE_STEP_US = 400,
    RETRY_US = 20000,
    TRIES_MAX = 500,
};

#define STEP (1 * MIB)

static const struct key_range all_keys = {{1, {0}}, {1, {0xff}}};
static struct error err;

static atomic_int syncs_until_failure; /* 0: none fails */
static atomic_int failure;

/* RocksDB calls this in the place of the C library's. */
__attribute__((visibility("default"))) int fdatasync(int descriptor)
{
    if (syncs_until_failure == 0 || --syncs_until_failure > 0)
        return (int)syscall(SYS_fdatasync, descriptor);
    errno = failure;
    return -1;
}

/* Write n deletes the rows of write n - 2, as a checkpoint of a flowing queue does. */
static int write_number(struct kv *kv, uint64_t number)
{
    struct changeset set = {0};
    struct blob *mark = blob_new(8);
    put_u64(mark->data, number);
    changeset_add(&set, key_of(ROW_CORE, 0), NULL);
    changeset_add(&set, key_of(ROW_CORE, 0), mark);
    for (uint64_t i = 0; i < ROWS; i++) {
        struct blob *payload = blob_new(PAYLOAD_SIZE);
        memset(payload->data, (int)(number + i), PAYLOAD_SIZE);
        changeset_add(&set, key_of(ROW_PAYLOAD, number * ROWS + i), payload);
        if (number > 2)
            changeset_add(&set, key_of(ROW_PAYLOAD, (number - 2) * ROWS + i), NULL);
    }
    changeset_sort(&set);
    int rc = kv_write(kv, &set, &err);
    changeset_release(&set);
    return rc;
}

static uint64_t check_rows(struct kv *kv)
{
    struct key first = key_of(ROW_CORE, 0);
    struct kv_scan *scan = kv_scan_open(kv, &first, &(struct key){1, {0xff}});
    struct bytes key;
    struct bytes value;
    uint64_t number = 0;
    if (kv_scan_next(scan, &key, &value, &err) == 0) {
        struct cursor cursor = cursor_over(value.data, value.size);
        ASSERT(bytes_compare(key, key_bytes(&first)) == 0);
        number = cursor_u64(&cursor);
    }
    for (uint64_t id = (number > 1 ? number - 1 : 1) * ROWS; id < (number + 1) * ROWS; id++) {
        struct key expected = key_of(ROW_PAYLOAD, id);
        ASSERT(kv_scan_next(scan, &key, &value, &err) == 0 && bytes_compare(key, key_bytes(&expected)) == 0);
        ASSERT(value.size == PAYLOAD_SIZE &&
               value.data[PAYLOAD_SIZE - 1] == (uint8_t)(id / ROWS + id % ROWS));
    }
    ASSERT(kv_scan_next(scan, &key, &value, &err) == ERR_NOT_FOUND);
    kv_scan_close(scan);
    return number;
}

/* Reports what it finds, and then each write that has returned. RocksDB's threads would not survive a fork,
 * so only children open it. */
static _Noreturn void keep_writing(int report, bool create)
{
    struct kv *kv;
    ASSERT(kv_open(&kv, test_folder(), create, STEP, &err) == 0);
    for (uint64_t number = check_rows(kv);;) {
        ASSERT(write(report, &number, sizeof number) == sizeof number);
        ASSERT(write_number(kv, ++number) == 0);
        if (number % 5 == 0)
            kv_compact(kv, &all_keys, &err);
    }
}

static void a_killed_write_is_whole_or_absent(void)
{
    uint64_t reported = 0;
    test_folder();
    for (unsigned round = 0; round < KILLS; round++) {
        int ends[2];
        CU_ASSERT_EQUAL_FATAL(pipe(ends), 0);
        pid_t child = fork();
        CU_ASSERT_FATAL(child >= 0);
        if (child == 0)
            keep_writing(ends[1], round == 0);
        close(ends[1]);
        uint64_t found = 0;
        CU_ASSERT_EQUAL(read(ends[0], &found, sizeof found), sizeof found);
        CU_ASSERT(found == reported || found == reported + 1);
        reported = found;
        /* Half the kills come in the first write after opening, the rest in a later one. */
        if (round % 2 == 1)
            CU_ASSERT_EQUAL(read(ends[0], &reported, sizeof reported), sizeof reported);
        usleep(round * PAUSE_STEP_US);
        kill(child, SIGKILL);
        int status;
        CU_ASSERT(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
        while (read(ends[0], &reported, sizeof reported) > 0) {
        }
        close(ends[0]);
    }
    CU_ASSERT(reported >= KILLS / 2);
}

static void restarts_leave_no_files_behind(void)
{
    int counts[8] = {0};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        struct kv *kv;
        struct error err;
        CU_ASSERT_EQUAL_FATAL(kv_open(&kv, test_folder(), i == 0, STEP, &err), 0);
        kv_close(kv);
        counts[i] = test_folder_count();
    }
    CU_ASSERT_EQUAL(counts[7], counts[3]);
}

static int write_until_there_is_room(struct kv *kv, uint64_t number)
{
    int rc = ERR_NO_SPACE;
    for (int tries = 0; rc == ERR_NO_SPACE && tries < TRIES_MAX; tries++) {
        usleep(RETRY_US);
        rc = write_number(kv, number);
    }
    return rc;
}

/* Runs `work` on a store of two writes once for each of its syncs, which fails. Afterwards the files must
 * open as they are, and the store must go on without being closed. */
static void fail_each_sync(int error_number, int (*work)(struct kv *kv))
{
    failure = error_number;
    for (int nth = 1, has_failed = true; has_failed; nth++) {
        char folder[DISK_PATH_MAX];
        struct kv *kv;
        disk_path(folder, test_folder(), "%d-%d", error_number, nth);
        CU_ASSERT_EQUAL_FATAL(kv_open(&kv, folder, true, STEP, &err), 0);
        CU_ASSERT(write_number(kv, 1) == 0 && write_number(kv, 2) == 0);
        syncs_until_failure = nth;
        int rc = work(kv);
        has_failed = atomic_exchange(&syncs_until_failure, 0) == 0;
        CU_ASSERT(has_failed || (nth > 1 && rc == 0));
        CU_ASSERT(rc != ERR_DAMAGED && kv_verify(kv, &all_keys, &err) == 0);
        CU_ASSERT(write_until_there_is_room(kv, 3) == 0 && check_rows(kv) == 3);
        CU_ASSERT(kv_compact(kv, &all_keys, &err) == 0 && write_number(kv, 4) == 0);
        kv_close(kv);
        CU_ASSERT_EQUAL_FATAL(kv_open(&kv, folder, false, STEP, &err), 0);
        CU_ASSERT_EQUAL(check_rows(kv), 4);
        kv_close(kv);
    }
}

static int write_third(struct kv *kv)
{
    return write_number(kv, 3);
}

static void a_write_goes_on_whichever_sync_finds_the_disk_full(void)
{
    fail_each_sync(ENOSPC, write_third);
    fail_each_sync(EDQUOT, write_third);
}

static int compact(struct kv *kv)
{
    int rc = kv_compact(kv, &all_keys, &err);
    CU_ASSERT(rc != 0 || syncs_until_failure > 0); /* the failure is noticed */
    return rc;
}

static void a_compaction_goes_on_whichever_sync_finds_the_disk_full(void)
{
    fail_each_sync(ENOSPC, compact);
    fail_each_sync(EDQUOT, compact);
}

TESTS(TEST(a_killed_write_is_whole_or_absent), TEST(restarts_leave_no_files_behind),
      TEST(a_write_goes_on_whichever_sync_finds_the_disk_full),
      TEST(a_compaction_goes_on_whichever_sync_finds_the_disk_full));
