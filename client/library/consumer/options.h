/* What the application configures for a consumer. */
#pragma once

#include "client/library/base/status.h"

enum {
    SELECTOR_TEXT_MAX = 32 * 1024,
    REJECT_CAUSE_MAX = 512,
    DURABLE_NAME_MAX = 255, /* also of its client id */
};

struct durable_name {
    char name[DURABLE_NAME_MAX + 1]; /* empty: the subscription is not durable */
    char client_id[DURABLE_NAME_MAX + 1];
};

struct tq_consumer_options {
    uint32_t prefetch;
    bool has_prefetch; /* the application has chosen it */
    size_t prefetch_bytes;
    char *selector; /* owned; NULL: none */
    struct durable_name durable;
    bool exclusive;
    bool browse;
    tq_start start;
    uint64_t start_at;
    uint32_t partition; /* plus one; 0: all */
};

/* NULL `options` mean the defaults. The caller frees the copy's selector, which is NULL after a failure. */
tq_status consumer_options_copy(tq_consumer_options *copy, const tq_consumer_options *options);

/* `client_id` may be NULL. A failure changes nothing. */
tq_status durable_name_set(struct durable_name *durable, const char *name, const char *client_id);
