#include "broker/store/segment.h"

#include "common/crc.h"
#include "common/memory.h"
#include "common/spool.h"

#include <inttypes.h>

/* header: magic | format u32 | sequence u64 | salt u64 | first position u64 | file size u64 | CRC32C u32
 * stripe: salt u64 | first position u64 | commit u64 | size of the batches u32 | CRC32C u32 | batches
 * A stripe's CRC covers its own fields and each batch's header, whose CRC covers the batch. */
enum {
    SEGMENT_FORMAT = 1,
    SEGMENT_FIELDS_SIZE = 8 + 4 + 4 * 8,
    STRIPE_FIELDS_SIZE = 3 * 8 + 4,
    STRIPE_HEADER_SIZE = STRIPE_FIELDS_SIZE + 4,
};
#define READ_AHEAD (1 * MIB)

static const char segment_magic[8] = "TQJOURNL";

const char *segment_path(char out[DISK_PATH_MAX], const char *folder, uint64_t sequence, const char *suffix)
{
    return disk_path(out, folder, "%012" PRIu64 "%s", sequence, suffix);
}

static int write_header(struct file *file, const struct segment *segment, struct error *err)
{
    _Alignas(DISK_BLOCK_SIZE) uint8_t block[DISK_BLOCK_SIZE] = {0};
    uint8_t *out = put_u32(put_bytes(block, segment_magic, sizeof segment_magic), SEGMENT_FORMAT);
    out = put_u64(put_u64(out, segment->sequence), segment->salt);
    out = put_u64(put_u64(out, segment->first_position), segment->size);
    put_u32(out, crc_update(0, block, SEGMENT_FIELDS_SIZE));
    int rc = file_resize(file, segment->size, err);
    if (rc == 0)
        rc = file_write(file, 0, block, sizeof block, err);
    if (rc == 0)
        rc = file_sync(file, err);
    return rc;
}

int segment_create(const char *folder, const struct segment *segment, uint64_t spare, struct file **file,
                   struct error *err)
{
    char spare_path[DISK_PATH_MAX];
    char path[DISK_PATH_MAX];
    *file = NULL;
    /* The header is durable before the file has a segment's name, so a bad header is always damage. */
    int rc = file_open(file, segment_path(spare_path, folder, spare, SPARE_SUFFIX), FILE_DIRECT, err);
    if (rc == 0)
        rc = write_header(*file, segment, err);
    file_close(*file);
    *file = NULL;
    if (rc == 0)
        rc = disk_rename(spare_path, segment_path(path, folder, segment->sequence, SEGMENT_SUFFIX), err);
    if (rc == 0)
        rc = disk_sync_folder(folder, err);
    return rc != 0 ? rc : file_open(file, path, FILE_DIRECT, err);
}

size_t stripe_size(size_t batch_bytes)
{
    return disk_whole_blocks(STRIPE_HEADER_SIZE + batch_bytes);
}

static void put_stripe_header(uint8_t *header, const struct segment *segment, const struct stripe *stripe)
{
    size_t size = 0;
    for (size_t i = 0; i < stripe->count; i++)
        size += stripe->batches[i]->size;
    uint8_t *out = put_u64(put_u64(put_u64(header, segment->salt), stripe->first_position), stripe->commit);
    out = put_u32(out, (uint32_t)size);
    uint32_t crc = crc_update(0, header, STRIPE_FIELDS_SIZE);
    for (size_t i = 0; i < stripe->count; i++)
        crc = crc_update(crc, stripe->batches[i]->data, BATCH_HEADER_SIZE);
    put_u32(out, crc);
}

static int write_last(struct file *file, uint64_t offset, uint8_t *data, size_t used, size_t blank,
                      struct error *err)
{
    size_t size = disk_whole_blocks(used) + blank;
    memset(data + used, 0, size - used);
    int rc = file_write(file, offset, data, size, err);
    return rc != 0 ? rc : file_sync(file, err);
}

