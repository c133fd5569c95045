/* The backup's producer on a real store and engine, and its file through restore and verify. */
#include "broker/backup/backup_file.h"
#include "broker/backup/producer.h"
#include "broker/backup/verify.h"
#include "broker/core/checkpoint/keys.h"
#include "broker/core/routing/routing.h"
#include "broker/core/transaction/transaction.h"
#include "broker/server/engine.h"
#include "broker/store/snapshot.h"
#include "common/os/os.h"
#include "tests/unit/unit.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    BODY_SIZE = 1000,
    TICK_MS = 10,
};

static struct loop *loop;
static struct task changed;
static struct timer *ticker;
static struct store *store;
static struct engine *engine;
static bool commits;
static char folder[DISK_PATH_MAX];
static struct error err;

static void advance(void *arg)
{
    (void)arg;
    if (commits)
        journal_advance_commit(store->journal, journal_synced(store->journal));
    engine_advance(engine);
    loop_break(loop);
}

/* The engine hears of no time passing, so no checkpoint comes of age. */
static void tick(void *arg)
{
    timer_start(ticker, TICK_MS);
    engine_tick(engine, 0);
    advance(arg);
}

static void wake(void *arg)
{
    (void)arg;
    loop_break(loop);
}

static void load(void)
{
    static const struct policies policies;
    static const struct format *const formats[FORMATS];
    engine = engine_open(store, &(struct engine_config){16 * MIB, &policies, formats});
}

static void start(const char *name)
{
    struct store_config config = {disk_path(folder, test_folder(), "%s", name), NULL, 256 * KIB, 0, 1 * MIB};
    loop = loop_new(NULL);
    changed = (struct task){.run = advance};
    ticker = timer_new(loop, tick, NULL);
    timer_start(ticker, TICK_MS);
    commits = true;
    ASSERT(store_open(&store, loop, &config, &changed, &err) == 0);
    load();
    uint64_t epoch = epochs_newest(journal_epochs(store->journal)).number + 1;
    struct blob *first = batch_encode(&(struct batch){journal_last(store->journal) + 1, epoch, epoch, {0}});
    ASSERT(journal_append(store->journal, first, &err) == 0);
    blob_unref(first);
    while (!engine_take_over(engine))
        loop_run(loop);
}

static void stop_with(struct backup *backup)
{
    engine_close(engine);
    store_close(store);
    backup_close(backup);
    timer_free(ticker);
    task_cancel(&changed);
    loop_free(loop);
}

static void send_only(const char *name, size_t count, struct transaction *transaction)
{
    static const uint8_t body[BODY_SIZE];
    enum destination_kind kind = strcmp(name, "VirtualTopic.t") == 0 ? KIND_TOPIC : KIND_QUEUE;
    struct send send = {{kind, "", name}, .payload = {body, sizeof body}, .transaction = transaction};
    for (size_t i = 0; i < count; i++) {
        send.envelope.expires_ms = i % 2 == 0 ? 0 : UINT64_MAX / 2;
        ASSERT(router_send(engine_core(engine)->router, &send, &err) == 0);
    }
}

static void send_confirmed(const char *name, size_t count)
{
    send_only(name, count, NULL);
    while (!engine_is_settled(engine))
        loop_run(loop);
}

/* Two queues share the payloads of all but their first message. */
static void send_shared(size_t count)
{
    send_confirmed("Consumer.a.VirtualTopic.t,Consumer.b.VirtualTopic.t", 1);
    send_confirmed("VirtualTopic.t", count - 1);
}

static struct backup *open_backup(uint64_t patience_ms)
{
    struct backup *backup;
    struct backup_setup setup = {core_barrier(engine_core(engine)), patience_ms, wake, NULL};
    CU_ASSERT_EQUAL_FATAL(backup_open(&backup, store, &setup, &err), 0);
    return backup;
}

/* Reads until the end, or until the file has that size. */
static int pull(struct backup *backup, struct buffer *file, size_t until)
{
    while (file->size < until) {
        size_t size;
        int rc = backup_read(backup, buffer_reserve(file, 5000), 5000, &size, &err);
        if (rc == ERR_BUSY)
            loop_run(loop);
        else if (rc != 0 || size == 0)
            return rc;
        file->size += size;
    }
    return 0;
}

static struct buffer take_backup(void)
{
    struct buffer file = {0};
    struct backup *backup = open_backup(BACKUP_PATIENCE_MS);
    CU_ASSERT_EQUAL(pull(backup, &file, SIZE_MAX), 0);
    backup_close(backup);
    return file;
}

