#include "broker/store/store_internal.h"
#include "common/log.h"
#include "common/memory.h"

#include <inttypes.h>

#define DAMAGE_MARK "damaged"

enum {
    CHECKPOINT_PATIENCE = 6 /* a checkpoint may take this many times as long as a journal write */
};

struct identity_save {
    struct job job;
    struct store *store;
    struct identity identity;
    int rc;
    struct error err;
};

const char *generation_path(char out[DISK_PATH_MAX], const char *folder, uint64_t generation,
                            const char *part)
{
    return disk_path(out, folder, GENERATION_PREFIX "%" PRIu64 "%s%s", generation, part != NULL ? "/" : "",
                     part != NULL ? part : "");
}

const char *store_path(char out[DISK_PATH_MAX], const struct store *store, uint64_t generation,
                       const char *part)
{
    return generation_path(out, store->config.folder, generation, part);
}

int touch_file(const char *path, enum file_mode mode, struct error *err)
{
    struct file *file = NULL;
    int rc = file_open(&file, path, mode, err);
    file_close(file);
    return rc;
}

static bool identity_is_gone(const char *folder)
{
    char path[DISK_PATH_MAX];
    return touch_file(disk_path(path, folder, FOLDER_IDENTITY), FILE_READ, ERROR_IGNORED) == ERR_NOT_FOUND;
}

static int write_identity(const struct store *store, const struct identity *identity, struct error *err)
{
    int rc = identity_write(identity, store->config.folder, err);
    if (rc != ERR_NO_SPACE)
        return rc;
    space_drop_ballast(store->config.folder);
    return identity_write(identity, store->config.folder, err);
}

int generation_begin(struct kv **kv, const char *folder, uint64_t generation, uint64_t step_bytes,
                     struct error *err)
{
    char path[DISK_PATH_MAX];
    int rc = disk_remove(generation_path(path, folder, generation, NULL), err);
    generation_path(path, folder, generation, CHECKPOINT_FOLDER);
    return rc != 0 ? rc : kv_open(kv, path, true, step_bytes, err);
}

static int create_generation(struct store *store, uint64_t generation, struct error *err)
{
    char path[DISK_PATH_MAX];
    struct kv *kv = NULL;
    int rc = generation_begin(&kv, store->config.folder, generation, KV_USUAL_STEP, err);
    kv_close(kv);
    if (rc == 0)
        rc = journal_create(store_path(path, store, generation, JOURNAL_FOLDER), 1, loop_random(store->loop),
                            err);
    return rc;
}

static void close_generation(struct store *store)
{
    store_dismiss_backup(store);
    store_settle_checkpoint(store);
    compaction_close(store);
    scrub_close(store);
    journal_close(store->journal);
    worker_drain(store->reader);
    kv_close(store->kv);
    store->journal = NULL;
    store->kv = NULL;
}

int generation_check_mark(const char *folder, uint64_t generation, struct error *err)
{
    char path[DISK_PATH_MAX];
    if (touch_file(generation_path(path, folder, generation, DAMAGE_MARK), FILE_READ, err) != 0)
        return 0;
    return error_set(err, ERR_DAMAGED, "damage was found while the broker ran");
}

static int open_generation(struct store *store, struct error *err)
{
    char path[DISK_PATH_MAX];
    uint64_t generation = store->identity.generation;
    struct epochs epochs = {0};
    store->checkpoint = 0;
    int rc = generation_check_mark(store->config.folder, generation, err);
    if (rc == 0)
        rc = kv_open(&store->kv, store_path(path, store, generation, CHECKPOINT_FOLDER), false,
                     compaction_step_bytes(store), err);
    if (rc == 0)
        rc = checkpoint_read_state(store->kv, &store->checkpoint, &epochs, err);
    if (rc == 0) {
        store_path(path, store, generation, JOURNAL_FOLDER);
        struct journal_setup setup = {store->loop,          store->writer, store->reader,
                                      store->changed,       path,          store->config.segment_size,
                                      &store->holds_journal};
        rc = journal_open(&store->journal, &setup, store->checkpoint, &epochs, err);
    }
    epochs_release(&epochs);
    if (rc != 0) {
        close_generation(store);
        return rc;
    }
    compaction_open(store);
    scrub_open(store);
    return 0;
}

/* Removes what an interrupted snapshot left. Damaged data is kept for an operator, under a name that says so.
 */
