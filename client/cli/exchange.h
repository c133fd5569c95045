/* One question to a server and its one answer, for several servers at once. */
#pragma once

#include "client/library/wire.h"

struct exchange {
    struct address address;
    struct wire wire;
    bool waiting;
    bool answered;
    bool asked;          /* the question has left, so it may have had an effect */
    struct frame answer; /* valid until the wire is closed */
    struct error failure;
};

/* The caller closes the wire. */
void exchange_start(struct exchange *exchange, const struct address *address, struct ssl_ctx_st *trust,
                    const struct protocol *protocol, unsigned type, const void *header);

/* Blocks until each is answered or has failed, or the time is up. At most ADDRESS_LIST_MAX. */
void exchange_wait(struct exchange *exchanges, size_t count, uint64_t timeout_ms);