/* Restores it under that name, or without one only checks it. */
static int read_file(struct bytes bytes, const char *name, struct audit_counts *counts)
{
    char path[DISK_PATH_MAX];
    struct backup_file file = {.name = "b", .descriptor = memfd_create("backup", 0)};
    ASSERT(pwrite(file.descriptor, bytes.data, bytes.size, 0) == (ssize_t)bytes.size);
    file.restore_to = name != NULL ? disk_path(path, test_folder(), "%s", name) : NULL;
    int rc = backup_file_read(&file, &err);
    close(file.descriptor);
    *counts = file.counts;
    return rc;
}

static void test_a_backup_under_load_holds_what_was_confirmed_and_pins_no_journal(void)
{
    struct buffer file = {0};
    struct audit_counts counts;
    start("old");
    send_confirmed("a", 3000);
    send_only("staged", 5, transaction_begin(engine_core(engine)->transactions));
    send_shared(100);
    struct backup *backup = open_backup(BACKUP_PATIENCE_MS);
    CU_ASSERT_EQUAL(pull(backup, &file, 100000), 0);
    uint64_t position = store->checkpoint;
    while (journal_first(store->journal) <= position + 1)
        send_confirmed("later", 100);
    CU_ASSERT_EQUAL(pull(backup, &file, SIZE_MAX), 0);
    stop_with(backup);
    CU_ASSERT_EQUAL(verify_folder(folder, stdout, &err), 0);

    CU_ASSERT_EQUAL_FATAL(read_file(buffer_bytes(&file), "new", &counts), 0);
    CU_ASSERT_EQUAL(counts.messages, 3200);
    start("new");
    CU_ASSERT_EQUAL(core_totals(engine_core(engine)).messages, 3200);
    CU_ASSERT_EQUAL(core_totals(engine_core(engine)).bytes, 3200 * BODY_SIZE);
    stop_with(NULL);
    buffer_release(&file);
}

static void test_a_backup_waits_for_the_commit_and_gives_up_without_it(void)
{
    struct buffer file = {0};
    start("old");
    commits = false;
    send_only("a", 1, NULL);
    struct backup *backup = open_backup(300);
    CU_ASSERT_EQUAL(pull(backup, &file, SIZE_MAX), ERR_IO);
    CU_ASSERT_PTR_NOT_NULL(strstr(err.text, "cannot commit"));
    CU_ASSERT_EQUAL(file.size, 0);
    stop_with(backup);
    buffer_release(&file);
}

static void lose_role(void)
{
    engine_close(engine);
    load();
}

static void fill_disk(void)
{
    store->config.disk_reserve = 1ULL << 60;
}

static void do_nothing(void)
{
}

