/* Reading rows from RocksDB, and what it knows of its files. */
#include "broker/store/kv_rocksdb.h"

#include "common/memory.h"

#define VERIFY_READ_AHEAD (1 * MIB)

struct kv_scan {
    struct kv *kv; /* NULL unless the scan is one of its users */
    rocksdb_readoptions_t *options;
    rocksdb_iterator_t *iterator; /* NULL if the store is lost */
    struct key_range range;
    bool started;
    int rc;
    struct error err;
};

struct file_end {
    struct key after;
    uint64_t size;
};

int kv_get(struct kv *kv, const struct key *key, struct blob **value, struct error *err)
{
    char *text = NULL;
    int rc = kv_enter(kv, err);
    if (rc != 0)
        return rc;
    rocksdb_pinnableslice_t *found =
        rocksdb_get_pinned(kv->db, kv->read_options, (const char *)key->data, key->size, &text);
    if (found != NULL) {
        struct bytes bytes;
        bytes.data = (const uint8_t *)rocksdb_pinnableslice_value(found, &bytes.size);
        *value = blob_copy(bytes);
        rocksdb_pinnableslice_destroy(found);
    } else {
        rc = text != NULL ? kv_take_error(text, "read", err)
                          : error_set(err, ERR_NOT_FOUND, "the checkpoint lacks a row");
    }
    kv_leave(kv);
    return rc;
}

static struct kv_scan *scan_new(const struct key_range *range)
{
    struct kv_scan *scan = NEW(struct kv_scan);
    const struct key *to = &scan->range.to;
    scan->range = *range;
    scan->options = rocksdb_readoptions_create();
    rocksdb_readoptions_set_iterate_upper_bound(scan->options, (const char *)to->data, to->size);
    rocksdb_readoptions_set_fill_cache(scan->options, 0);
    /* There are none. While it looks for them, 7.8 drops an error in a file's first block, and with it the
     * rest of that level, so a damaged store would seem whole with rows missing. */
    rocksdb_readoptions_set_ignore_range_deletions(scan->options, 1);
    return scan;
}

struct kv_scan *kv_scan_open(struct kv *kv, const struct key *from, const struct key *to)
{
    struct kv_scan *scan = scan_new(&(struct key_range){*from, *to});
    scan->rc = kv_enter(kv, &scan->err);
    if (scan->rc == 0) {
        scan->kv = kv;
        scan->iterator = rocksdb_create_iterator(kv->db, scan->options);
    }
    return scan;
}

int kv_scan_next(struct kv_scan *scan, struct bytes *key, struct bytes *value, struct error *err)
{
    if (scan->iterator == NULL)
        return error_set(err, scan->rc, "%s", scan->err.text);
    if (!scan->started)
        rocksdb_iter_seek(scan->iterator, (const char *)scan->range.from.data, scan->range.from.size);
    else if (rocksdb_iter_valid(scan->iterator))
        rocksdb_iter_next(scan->iterator);
    scan->started = true;
    if (!rocksdb_iter_valid(scan->iterator)) {
        char *text = NULL;
        rocksdb_iter_get_error(scan->iterator, &text);
        return text != NULL ? kv_take_error(text, "read", err) : ERR_NOT_FOUND;
    }
    key->data = (const uint8_t *)rocksdb_iter_key(scan->iterator, &key->size);
    value->data = (const uint8_t *)rocksdb_iter_value(scan->iterator, &value->size);
    return 0;
}

void kv_scan_skip_to(struct kv_scan *scan, const struct key *key)
{
    scan->range.from = *key;
    scan->started = false;
}

void kv_scan_close(struct kv_scan *scan)
{
    if (scan == NULL)
        return;
    if (scan->iterator != NULL)
        rocksdb_iter_destroy(scan->iterator);
    if (scan->kv != NULL)
        kv_leave(scan->kv);
    rocksdb_readoptions_destroy(scan->options);
    free(scan);
}

