/* What every kind of row needs on its way into a checkpoint. */
#include "broker/core/checkpoint/internal.h"

#define PAGE_BYTES_MAX (2 * MIB)

size_t checkpoint_dirty_bytes(const struct checkpoint *checkpoint)
{
    return checkpoint->dirty_bytes + checkpoint->deletions.bytes +
           checkpoint->releases.count * sizeof(struct change);
}

size_t checkpoint_largest_payload(const struct checkpoint *checkpoint)
{
    return checkpoint->largest_payload;
}

void message_seal(struct checkpoint *checkpoint, struct message *message, bool keep)
{
    struct changeset *set = checkpoint->sealing_set;
    struct share *share = message->share;
    if (message->written_by != 0)
        return;
    if (share == NULL || !share->is_written)
        changeset_insert(set, key_of(ROW_PAYLOAD, message->envelope.id),
                         blob_ref(blob_pin(message->payload)));
    if (share != NULL && !share->is_written) {
        changeset_insert(set, key_of(ROW_REFERENCES, message->envelope.id),
                         references_encode(share->holders));
        share->is_written = true;
    }
    if (share != NULL && --share->holders == 0)
        free(share);
    message->share = NULL;
    message->written_by = checkpoint->sealed;
    if (!keep)
        message_unload(message);
}

void definition_begin(struct checkpoint *checkpoint, struct definition *definition, struct key key,
                      const void *record, bool is_restored)
{
    *definition = (struct definition){.row = pack_to_blob(record), .key = key, .is_written = is_restored};
    base_note_id(checkpoint->base, key_first_number(&key));
    if (is_restored)
        return;
    checkpoint->dirty_bytes += definition->row->size;
    list_append(&checkpoint->dirty_definitions, &definition->dirty);
}

void definition_end(struct checkpoint *checkpoint, struct definition *definition)
{
    if (definition->is_written)
        changeset_add(&checkpoint->deletions, definition->key, NULL);
    else
        checkpoint->dirty_bytes -= definition->row->size;
    list_remove(&definition->dirty);
    blob_unref(definition->row);
}

void checkpoint_begin_seal(struct checkpoint *checkpoint, struct changeset *set)
{
    checkpoint->sealed++;
    *set = checkpoint->deletions;
    checkpoint->deletions = (struct changeset){0};
    checkpoint->dirty_bytes = 0;
    checkpoint->largest_payload = 0;
    checkpoint->sealing_set = set;
    checkpoint->sealing_side = !checkpoint->sealing_side;
    checkpoint->sealed_set = set;
    free(checkpoint->sealed_releases.at);
    checkpoint->sealed_releases = checkpoint->releases;
    checkpoint->releases = (struct ids){0};
    ids_sort(&checkpoint->sealed_releases);
    LIST_FOR_ITEMS (struct definition, definition, &checkpoint->dirty_definitions, dirty) {
        changeset_add(set, definition->key, blob_ref(definition->row));
        definition->is_written = true;
        list_remove(&definition->dirty);
    }
}

void checkpoint_ask(struct checkpoint *checkpoint, size_t max_rows, page_fn *take, void *arg)
{
    checkpoint->page.max_rows = max_rows;
    checkpoint->take = take;
    checkpoint->take_arg = arg;
}

struct checkpoint *checkpoint_new(struct base *base)
{
    struct checkpoint *checkpoint = NEW(struct checkpoint);
    *checkpoint = (struct checkpoint){.base = base, .sealed = RESTORED, .written = RESTORED};
    checkpoint->page_bytes = MINIMUM(PAGE_BYTES_MAX, base->cache_bytes / 4);
    checkpoint->page_rows = 1 + checkpoint->page_bytes / 4 / PAGE_ROW_COST;
    list_init(&checkpoint->dirty_definitions);
    return checkpoint;
}

void checkpoint_free(struct checkpoint *checkpoint)
{
    payloads_release(checkpoint);
    changeset_release(&checkpoint->deletions);
    changeset_release(&checkpoint->page.rows);
    free(checkpoint->releases.at);
    free(checkpoint->sealed_releases.at);
    free(checkpoint);
}
