/* The backup file, without any I/O.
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

/* A zeroed one is ready. Each call appends to `out`. */
struct backup_encoder {
    uint32_t crc;
};

void backup_encode_label(struct backup_encoder *encoder, const struct backup_label *label,
                         struct buffer *out);
/* `rows` is a chunk of a snapshot. */
void backup_encode_rows(struct backup_encoder *encoder, struct bytes rows, struct buffer *out);
void backup_encode_end(struct backup_encoder *encoder, uint64_t position, struct buffer *out);

enum backup_part {
    BACKUP_PREAMBLE,
    BACKUP_SECTION_HEAD,
    BACKUP_SECTION_BODY,
    BACKUP_BEYOND_END,
};

/* Checks a file that comes in pieces of any size. It holds one section. A zeroed one is ready. */
struct backup_decoder {
    /* Optional: gets each chunk once it is checked. An error ends the decoding. */
    int (*on_rows)(void *arg, struct bytes rows, struct error *err);
    void *arg;

    bool has_label;
    struct backup_label label;
    uint64_t position; /* of the checkpoint; known at the end */
    uint64_t offset;   /* of the part that is being gathered */

    enum backup_part part;
    struct buffer gathered;
    uint8_t type;
    size_t size;
    uint32_t crc;
};

/* ERR_DAMAGED names the place. ERR_INVALID: it is no backup, or of a newer release. Errors are final. */
int backup_decode(struct backup_decoder *decoder, struct bytes piece, struct error *err);
/* After the last piece: ERR_DAMAGED if the file is cut short. */
int backup_decode_finish(const struct backup_decoder *decoder, struct error *err);
void backup_decoder_release(struct backup_decoder *decoder);