int stripe_write(struct file *file, const struct segment *segment, uint64_t offset,
                 const struct stripe *stripe, size_t blank, uint8_t *scratch, struct error *err)
{
    _Static_assert((int)STRIPE_HEADER_SIZE == (int)SPOOL_HEADROOM, "a spooled batch needs no copy");
    uint8_t *in_place = stripe->count == 1 && blank == 0 ? blob_first_block(stripe->batches[0]) : NULL;
    if (in_place != NULL) {
        put_stripe_header(in_place, segment, stripe);
        return write_last(file, offset, in_place, STRIPE_HEADER_SIZE + stripe->batches[0]->size, 0, err);
    }
    put_stripe_header(scratch, segment, stripe);
    size_t used = STRIPE_HEADER_SIZE;
    for (size_t i = 0; i < stripe->count; i++) {
        const struct blob *batch = stripe->batches[i];
        for (size_t done = 0; done < batch->size;) {
            if (used == STRIPE_SCRATCH_SIZE) {
                int rc = file_write(file, offset, scratch, used, err);
                if (rc != 0)
                    return rc;
                offset += used;
                used = 0;
            }
            size_t part = MINIMUM(batch->size - done, STRIPE_SCRATCH_SIZE - used);
            memcpy(scratch + used, batch->data + done, part);
            used += part;
            done += part;
        }
    }
    ASSERT(disk_whole_blocks(used) + blank <= STRIPE_SCRATCH_SIZE);
    return write_last(file, offset, scratch, used, blank, err);
}

/* `offset` and `size` are whole blocks inside the segment. */
static int fetch(struct segment_scan *scan, uint64_t offset, size_t size, struct cursor *cursor,
                 struct error *err)
{
    if (offset < scan->window_offset || offset + size > scan->window_offset + scan->window_size) {
        size_t wanted = MINIMUM(MAXIMUM(size, READ_AHEAD), scan->segment.size - offset);
        if (wanted > scan->window_capacity) {
            free(scan->window);
            scan->window = memory_aligned(DISK_BLOCK_SIZE, wanted);
            scan->window_capacity = wanted;
        }
        scan->window_size = 0;
        int rc = file_read(scan->file, offset, scan->window, wanted, err);
        if (rc != 0)
            return rc;
        scan->window_offset = offset;
        scan->window_size = wanted;
    }
    *cursor = cursor_over(scan->window + (offset - scan->window_offset), size);
    return 0;
}

static int read_header(struct segment_scan *scan, uint64_t sequence, const char *path, struct error *err)
{
    struct segment *segment = &scan->segment;
    struct cursor cursor;
    uint64_t size = 0;
    segment->size = DISK_BLOCK_SIZE;
    int rc = file_size(scan->file, &size, err);
    if (rc == 0)
        rc = fetch(scan, 0, DISK_BLOCK_SIZE, &cursor, err);
    if (rc != 0)
        return rc;
    uint32_t crc = crc_update(0, cursor.data, SEGMENT_FIELDS_SIZE);
    bool has_magic = memcmp(cursor.data, segment_magic, sizeof segment_magic) == 0;
    cursor_take(&cursor, sizeof segment_magic);
    uint32_t format = cursor_u32(&cursor);
    segment->sequence = cursor_u64(&cursor);
    segment->salt = cursor_u64(&cursor);
    segment->first_position = cursor_u64(&cursor);
    segment->size = cursor_u64(&cursor);
    if (!has_magic || cursor_u32(&cursor) != crc || segment->sequence != sequence ||
        segment->first_position == 0 || segment->size % DISK_BLOCK_SIZE != 0)
        return error_set(err, ERR_DAMAGED, "%s has a damaged header", path);
    if (format > SEGMENT_FORMAT)
        return error_set(err, ERR_INVALID, "%s has format %u; run a newer release", path, format);
    if (size < segment->size)
        return error_set(err, ERR_DAMAGED, "%s is shorter than it should be", path);
    return 0;
}

