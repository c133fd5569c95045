/* The journal on real files. Power cuts at every step are the simulator's job. */
#include "broker/store/journal.h"
#include "broker/store/segment.h"
#include "common/os/os.h"
#include "tests/unit/unit.h"

#include <unistd.h>

#define SEGMENT_SIZE (8 * DISK_BLOCK_SIZE)

static struct loop *loop;
static struct journal_setup setup;
static struct journal *journal;
static struct task changed;
static struct error err;

static void stop_loop(void *arg)
{
    (void)arg;
    loop_break(loop);
}

static int reopen(uint64_t checkpoint)
{
    journal_close(journal);
    journal = NULL;
    return journal_open(&journal, &setup, checkpoint, &(struct epochs){0}, &err);
}

static void begin(void)
{
    loop = loop_new(NULL);
    changed = (struct task){.run = stop_loop};
    setup = (struct journal_setup){
        loop, worker_new(loop, "w"), worker_new(loop, "r"), &changed, test_folder(), SEGMENT_SIZE, NULL};
    CU_ASSERT_EQUAL_FATAL(journal_create(test_folder(), 1, 7, &err), 0);
    CU_ASSERT_EQUAL_FATAL(reopen(0), 0);
}

static void end(void)
{
    journal_close(journal);
    journal = NULL;
    worker_free(setup.writer);
    worker_free(setup.reader);
    loop_free(loop);
}

static int try_append(uint64_t position, uint64_t epoch, size_t size)
{
    static uint8_t records[3 * SEGMENT_SIZE];
    memset(records, (int)position, size);
    struct blob *batch = batch_encode(&(struct batch){position, epoch, epoch, {records, size}});
    int rc = journal_append(journal, batch, &err);
    blob_unref(batch);
    return rc;
}

/* Each in a stripe of its own. */
static void append(int count, uint64_t epoch, size_t size)
{
    for (int i = 0; i < count; i++) {
        CU_ASSERT_EQUAL_FATAL(try_append(journal_last(journal) + 1, epoch, size), 0);
        while (journal_synced(journal) < journal_last(journal))
            loop_run(loop);
    }
}

/* One digit for each batch from that position on. */
static const char *read_epochs(uint64_t position)
{
    static char digits[128];
    size_t count = 0;
    struct journal_reader *reader = journal_reader_open(journal, position);
    while (position + count <= journal_last(journal)) {
        struct blob *blob;
        int rc = journal_reader_next(reader, UINT64_MAX, &blob, &err);
        if (rc == ERR_BUSY) {
            loop_run(loop);
            continue;
        }
        CU_ASSERT_EQUAL_FATAL(rc, 0);
        struct batch batch = batch_of(blob_bytes(blob));
        CU_ASSERT(batch.position == position + count &&
                  batch.records.data[batch.records.size - 1] == batch.position);
        digits[count++] = (char)('0' + batch.epoch);
        blob_unref(blob);
    }
    digits[count] = '\0';
    journal_reader_close(reader);
    return digits;
}

static void spoil(uint64_t sequence, uint64_t offset, size_t size)
{
    static const uint8_t junk[2 * DISK_BLOCK_SIZE] = {0xee};
    char path[DISK_PATH_MAX];
    struct file *file;
    journal_close(journal);
    journal = NULL;
    CU_ASSERT_EQUAL_FATAL(
        file_open(&file, segment_path(path, test_folder(), sequence, SEGMENT_SUFFIX), FILE_WRITE, &err), 0);
    CU_ASSERT_EQUAL(file_write(file, offset, junk, size, &err), 0);
    file_close(file);
}

static void batches_survive_across_segments_even_when_larger_than_one(void)
{
    begin();
    append(9, 1, 100);
    append(1, 2, 3 * SEGMENT_SIZE);
    append(2, 2, 5000);
    journal_advance_commit(journal, 11);
    CU_ASSERT_EQUAL_FATAL(reopen(0), 0);
    CU_ASSERT_STRING_EQUAL(read_epochs(1), "111111111222");
    CU_ASSERT_EQUAL(journal_commit(journal), 11);
    CU_ASSERT_EQUAL(epochs_newest(journal_epochs(journal)).first_position, 10);
    end();
}

static void only_the_next_position_and_no_older_epoch_is_accepted(void)
{
    begin();
    append(1, 2, 10);
    CU_ASSERT_EQUAL(try_append(3, 2, 10), ERR_INVALID);
    CU_ASSERT_EQUAL(try_append(2, 1, 10), ERR_INVALID);
    CU_ASSERT_EQUAL(journal_last(journal), 1);
    end();
}

static void a_torn_last_stripe_is_cut(void)
{
    begin();
    append(3, 1, 100);
    /* The third stripe, and the empty one that closed it. */
    spoil(2, 3 * DISK_BLOCK_SIZE + 90, 2 * DISK_BLOCK_SIZE - 90);
    CU_ASSERT_EQUAL_FATAL(reopen(0), 0);
    append(2, 2, 100);
    CU_ASSERT_EQUAL_FATAL(reopen(0), 0);
    CU_ASSERT_STRING_EQUAL(read_epochs(1), "1122");
    end();
}

