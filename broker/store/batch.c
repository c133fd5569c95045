#include "broker/store/batch.h"

#include "common/crc.h"

#define CRC_SIZE 4

void batch_seal(struct blob *blob, const struct batch *batch)
{
    ASSERT(blob->size >= BATCH_HEADER_SIZE && blob->size <= BATCH_SIZE_MAX);
    uint8_t *out = put_u32(blob->data + CRC_SIZE, (uint32_t)(blob->size - BATCH_HEADER_SIZE));
    put_u64(put_u64(put_u64(out, batch->position), batch->epoch), batch->nonce);
    put_u32(blob->data, crc_update(0, blob->data + CRC_SIZE, blob->size - CRC_SIZE));
}

struct blob *batch_encode(const struct batch *batch)
{
    struct blob *blob = blob_new(BATCH_HEADER_SIZE + batch->records.size);
    put_bytes(blob->data + BATCH_HEADER_SIZE, batch->records.data, batch->records.size);
    batch_seal(blob, batch);
    return blob;
}

static struct batch read_fields(struct cursor *cursor, uint32_t *crc)
{
    struct batch batch;
    *crc = cursor_u32(cursor);
    batch.records.size = cursor_u32(cursor);
    batch.position = cursor_u64(cursor);
    batch.epoch = cursor_u64(cursor);
    batch.nonce = cursor_u64(cursor);
    batch.records.data = cursor_take(cursor, batch.records.size);
    return batch;
}

int batch_decode(struct batch *batch, struct bytes data, struct error *err)
{
    struct cursor cursor = cursor_over(data.data, data.size);
    uint32_t crc;
    *batch = read_fields(&cursor, &crc);
    if (cursor.overrun || batch->records.size > BATCH_SIZE_MAX - BATCH_HEADER_SIZE ||
        crc != crc_update(0, data.data + CRC_SIZE, BATCH_HEADER_SIZE - CRC_SIZE + batch->records.size))
        return error_set(err, ERR_DAMAGED, "a batch fails its checksum");
    return 0;
}

struct batch batch_of(struct bytes data)
{
    struct cursor cursor = cursor_over(data.data, data.size);
    uint32_t crc;
    return read_fields(&cursor, &crc);
}