static int tidy_entry(void *arg, const char *name, struct error *err)
{
    struct store *store = arg;
    char path[DISK_PATH_MAX];
    char other[DISK_PATH_MAX];
    if (!text_begins_with(name, GENERATION_PREFIX))
        return 0;
    char *end;
    uint64_t generation = strtoull(name + strlen(GENERATION_PREFIX), &end, 10);
    if (generation == store->identity.generation || *end != '\0')
        return 0;
    store_path(path, store, generation, NULL);
    if (touch_file(store_path(other, store, generation, DAMAGE_MARK), FILE_READ, err) != 0)
        return disk_remove(path, err);
    disk_path(other, store->config.folder, "damaged-%" PRIu64, generation);
    log_warning("the damaged files are kept in %s; remove them when they are of no more use", other);
    int rc = disk_rename(path, other, err);
    return rc == ERR_NO_SPACE ? 0 : rc; /* the next start tries again */
}

static int mark_damaged(const struct store *store, struct error *err)
{
    char path[DISK_PATH_MAX];
    if (identity_is_gone(store->config.folder))
        return 0;
    int rc = disk_make_folder(store_path(path, store, store->identity.generation, NULL), err);
    if (rc == 0)
        rc = touch_file(store_path(path, store, store->identity.generation, DAMAGE_MARK), FILE_WRITE, err);
    return rc != 0 ? rc : disk_sync_folder(store_path(path, store, store->identity.generation, NULL), err);
}

/* The group record may name our store id as holding all that was confirmed. An empty store must not answer to
 * it. */
static int start_afresh(struct store *store, bool keeps_files, struct error *err)
{
    log_error("%s; setting the data aside, to refill from the other broker", err->text);
    int rc = keeps_files ? mark_damaged(store, err) : 0;
    if (rc == 0)
        rc = create_generation(store, store->identity.generation + 1, err);
    store->identity.generation++;
    store->identity.store_id = loop_random(store->loop);
    if (rc == 0)
        rc = write_identity(store, &store->identity, err);
    return rc != 0 ? rc : open_generation(store, err);
}

static int check_membership(const struct store *store, struct error *err)
{
    const struct store_config *config = &store->config;
    const char *group = store->identity.group;
    if (store->identity.history_id == 0 || (config->group != NULL && strcmp(config->group, group) == 0))
        return 0;
    if (config->is_shared)
        return error_set(err, ERR_INVALID,
                         "data folder %s belongs to group %s, which has another copy, so it cannot be a "
                         "shared store: restore a backup into a new folder",
                         config->folder, group);
    if (config->group == NULL)
        return error_set(
            err, ERR_INVALID,
            "data folder %s belongs to group %s, so it needs --nameservers or --database: running it alone "
            "would fork the group's history",
            config->folder, group);
    return error_set(err, ERR_INVALID, "data folder %s belongs to group %s, not %s", config->folder, group,
                     config->group);
}

/* An identity is written before the first generation, which keeps the folder recognisable, and again after
 * it. */
static int initialise_folder(struct store *store, struct error *err)
{
    store->identity.store_id = loop_random(store->loop);
    int rc = write_identity(store, &store->identity, err);
    if (rc == 0)
        rc = create_generation(store, 1, err);
    store->identity.generation = 1;
    return rc != 0 ? rc : write_identity(store, &store->identity, err);
}

static int recover(struct store *store, struct error *err)
{
    const char *folder = store->config.folder;
    int rc = identity_open(&store->identity, folder, &store->lock, err);
    if (rc == ERR_NOT_FOUND || (rc == 0 && store->identity.generation == 0))
        rc = initialise_folder(store, err);
    if (rc == 0)
        rc = check_membership(store, err);
    if (rc == 0 && store->config.is_shared) {
        store->lock_owner = (struct lock_owner){loop_random(store->loop), loop_wall_ms(store->loop)};
        rc = lock_owner_write(&store->lock_owner, folder, err);
    }
    if (rc != 0)
        return rc;
    store->is_low_on_space = space_check(folder, store->config.disk_reserve, 0) != 0;
    disk_free_bytes(folder, &store->free_bytes, err);
    rc = open_generation(store, err);
    if (rc == ERR_DAMAGED && store->identity.history_id != 0)
        rc = start_afresh(store, true, err);
    if (rc == ERR_DAMAGED)
        return error_wrap(err, rc, "data folder %s is damaged, and no other broker has a copy", folder);
    return rc != 0 ? rc : disk_list(folder, tidy_entry, store, err);
}