static void a_flipped_byte_anywhere_before_the_end_is_damage(void)
{
    /* In a header, an older segment, the newest one, and the very last batch. */
    static const uint64_t places[][2] = {
        {2, 20}, {2, 2 * DISK_BLOCK_SIZE + 90}, {3, DISK_BLOCK_SIZE + 10}, {3, 3 * DISK_BLOCK_SIZE + 90}};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        CU_ASSERT_EQUAL(disk_remove(test_folder(), &err), 0);
        begin();
        append(10, 1, 100);
        spoil(places[i][0], places[i][1], 1);
        CU_ASSERT_EQUAL(reopen(0), ERR_DAMAGED);
        end();
    }
}

static void a_short_or_missing_segment_is_damage(void)
{
    char path[DISK_PATH_MAX];
    begin();
    append(16, 1, 100);
    CU_ASSERT_EQUAL(reopen(17), ERR_DAMAGED);
    CU_ASSERT_EQUAL(truncate(segment_path(path, test_folder(), 4, SEGMENT_SUFFIX), 2 * DISK_BLOCK_SIZE), 0);
    CU_ASSERT_EQUAL(reopen(0), ERR_DAMAGED);
    CU_ASSERT_EQUAL(truncate(path, SEGMENT_SIZE), 0);
    CU_ASSERT_EQUAL(unlink(segment_path(path, test_folder(), 3, SEGMENT_SUFFIX)), 0);
    CU_ASSERT_EQUAL(reopen(0), ERR_DAMAGED);
    end();
}

static void a_cut_tail_never_comes_back(void)
{
    begin();
    append(12, 1, 100);
    journal_truncate(journal, 3);
    CU_ASSERT_EQUAL_FATAL(reopen(0), 0);
    CU_ASSERT_STRING_EQUAL(read_epochs(1), "111");
    append(2, 2, 100);
    CU_ASSERT_EQUAL_FATAL(reopen(0), 0);
    CU_ASSERT_STRING_EQUAL(read_epochs(1), "11122");
    end();
}

static void a_recycled_segment_shows_nothing_of_its_past(void)
{
    begin();
    append(15, 1, 100);
    journal_advance_commit(journal, 15);
    struct journal_reader *reader = journal_reader_open(journal, 9);
    journal_trim(journal, 15, 0);
    CU_ASSERT_EQUAL(journal_first(journal), 8);
    journal_reader_close(reader);
    append(7, 1, 100);
    CU_ASSERT_EQUAL_FATAL(reopen(15), 0);
    CU_ASSERT_STRING_EQUAL(read_epochs(16), "1111111");
    end();
}

static void journals_are_the_same_up_to_where_their_epochs_part(void)
{
    struct epochs a = {(struct epoch[]){{1, 11, 1}, {2, 22, 6}, {5, 55, 9}}, 3, 3};
    struct epochs b = {(struct epoch[]){{1, 11, 1}, {3, 33, 8}, {4, 44, 9}}, 3, 3};
    struct epochs same_number = {(struct epoch[]){{1, 11, 1}, {2, 99, 6}}, 2, 2};
    CU_ASSERT_EQUAL(epochs_common_position(&a, 20, &b, 12), 5);
    CU_ASSERT_EQUAL(epochs_common_position(&a, 20, &a, 12), 12);
    CU_ASSERT_EQUAL(epochs_common_position(&a, 20, &same_number, 8), 5);
    CU_ASSERT_EQUAL(epochs_common_position(&a, 20, &(struct epochs){0}, 0), 0);
}

static struct task restless;
static int restless_runs;

static void run_restlessly(void *arg)
{
    (void)arg;
    loop_defer(loop, &restless);
    journal_start_write_last(journal);
    if (++restless_runs < 3)
        return;
    task_cancel(&restless);
    worker_drain(setup.writer);
    CU_ASSERT_EQUAL(journal_synced(journal), 1);
}

static void a_task_that_keeps_deferring_itself_does_not_hold_up_a_write(void)
{
    begin();
    restless = (struct task){.run = run_restlessly};
    loop_defer(loop, &restless);
    CU_ASSERT_EQUAL_FATAL(try_append(1, 1, 10), 0);
    while (restless_runs < 3 || journal_synced(journal) < 1)
        loop_run(loop);
    end();
}

TESTS(TEST(a_task_that_keeps_deferring_itself_does_not_hold_up_a_write),
      TEST(batches_survive_across_segments_even_when_larger_than_one),
      TEST(only_the_next_position_and_no_older_epoch_is_accepted), TEST(a_torn_last_stripe_is_cut),
      TEST(a_flipped_byte_anywhere_before_the_end_is_damage), TEST(a_short_or_missing_segment_is_damage),
      TEST(a_cut_tail_never_comes_back), TEST(a_recycled_segment_shows_nothing_of_its_past),
      TEST(journals_are_the_same_up_to_where_their_epochs_part));
