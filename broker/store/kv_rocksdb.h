/* Shared by the files that implement kv.h on RocksDB. */
#pragma once

#include "broker/store/kv.h"
#include "common/disk.h"

#include <pthread.h>
#include <rocksdb/c.h>
#include <stdatomic.h>

enum {
    KV_FILES_PER_WRITE = 32,
};

struct kv {
    char folder[DISK_PATH_MAX];
    uint64_t step_bytes;
    rocksdb_options_t *options;
    rocksdb_readoptions_t *read_options;
    atomic_uint_least64_t size;
    atomic_uint_least64_t failed_compactions;

    /* `db` is replaced only with both locks held, and while it has no users. */
    pthread_mutex_t users_lock;
    pthread_cond_t is_unused;
    size_t users;
    rocksdb_t *db; /* NULL if it could not be opened anew, for the reason below */
    int lost_rc;
    struct error lost_err;

    pthread_mutex_t write_lock; /* for the `incoming` files, and the rest */
    bool must_reopen;
    uint64_t background_errors; /* of this `db`, as last seen */
};

/* The C API reports errors only as text. Frees it. */
int kv_take_error(char *text, const char *action, struct error *err);

/* Keeps `db` open until kv_leave, which any thread may call. After an error there is nothing to leave. */
int kv_enter(struct kv *kv, struct error *err);
void kv_leave(struct kv *kv);

/* A second, read-only view of what the disk holds. It checks that every file is there and has its size. */
int kv_open_view(const struct kv *kv, bool is_direct, rocksdb_t **view, struct error *err);

/* Keeps RocksDB from removing the files of a view. The second takes what the first returned. */
bool kv_pin_files(struct kv *kv);
void kv_unpin_files(struct kv *kv, bool is_pinned);

/* These need `write_lock`. */

/* Takes note of the size and of failed compactions. */
void kv_observe(struct kv *kv);
/* Makes sure that what is on the disk can be opened, after RocksDB has stopped. */
int kv_repair_manifest(struct kv *kv, struct error *err);
/* Opens RocksDB anew if an error has stopped it. ERR_NO_SPACE: that has to wait. */
int kv_make_writable(struct kv *kv, struct error *err);
/* Where a file is written before it is ingested. */
const char *kv_incoming_path(char out[DISK_PATH_MAX], const struct kv *kv, size_t index);
void kv_remove_incoming(const struct kv *kv);
