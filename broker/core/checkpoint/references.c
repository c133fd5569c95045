/* The checkpoint counts the references to a payload that several queues share. Memory has only the references
 * that have gone since the last checkpoint; the next one reads their counts and subtracts them. */
#include "broker/core/checkpoint/internal.h"

#include <inttypes.h>

struct blob *references_encode(size_t count)
{
    struct blob *row = blob_new(sizeof(uint32_t));
    put_u32(row->data, (uint32_t)count);
    return row;
}

static int take_counts(void *arg, struct error *err)
{
    struct checkpoint *checkpoint = arg;
    const struct changeset *rows = &checkpoint->page.rows;
    struct ids *releases = &checkpoint->sealed_releases;
    for (const struct change *row = rows->changes; row < rows->changes + rows->count; row++) {
        uint64_t id = key_first_number(&row->key);
        size_t gone = 0;
        for (; releases->count > 0 && releases->at[releases->count - 1] == id; releases->count--)
            gone++;
        struct cursor cursor =
            row->value != NULL ? cursor_over(row->value->data, row->value->size) : (struct cursor){0};
        size_t count = cursor_u32(&cursor);
        if (count < gone)
            return error_set(err, ERR_DAMAGED, "the checkpoint miscounts the copies of message %" PRIu64, id);
        changeset_add(checkpoint->sealed_set, row->key,
                      count > gone ? references_encode(count - gone) : NULL);
        if (count == gone)
            changeset_add(checkpoint->sealed_set, key_of(ROW_PAYLOAD, id), NULL);
    }
    return 0;
}

void references_ask_for_page(struct checkpoint *checkpoint)
{
    const struct ids *releases = &checkpoint->sealed_releases;
    struct page *page = &checkpoint->page;
    for (size_t i = releases->count; i > 0 && page->rows.count < checkpoint->page_rows; i--) {
        if (i == releases->count || releases->at[i - 1] != releases->at[i])
            changeset_add(&page->rows, key_of(ROW_REFERENCES, releases->at[i - 1]), NULL);
        checkpoint_ask(checkpoint, 0, take_counts, checkpoint);
    }
}
