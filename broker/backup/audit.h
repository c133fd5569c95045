/* Checks that a checkpoint's rows agree with each other, and that the core can load them and replay batches
 * on them. It takes the memory that a broker takes at start, however many messages there are. */
#pragma once

#include "broker/store/batch.h"
#include "broker/store/kv.h"

#include <stdio.h>

struct audit;

struct audit_counts {
    uint64_t rows;
    uint64_t destinations; /* in the checkpoint, with subscriptions */
    uint64_t messages;     /* after the batches */
    uint64_t message_bytes;
};

/* With `kv`, which holds the same rows, an error names the very entry that lacks its message. */
struct audit *audit_new(struct kv *kv);
/* Accepts NULL. */
void audit_free(struct audit *audit);

/* Pass all rows in order, end them, and then pass the batches that follow the checkpoint. Errors are final.
 */
int audit_row(struct audit *audit, struct bytes key, struct bytes value, struct error *err);
int audit_end_rows(struct audit *audit, struct error *err);
int audit_batch(struct audit *audit, const struct batch *batch, struct error *err);

struct audit_counts audit_counts(const struct audit *audit);
/* `position` is that of the checkpoint. */
void audit_describe(const struct audit_counts *counts, uint64_t position, FILE *out);
