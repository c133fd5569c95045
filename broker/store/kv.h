/* The ordered key-value store that holds the checkpoint: RocksDB, or the simulator's stand-in.
 * Every call blocks and may come from any thread. ERR_DAMAGED reports corruption. */
#pragma once

#include "common/changeset.h"
#include "common/error.h"

/* For a store that is only filled or read. */
#define KV_USUAL_STEP (32 * MIB)

struct kv;
struct kv_scan;

/* from <= key < to */
struct key_range {
    struct key from;
    struct key to;
};

/* Starts the process's one thread for compactions, which inherits the caller's priority. Otherwise the first
 * kv_open does. The simulator lacks it. */
void kv_start_compactor(void);

/* Without `create`, a missing store is ERR_DAMAGED, and one on a full disk opens all the same.
 * A compaction rewrites about `step_bytes` before it gives back the space of what it has replaced. */
int kv_open(struct kv **kv, const char *folder, bool create, uint64_t step_bytes, struct error *err);
/* Changes nothing in the folder. The simulator lacks it. */
int kv_open_read_only(struct kv **kv, const char *folder, struct error *err);
/* Accepts NULL. */
void kv_close(struct kv *kv);

/* Applies a sorted set: all of it or none, and durably. One write at a time.
 * After ERR_NO_SPACE reads go on, and the same write may be tried again. That may have to wait for the end of
 * the open scans too. */
int kv_write(struct kv *kv, const struct changeset *set, struct error *err);

/* ERR_NOT_FOUND if the key is absent. */
int kv_get(struct kv *kv, const struct key *key, struct blob **value, struct error *err);

/* The rows with from <= key < to, as they are now, whatever is written later. No space comes back while a
 * scan is open. */
struct kv_scan *kv_scan_open(struct kv *kv, const struct key *from, const struct key *to);
/* The row is valid until the next call. ERR_NOT_FOUND after the last one. */
int kv_scan_next(struct kv_scan *scan, struct bytes *key, struct bytes *value, struct error *err);
/* The next row is the first from that key on, which lies beyond the last. It costs less than a kv_get. */
void kv_scan_skip_to(struct kv_scan *scan, const struct key *key);
/* Accepts NULL. */
void kv_scan_close(struct kv_scan *scan);

/* Gives back the space of the range's deleted and replaced rows. A failure loses nothing. */
int kv_compact(struct kv *kv, const struct key_range *range, struct error *err);
/* Cuts short the compaction that is running, before kv_close. */
void kv_stop_compacting(struct kv *kv);
/* How many compactions have failed since kv_open, with those that the store began by itself. */
uint64_t kv_failed_compactions(struct kv *kv);

/* Reads the range from the disk as a restart would, past every cache, and checks all checksums. */
int kv_verify(struct kv *kv, const struct key_range *range, struct error *err);

/* The bytes on disk after the last write or compaction. It does not block. */
uint64_t kv_size(struct kv *kv);
/* The bytes on disk of a range's rows, alive or not, to within a few blocks. */
uint64_t kv_range_size(struct kv *kv, const struct key_range *range);
/* The beginning of a range, up to the first end of a file after about that many bytes. Never empty. */
struct key_range kv_range_head(struct kv *kv, const struct key_range *range, uint64_t bytes);

/* The least key above one of at most KEY_SIZE_MAX - 1 bytes. A longer one is cut instead. */
static inline struct key key_after(struct bytes key)
{
    struct key after = {.size = (uint8_t)MINIMUM(key.size + 1, KEY_SIZE_MAX)};
    put_bytes(after.data, key.data, MINIMUM(key.size, KEY_SIZE_MAX));
    return after;
}

static inline bool key_is_below(const struct key *a, const struct key *b)
{
    return bytes_compare(key_bytes(a), key_bytes(b)) < 0;
}
