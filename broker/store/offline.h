/* Reading a data folder that no broker has open, without changing it. Blocking; it needs no loop. */
#pragma once

#include "broker/store/store.h"

struct offline_store {
    const char *folder;
    struct file *lock;
    struct identity identity;
    struct kv *kv;
    uint64_t checkpoint;
    struct epochs epochs; /* up to the checkpoint */
};

/* Keeps brokers out until it is closed, which it must be whatever this returns. ERR_BUSY: it is in use. */
int offline_open(struct offline_store *store, const char *folder, struct error *err);
void offline_close(struct offline_store *store);

int offline_inspect_journal(const struct offline_store *store, struct journal_inspection *inspection,
                            struct error *err);
