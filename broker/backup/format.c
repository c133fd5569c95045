#include "broker/backup/format.h"

#include "common/crc.h"

#include <inttypes.h>

enum {
    CRC_SIZE = 4,
    PREAMBLE_SIZE = 8 + 4,
    HEAD_SIZE = 1 + 4,
};

enum section_type {
    SECTION_LABEL = 'L', /* time u64 | estimated size u64 | size of the group's name u8 | that name */
    SECTION_ROWS = 'R',
    SECTION_END = 'E', /* position u64 */
};

static const char magic[8] = "TQBACKUP";

static void put_checked(struct backup_encoder *encoder, struct bytes bytes, struct buffer *out)
{
    encoder->crc = crc_update(encoder->crc, bytes.data, bytes.size);
    put_u32(put_bytes(buffer_extend(out, bytes.size + CRC_SIZE), bytes.data, bytes.size), encoder->crc);
}

static void put_section(struct backup_encoder *encoder, enum section_type type, struct bytes contents,
                        struct buffer *out)
{
    uint8_t head[HEAD_SIZE];
    ASSERT(contents.size <= BACKUP_SECTION_MAX);
    put_u32(put_u8(head, (uint8_t)type), (uint32_t)contents.size);
    put_checked(encoder, (struct bytes){head, sizeof head}, out);
    put_checked(encoder, contents, out);
}

void backup_encode_label(struct backup_encoder *encoder, const struct backup_label *label, struct buffer *out)
{
    uint8_t *preamble = buffer_extend(out, PREAMBLE_SIZE);
    put_u32(put_bytes(preamble, magic, sizeof magic), label->format);
    encoder->crc = crc_update(0, preamble, PREAMBLE_SIZE);

    uint8_t contents[8 + 8 + 1 + LABEL_MAX];
    size_t group_size = strlen(label->group);
    uint8_t *end = put_u64(put_u64(contents, label->time_ms), label->estimated_bytes);
    end = put_bytes(put_u8(end, (uint8_t)group_size), label->group, group_size);
    put_section(encoder, SECTION_LABEL, (struct bytes){contents, (size_t)(end - contents)}, out);
}

void backup_encode_rows(struct backup_encoder *encoder, struct bytes rows, struct buffer *out)
{
    if (rows.size > 0)
        put_section(encoder, SECTION_ROWS, rows, out);
}

void backup_encode_end(struct backup_encoder *encoder, uint64_t position, struct buffer *out)
{
    uint8_t contents[8];
    put_u64(contents, position);
    put_section(encoder, SECTION_END, (struct bytes){contents, sizeof contents}, out);
}

static int malformed(const struct backup_decoder *decoder, struct error *err)
{
    return error_set(err, ERR_DAMAGED, "the section at byte %" PRIu64 " is malformed", decoder->offset);
}

static int take_preamble(struct backup_decoder *decoder, struct cursor cursor, struct error *err)
{
    decoder->crc = crc_update(0, cursor.data, cursor.left);
    decoder->part = BACKUP_SECTION_HEAD;
    if (memcmp(cursor_take(&cursor, sizeof magic), magic, sizeof magic) != 0)
        return error_set(err, ERR_INVALID, "it is not a TandemQ backup");
    uint32_t version = cursor_u32(&cursor);
    if (version > DATA_FORMAT_NEWEST)
        return error_set(err, ERR_INVALID,
                         "it has format %u and this release reads up to %d; run a newer release", version,
                         DATA_FORMAT_NEWEST);
    decoder->label.format = format_or_first(version);
    return 0;
}

static int take_head(struct backup_decoder *decoder, struct cursor cursor, struct error *err)
{
    decoder->type = cursor_u8(&cursor);
    decoder->size = cursor_u32(&cursor);
    decoder->part = BACKUP_SECTION_BODY;
    bool is_expected = decoder->has_label ? decoder->type == SECTION_ROWS || decoder->type == SECTION_END
                                          : decoder->type == SECTION_LABEL;
    return is_expected && decoder->size <= BACKUP_SECTION_MAX ? 0 : malformed(decoder, err);
}

static int take_body(struct backup_decoder *decoder, struct cursor cursor, struct error *err)
{
    decoder->part = decoder->type == SECTION_END ? BACKUP_BEYOND_END : BACKUP_SECTION_HEAD;
    if (decoder->type == SECTION_ROWS) {
        struct bytes rows = {cursor.data, cursor.left};
        return decoder->on_rows != NULL ? decoder->on_rows(decoder->arg, rows, err) : 0;
    }
    if (decoder->type == SECTION_END) {
        decoder->position = cursor_u64(&cursor);
    } else {
        decoder->label.time_ms = cursor_u64(&cursor);
        decoder->label.estimated_bytes = cursor_u64(&cursor);
        struct bytes group = cursor_sized(&cursor, 1);
        if (group.size > LABEL_MAX)
            return malformed(decoder, err);
        put_bytes((uint8_t *)decoder->label.group, group.data, group.size);
        decoder->has_label = group.size == 0 || text_is_label(decoder->label.group);
    }
    return cursor.overrun || cursor.left > 0 || !decoder->has_label ? malformed(decoder, err) : 0;
}

static int take_part(struct backup_decoder *decoder, struct bytes part, struct error *err)
{
    if (decoder->part == BACKUP_PREAMBLE)
        return take_preamble(decoder, cursor_over(part.data, part.size), err);
    struct cursor contents = cursor_over(part.data, part.size - CRC_SIZE);
    struct cursor crc = cursor_over(part.data + contents.left, CRC_SIZE);
    decoder->crc = crc_update(decoder->crc, contents.data, contents.left);
    if (cursor_u32(&crc) != decoder->crc)
        return error_set(err, ERR_DAMAGED, "bytes %" PRIu64 " to %" PRIu64 " fail their checksum",
                         decoder->offset, decoder->offset + part.size - 1);
    return (decoder->part == BACKUP_SECTION_HEAD ? take_head : take_body)(decoder, contents, err);
}

static size_t part_size(const struct backup_decoder *decoder)
{
    if (decoder->part == BACKUP_PREAMBLE)
        return PREAMBLE_SIZE;
    return (decoder->part == BACKUP_SECTION_HEAD ? HEAD_SIZE : decoder->size) + CRC_SIZE;
}

int backup_decode(struct backup_decoder *decoder, struct bytes piece, struct error *err)
{
    struct buffer *gathered = &decoder->gathered;
    for (struct cursor cursor = cursor_over(piece.data, piece.size); cursor.left > 0;) {
        if (decoder->part == BACKUP_BEYOND_END)
            return error_set(err, ERR_DAMAGED, "something follows its end, at byte %" PRIu64,
                             decoder->offset);
        size_t size = MINIMUM(cursor.left, part_size(decoder) - gathered->size);
        buffer_append(gathered, cursor_take(&cursor, size), size);
        if (gathered->size < part_size(decoder))
            break;
        int rc = take_part(decoder, buffer_bytes(gathered), err);
        if (rc != 0)
            return rc;
        decoder->offset += gathered->size;
        gathered->size = 0;
    }
    return 0;
}

int backup_decode_finish(const struct backup_decoder *decoder, struct error *err)
{
    if (decoder->part == BACKUP_BEYOND_END)
        return 0;
    return error_set(err, ERR_DAMAGED, "it is cut short, after %" PRIu64 " bytes",
                     decoder->offset + decoder->gathered.size);
}

void backup_decoder_release(struct backup_decoder *decoder)
{
    buffer_release(&decoder->gathered);
}
