#include "broker/store/offline.h"

#include "broker/store/store_internal.h"

int offline_open(struct offline_store *store, const char *folder, struct error *err)
{
    char path[DISK_PATH_MAX];
    *store = (struct offline_store){.folder = folder};
    /* A copy of a folder may have come without its lock file. */
    int rc = folder_lock(folder, FILE_READ, &store->lock, err);
    if (rc == 0 || rc == ERR_NOT_FOUND)
        rc = identity_read(&store->identity, folder, err);
    if (rc == ERR_NOT_FOUND)
        return error_set(err, rc, "it has no identity file, so it is not a broker's data folder");
    if (rc == 0 && store->identity.generation == 0)
        return error_set(err, ERR_NOT_FOUND, "its broker stopped before it had stored anything");
    if (rc == 0)
        rc = generation_check_mark(folder, store->identity.generation, err);
    if (rc == 0)
        rc = kv_open_read_only(
            &store->kv, generation_path(path, folder, store->identity.generation, CHECKPOINT_FOLDER), err);
    return rc != 0 ? rc : checkpoint_read_state(store->kv, &store->checkpoint, &store->epochs, err);
}

void offline_close(struct offline_store *store)
{
    kv_close(store->kv);
    epochs_release(&store->epochs);
    file_close(store->lock);
}

int offline_inspect_journal(const struct offline_store *store, struct journal_inspection *inspection,
                            struct error *err)
{
    char path[DISK_PATH_MAX];
    generation_path(path, store->folder, store->identity.generation, JOURNAL_FOLDER);
    return journal_inspect(path, store->checkpoint, &store->epochs, inspection, err);
}
