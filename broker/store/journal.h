/* The journal: batches on disk, in order, with one write in flight. Call it only from the loop's thread.
 * A write that finds the disk full is made again in a new segment, once there is room. Any other failure of a
 * write or sync ends the process, because the disk's contents are then unknown. */
#pragma once

#include "broker/store/batch.h"
#include "broker/store/epochs.h"
#include "common/loop.h"

struct journal;

struct journal_setup {
    struct loop *loop;
    struct worker *writer;
    struct worker *reader;
    struct task *changed; /* deferred whenever a write or a read has finished */
    const char *folder;
    uint64_t segment_size;
    const bool *is_held; /* optional, and read on the writer's thread: writes wait as if the disk were full */
};

/* Makes an empty journal whose first batch will have that position. Blocking; any thread. */
int journal_create(const char *folder, uint64_t first_position, uint64_t salt, struct error *err);

/* Reads and checks all that follows the checkpoint, and cuts a torn tail. `epochs` are those up to the
 * checkpoint. Blocking. ERR_DAMAGED: something that was synced is gone. */
int journal_open(struct journal **journal, const struct journal_setup *setup, uint64_t checkpoint,
                 const struct epochs *epochs, struct error *err);
/* Blocks until its jobs have finished. Close the readers first. Accepts NULL. */
void journal_close(struct journal *journal);

/* What journal_inspect tells, and whom. */
struct journal_inspection {
    /* Gets each batch that counts, in order, also those before the checkpoint. An error ends the inspection.
     */
    int (*visit)(void *arg, const struct batch *batch, struct error *err);
    void *arg;
    size_t segments;
    size_t segments_read;
    uint64_t last;
    uint64_t commit;
};

/* Checks what journal_open would, and the older segments too, but changes nothing. Blocking; needs no loop.
 */
int journal_inspect(const char *folder, uint64_t checkpoint, const struct epochs *epochs,
                    struct journal_inspection *inspection, struct error *err);

/* first <= any position still to be read; synced <= last. The commit point may be ahead of `synced` on a
 * slave. */
uint64_t journal_first(const struct journal *journal);
uint64_t journal_last(const struct journal *journal);
uint64_t journal_synced(const struct journal *journal);
uint64_t journal_commit(const struct journal *journal);
const struct epochs *journal_epochs(const struct journal *journal);

/* The caller bounds its appends by these. */
size_t journal_unsynced_bytes(const struct journal *journal);
size_t journal_uncommitted_bytes(const struct journal *journal);
/* All that was appended since the journal was opened. */
uint64_t journal_appended_bytes(const struct journal *journal);
/* The disk space that it has written through since it was opened. */
uint64_t journal_written_bytes(const struct journal *journal);
/* How long it has been unable to finish a write. */
uint64_t journal_stalled_ms(const struct journal *journal);
bool journal_wants_space(const struct journal *journal);

/* Takes its own reference to a checked batch. ERR_INVALID: its position or epoch does not come next. */
int journal_append(struct journal *journal, struct blob *batch, struct error *err);

/* Cuts all after `position`, which is not below the commit point. The cut is durable before any later append.
 */
void journal_truncate(struct journal *journal, uint64_t position);

/* Raises the commit point, at most to the last position. It reaches the disk with later writes. */
void journal_advance_commit(struct journal *journal, uint64_t position);

/* Recycles old segments, but none that holds a batch after `position` or one that a reader has yet to take,
 * and of the rest keeps the newest `retain_bytes`. */
void journal_trim(struct journal *journal, uint64_t position, uint64_t retain_bytes);

/* Gives up a file that waits for reuse, unless it is the last. */
void journal_drop_spare(struct journal *journal);
/* What that can free in all. */
uint64_t journal_droppable_bytes(const struct journal *journal);

/* A segment to read again, as far as its batches count and are synced. */
struct segment_check {
    uint64_t sequence;
    uint64_t last_position;
};

uint64_t journal_newest_segment(const struct journal *journal);
/* What checking all segments would read. */
uint64_t journal_disk_bytes(const struct journal *journal);
/* Fills it in for the first segment from its sequence on. False if there is none. */
bool journal_plan_check(const struct journal *journal, struct segment_check *check);
/* Blocking; any thread. It also fails if the segment is recycled meanwhile. */
int journal_check_segment(const struct journal *journal, const struct segment_check *check, uint64_t *bytes,
                          struct error *err);
/* After a failed check: writes no more to the segment, and has journal_trim retain neither it nor older ones.
 * False if it has been recycled or cut since the plan, so that the failure means nothing. */
bool journal_abandon_segment(struct journal *journal, const struct segment_check *check);

/* Call it a few times a second. An idle journal then writes an empty stripe, which records the commit point
 * and lets recovery tell damage in the last batches from a torn write. */
void journal_tick(struct journal *journal);

/* A write that is about to start lets the tasks that are deferred by now go first, but only once. */
void journal_start_write_last(struct journal *journal);

/* Reads batches in order: from memory while it keeps up, and otherwise from disk, off the loop. */
struct journal_reader;
struct journal_reader *journal_reader_open(struct journal *journal, uint64_t next_position);
/* Accepts NULL. */
void journal_reader_close(struct journal_reader *reader);
uint64_t journal_reader_position(const struct journal_reader *reader);

/* Gives a reference to the next batch if its position is at most `limit`, a limit that is never cut
 * afterwards. ERR_BUSY: there is none, or not yet; `changed` runs when a read has finished. */
int journal_reader_next(struct journal_reader *reader, uint64_t limit, struct blob **batch,
                        struct error *err);