static void test_a_backup_lets_go_of_the_store_when_it_must(void)
{
    static const struct {
        void (*befall)(void);
        uint64_t patience_ms;
        const char *reason;
    } cases[] = {
        {lose_role, BACKUP_PATIENCE_MS, "role has changed"},
        {fill_disk, BACKUP_PATIENCE_MS, "nearly full"},
        {do_nothing, 3000, "not being taken"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer file = {0};
        struct backup *second;
        start("old");
        send_confirmed("a", 200);
        struct backup *backup = open_backup(cases[i].patience_ms);
        CU_ASSERT_EQUAL(backup_open(&second, store, &(struct backup_setup){0}, &err), ERR_BUSY);
        CU_ASSERT_EQUAL(pull(backup, &file, 20000), 0);
        cases[i].befall();
        while (store->backup != NULL)
            loop_run(loop);
        CU_ASSERT_EQUAL(pull(backup, &file, SIZE_MAX), ERR_IO);
        CU_ASSERT_PTR_NOT_NULL(strstr(err.text, cases[i].reason));
        stop_with(backup);
        buffer_release(&file);
    }
}

static void test_a_backup_can_be_closed_or_outlive_the_store_at_any_point(void)
{
    for (size_t until = 0; until < 40000; until += 9000) {
        struct buffer file = {0};
        start("old");
        send_confirmed("a", 100);
        struct backup *backup = open_backup(BACKUP_PATIENCE_MS);
        CU_ASSERT_EQUAL(pull(backup, &file, until), 0);
        backup_close(backup);
        backup = open_backup(BACKUP_PATIENCE_MS);
        CU_ASSERT_EQUAL(pull(backup, &file, 2 * until), 0);
        stop_with(backup);
        buffer_release(&file);
    }
}

static void test_a_snapshot_for_a_slave_goes_on_beside_a_backup(void)
{
    struct snapshot_rows rows = {0};
    struct audit_counts counts;
    size_t payloads = 0;
    start("old");
    send_confirmed("a", 500);
    struct buffer first = take_backup();
    struct snapshot_source *source = snapshot_source_open(store);
    struct buffer second = take_backup();
    for (bool last = false; !last;) {
        struct blob *chunk;
        struct bytes value;
        while (snapshot_source_next(source, &chunk, &last, &err) == ERR_BUSY)
            loop_run(loop);
        for (struct cursor cursor = cursor_over(chunk->data, chunk->size); cursor.left > 0;) {
            CU_ASSERT_EQUAL_FATAL(snapshot_take_row(&rows, &cursor, &value, &err), 0);
            payloads += rows.key.data[0] == ROW_PAYLOAD;
        }
        blob_unref(chunk);
    }
    snapshot_source_close(source);
    stop_with(NULL);
    CU_ASSERT_EQUAL(payloads, 500);
    CU_ASSERT_EQUAL(read_file(buffer_bytes(&second), NULL, &counts), 0);
    CU_ASSERT_EQUAL(counts.messages, 500);
    buffer_release(&first);
    buffer_release(&second);
}

static void test_every_cut_and_every_altered_byte_is_refused(void)
{
    struct audit_counts counts;
    start("old");
    send_confirmed("a", 10);
    struct buffer file = take_backup();
    stop_with(NULL);
    size_t refused = 0;
    for (size_t i = 0; i < file.size; i++) {
        refused += read_file((struct bytes){file.data, i}, NULL, &counts) == ERR_DAMAGED;
        file.data[i] ^= 1 << i % 8;
        refused += read_file(buffer_bytes(&file), NULL, &counts) != 0;
        file.data[i] ^= 1 << i % 8;
    }
    CU_ASSERT_EQUAL(refused, 2 * file.size);
    CU_ASSERT_EQUAL(read_file(buffer_bytes(&file), NULL, &counts), 0);
    buffer_append(&file, "", 1);
    CU_ASSERT_EQUAL(read_file(buffer_bytes(&file), NULL, &counts), ERR_DAMAGED);
    buffer_release(&file);
}

static void delete_first_row(enum row_kind kind)
{
    struct kv_scan *scan = kv_scan_open(store->kv, &(struct key){1, {kind}}, &STORE_END_KEY);
    struct changeset set = {0};
    struct bytes key;
    struct bytes value;
    ASSERT(kv_scan_next(scan, &key, &value, &err) == 0 && key.data[0] == kind);
    struct key copy = {.size = (uint8_t)key.size};
    put_bytes(copy.data, key.data, key.size);
    kv_scan_close(scan);
    changeset_add(&set, copy, NULL);
    ASSERT(kv_write(store->kv, &set, &err) == 0);
    changeset_release(&set);
}

static void test_a_missing_row_is_found_in_a_folder_and_in_its_backup(void)
{
    static const struct {
        enum row_kind kind;
        const char *name;
        const char *finding;
    } cases[] = {
        {ROW_PAYLOAD, "payload", "its message"},   {ROW_ENTRY, "entry", "9 entries of queue"},
        {ROW_QUEUE, "queue", "its queue"},         {ROW_REFERENCES, "count", "miscounts"},
        {ROW_EXPIRY, "expiry", "index of expiry"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct audit_counts counts;
        start(cases[i].name);
        send_shared(10);
        struct buffer file = take_backup();
        buffer_release(&file);
        delete_first_row(cases[i].kind);
        file = take_backup();
        stop_with(NULL);
        CU_ASSERT_EQUAL(read_file(buffer_bytes(&file), NULL, &counts), ERR_DAMAGED);
        CU_ASSERT_EQUAL(verify_folder(folder, stdout, &err), ERR_DAMAGED);
        CU_ASSERT_PTR_NOT_NULL(strstr(err.text, cases[i].finding));
        buffer_release(&file);
    }
}

TESTS(TEST(test_a_backup_under_load_holds_what_was_confirmed_and_pins_no_journal),
      TEST(test_a_backup_waits_for_the_commit_and_gives_up_without_it),
      TEST(test_a_backup_lets_go_of_the_store_when_it_must),
      TEST(test_a_backup_can_be_closed_or_outlive_the_store_at_any_point),
      TEST(test_a_snapshot_for_a_slave_goes_on_beside_a_backup),
      TEST(test_every_cut_and_every_altered_byte_is_refused),
      TEST(test_a_missing_row_is_found_in_a_folder_and_in_its_backup));
