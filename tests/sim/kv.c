/* kv.h as one checksummed file on the simulated disk, replaced whole by each write. RocksDB itself is
 * crash-tested in tests/unit. */
#include "broker/store/kv.h"
#include "common/crc.h"
#include "common/disk.h"
#include "tests/sim/world.h"

/* The image: CRC32C u32, then in order of keys: key size u8 | value size u32 | key | value. */
struct kv {
    char *folder;
    struct blob *image;
};

struct kv_scan {
    struct blob *image;
    struct cursor rest;
    struct key from;
    struct key to;
};

static struct cursor rows_of(const struct blob *image)
{
    return cursor_over(image->data + 4, image->size - 4);
}

static bool next_row(struct cursor *rows, struct bytes *key, struct bytes *value)
{
    key->size = cursor_u8(rows);
    value->size = cursor_u32(rows);
    key->data = cursor_take(rows, key->size);
    value->data = cursor_take(rows, value->size);
    return !rows->overrun;
}

static void add_row(struct buffer *image, struct bytes key, struct bytes value)
{
    uint8_t *out = put_u32(put_u8(buffer_extend(image, 5 + key.size + value.size), (uint8_t)key.size),
                           (uint32_t)value.size);
    put_bytes(put_bytes(out, key.data, key.size), value.data, value.size);
}

static int save(struct kv *kv, struct buffer *image, struct error *err)
{
    char draft[DISK_PATH_MAX];
    char path[DISK_PATH_MAX];
    struct file *file = NULL;
    put_u32(image->data, crc_update(1, image->data + 4, image->size - 4));
    disk_remove(disk_path(draft, kv->folder, "draft"), err);
    int rc = file_open(&file, draft, FILE_WRITE, err);
    if (rc == 0)
        rc = file_write(file, 0, image->data, image->size, err);
    if (rc == 0) {
        file_sync(file, err);
        disk_rename(draft, disk_path(path, kv->folder, "rows"), err);
        disk_sync_folder(kv->folder, err);
        blob_unref(kv->image);
        kv->image = blob_copy(buffer_bytes(image));
    }
    file_close(file);
    buffer_release(image);
    return rc;
}

static int load(struct kv *kv, struct error *err)
{
    char path[DISK_PATH_MAX];
    struct file *file;
    uint64_t size;
    if (file_open(&file, disk_path(path, kv->folder, "rows"), FILE_READ, err) != 0)
        return ERR_DAMAGED;
    file_size(file, &size, err);
    kv->image = blob_new(size);
    file_read(file, 0, kv->image->data, size, err);
    file_close(file);
    struct cursor cursor = cursor_over(kv->image->data, size);
    uint32_t crc = cursor_u32(&cursor);
    if (cursor.overrun || crc != crc_update(1, cursor.data, cursor.left))
        return error_set(err, ERR_DAMAGED, "the checkpoint fails its checksum");
    return 0;
}

int kv_open(struct kv **result, const char *folder, bool create, uint64_t step_bytes, struct error *err)
{
    ASSERT(step_bytes > 0);
    struct kv *kv = NEW(struct kv);
    struct buffer empty = {0};
    kv->folder = memory_copy_text(folder);
    if (create) {
        disk_make_folder(folder, err);
        buffer_extend(&empty, 4);
    }
    int rc = create ? save(kv, &empty, err) : load(kv, err);
    if (rc == 0 && !create)
        disk_sync_folder(folder, err);
    if (rc != 0)
        kv_close(kv);
    else
        *result = kv;
    return rc;
}

void kv_close(struct kv *kv)
{
    if (kv == NULL)
        return;
    blob_unref(kv->image);
    free(kv->folder);
    free(kv);
}

int kv_write(struct kv *kv, const struct changeset *set, struct error *err)
{
    struct buffer image = {0};
    struct cursor rows = rows_of(kv->image);
    struct bytes key;
    struct bytes value;
    buffer_reserve(&image, kv->image->size + set->bytes);
    buffer_extend(&image, 4);
    bool has_row = next_row(&rows, &key, &value);
    for (size_t i = 0; i < set->count; i++) {
        const struct change *change = &set->changes[i];
        ASSERT(i == 0 || bytes_compare(key_bytes(&change[-1].key), key_bytes(&change->key)) <= 0);
        for (; has_row && bytes_compare(key, key_bytes(&change->key)) <= 0;
             has_row = next_row(&rows, &key, &value))
            if (bytes_compare(key, key_bytes(&change->key)) < 0)
                add_row(&image, key, value);
        if (change->value != NULL && !changeset_is_replaced(set, i))
            add_row(&image, key_bytes(&change->key), blob_bytes(change->value));
    }
    for (; has_row; has_row = next_row(&rows, &key, &value))
        add_row(&image, key, value);
    return save(kv, &image, err);
}

int kv_get(struct kv *kv, const struct key *wanted, struct blob **result, struct error *err)
{
    struct bytes key;
    struct bytes value;
    for (struct cursor rows = rows_of(kv->image); next_row(&rows, &key, &value);) {
        if (bytes_compare(key, key_bytes(wanted)) == 0) {
            *result = blob_copy(value);
            return 0;
        }
    }
    return error_set(err, ERR_NOT_FOUND, "the checkpoint lacks a row");
}

struct kv_scan *kv_scan_open(struct kv *kv, const struct key *from, const struct key *to)
{
    struct kv_scan *scan = NEW(struct kv_scan);
    *scan = (struct kv_scan){blob_ref(kv->image), rows_of(kv->image), *from, *to};
    return scan;
}

int kv_scan_next(struct kv_scan *scan, struct bytes *key, struct bytes *value, struct error *err)
{
    (void)err;
    while (next_row(&scan->rest, key, value) && bytes_compare(*key, key_bytes(&scan->to)) < 0)
        if (bytes_compare(*key, key_bytes(&scan->from)) >= 0)
            return 0;
    return ERR_NOT_FOUND;
}

void kv_scan_skip_to(struct kv_scan *scan, const struct key *key)
{
    scan->from = *key;
}

void kv_scan_close(struct kv_scan *scan)
{
    if (scan != NULL)
        blob_unref(scan->image);
    free(scan);
}

int kv_compact(struct kv *kv, const struct key_range *range, struct error *err)
{
    (void)err;
    ASSERT(kv != NULL && key_is_below(&range->from, &range->to));
    return 0;
}

uint64_t kv_failed_compactions(struct kv *kv)
{
    ASSERT(kv != NULL);
    return 0;
}

int kv_verify(struct kv *kv, const struct key_range *range, struct error *err)
{
    struct kv view = {.folder = kv->folder};
    ASSERT(key_is_below(&range->from, &range->to));
    int rc = load(&view, err);
    blob_unref(view.image);
    return rc;
}

uint64_t kv_range_size(struct kv *kv, const struct key_range *range)
{
    struct kv_scan *scan = kv_scan_open(kv, &range->from, &range->to);
    uint64_t bytes = 0;
    for (struct bytes key, value; kv_scan_next(scan, &key, &value, NULL) == 0;)
        bytes += 5 + key.size + value.size;
    kv_scan_close(scan);
    return bytes;
}

/* There is one file. */
struct key_range kv_range_head(struct kv *kv, const struct key_range *range, uint64_t bytes)
{
    ASSERT(kv != NULL && bytes > 0);
    return *range;
}

void kv_stop_compacting(struct kv *kv)
{
    ASSERT(kv != NULL);
}

uint64_t kv_size(struct kv *kv)
{
    return kv->image->size;
}
