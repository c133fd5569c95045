/* The header of the PROXY protocol, versions 1 and 2, by which a load balancer names its client. No I/O. */
#pragma once

#include "common/address.h"
#include "common/bytes.h"

enum {
    PROXY_HEADER_MAX = 4096, /* with the extensions of version 2, which are skipped */
};

/* Reads the header that `data` begins with. `*client` gets no host if the balancer speaks for itself.
 * ERR_BUSY: incomplete. ERR_DENIED: it is no such header. */
int proxy_header_read(struct bytes data, size_t *size, struct address *client, struct error *err);
