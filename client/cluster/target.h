/* This folder asks a cluster's name servers and brokers, for the command and for a broker's workflows. Its
 * functions block, and abort if memory runs out. */
#pragma once

#include "common/address.h"
#include "common/options.h"
#include "common/secret.h"
#include "common/text.h"

#include <stdatomic.h>

/* Where the cluster is, and who asks. */
struct target {
    struct address_list nameservers;
    struct address_list brokers; /* in their place */
    uint16_t http_port;          /* of those brokers */
    bool is_default;             /* nobody gave an address */
    char group[LABEL_MAX + 1];   /* empty: all */
    uint64_t timeout_ms;
    char user[OPTION_TEXT_MAX];
    char password[SECRET_SIZE_MAX + 1];
    bool tls;
    char tls_ca[OPTION_TEXT_MAX];
    char tls_cert[OPTION_TEXT_MAX];
    char tls_key[OPTION_TEXT_MAX];
    struct ssl_ctx_st *trust; /* for frames; NULL without TLS */

    /* Told of each failure of api.h, with the HTTP status that fits it. */
    void (*on_failure)(void *arg, unsigned status, const char *text);
    void *arg;
    const atomic_bool *stopping; /* once it is true, calls of api.h end within about a second */
};
