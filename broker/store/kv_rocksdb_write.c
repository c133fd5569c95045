/* Changing RocksDB. Every write is an ingestion of sorted files: it is atomic and synced, and needs neither
 * the write-ahead log nor a memtable. */
#include "broker/store/kv_rocksdb.h"

#define OWN_FILE_BYTES (1 * MIB)

enum {
    OWN_FILE_ROWS = 4096,
    ROW_OVERHEAD = 16,
    BOUNDARY_KEY_SIZE = KEY_SIZE_MAX + 1, /* so it is no row's key */
    BOUNDARY_FILES = 2,
};

/* Where each of a write's files ends in its set. */
struct file_plan {
    size_t ends[KV_FILES_PER_WRITE];
    size_t count;
};

static rocksdb_sstfilewriter_t *begin_file(const struct kv *kv, size_t index, char **text)
{
    char path[DISK_PATH_MAX];
    rocksdb_envoptions_t *environment = rocksdb_envoptions_create();
    rocksdb_sstfilewriter_t *writer = rocksdb_sstfilewriter_create(environment, kv->options);
    rocksdb_envoptions_destroy(environment);
    rocksdb_sstfilewriter_open(writer, kv_incoming_path(path, kv, index), text);
    return writer;
}

static int end_file(rocksdb_sstfilewriter_t *writer, char *text, struct error *err)
{
    if (text == NULL)
        rocksdb_sstfilewriter_finish(writer, &text);
    rocksdb_sstfilewriter_destroy(writer);
    return kv_take_error(text, "write", err);
}

/* After a crash the name may be a second link to a file that is in use, which must not be overwritten. */
static int clear_name(const struct kv *kv, size_t index, struct error *err)
{
    char path[DISK_PATH_MAX];
    return disk_remove(kv_incoming_path(path, kv, index), err);
}

static int write_file(struct kv *kv, const struct changeset *set, const struct file_plan *plan, size_t index,
                      struct error *err)
{
    int rc = clear_name(kv, index, err);
    if (rc != 0)
        return rc;
    char *text = NULL;
    rocksdb_sstfilewriter_t *writer = begin_file(kv, index, &text);
    for (size_t i = index > 0 ? plan->ends[index - 1] : 0; text == NULL && i < plan->ends[index]; i++) {
        const struct change *change = &set->changes[i];
        const char *key = (const char *)change->key.data;
        if (changeset_is_replaced(set, i))
            continue;
        if (change->value != NULL)
            rocksdb_sstfilewriter_put(writer, key, change->key.size, (const char *)change->value->data,
                                      change->value->size, &text);
        else
            rocksdb_sstfilewriter_delete(writer, key, change->key.size, &text);
    }
    return end_file(writer, text, err);
}

static bool are_of_a_run(const struct change *a, const struct change *b)
{
    return key_is_beside(&a->key, &b->key) && (a->value == NULL) == (b->value == NULL);
}

static size_t value_size(const struct change *change)
{
    return change->value != NULL ? change->value->size : 0;
}

static size_t planned_end(const struct file_plan *plan)
{
    return plan->count > 0 ? plan->ends[plan->count - 1] : 0;
}

static void add_end(struct file_plan *plan, size_t most, const struct changeset *set, size_t end)
{
    if (end > planned_end(plan) && end < set->count && plan->count < most - 1 &&
        !changeset_is_replaced(set, end - 1))
        plan->ends[plan->count++] = end;
}

/* A long run gets a file of its own. New rows then overlap nothing, so RocksDB puts them straight into its
 * last level and never rewrites them, and deletions overlap only what they delete. */
static struct file_plan plan_runs(const struct changeset *set)
{
    struct file_plan plan = {0};
    for (size_t start = 0, end = 0; start < set->count; start = end) {
        size_t bytes = 0;
        do
            bytes += value_size(&set->changes[end]);
        while (++end < set->count && are_of_a_run(&set->changes[start], &set->changes[end]));
        if (bytes >= OWN_FILE_BYTES || end - start >= OWN_FILE_ROWS) {
            add_end(&plan, KV_FILES_PER_WRITE / 2, set, start);
            add_end(&plan, KV_FILES_PER_WRITE / 2, set, end);
        }
    }
    plan.ends[plan.count++] = set->count;
    return plan;
}

/* A compaction takes whole files, so one that is larger than half a step is cut. */
static struct file_plan plan_files(const struct kv *kv, const struct changeset *set)
{
    struct file_plan runs = plan_runs(set);
    struct file_plan plan = {0};
    size_t file_bytes = MAXIMUM(kv->step_bytes / 2, set->bytes / (KV_FILES_PER_WRITE / 2));
    for (size_t i = 0, run = 0, bytes = 0; i < set->count; i++) {
        bytes += ROW_OVERHEAD + value_size(&set->changes[i]);
        bool ends_run = i + 1 == runs.ends[run];
        if (ends_run || bytes >= file_bytes)
            add_end(&plan, KV_FILES_PER_WRITE, set, i + 1);
        run += ends_run;
        bytes = planned_end(&plan) == i + 1 ? 0 : bytes;
    }
    plan.ends[plan.count++] = set->count;
    return plan;
}

/* A failed ingestion may have stopped RocksDB, so it is opened anew. */
static int ingest(struct kv *kv, size_t count, struct error *err)
{
    char paths[KV_FILES_PER_WRITE][DISK_PATH_MAX];
    const char *files[KV_FILES_PER_WRITE];
    char *text = NULL;
    for (size_t i = 0; i < count; i++)
        files[i] = kv_incoming_path(paths[i], kv, i);
    kv_observe(kv);
    if (kv->must_reopen)
        return ERR_BUSY;
    rocksdb_ingestexternalfileoptions_t *options = rocksdb_ingestexternalfileoptions_create();
    rocksdb_ingestexternalfileoptions_set_move_files(options, 1);
    rocksdb_ingest_external_file(kv->db, files, count, options, &text);
    rocksdb_ingestexternalfileoptions_destroy(options);
    kv->must_reopen = text != NULL;
    kv_observe(kv);
    return kv_take_error(text, "write", err);
}

