/* What a broker's data folder says of itself. */
#pragma once

#include "broker/store/address_book.h"
#include "common/folder.h"
#include "proto/data_format.h"

struct identity {
    uint64_t store_id;
    uint64_t history_id;       /* 0 until the broker founds or joins a group */
    char group[LABEL_MAX + 1]; /* set with the history id */
    uint64_t generation;       /* names the folder with the journal and the checkpoint; 0: none yet */
    enum data_format format;   /* no record or row in the folder is of a newer one */
    struct group_record record;
    struct address_book nameservers;
};

/* As folder_claim: ERR_NOT_FOUND, with the lock held, for a new folder. Blocking. */
int identity_open(struct identity *identity, const char *folder, struct file **lock, struct error *err);

/* Takes no lock and changes nothing. ERR_NOT_FOUND: the folder has none. Blocking. */
int identity_read(struct identity *identity, const char *folder, struct error *err);

/* Blocking, and durable on return. */
int identity_write(const struct identity *identity, const char *folder, struct error *err);
