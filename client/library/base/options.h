/* What the application configures for a client. */
#pragma once

#include "client/library/base/status.h"
#include "common/address.h"
#include "common/secret.h"
#include "common/text.h"
#include "common/tls.h"
#include "proto/limits.h"

enum {
    FILE_NAME_MAX = 2047
};

struct tq_options {
    struct address_list nameservers; /* one of the two lists is empty */
    struct address_list brokers;
    char group[LABEL_MAX + 1]; /* empty: all that the name servers know */
    uint64_t timeout_ms;       /* UINT64_MAX: never give up */
    size_t window;
    size_t window_bytes;
    char user[USER_NAME_MAX + 1];
    char password[SECRET_SIZE_MAX + 1];
    bool uses_tls;
    char tls_ca[FILE_NAME_MAX + 1];
    char tls_cert[FILE_NAME_MAX + 1];
    char tls_key[FILE_NAME_MAX + 1];
};

extern const struct tq_options default_options;

/* For a group's name, or a broker's. */
tq_status options_check_label(const char *text);