/* Makes the incoming files, and says how many. */
typedef int write_files_fn(struct kv *kv, const void *arg, size_t *count, struct error *err);

static int write_and_ingest(struct kv *kv, write_files_fn *write_files, const void *arg, struct error *err)
{
    size_t count = 0;
    pthread_mutex_lock(&kv->write_lock);
    int rc = kv_make_writable(kv, err);
    if (rc == 0)
        rc = write_files(kv, arg, &count, err);
    if (rc == 0 && (rc = ingest(kv, count, err)) == ERR_BUSY)
        rc = error_set(err, ERR_NO_SPACE, "a failed compaction has stopped the checkpoint");
    if (rc != 0)
        kv_remove_incoming(kv);
    if (rc != 0 && kv->must_reopen && kv->db != NULL)
        kv_repair_manifest(kv, ERROR_IGNORED); /* at once, or a crash would find it broken */
    pthread_mutex_unlock(&kv->write_lock);
    return rc;
}

static int write_set(struct kv *kv, const void *set, size_t *count, struct error *err)
{
    struct file_plan plan = plan_files(kv, set);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < plan.count; i++)
        rc = write_file(kv, set, &plan, i, err);
    *count = plan.count;
    return rc;
}

static int write_set_whole(struct kv *kv, const void *arg, size_t *count, struct error *err)
{
    const struct changeset *set = arg;
    *count = 1;
    return write_file(kv, set, &(struct file_plan){{set->count}, 1}, 0, err);
}

int kv_write(struct kv *kv, const struct changeset *set, struct error *err)
{
    int rc = set->count == 0 ? 0 : write_and_ingest(kv, write_set, set, err);
    /* To place a file, RocksDB reads the block where it begins. One file may miss the damage that many meet.
     */
    return rc == ERR_DAMAGED ? write_and_ingest(kv, write_set_whole, set, err) : rc;
}

static void make_boundary_keys(const struct key_range *range, uint8_t low[BOUNDARY_KEY_SIZE],
                               uint8_t high[BOUNDARY_KEY_SIZE])
{
    size_t size = range->to.size;
    while (size > 1 && range->to.data[size - 1] == 0)
        size--;
    memset(low, 0, BOUNDARY_KEY_SIZE);
    put_bytes(low, range->from.data, range->from.size);
    memset(high, UINT8_MAX, BOUNDARY_KEY_SIZE);
    put_bytes(high, range->to.data, size);
    high[size - 1]--;
}

/* An ingested file lands right above what it overlaps, however much that is: a few deletions can span the
 * whole store, and compacting them would rewrite it all in one go. But RocksDB cuts the files that a
 * compaction writes, so that none overlaps more than a step of the next level. So a boundary file goes first:
 * two deletions of keys that no row has, at the ends of the range. On its way down from the first level it
 * merges with every file that reaches beyond the range, and only the pieces in the range go on with it. Files
 * that overlap each other are ingested into the first level, so it comes twice. */
static int write_boundaries(struct kv *kv, const void *range, size_t *count, struct error *err)
{
    uint8_t low[BOUNDARY_KEY_SIZE];
    uint8_t high[BOUNDARY_KEY_SIZE];
    int rc = 0;
    make_boundary_keys(range, low, high);
    for (*count = 0; rc == 0 && *count < BOUNDARY_FILES; ++*count) {
        char *text = NULL;
        if ((rc = clear_name(kv, *count, err)) != 0)
            break;
        rocksdb_sstfilewriter_t *writer = begin_file(kv, *count, &text);
        if (text == NULL)
            rocksdb_sstfilewriter_delete(writer, (const char *)low, sizeof low, &text);
        if (text == NULL && memcmp(low, high, sizeof low) < 0)
            rocksdb_sstfilewriter_delete(writer, (const char *)high, sizeof high, &text);
        rc = end_file(writer, text, err);
    }
    return rc;
}

int kv_compact(struct kv *kv, const struct key_range *range, struct error *err)
{
    int rc = write_and_ingest(kv, write_boundaries, range, err);
    uint64_t failures = kv->failed_compactions;
    if (rc == 0)
        rc = kv_enter(kv, err);
    if (rc != 0)
        return rc;
    rocksdb_compactoptions_t *options = rocksdb_compactoptions_create();
    rocksdb_compactoptions_set_exclusive_manual_compaction(options, 0);
    rocksdb_compact_range_opt(kv->db, options, (const char *)range->from.data, range->from.size,
                              (const char *)range->to.data, range->to.size);
    rocksdb_compactoptions_destroy(options);
    kv_leave(kv);
    /* The C API gives no result; only RocksDB's count of background errors tells. */
    pthread_mutex_lock(&kv->write_lock);
    kv_observe(kv);
    if (kv->failed_compactions != failures || kv->must_reopen)
        rc = error_set(err, ERR_IO, "RocksDB could not rewrite its files in %s", kv->folder);
    pthread_mutex_unlock(&kv->write_lock);
    return rc;
}

void kv_stop_compacting(struct kv *kv)
{
    if (kv_enter(kv, ERROR_IGNORED) != 0)
        return;
    rocksdb_disable_manual_compaction(kv->db);
    kv_leave(kv);
}
