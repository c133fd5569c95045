/* Large payloads in other forms. One is converted once for all who get it at about the same time, and both
 * forms count as output until the last of them has it. Call it only from the loop's thread. */
#pragma once

#include "broker/model/message.h"

struct core;

/* Set `formats` and `output_bytes`; the rest begins as zero. */
struct conversions {
    const struct format *const *formats; /* by payload_format */
    size_t *output_bytes;
    struct core *core; /* which is charged for the work, or NULL */
    struct conversion *kept;
    size_t bytes_since_sweep;
};

struct converted {
    struct blob *blob;
    uint32_t properties_size;
};

typedef struct converted convert_fn(const void *arg);

/* Calls `convert`, unless it has the result. `form` tells the forms of one source apart. The caller releases
 * the blob. */
struct converted conversions_get(struct conversions *conversions, struct blob *source, uint64_t form,
                                 convert_fn *convert, const void *arg);
/* Frees those that nobody else refers to. */
void conversions_sweep(struct conversions *conversions);
void conversions_release(struct conversions *conversions);