/* A scan reads the blocks of deleted rows too. */
static int read_through_view(const struct kv *kv, const struct key_range *range, bool is_direct,
                             struct error *err)
{
    rocksdb_t *view;
    int rc = kv_open_view(kv, is_direct, &view, err);
    if (rc != 0)
        return rc;
    struct kv_scan *scan = scan_new(range);
    rocksdb_readoptions_set_readahead_size(scan->options, VERIFY_READ_AHEAD);
    scan->iterator = rocksdb_create_iterator(view, scan->options);
    for (struct bytes key, value; rc == 0;)
        rc = kv_scan_next(scan, &key, &value, err);
    kv_scan_close(scan);
    rocksdb_close(view);
    return rc == ERR_NOT_FOUND ? 0 : rc;
}

/* The open store keeps each file's index in memory, so only a view of its own finds damage there. */
int kv_verify(struct kv *kv, const struct key_range *range, struct error *err)
{
    int rc = kv_enter(kv, err);
    if (rc != 0)
        return rc;
    bool is_pinned = kv_pin_files(kv);
    rc = read_through_view(kv, range, true, err);
    if (rc != 0 && strstr(err->text, "Invalid argument") != NULL) /* the file system has no O_DIRECT */
        rc = read_through_view(kv, range, false, err);
    kv_unpin_files(kv, is_pinned);
    kv_leave(kv);
    if (rc == 0)
        return 0;
    /* A manifest that waits for room to be mended is no damage. */
    struct error why;
    pthread_mutex_lock(&kv->write_lock);
    if (kv->must_reopen && kv_repair_manifest(kv, &why) == ERR_NO_SPACE)
        rc = error_set(err, ERR_NO_SPACE, "%s", why.text);
    pthread_mutex_unlock(&kv->write_lock);
    return rc;
}

uint64_t kv_range_size(struct kv *kv, const struct key_range *range)
{
    const char *from = (const char *)range->from.data;
    const char *to = (const char *)range->to.data;
    uint64_t bytes = 0;
    char *text = NULL;
    if (kv_enter(kv, ERROR_IGNORED) != 0)
        return 0;
    rocksdb_approximate_sizes(kv->db, 1, &from, &(size_t){range->from.size}, &to, &(size_t){range->to.size},
                              &bytes, &text);
    rocksdb_free(text);
    kv_leave(kv);
    return bytes;
}

static int compare_ends(const void *left, const void *right)
{
    const struct file_end *a = left;
    const struct file_end *b = right;
    return bytes_compare(key_bytes(&a->after), key_bytes(&b->after));
}

/* Of the files that end inside the range, in order. The caller frees them. */
static struct file_end *list_ends(rocksdb_t *db, const struct key_range *range, size_t *count)
{
    const rocksdb_livefiles_t *files = rocksdb_livefiles(db);
    int total = rocksdb_livefiles_count(files);
    struct file_end *ends = memory_allocate(((size_t)total + 1) * sizeof *ends);
    *count = 0;
    for (int i = 0; i < total; i++) {
        struct bytes largest;
        largest.data = (const uint8_t *)rocksdb_livefiles_largestkey(files, i, &largest.size);
        struct key after = key_after(largest);
        if (key_is_below(&range->from, &after) && key_is_below(&after, &range->to))
            ends[(*count)++] = (struct file_end){after, rocksdb_livefiles_size(files, i)};
    }
    rocksdb_livefiles_destroy(files);
    qsort(ends, *count, sizeof *ends, compare_ends);
    return ends;
}

struct key_range kv_range_head(struct kv *kv, const struct key_range *range, uint64_t bytes)
{
    struct key_range head = *range;
    size_t count;
    if (kv_enter(kv, ERROR_IGNORED) != 0)
        return head;
    struct file_end *ends = list_ends(kv->db, range, &count);
    kv_leave(kv);
    uint64_t sum = 0;
    for (size_t i = 0; i < count && sum < bytes; i++) {
        sum += ends[i].size;
        if (sum >= bytes)
            head.to = ends[i].after;
    }
    free(ends);
    return head;
}
