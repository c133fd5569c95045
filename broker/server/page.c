#include "broker/server/page.h"

/* A step of a scan costs a fraction of a look-up, so keys that lie this close are read by one. */
enum {
    DENSE_GAP = 4,
    DENSE_RUN = 8,
};

static int read_range(struct kv *kv, struct page *page, struct error *err)
{
    struct kv_scan *scan = kv_scan_open(kv, &page->from, &page->to);
    int rc = 0;
    while (rc == 0 && page->rows.count < page->max_rows &&
           (page->max_bytes == 0 || page->rows.bytes < page->max_bytes)) {
        struct bytes key;
        struct bytes value;
        rc = kv_scan_next(scan, &key, &value, err);
        if (rc == 0 && key.size != page->from.size)
            rc = error_set(err, ERR_DAMAGED, "the checkpoint has a malformed key");
        if (rc == 0) {
            struct key copy = {.size = page->from.size};
            put_bytes(copy.data, key.data, key.size);
            changeset_add(&page->rows, copy, blob_copy(value));
        }
    }
    kv_scan_close(scan);
    return rc;
}

static uint64_t last_number(const struct key *key)
{
    struct cursor cursor = cursor_over(key->data + key->size - sizeof(uint64_t), sizeof(uint64_t));
    return cursor_u64(&cursor);
}

static bool follows_closely(const struct key *first, const struct key *second)
{
    return key_is_beside(first, second) && last_number(second) > last_number(first) &&
           last_number(second) - last_number(first) <= DENSE_GAP && second->size < KEY_SIZE_MAX;
}

static int scan_for(struct kv *kv, struct change *wanted, const struct change *end, struct error *err)
{
    struct key to = end[-1].key;
    to.data[to.size++] = 0;
    struct kv_scan *scan = kv_scan_open(kv, &wanted->key, &to);
    int rc = 0;
    while (rc == 0 && wanted < end) {
        struct bytes key;
        struct bytes value;
        rc = kv_scan_next(scan, &key, &value, err);
        while (rc == 0 && wanted < end && bytes_compare(key_bytes(&wanted->key), key) < 0)
            wanted++;
        if (rc == 0 && wanted < end && bytes_compare(key_bytes(&wanted->key), key) == 0)
            wanted++->value = blob_copy(value);
    }
    kv_scan_close(scan);
    return rc;
}

static int read_listed(struct kv *kv, struct changeset *rows, struct error *err)
{
    int rc = 0;
    for (size_t start = 0, end = 0; start < rows->count && (rc == 0 || rc == ERR_NOT_FOUND); start = end) {
        struct change *at = rows->changes;
        while (++end < rows->count && follows_closely(&at[end - 1].key, &at[end].key)) {
        }
        if (end - start < DENSE_RUN)
            end = start + 1;
        rc = end == start + 1 ? kv_get(kv, &at[start].key, &at[start].value, err)
                              : scan_for(kv, at + start, at + end, err);
    }
    return rc;
}

int page_read(struct kv *kv, struct page *page, struct error *err)
{
    int rc = page->max_rows > 0 ? read_range(kv, page, err) : read_listed(kv, &page->rows, err);
    return rc == ERR_NOT_FOUND ? 0 : rc;
}