int segment_scan_open(struct segment_scan *scan, const char *folder, uint64_t sequence, struct error *err)
{
    char path[DISK_PATH_MAX];
    *scan = (struct segment_scan){.offset = DISK_BLOCK_SIZE};
    int rc =
        file_open(&scan->file, segment_path(path, folder, sequence, SEGMENT_SUFFIX), FILE_DIRECT_READ, err);
    if (rc == 0)
        rc = read_header(scan, sequence, path, err);
    scan->position = scan->segment.first_position;
    return rc == ERR_NOT_FOUND ? ERR_DAMAGED : rc;
}

void segment_scan_close(struct segment_scan *scan)
{
    file_close(scan->file);
    free(scan->window);
}

/* Returns the position after the last batch, or 0 if they are not what the stripe's header promises. */
static uint64_t check_batches(struct bytes batches, uint64_t position, uint32_t crc, uint32_t expected_crc)
{
    while (batches.size > 0) {
        struct batch batch;
        if (batch_decode(&batch, batches, ERROR_IGNORED) != 0 || batch.position != position++)
            return 0;
        crc = crc_update(crc, batches.data, BATCH_HEADER_SIZE);
        stripe_take_batch(&batches, &batch);
    }
    return crc == expected_crc ? position : 0;
}

int segment_scan_next(struct segment_scan *scan, struct bytes *batches, struct error *err)
{
    struct cursor cursor;
    error_format(err, "journal segment %" PRIu64 " has no whole stripe at byte %" PRIu64,
                 scan->segment.sequence, scan->offset);
    if (scan->offset >= scan->segment.size)
        return ERR_NOT_FOUND;
    int rc = fetch(scan, scan->offset, DISK_BLOCK_SIZE, &cursor, err);
    if (rc != 0)
        return rc;
    uint32_t crc = crc_update(0, cursor.data, STRIPE_FIELDS_SIZE);
    uint64_t salt = cursor_u64(&cursor);
    uint64_t position = cursor_u64(&cursor);
    uint64_t commit = cursor_u64(&cursor);
    size_t size = cursor_u32(&cursor);
    uint32_t expected_crc = cursor_u32(&cursor);
    if (salt != scan->segment.salt || position != scan->position ||
        stripe_size(size) > scan->segment.size - scan->offset)
        return ERR_NOT_FOUND;
    rc = fetch(scan, scan->offset, stripe_size(size), &cursor, err);
    if (rc != 0)
        return rc;
    *batches = (struct bytes){cursor.data + STRIPE_HEADER_SIZE, size};
    position = check_batches(*batches, position, crc, expected_crc);
    if (position == 0)
        return ERR_NOT_FOUND;
    scan->position = position;
    scan->commit = MAXIMUM(scan->commit, commit);
    scan->offset += stripe_size(size);
    return 0;
}

int segment_scan_check_end(struct segment_scan *scan, struct error *err)
{
    for (uint64_t offset = scan->offset + DISK_BLOCK_SIZE; offset < scan->segment.size;
         offset += DISK_BLOCK_SIZE) {
        struct cursor cursor;
        int rc = fetch(scan, offset, DISK_BLOCK_SIZE, &cursor, err);
        if (rc != 0)
            return rc;
        if (cursor_u64(&cursor) == scan->segment.salt)
            return error_set(err, ERR_DAMAGED, "journal segment %" PRIu64 " is damaged at byte %" PRIu64,
                             scan->segment.sequence, scan->offset);
    }
    return 0;
}

struct bytes stripe_take_batch(struct bytes *batches, struct batch *batch)
{
    *batch = batch_of(*batches);
    struct bytes taken = {batches->data, BATCH_HEADER_SIZE + batch->records.size};
    *batches = (struct bytes){batches->data + taken.size, batches->size - taken.size};
    return taken;
}
