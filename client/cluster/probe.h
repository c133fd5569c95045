/* One question to a server and its one answer, for several servers at once. */
#pragma once

#include "client/net/frame_socket.h"

struct probe {
    struct address address;
    struct frame_socket socket;
    bool waiting;
    bool answered;
    bool asked;          /* the question has left, so it may have had an effect */
    struct frame answer; /* valid until the socket is closed */
    struct error failure;
};

/* The caller closes the socket. */
void probe_start(struct probe *probe, const struct address *address, struct ssl_ctx_st *trust,
                 const struct protocol *protocol, unsigned type, const void *header);

/* Blocks until each is answered or has failed, or the time is up.  */
void probe_wait(struct probe *probes, size_t count, uint64_t timeout_ms);
