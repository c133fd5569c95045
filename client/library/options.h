/* What the application configures for a client. */
#pragma once

#include "client/library/status.h"
#include "common/address.h"
#include "common/text.h"

struct tq_options {
    struct address_list nameservers; /* one of the two lists is empty */
    struct address_list brokers;
    char group[LABEL_MAX + 1]; /* empty: the only one */
    uint64_t timeout_ms;       /* UINT64_MAX: never give up */
    size_t window;
    size_t window_bytes;
};

extern const struct tq_options default_options;
