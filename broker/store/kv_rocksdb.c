/* Opening RocksDB, and opening it anew when a full disk has stopped it. */
#include "broker/store/kv_rocksdb.h"

#include "common/memory.h"
#include "common/text.h"

#include <time.h>

#define BLOCK_SIZE (16 * KIB)
#define BLOCK_CACHE_SIZE (8 * MIB)
#define MANIFEST_SIZE_MAX (4 * MIB)
#define ROOM_TO_OPEN (256 * KIB)

enum {
    OPEN_FILES_MAX = 512,
    INFO_LOG_NOTHING = 5,
    USERS_PATIENCE_S = 1,
};

int kv_take_error(char *text, const char *action, struct error *err)
{
    if (text == NULL)
        return 0;
    int rc = ERR_IO;
    if (strstr(text, "No space left") != NULL || strstr(text, "Disk quota") != NULL)
        rc = ERR_NO_SPACE;
    else if (text_begins_with(text, "Corruption") || strstr(text, "No such file") != NULL ||
             strstr(text, "does not exist") != NULL)
        rc = ERR_DAMAGED;
    else if (strstr(text, "While lock file") != NULL && strstr(text, "temporarily unavailable") != NULL)
        rc = ERR_BUSY;
    error_format(err, "%s the checkpoint: %s", action, text);
    rocksdb_free(text);
    return rc;
}

/* RocksDB can only give it the lowest priority, at which a busy machine would get no space back. */
void kv_start_compactor(void)
{
    rocksdb_env_t *environment = rocksdb_create_default_env();
    rocksdb_env_set_low_priority_background_threads(environment, 1);
    rocksdb_env_destroy(environment);
}

static rocksdb_options_t *make_options(uint64_t step_bytes)
{
    rocksdb_options_t *options = rocksdb_options_create();
    rocksdb_options_set_compression(options, rocksdb_no_compression);
    /* The levels have fixed sizes, so there always are some above the last, where kv_compact has wide files
     * cut up. The first is small, because every few checkpoints rewrite it, however little they hold. */
    rocksdb_options_set_max_bytes_for_level_base(options, step_bytes / 8);
    rocksdb_options_set_max_compaction_bytes(options, step_bytes);
    rocksdb_options_set_target_file_size_base(options, step_bytes / 2);
    rocksdb_options_set_max_open_files(options, OPEN_FILES_MAX);
    rocksdb_options_set_max_file_opening_threads(options, 2);
    rocksdb_options_set_max_manifest_file_size(options, MANIFEST_SIZE_MAX);
    rocksdb_options_set_manifest_preallocation_size(options, 64 * KIB);
    /* After a full disk RocksDB resumes by itself, on a thread of its own, once a write buffer's worth is
     * free. That aborts if it meets kv_repair_manifest or an ingestion, and the C API has no switch for it.
     * So the buffer, which stays empty, is larger than any disk. The log would be preallocated to match. */
    rocksdb_options_set_write_buffer_size(options, SIZE_MAX / 4);
    rocksdb_options_set_max_total_wal_size(options, 1 * MIB);
    /* Once a write to its own log has failed, 7.8 asserts at the next. */
    rocksdb_options_set_info_log_level(options, INFO_LOG_NOTHING);
    rocksdb_options_set_keep_log_file_num(options, 2);
    rocksdb_options_set_stats_dump_period_sec(options, 0);
    /* A backlog is read in order, and the kernel's read-ahead overlaps that with the work. */
    rocksdb_options_set_advise_random_on_open(options, 0);
    /* Steady write-back: a large final sync would hold up the journal's syncs on the same disk. */
    rocksdb_options_set_bytes_per_sync(options, 1 * MIB);

    rocksdb_cache_t *cache = rocksdb_cache_create_lru(BLOCK_CACHE_SIZE);
    rocksdb_block_based_table_options_t *table = rocksdb_block_based_options_create();
    rocksdb_block_based_options_set_block_size(table, BLOCK_SIZE);
    rocksdb_block_based_options_set_block_cache(table, cache);
    /* Named, so that a newer RocksDB does not write files that a peer or a rolled-back release cannot read.
     */
    rocksdb_block_based_options_set_format_version(table, 5);
    rocksdb_options_set_block_based_table_factory(options, table);
    rocksdb_block_based_options_destroy(table);
    rocksdb_cache_destroy(cache);
    return options;
}

const char *kv_incoming_path(char out[DISK_PATH_MAX], const struct kv *kv, size_t index)
{
    return disk_path(out, kv->folder, "incoming-%zu", index + 1);
}

