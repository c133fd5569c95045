/* A broker's data folder: its identity, its journal and its checkpoint, and the threads that work on them.
 * It knows nothing of what records or rows mean. Call it only from the loop's thread. */
#pragma once

#include "broker/store/identity.h"
#include "broker/store/journal.h"
#include "broker/store/kv.h"
#include "broker/store/lock_owner.h"
#include "broker/store/scrub.h"

/* The store's own row. It sorts before all others, which begin with a letter. */
#define STORE_STATE_KEY ((struct key){1, {'@'}})
#define STORE_END_KEY ((struct key){1, {0xff}})
#define STORE_ALL_KEYS ((struct key_range){{1, {'@'}}, {1, {0xff}}})

struct store_config {
    const char *folder;
    const char *group; /* NULL if there is no other copy of the data */
    uint64_t segment_size;
    uint64_t journal_retain;
    uint64_t disk_reserve;
    bool is_shared;
};

/* A running backup, which reads the checkpoint beside the engine and the replica. */
struct store_backup {
    uint64_t position;    /* it waits for a checkpoint that has come this far */
    struct task *changed; /* deferred when a checkpoint is written, or a snapshot's chunk is read */
    callback_fn *dismiss; /* it must close what it has open, and leave, before this returns */
    void *arg;
};

struct checkpoint_write {
    struct job job;
    struct changeset set;
    uint64_t position;
    bool waits_for_space;
    uint64_t full_since_ms;
    int rc;
    struct error err;
};

struct space_watch {
    struct job job;
    bool busy;
    bool is_starved;
    uint64_t expected_bytes;
    uint64_t free_bytes;
    uint64_t lacking_bytes;
};

/* Others read these fields; only the store changes them. */
struct store {
    struct loop *loop;
    struct store_config config;
    struct task *changed; /* deferred whenever something below has moved */
    struct identity identity;
    uint64_t saved_record_version; /* of the group record in the identity file on disk */
    struct lock_owner lock_owner;  /* of a shared folder */
    struct journal *journal;
    struct kv *kv;
    uint64_t checkpoint; /* the position that the kv stands for */
    bool is_writing_checkpoint;
    bool is_low_on_space;
    uint64_t free_bytes;
    uint64_t failed_compactions;
    struct scrub_report scrub_report;
    uint64_t failed_reads; /* that it has outlived */
    size_t open_snapshots;
    uint64_t unreadable_until_ms; /* a snapshot has met damage, and the next would too */
    const struct store_backup *backup;

    struct worker *writer; /* the journal and the identity, in order */
    struct worker *reader;
    struct worker *checkpointer;
    struct worker *compactor;
    struct file *lock;
    struct checkpoint_write checkpoint_write;
    struct compaction *compaction;
    struct scrub *scrub;
    struct space_watch space_watch;
    bool must_save_identity; /* again, as the disk was full */
    bool holds_journal;      /* until then; the writer's */
};

/* Locks the folder and recovers it. Blocking. In a group, damaged data is set aside under a new store id,
 * for the peer to refill; alone, it is an error. ERR_BUSY: another process has the folder. */
int store_open(struct store **store, struct loop *loop, const struct store_config *config,
               struct task *changed, struct error *err);
/* Blocks until all work has finished. Accepts NULL. */
void store_close(struct store *store);

/* Call it a few times a second. `unwritten_bytes` will go into coming checkpoints. */
void store_tick(struct store *store, uint64_t unwritten_bytes);

/* Each is durable before any batch that is appended afterwards. */
void store_join_history(struct store *store, uint64_t history_id);
void store_remember_record(struct store *store, const struct group_record *record);
void store_remember_nameserver(struct store *store, const struct address_book_entry *entry);
/* From then on, releases that do not know the format refuse the folder. It never falls. */
void store_raise_format(struct store *store, enum data_format format);

/* Writes the changes that bring the checkpoint to a position that is committed and synced. Takes over the
 * set's contents. One at a time; it waits for space if it must, and any other failure ends the process. */
void store_write_checkpoint(struct store *store, uint64_t position, struct changeset *set);

/* Blocks until a checkpoint in flight is written, or is given up for lack of space. */
void store_settle_checkpoint(struct store *store);

/* There is one backup at a time, which is borrowed. NULL: it leaves. */
void store_set_backup(struct store *store, const struct store_backup *backup);
/* For when what the backup waits for may never come. Closing or replacing the checkpoint does it too. */
void store_dismiss_backup(struct store *store);
bool store_backup_awaits_checkpoint(const struct store *store);

/* Sets a damaged copy aside and goes on empty under a new store id, for the peer to refill. Nobody may be
 * using the journal or the checkpoint. The files are kept if the disk has room for both copies. Blocking. */
void store_set_aside(struct store *store);
/* False while the disk is too full even for an empty store. */
bool store_can_set_aside(const struct store *store);

/* How long the disk has been failing to finish a write, weighed against what such a write may take. */
uint64_t store_stalled_ms(const struct store *store);

/* For a master's read of the checkpoint that failed. True if that is damage, which is then noted for a
 * repair, and the broker should go on without those rows. Otherwise call store_fail. */
bool store_outlives_failed_read(struct store *store, int rc, const struct error *err);

/* For a read that failed. If it found damage and the peer has a copy, the broker starts over, sets the data
 * aside and refills. It keeps its data if that copy is damaged too. Otherwise it stops. */
_Noreturn void store_fail(struct store *store, int rc, const struct error *err);