static void run_space_watch(void *arg)
{
    struct store *store = arg;
    struct space_watch *watch = &store->space_watch;
    struct error err;
    /* Open files would go on taking writes that no restart could find. Starting over, it refills from the
     * other, or waits for its shared store. */
    if (identity_is_gone(store->config.folder)) {
        error_format(&err, "data folder %s has been removed", store->config.folder);
        loop_abort(store->loop, &err, store->config.group != NULL || store->config.is_shared);
    }
    /* A writer may find no room although the disk has some, under a quota. */
    if (watch->is_starved)
        space_drop_ballast(store->config.folder);
    watch->lacking_bytes = watch->is_starved ? SPACE_LACK_UNKNOWN
                                             : space_check(store->config.folder, store->config.disk_reserve,
                                                           watch->expected_bytes);
    disk_free_bytes(store->config.folder, &watch->free_bytes, &err);
}

static void log_low_space(const struct store *store)
{
    log_warning("the disk that holds %s is nearly full: sends are refused until there is room",
                store->config.folder);
}

static void finish_space_watch(void *arg)
{
    struct store *store = arg;
    store->space_watch.busy = false;
    store->free_bytes = store->space_watch.free_bytes;
    if (store->is_low_on_space == (store->space_watch.lacking_bytes != 0))
        return;
    store->is_low_on_space = store->space_watch.lacking_bytes != 0;
    if (store->is_low_on_space)
        log_low_space(store);
    else
        log_info("the disk that holds %s has room again", store->config.folder);
    loop_defer(store->loop, store->changed);
}

int store_open(struct store **result, struct loop *loop, const struct store_config *config,
               struct task *changed, struct error *err)
{
    struct store *store = NEW(struct store);
    *store = (struct store){
        .loop = loop,
        .config = *config,
        .changed = changed,
        .writer = worker_new(loop, "journal"),
        .reader = worker_new(loop, "reader"),
        .checkpointer = worker_new(loop, "checkpoint"),
        .compactor = worker_new_background(loop, "compactor"),
        .space_watch.job = {.run = run_space_watch, .done = finish_space_watch, .arg = store},
    };
    int rc = recover(store, err);
    if (rc != 0) {
        store_close(store);
        return rc;
    }
    store->saved_record_version = store->identity.record.version;
    if (store->is_low_on_space)
        log_low_space(store);
    *result = store;
    return 0;
}

void store_close(struct store *store)
{
    if (store == NULL)
        return;
    close_generation(store);
    worker_free(store->compactor);
    worker_free(store->checkpointer);
    worker_free(store->reader);
    worker_free(store->writer);
    file_close(store->lock);
    free(store);
}

/* A write that failed only in its last sync has replaced the file. */
static bool identity_names_generation(const struct store *store, uint64_t generation)
{
    struct identity identity;
    return identity_read(&identity, store->config.folder, ERROR_IGNORED) == 0 &&
           identity.generation == generation;
}

int store_switch_generation(struct store *store, uint64_t generation, struct error *err)
{
    uint64_t old_generation = store->identity.generation;
    struct error fatal;
    close_generation(store);
    store->identity.generation = generation;
    int rc = write_identity(store, &store->identity, err);
    if (rc == ERR_NO_SPACE && identity_names_generation(store, old_generation))
        store->identity.generation = old_generation;
    else if (rc != 0)
        loop_abort(store->loop, err, false);
    if (open_generation(store, &fatal) != 0 ||
        disk_list(store->config.folder, tidy_entry, store, &fatal) != 0)
        loop_abort(store->loop, &fatal, false);
    return rc;
}

bool store_can_set_aside(const struct store *store)
{
    return store->free_bytes >= store->config.disk_reserve / 2 && !store->space_watch.is_starved;
}

void store_set_aside(struct store *store)
{
    struct error err = store->scrub_report.finding;
    uint64_t needed =
        kv_size(store->kv) + journal_disk_bytes(store->journal) + 2 * store->config.disk_reserve;
    close_generation(store);
    if (start_afresh(store, store->free_bytes >= needed, &err) != 0 ||
        disk_list(store->config.folder, tidy_entry, store, &err) != 0)
        loop_abort(store->loop, &err, false);
}

void store_set_backup(struct store *store, const struct store_backup *backup)
{
    ASSERT(store->backup == NULL || backup == NULL);
    store->backup = backup;
    if (backup != NULL)
        loop_defer(store->loop, store->changed);
}

void store_dismiss_backup(struct store *store)
{
    if (store->backup != NULL)
        store->backup->dismiss(store->backup->arg);
    ASSERT(store->backup == NULL);
}

bool store_backup_awaits_checkpoint(const struct store *store)
{
    return store->backup != NULL && store->backup->position > store->checkpoint;
}

void store_announce_change(struct store *store)
{
    loop_defer(store->loop, store->changed);
    if (store->backup != NULL)
        loop_defer(store->loop, store->backup->changed);
}

