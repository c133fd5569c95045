/* The simulator takes it on trust that a checkpoint is written whole or not at all. This checks the real
 * RocksDB: a writer is killed at every kind of moment, and the rows must be exactly those of one write. */
#include "broker/core/checkpoint/keys.h"
#include "broker/store/kv.h"
#include "common/disk.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    KILLS = 40,
    ROWS = 24,
    PAYLOAD_SIZE = 1024,
    PAUSE_STEP_US = 400,
    RETRY_US = 20000,
    TRIES_MAX = 500,
};

#define STEP (32 * KIB) /* so that a write is several files */

static const struct key_range all_keys = {{1, {0}}, {1, {0xff}}};
static struct error err;

/* From the nth write or sync on, the disk is full. */
static atomic_int calls_until_full; /* 0: it never is */
static atomic_bool is_full;
static atomic_bool stays_full;
static atomic_int failure;

static bool finds_no_room(void)
{
    bool is_nth = calls_until_full > 0 && --calls_until_full == 0;
    if (is_nth)
        is_full = stays_full;
    if (is_nth || is_full)
        errno = failure;
    return is_nth || is_full;
}

/* RocksDB calls these in the place of the C library's. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) int fdatasync(int descriptor)
{
    (void)descriptor;
    return finds_no_room() ? -1 : 0; /* no test here cuts the power */
}

__attribute__((visibility("default"))) int fsync(int descriptor)
{
    return fdatasync(descriptor);
}

__attribute__((visibility("default"))) ssize_t write(int descriptor, const void *data, size_t size)
{
    return descriptor > STDERR_FILENO && finds_no_room() ? -1 : syscall(SYS_write, descriptor, data, size);
}

/* RocksDB rests for a second after each failed compaction. */
__attribute__((visibility("default"))) int usleep(useconds_t microseconds)
{
    long wanted_us = microseconds >= 1000000 ? 0 : (long)microseconds;
    return nanosleep(&(struct timespec){.tv_nsec = wanted_us * 1000}, NULL);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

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
        usleep(tries > 0 ? RETRY_US : 0);
        rc = write_number(kv, number);
    }
    return rc;
}

/* It may replace the store. */
typedef int work_fn(struct kv **kv, const char *folder);

/* Does the work on a store of two writes. Reads must go on while the disk is full, and afterwards the store
 * must go on without being closed. Returns whether the work came to its nth call. */
static bool fill_disk_at(int nth, work_fn *work)
{
    char folder[DISK_PATH_MAX];
    struct kv *kv;
    disk_remove(disk_path(folder, test_folder(), "store"), &err);
    CU_ASSERT_EQUAL_FATAL(kv_open(&kv, folder, true, STEP, &err), 0);
    CU_ASSERT(write_number(kv, 1) == 0 && write_number(kv, 2) == 0);
    calls_until_full = nth;
    int rc = work(&kv, folder);
    bool has_failed = atomic_exchange(&calls_until_full, 0) == 0;
    CU_ASSERT(has_failed ? rc != ERR_DAMAGED : nth > 1 && rc == 0);
    if (is_full) {
        CU_ASSERT_EQUAL(write_number(kv, 3), ERR_NO_SPACE);
        CU_ASSERT(check_rows(kv) >= 2 && kv_verify(kv, &all_keys, &err) != ERR_DAMAGED);
    }
    is_full = false;
    CU_ASSERT(write_until_there_is_room(kv, 3) == 0 && check_rows(kv) == 3);
    CU_ASSERT(kv_compact(kv, &all_keys, &err) == 0 && write_number(kv, 4) == 0);
    kv_close(kv);
    CU_ASSERT_EQUAL_FATAL(kv_open(&kv, folder, false, STEP, &err), 0);
    CU_ASSERT_EQUAL(check_rows(kv), 4);
    kv_close(kv);
    return has_failed;
}

static void fill_disk_at_each_call(work_fn *work)
{
    const char *full = getenv("TANDEMQ_FULL");
    int kinds = full != NULL && strcmp(full, "1") == 0 ? 4 : 2;
    for (int kind = 0; kind < kinds; kind++) {
        failure = kind % 2 == 0 ? ENOSPC : EDQUOT;
        stays_full = kind == 0 || kind == 3;
        for (int nth = 1; fill_disk_at(nth, work); nth++) {
        }
    }
}

static int write_third(struct kv **kv, const char *folder)
{
    (void)folder;
    return write_number(*kv, 3);
}

static int compact(struct kv **kv, const char *folder)
{
    (void)folder;
    int rc = kv_compact(*kv, &all_keys, &err);
    if (rc != 0 || calls_until_full > 0)
        return rc;
    /* The failure has struck a compaction that RocksDB began by itself. The next write notices it. */
    for (int tries = 0; kv_failed_compactions(*kv) == 0 && tries < TRIES_MAX; tries++) {
        usleep(RETRY_US);
        write_number(*kv, 3);
    }
    CU_ASSERT(kv_failed_compactions(*kv) > 0);
    return rc;
}

static int reopen(struct kv **kv, const char *folder)
{
    kv_close(*kv);
    ASSERT(kv_open(kv, folder, false, STEP, &err) == 0);
    return 0;
}

static void a_write_goes_on_wherever_it_finds_the_disk_full(void)
{
    fill_disk_at_each_call(write_third);
}

static void a_compaction_goes_on_wherever_it_finds_the_disk_full(void)
{
    fill_disk_at_each_call(compact);
}

static void a_store_opens_wherever_it_finds_the_disk_full(void)
{
    fill_disk_at_each_call(reopen);
}

TESTS(TEST(a_killed_write_is_whole_or_absent), TEST(restarts_leave_no_files_behind),
      TEST(a_write_goes_on_wherever_it_finds_the_disk_full),
      TEST(a_compaction_goes_on_wherever_it_finds_the_disk_full),
      TEST(a_store_opens_wherever_it_finds_the_disk_full));
