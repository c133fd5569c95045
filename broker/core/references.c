/* The checkpoint counts the references to a payload that several queues share. Memory has only the references
 * that have gone since the last checkpoint; the next one reads their counts and subtracts them. */
#include "broker/core/internal.h"

#include <inttypes.h>

struct blob *references_encode(size_t count)
{
    struct blob *row = blob_new(sizeof(uint32_t));
    put_u32(row->data, (uint32_t)count);
    return row;
}

void references_seal(struct core *core, struct changeset *set)
{
    free(core->sealed_releases.at);
    core->sealed_releases = core->releases;
    core->releases = (struct ids){0};
    core->sealed_set = set;
    ids_sort(&core->sealed_releases);
}

bool core_checkpoint_is_complete(const struct core *core)
{
    return core->sealed_releases.count == 0 && !core_is_sealing(core);
}

static int take_counts(struct core *core, struct error *err)
{
    const struct changeset *rows = &core->paging.page.rows;
    struct ids *releases = &core->sealed_releases;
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
        changeset_add(core->sealed_set, row->key, count > gone ? references_encode(count - gone) : NULL);
        if (count == gone)
            changeset_add(core->sealed_set, key_of(ROW_PAYLOAD, id), NULL);
    }
    return 0;
}

void references_ask_for_page(struct core *core)
{
    const struct ids *releases = &core->sealed_releases;
    struct page *page = &core->paging.page;
    for (size_t i = releases->count; i > 0 && page->rows.count < paging_rows(core); i--) {
        if (i == releases->count || releases->at[i - 1] != releases->at[i])
            changeset_add(&page->rows, key_of(ROW_REFERENCES, releases->at[i - 1]), NULL);
        page->max_rows = 0;
        core->paging.take = take_counts;
    }
}
