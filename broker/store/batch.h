/* A batch: the unit that the journal numbers, syncs and replicates. The same bytes go to disk and to the
 * slave.
 *
 *   CRC32C of the rest u32 | size of the records u32 | position u64 | epoch u64 | epoch's nonce u64 | records
 *
 * Positions count from 1. Each epoch opens with a batch that has no records. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

enum {
    BATCH_HEADER_SIZE = 32,
    BATCH_SIZE_MAX = 640 << 20, /* the largest message, and what may share its batch */
};

struct batch {
    uint64_t position;
    uint64_t epoch;
    uint64_t nonce;
    struct bytes records;
};

struct blob *batch_encode(const struct batch *batch);
/* The same in a blob that has the records already, behind room for the header. */
void batch_seal(struct blob *blob, const struct batch *batch);

/* Reads and checks the batch that `data` begins with. ERR_DAMAGED if it is not whole. */
int batch_decode(struct batch *batch, struct bytes data, struct error *err);

/* For bytes that batch_encode made, or batch_decode has checked. */
struct batch batch_of(struct bytes data);
