/* The backup file.
 *
 *   file      "TQBACKUP" | version u32 | label | rows | rows | ... | end
 *   section   type u8 | size u32 | CRC u32 | contents | CRC u32
 *
 * Each CRC covers all of the file before it but the CRCs, so no section can be lost, repeated or moved. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/text.h"
#include "proto/data_format.h"

#define BACKUP_SECTION_MAX (640 * MIB) /* the largest message, and the rows before it */

struct backup_label {
    uint64_t time_ms;
    uint64_t estimated_bytes;
    char group[LABEL_MAX + 1]; /* empty for a broker that runs alone */
    enum data_format format;   /* the file's version */
};

/* Each appends to `out`. `crc` passes from each call to the next. */
void backup_encode_label(uint32_t *crc, const struct backup_label *label, struct buffer *out);
/* `rows` is a chunk of a snapshot. */
void backup_encode_rows(uint32_t *crc, struct bytes rows, struct buffer *out);
void backup_encode_end(uint32_t *crc, uint64_t position, struct buffer *out);

/* Reads a file or a pipe, and checks it. It holds one section. Set `descriptor`, and zero the rest. */
struct backup_reader {
    int descriptor;
    uint64_t offset;
    uint32_t crc;
    struct buffer part; /* the caller releases it */
    uint64_t position;  /* of the checkpoint; known at the end */
    bool has_ended;
};

/* Both block. ERR_DAMAGED names the place. ERR_INVALID: it is no backup, or of a newer release. Errors are
 * final. */
int backup_read_label(struct backup_reader *reader, struct backup_label *label, struct error *err);
/* Gives the next chunk, which is valid until the next call. At the end it is empty, and `has_ended` is set.
 */
int backup_read_rows(struct backup_reader *reader, struct bytes *rows, struct error *err);
