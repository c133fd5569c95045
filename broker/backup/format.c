#include "broker/backup/format.h"

#include "common/crc.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define READ_SIZE (1 * MIB)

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

static void put_checked(uint32_t *crc, struct bytes bytes, struct buffer *out)
{
    *crc = crc_update(*crc, bytes.data, bytes.size);
    put_u32(put_bytes(buffer_extend(out, bytes.size + CRC_SIZE), bytes.data, bytes.size), *crc);
}

static void put_section(uint32_t *crc, enum section_type type, struct bytes contents, struct buffer *out)
{
    uint8_t head[HEAD_SIZE];
    ASSERT(contents.size <= BACKUP_SECTION_MAX);
    put_u32(put_u8(head, (uint8_t)type), (uint32_t)contents.size);
    put_checked(crc, (struct bytes){head, sizeof head}, out);
    put_checked(crc, contents, out);
}

void backup_encode_label(uint32_t *crc, const struct backup_label *label, struct buffer *out)
{
    uint8_t *preamble = buffer_extend(out, PREAMBLE_SIZE);
    put_u32(put_bytes(preamble, magic, sizeof magic), label->format);
    *crc = crc_update(0, preamble, PREAMBLE_SIZE);

    uint8_t contents[8 + 8 + 1 + LABEL_MAX];
    size_t group_size = strlen(label->group);
    uint8_t *end = put_u64(put_u64(contents, label->time_ms), label->estimated_bytes);
    end = put_bytes(put_u8(end, (uint8_t)group_size), label->group, group_size);
    put_section(crc, SECTION_LABEL, (struct bytes){contents, (size_t)(end - contents)}, out);
}

void backup_encode_rows(uint32_t *crc, struct bytes rows, struct buffer *out)
{
    if (rows.size > 0)
        put_section(crc, SECTION_ROWS, rows, out);
}

void backup_encode_end(uint32_t *crc, uint64_t position, struct buffer *out)
{
    uint8_t contents[8];
    put_u64(contents, position);
    put_section(crc, SECTION_END, (struct bytes){contents, sizeof contents}, out);
}

/* Puts the next `size` bytes in `part`. ERR_DAMAGED: the file ends before. */
static int read_part(struct backup_reader *reader, size_t size, struct error *err)
{
    struct buffer *part = &reader->part;
    for (part->size = 0; part->size < size;) {
        size_t wanted = MINIMUM(size - part->size, READ_SIZE);
        ssize_t done = read(reader->descriptor, buffer_reserve(part, wanted), wanted);
        if (done == 0)
            return error_set(err, ERR_DAMAGED, "it is cut short, after %" PRIu64 " bytes",
                             reader->offset + part->size);
        if (done < 0 && errno != EINTR)
            return error_from_errno(err, "cannot read it");
        part->size += (size_t)MAXIMUM(done, 0);
    }
    reader->offset += size;
    return 0;
}

static uint64_t part_offset(const struct backup_reader *reader)
{
    return reader->offset - reader->part.size;
}

static int malformed(const struct backup_reader *reader, struct error *err)
{
    return error_set(err, ERR_DAMAGED, "the section at byte %" PRIu64 " is malformed", part_offset(reader));
}

static int read_checked(struct backup_reader *reader, size_t size, struct cursor *contents, struct error *err)
{
    int rc = read_part(reader, size + CRC_SIZE, err);
    if (rc != 0)
        return rc;
    struct cursor crc = cursor_over(reader->part.data + size, CRC_SIZE);
    *contents = cursor_over(reader->part.data, size);
    reader->crc = crc_update(reader->crc, contents->data, size);
    if (cursor_u32(&crc) != reader->crc)
        return error_set(err, ERR_DAMAGED, "bytes %" PRIu64 " to %" PRIu64 " fail their checksum",
                         part_offset(reader), reader->offset - 1);
    return 0;
}

static int read_section(struct backup_reader *reader, bool is_first, struct cursor *contents,
                        struct error *err)
{
    struct cursor head;
    int rc = read_checked(reader, HEAD_SIZE, &head, err);
    if (rc != 0)
        return rc;
    uint8_t type = cursor_u8(&head);
    size_t size = cursor_u32(&head);
    reader->has_ended = type == SECTION_END;
    bool is_expected = is_first ? type == SECTION_LABEL : type == SECTION_ROWS || type == SECTION_END;
    return is_expected && size <= BACKUP_SECTION_MAX ? read_checked(reader, size, contents, err)
                                                     : malformed(reader, err);
}

int backup_read_label(struct backup_reader *reader, struct backup_label *label, struct error *err)
{
    int rc = read_part(reader, PREAMBLE_SIZE, err);
    if (rc != 0)
        return rc;
    struct cursor cursor = cursor_over(reader->part.data + sizeof magic, PREAMBLE_SIZE - sizeof magic);
    uint32_t version = cursor_u32(&cursor);
    if (memcmp(reader->part.data, magic, sizeof magic) != 0)
        return error_set(err, ERR_INVALID, "it is not a TandemQ backup");
    if (version > DATA_FORMAT_NEWEST)
        return error_set(err, ERR_INVALID,
                         "it has format %u and this release reads up to %d; run a newer release", version,
                         DATA_FORMAT_NEWEST);
    reader->crc = crc_update(0, reader->part.data, PREAMBLE_SIZE);
    rc = read_section(reader, true, &cursor, err);
    if (rc != 0)
        return rc;
    *label = (struct backup_label){.format = format_or_first(version)};
    label->time_ms = cursor_u64(&cursor);
    label->estimated_bytes = cursor_u64(&cursor);
    struct bytes group = cursor_sized(&cursor, 1);
    if (cursor.overrun || cursor.left > 0 || group.size > LABEL_MAX)
        return malformed(reader, err);
    put_bytes((uint8_t *)label->group, group.data, group.size);
    return group.size == 0 || text_is_label(label->group) ? 0 : malformed(reader, err);
}

int backup_read_rows(struct backup_reader *reader, struct bytes *rows, struct error *err)
{
    struct cursor cursor = {0};
    int rc = read_section(reader, false, &cursor, err);
    *rows = (struct bytes){cursor.data, reader->has_ended ? 0 : cursor.left};
    if (rc != 0 || !reader->has_ended)
        return rc;
    reader->position = cursor_u64(&cursor);
    if (cursor.overrun || cursor.left > 0)
        return malformed(reader, err);
    rc = read_part(reader, 1, err);
    if (rc == 0)
        return error_set(err, ERR_DAMAGED, "something follows its end, at byte %" PRIu64,
                         part_offset(reader));
    return rc == ERR_DAMAGED ? 0 : rc;
}
