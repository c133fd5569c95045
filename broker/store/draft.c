#include "broker/store/draft.h"

#include "broker/store/store_internal.h"
#include "common/memory.h"

#include <sodium.h>

#define DRAFT_MARK "a-restore-is-unfinished" /* a broker's refusal names the first file that it finds */
#define WRITE_BYTES (16 * MIB)

enum {
    FIRST_GENERATION = 1
};

struct draft {
    const char *folder;
    struct file *lock;
    struct kv *kv;
    struct changeset rows;
    bool is_begun;
};

static bool has_file(const char *folder, const char *name)
{
    char path[DISK_PATH_MAX];
    return touch_file(disk_path(path, folder, "%s", name), FILE_READ, ERROR_IGNORED) == 0;
}

static int refuse_foreign_file(void *arg, const char *name, struct error *err)
{
    const struct draft *draft = arg;
    bool is_harmless = strcmp(name, FOLDER_LOCK) == 0 || strcmp(name, "lost+found") == 0;
    bool is_of_a_draft = strcmp(name, DRAFT_MARK) == 0 || strcmp(name, GENERATION_PREFIX "1") == 0 ||
                         strcmp(name, FOLDER_IDENTITY ".new") == 0;
    if (is_harmless || (is_of_a_draft && has_file(draft->folder, DRAFT_MARK)))
        return 0;
    return error_set(err, ERR_INVALID, "it is not empty: it holds '%s'; give an empty or new folder", name);
}

static int lock_folder(struct draft *draft, struct error *err)
{
    int rc = disk_make_folder(draft->folder, err);
    /* A lock file is made only in a folder that is ours to fill. */
    if (rc == 0 && !has_file(draft->folder, FOLDER_LOCK))
        rc = disk_list(draft->folder, refuse_foreign_file, draft, err);
    if (rc == 0)
        rc = folder_lock(draft->folder, FILE_WRITE, &draft->lock, err);
    return rc != 0 ? rc : disk_list(draft->folder, refuse_foreign_file, draft, err);
}

static int begin(struct draft *draft, struct error *err)
{
    char path[DISK_PATH_MAX];
    int rc = touch_file(disk_path(path, draft->folder, DRAFT_MARK), FILE_WRITE, err);
    draft->is_begun = rc == 0;
    if (rc == 0)
        rc = disk_sync_folder(draft->folder, err);
    return rc != 0 ? rc : generation_begin(&draft->kv, draft->folder, FIRST_GENERATION, KV_USUAL_STEP, err);
}

int draft_open(struct draft **result, const char *folder, struct error *err)
{
    struct draft *draft = NEW(struct draft);
    draft->folder = folder;
    int rc = lock_folder(draft, err);
    if (rc == 0)
        rc = begin(draft, err);
    if (rc != 0) {
        draft_close(draft);
        return error_wrap(err, rc, "data folder %s", folder);
    }
    *result = draft;
    return 0;
}

static int write_rows(struct draft *draft, struct error *err)
{
    int rc = kv_write(draft->kv, &draft->rows, err);
    changeset_release(&draft->rows);
    return rc;
}

int draft_add(struct draft *draft, const struct key *key, struct bytes value, struct error *err)
{
    changeset_add(&draft->rows, *key, blob_copy(value));
    return draft->rows.bytes >= WRITE_BYTES ? write_rows(draft, err) : 0;
}

static uint64_t random_id(void)
{
    uint64_t id = 0;
    while (id == 0)
        randombytes_buf(&id, sizeof id);
    return id;
}

int draft_finish(struct draft *draft, uint64_t position, enum data_format format, struct error *err)
{
    char path[DISK_PATH_MAX];
    struct identity identity = {.store_id = random_id(), .generation = FIRST_GENERATION, .format = format};
    int rc = write_rows(draft, err);
    kv_close(draft->kv);
    draft->kv = NULL;
    generation_path(path, draft->folder, FIRST_GENERATION, JOURNAL_FOLDER);
    if (rc == 0)
        rc = journal_create(path, position + 1, random_id(), err);
    if (rc == 0)
        rc = identity_write(&identity, draft->folder, err);
    if (rc == 0)
        rc = disk_remove(disk_path(path, draft->folder, DRAFT_MARK), err);
    draft->is_begun = rc != 0;
    return rc;
}

void draft_close(struct draft *draft)
{
    char path[DISK_PATH_MAX];
    if (draft == NULL)
        return;
    kv_close(draft->kv);
    if (draft->is_begun && disk_remove(disk_path(path, draft->folder, FOLDER_IDENTITY), ERROR_IGNORED) == 0)
        disk_remove(generation_path(path, draft->folder, FIRST_GENERATION, NULL), ERROR_IGNORED);
    changeset_release(&draft->rows);
    file_close(draft->lock);
    free(draft);
}