void kv_remove_incoming(const struct kv *kv)
{
    char path[DISK_PATH_MAX];
    for (size_t i = 0; i < KV_FILES_PER_WRITE; i++)
        disk_remove(kv_incoming_path(path, kv, i), ERROR_IGNORED);
}

/* Each opening makes a write-ahead log, which RocksDB would delete only after a write to it. */
static int remove_if_unused_log(void *kv, const char *name, struct error *err)
{
    char path[DISK_PATH_MAX];
    const char *ending = strrchr(name, '.');
    if (ending != NULL && strcmp(ending, ".log") == 0)
        disk_remove(disk_path(path, ((struct kv *)kv)->folder, "%s", name), err);
    return 0;
}

int kv_open_view(const struct kv *kv, bool is_direct, rocksdb_t **view, struct error *err)
{
    char *text = NULL;
    rocksdb_options_t *options = make_options(kv->step_bytes);
    rocksdb_options_set_use_direct_reads(options, is_direct);
    *view = rocksdb_open_for_read_only(options, kv->folder, 0, &text);
    rocksdb_options_destroy(options);
    return kv_take_error(text, "open", err);
}

bool kv_pin_files(struct kv *kv)
{
    char *text = NULL;
    if (kv->db == NULL)
        return false;
    rocksdb_disable_file_deletions(kv->db, &text); /* a store that is open only for reading refuses */
    bool is_pinned = text == NULL;
    rocksdb_free(text);
    return is_pinned;
}

void kv_unpin_files(struct kv *kv, bool is_pinned)
{
    char *text = NULL;
    if (is_pinned)
        rocksdb_enable_file_deletions(kv->db, 0, &text);
    rocksdb_free(text);
}

static int check_files(struct kv *kv, struct error *err)
{
    rocksdb_t *view;
    bool is_pinned = kv_pin_files(kv);
    int rc = kv_open_view(kv, false, &view, err);
    if (rc == 0)
        rocksdb_close(view);
    kv_unpin_files(kv, is_pinned);
    return rc;
}

/* Each try to open RocksDB leaves files behind, so none is made in vain. This sees a quota too. */
static int check_room(const struct kv *kv, struct error *err)
{
    char path[DISK_PATH_MAX];
    struct file *file = NULL;
    kv_remove_incoming(kv);
    int rc = file_open(&file, kv_incoming_path(path, kv, 0), FILE_WRITE, err);
    if (rc == 0)
        rc = file_resize(file, ROOM_TO_OPEN, err);
    file_close(file);
    kv_remove_incoming(kv);
    return rc;
}

static int open_for_writing(struct kv *kv, struct error *err)
{
    char *text = NULL;
    disk_list(kv->folder, remove_if_unused_log, kv, err);
    kv->db = rocksdb_open(kv->options, kv->folder, &text);
    kv->must_reopen = kv->db == NULL;
    kv->background_errors = 0;
    return kv_take_error(text, "open", err);
}

static struct kv *kv_new(const char *folder, uint64_t step_bytes)
{
    struct kv *kv = NEW(struct kv);
    TEXT_COPY(kv->folder, folder);
    kv->step_bytes = step_bytes;
    kv->options = make_options(step_bytes);
    /* A failed compaction then leaves RocksDB writable. Checksums are checked either way, and check_files
     * does the rest of what this turns off. */
    rocksdb_options_set_paranoid_checks(kv->options, 0);
    kv->read_options = rocksdb_readoptions_create();
    kv->must_reopen = true;
    pthread_mutex_init(&kv->users_lock, NULL);
    pthread_mutex_init(&kv->write_lock, NULL);
    pthread_cond_init(&kv->is_unused, NULL);
    return kv;
}

static int finish_open(struct kv **result, struct kv *kv, int rc)
{
    if (rc != 0) {
        kv_close(kv);
        return rc;
    }
    kv_observe(kv);
    *result = kv;
    return 0;
}

int kv_open(struct kv **result, const char *folder, bool create, uint64_t step_bytes, struct error *err)
{
    struct kv *kv = kv_new(folder, step_bytes);
    int rc = create ? disk_make_folder(folder, err) : check_files(kv, err);
    if (rc == 0)
        rc = check_room(kv, err);
    rocksdb_options_set_create_if_missing(kv->options, create);
    if (rc == 0)
        rc = open_for_writing(kv, err);
    rocksdb_options_set_create_if_missing(kv->options, 0);
    if (rc == ERR_NO_SPACE && !create)
        rc = kv_open_view(kv, false, &kv->db, err);
    return finish_open(result, kv, rc);
}

