/* Shared by the store's files. */
#pragma once

#include "broker/store/store.h"

#define GENERATION_PREFIX "data-"
#define CHECKPOINT_FOLDER "checkpoint"
#define JOURNAL_FOLDER "journal"

/* "folder/data-N", and below it `part` unless that is NULL. */
const char *generation_path(char out[DISK_PATH_MAX], const char *folder, uint64_t generation,
                            const char *part);
const char *store_path(char out[DISK_PATH_MAX], const struct store *store, uint64_t generation,
                       const char *part);

/* Makes a generation anew, as yet without a journal, and opens its empty checkpoint. */
int generation_begin(struct kv **kv, const char *folder, uint64_t generation, uint64_t step_bytes,
                     struct error *err);

/* Opens the file and closes it again: FILE_READ tells whether it is there, and FILE_WRITE makes it. */
int touch_file(const char *path, enum file_mode mode, struct error *err);

/* ERR_DAMAGED if a broker has marked the generation as damaged. */
int generation_check_mark(const char *folder, uint64_t generation, struct error *err);

/* Reads the store's own row. `epochs` may be NULL. */
int checkpoint_decode_state(struct bytes row, uint64_t *position, struct epochs *epochs, struct error *err);
/* The same from the kv. Without that row, it changes neither. */
int checkpoint_read_state(struct kv *kv, uint64_t *position, struct epochs *epochs, struct error *err);

#define SPACE_LACK_UNKNOWN UINT64_MAX

/* Both block. This makes or removes the ballast as needed. Returns the bytes that the disk lacks to have room
 * for `expected_bytes` beside that and the reserve. */
uint64_t space_check(const char *folder, uint64_t reserve, uint64_t expected_bytes);

/* For a writer that found the disk full. */
void space_drop_ballast(const char *folder);

void checkpoint_tick(struct store *store);

/* Compaction and the scrub take turns on one thread. Each `close` waits for that, and accepts a store for
 * which `open` was not called. */
void compaction_open(struct store *store);
void compaction_tick(struct store *store);
void compaction_note_write(struct store *store, const struct changeset *set);
void compaction_close(struct store *store);
/* For kv_open. Any thread. */
uint64_t compaction_step_bytes(const struct store *store);

void scrub_open(struct store *store);
void scrub_tick(struct store *store);
/* Something suggests damage: begins a pass, and a fast one. */
void scrub_hurry(struct store *store);
/* A sector that cannot be read is damage too. */
bool scrub_is_damage(int rc, const struct error *err);
/* For whoever has found damage in the checkpoint. */
void scrub_note_damage(struct store *store, const struct error *err);
void scrub_close(struct store *store);

/* Closes the open generation and durably puts a complete one in its place. Blocking.
 * After ERR_NO_SPACE the old one is open again. */
int store_switch_generation(struct store *store, uint64_t generation, struct error *err);

/* Wakes the owner and the backup. */
void store_announce_change(struct store *store);

void store_trim_journal(struct store *store);
uint64_t checkpoint_stalled_ms(const struct store *store);
