/* One file of the journal. Blocking.
 *
 * Block 0 is the header. Each later write is a *stripe*: it starts on a fresh block, holds any number of
 * batches, and is synced before the next one begins. So a stripe behind a bad one proves damage, while a bad
 * last stripe may be a torn write. Each use of a file has its own random salt, so that what an earlier use
 * left there is never taken for a stripe. */
#pragma once

#include "broker/store/batch.h"
#include "common/disk.h"

#define SEGMENT_SUFFIX ".segment"
#define SPARE_SUFFIX ".spare"

struct segment {
    uint64_t sequence; /* names the file */
    uint64_t salt;
    uint64_t first_position; /* from here on it overrides every earlier segment, which is how a tail is cut */
    uint64_t size;
};

struct stripe {
    uint64_t first_position;
    uint64_t commit; /* the writer knew this position to be committed */
    size_t count;
    struct blob **batches;
};

const char *segment_path(char out[DISK_PATH_MAX], const char *folder, uint64_t sequence, const char *suffix);

/* Makes the segment durably out of the spare file with that sequence, which need not exist, and opens it.
 * After ERR_NO_SPACE the segment may be there or not, and is made again under the same sequence. */
int segment_create(const char *folder, const struct segment *segment, uint64_t spare, struct file **file,
                   struct error *err);

/* How much of a segment a stripe takes, given the size of its batches. */
size_t stripe_size(size_t batch_bytes);

/* Writes it and `blank` bytes of zeros behind it, in whole blocks, and syncs. `scratch` is
 * STRIPE_SCRATCH_SIZE bytes, aligned to a block. */
#define STRIPE_SCRATCH_SIZE (4 * MIB)
int stripe_write(struct file *file, const struct segment *segment, uint64_t offset,
                 const struct stripe *stripe, size_t blank, uint8_t *scratch, struct error *err);

struct segment_scan {
    struct segment segment;
    struct file *file;
    uint64_t offset;   /* of the next stripe */
    uint64_t position; /* that the next stripe must begin with */
    uint64_t commit;   /* the highest seen */
    uint8_t *window;
    uint64_t window_offset;
    size_t window_size;
    size_t window_capacity;
};

/* Reads the header, and stands before the first stripe. Close the scan whatever this returns. */
int segment_scan_open(struct segment_scan *scan, const char *folder, uint64_t sequence, struct error *err);
void segment_scan_close(struct segment_scan *scan);

/* Gives the next stripe's checked batches, end to end, valid until the next call.
 * ERR_NOT_FOUND: no whole stripe is there. */
int segment_scan_next(struct segment_scan *scan, struct bytes *batches, struct error *err);

/* After ERR_NOT_FOUND: ERR_DAMAGED if a later stripe was begun, and 0 if this is simply the end. */
int segment_scan_check_end(struct segment_scan *scan, struct error *err);

/* Takes the first batch off what segment_scan_next gave, and returns its bytes. */
struct bytes stripe_take_batch(struct bytes *batches, struct batch *batch);