void store_trim_journal(struct store *store)
{
    bool keep_tail = store->config.group != NULL && !store->is_low_on_space;
    journal_trim(store->journal, store->checkpoint, keep_tail ? store->config.journal_retain : 0);
}

static void run_identity_save(void *arg)
{
    struct identity_save *save = arg;
    save->rc = write_identity(save->store, &save->identity, &save->err);
    /* The next job on this thread may be a batch that must not reach the disk without it. */
    save->store->holds_journal = save->rc != 0;
    if (save->rc != 0 && save->rc != ERR_NO_SPACE)
        loop_abort(save->store->loop, &save->err, false);
}

static void finish_identity_save(void *arg)
{
    struct identity_save *save = arg;
    struct store *store = save->store;
    store->must_save_identity = save->rc != 0;
    if (save->rc == 0 && store->saved_record_version != save->identity.record.version) {
        store->saved_record_version = save->identity.record.version;
        loop_defer(store->loop, store->changed);
    }
    free(save);
}

static void save_identity(struct store *store)
{
    struct identity_save *save = NEW(struct identity_save);
    save->job = (struct job){.run = run_identity_save, .done = finish_identity_save, .arg = save};
    save->store = store;
    save->identity = store->identity;
    store->must_save_identity = false;
    worker_submit(store->writer, &save->job);
}

void store_tick(struct store *store, uint64_t unwritten_bytes)
{
    struct space_watch *watch = &store->space_watch;
    store_trim_journal(store);
    journal_tick(store->journal);
    checkpoint_tick(store);
    compaction_tick(store);
    scrub_tick(store);
    if (store->must_save_identity)
        save_identity(store);
    bool checkpoint_wants_space = store->checkpoint_write.full_since_ms != 0;
    if (checkpoint_wants_space)
        journal_drop_spare(store->journal);
    if (watch->busy)
        return;
    /* Spares are room that no other program can take, so they go only if that lets sends resume. */
    if (watch->lacking_bytes != 0 && watch->lacking_bytes <= journal_droppable_bytes(store->journal))
        journal_drop_spare(store->journal);
    watch->busy = true;
    watch->is_starved = journal_wants_space(store->journal) || checkpoint_wants_space;
    watch->expected_bytes = unwritten_bytes;
    worker_submit(store->reader, &watch->job);
}

void store_join_history(struct store *store, uint64_t history_id)
{
    if (store->identity.history_id == history_id)
        return;
    ASSERT(store->identity.history_id == 0);
    store->identity.history_id = history_id;
    TEXT_COPY(store->identity.group, store->config.group);
    save_identity(store);
}

void store_remember_record(struct store *store, const struct group_record *record)
{
    if (record->version == store->identity.record.version)
        return;
    store->identity.record = *record;
    save_identity(store);
}

void store_remember_nameserver(struct store *store, const struct address_book_entry *entry)
{
    if (address_book_note(&store->identity.nameservers, entry, &store->identity.record))
        save_identity(store);
}

void store_raise_format(struct store *store, enum data_format format)
{
    ASSERT(format <= DATA_FORMAT_NEWEST);
    if (format <= store->identity.format)
        return;
    log_info("the data format rises to %d; releases that do not know it can no longer use this data",
             (int)format);
    store->identity.format = format;
    save_identity(store);
}

uint64_t store_stalled_ms(const struct store *store)
{
    uint64_t journal_ms = journal_stalled_ms(store->journal);
    uint64_t checkpoint_ms = checkpoint_stalled_ms(store) / CHECKPOINT_PATIENCE;
    return MAXIMUM(journal_ms, checkpoint_ms);
}

bool store_outlives_failed_read(struct store *store, int rc, const struct error *err)
{
    /* A group without a record has its other copy in a database, and refills from that by starting over. */
    bool is_kept = store->identity.history_id != 0 && store->identity.record.version == 0;
    if (!scrub_is_damage(rc, err) || is_kept)
        return false;
    store->failed_reads++;
    scrub_note_damage(store, err);
    return true;
}

void store_fail(struct store *store, int rc, const struct error *err)
{
    const struct identity *identity = &store->identity;
    bool only_copy = identity->history_id == 0 || (identity->record.master.store_id == identity->store_id &&
                                                   identity->record.slave.store_id == 0);
    if (rc != ERR_DAMAGED || only_copy)
        loop_abort(store->loop, err, false);
    /* Each copy may have what the other lacks, so the other takes over and both stay. */
    if (scrub_peer_copy(store) == COPY_DAMAGED) {
        scrub_note_damage(store, err);
        loop_abort(store->loop, err, true);
    }
    space_drop_ballast(store->config.folder);
    loop_abort(store->loop, err, mark_damaged(store, ERROR_IGNORED) == 0);
}
