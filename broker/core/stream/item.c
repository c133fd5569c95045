/* A stream's message as a checkpoint row. */
#include "broker/core/stream/internal.h"

enum {
    ITEM_HEAD_SIZE = 8 + 8 + 8 + 4 + 1 + 1 + 1
};

struct blob *item_encode(const struct item *item)
{
    const struct envelope *envelope = &item->envelope;
    struct blob *row = blob_new(ITEM_HEAD_SIZE + item->payload.size);
    uint8_t *out = put_u64(put_u64(row->data, item->stored_ms), item->bytes_before);
    out = put_u32(put_u64(out, envelope->timestamp_ms), envelope->properties_size);
    out = put_u8(put_u8(put_u8(out, envelope->format), envelope->priority), envelope->non_persistent);
    put_bytes(out, item->payload.data, item->payload.size);
    return row;
}

bool item_decode(struct item *item, struct bytes row)
{
    struct cursor cursor = cursor_over(row.data, row.size);
    struct envelope *envelope = &item->envelope;
    *item = (struct item){.stored_ms = cursor_u64(&cursor)};
    item->bytes_before = cursor_u64(&cursor);
    envelope->timestamp_ms = cursor_u64(&cursor);
    envelope->properties_size = cursor_u32(&cursor);
    envelope->format = cursor_u8(&cursor);
    envelope->priority = cursor_u8(&cursor);
    envelope->non_persistent = cursor_u8(&cursor) != 0;
    envelope->size = (uint32_t)cursor.left;
    item->payload = (struct bytes){cursor.data, cursor.left};
    return !cursor.overrun && envelope->properties_size <= cursor.left && envelope->format < FORMATS &&
           envelope->priority < PRIORITIES;
}
