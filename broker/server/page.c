#include "broker/server/page.h"

#include "common/memory.h"

/* A step of a scan costs a fraction of a skip, so keys that lie this close are reached by steps. */
enum {
    DENSE_GAP = 4,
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
    return key_is_beside(first, second) && last_number(second) - last_number(first) <= DENSE_GAP;
}

static int compare_wanted(const void *left, const void *right)
{
    return bytes_compare(key_bytes(&(*(struct change *const *)left)->key),
                         key_bytes(&(*(struct change *const *)right)->key));
}

/* They are in order. One may come twice. */
static int scan_for(struct kv *kv, struct change **wanted, size_t count, struct error *err)
{
    struct key to = key_after(key_bytes(&wanted[count - 1]->key));
    struct kv_scan *scan = kv_scan_open(kv, &wanted[0]->key, &to);
    int rc = 0;
    for (size_t next = 0; rc == 0 && next < count;) {
        struct bytes key;
        struct bytes value;
        size_t before = next;
        rc = kv_scan_next(scan, &key, &value, err);
        for (int order;
             rc == 0 && next < count && (order = bytes_compare(key_bytes(&wanted[next]->key), key)) <= 0;
             next++)
            wanted[next]->value = order == 0 ? blob_copy(value) : NULL;
        if (next > before && next < count && !follows_closely(&wanted[next - 1]->key, &wanted[next]->key))
            kv_scan_skip_to(scan, &wanted[next]->key);
    }
    kv_scan_close(scan);
    return rc;
}

static int read_listed(struct kv *kv, struct changeset *rows, struct error *err)
{
    /* A scan also reads what follows in other files, which beside a large message is another. */
    if (rows->count == 1)
        return kv_get(kv, &rows->changes[0].key, &rows->changes[0].value, err);
    struct change **wanted = (struct change **)memory_allocate(rows->count * sizeof(void *));
    for (size_t i = 0; i < rows->count; i++)
        wanted[i] = &rows->changes[i];
    qsort((void *)wanted, rows->count, sizeof(void *), compare_wanted);
    int rc = rows->count > 0 ? scan_for(kv, wanted, rows->count, err) : 0;
    free((void *)wanted);
    return rc;
}

int page_read(struct kv *kv, struct page *page, struct error *err)
{
    int rc = page->max_rows > 0 ? read_range(kv, page, err) : read_listed(kv, &page->rows, err);
    return rc == ERR_NOT_FOUND ? 0 : rc;
}