int kv_open_read_only(struct kv **result, const char *folder, struct error *err)
{
    struct kv *kv = kv_new(folder, KV_USUAL_STEP);
    return finish_open(result, kv, kv_open_view(kv, false, &kv->db, err));
}

void kv_close(struct kv *kv)
{
    if (kv == NULL)
        return;
    if (kv->db != NULL)
        rocksdb_close(kv->db);
    rocksdb_readoptions_destroy(kv->read_options);
    rocksdb_options_destroy(kv->options);
    pthread_cond_destroy(&kv->is_unused);
    pthread_mutex_destroy(&kv->write_lock);
    pthread_mutex_destroy(&kv->users_lock);
    free(kv);
}

int kv_enter(struct kv *kv, struct error *err)
{
    pthread_mutex_lock(&kv->users_lock);
    int rc = kv->db != NULL ? 0 : error_set(err, kv->lost_rc, "%s", kv->lost_err.text);
    kv->users += rc == 0;
    pthread_mutex_unlock(&kv->users_lock);
    return rc;
}

void kv_leave(struct kv *kv)
{
    pthread_mutex_lock(&kv->users_lock);
    if (--kv->users == 0)
        pthread_cond_signal(&kv->is_unused);
    pthread_mutex_unlock(&kv->users_lock);
}

/* An error in writing the manifest stops RocksDB, and then even an empty write fails. */
static bool is_stopped(struct kv *kv)
{
    char *text = NULL;
    rocksdb_writebatch_t *nothing = rocksdb_writebatch_create();
    rocksdb_writeoptions_t *options = rocksdb_writeoptions_create();
    rocksdb_writeoptions_disable_WAL(options, 1);
    rocksdb_writeoptions_set_no_slowdown(options, 1);
    rocksdb_write(kv->db, options, nothing, &text);
    rocksdb_writeoptions_destroy(options);
    rocksdb_writebatch_destroy(nothing);
    /* Many files in the first level hold up writes, but not ingestions. */
    bool has_failed = text != NULL && strstr(text, "Write stall") == NULL;
    rocksdb_free(text);
    return has_failed;
}

void kv_observe(struct kv *kv)
{
    uint64_t size = 0;
    uint64_t errors = kv->background_errors;
    if (kv->db == NULL)
        return;
    rocksdb_property_int(kv->db, "rocksdb.live-sst-files-size", &size);
    rocksdb_property_int(kv->db, "rocksdb.background-errors", &errors);
    kv->size = size;
    bool has_failed = errors > kv->background_errors;
    kv->failed_compactions += errors - kv->background_errors;
    kv->background_errors = errors;
    kv->must_reopen |= has_failed && is_stopped(kv);
}

/* After a failed sync the manifest may name the files of that ingestion, which RocksDB has removed. Setting
 * an option makes it write a new manifest from what it has in memory. */
int kv_repair_manifest(struct kv *kv, struct error *err)
{
    static const char *const names[] = {"disable_auto_compactions"};
    static const char *const values[] = {"true"};
    char *text = NULL;
    int rc = check_files(kv, err);
    if (rc == 0 || kv->db == NULL)
        return rc;
    rocksdb_set_options(kv->db, 1, names, values, &text);
    rc = kv_take_error(text, "mend", err);
    return rc == ERR_NO_SPACE ? rc : check_files(kv, err);
}

static int replace_db(struct kv *kv, struct error *err)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += USERS_PATIENCE_S;
    while (kv->users > 0)
        if (pthread_cond_timedwait(&kv->is_unused, &kv->users_lock, &deadline) != 0)
            return error_set(err, ERR_NO_SPACE,
                             "the checkpoint must be opened anew, and a backup or a snapshot still reads it");
    if (kv->db != NULL)
        rocksdb_close(kv->db);
    int rc = open_for_writing(kv, err);
    if (rc != 0)
        kv->lost_rc = kv_open_view(kv, false, &kv->db, &kv->lost_err);
    return rc;
}

int kv_make_writable(struct kv *kv, struct error *err)
{
    kv_observe(kv);
    if (!kv->must_reopen)
        return 0;
    int rc = check_room(kv, err);
    if (rc == 0)
        rc = kv_repair_manifest(kv, err);
    if (rc != 0)
        return rc;
    pthread_mutex_lock(&kv->users_lock);
    rc = replace_db(kv, err);
    pthread_mutex_unlock(&kv->users_lock);
    return rc;
}

uint64_t kv_size(struct kv *kv)
{
    return kv->size;
}

uint64_t kv_failed_compactions(struct kv *kv)
{
    return kv->failed_compactions;
}
