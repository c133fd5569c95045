/* A connection for a thread that may block, though never for long. */
#pragma once

#include "common/address.h"
#include "common/buffer.h"

struct blocking_socket {
    int descriptor;
    struct tls *tls; /* NULL: plain */
    uint64_t patience_ms;
};

/* With TLS unless `authority`, a file's name, is empty. Close it whatever the outcome. */
int blocking_socket_open(struct blocking_socket *sock, const struct address *address, const char *authority,
                         uint64_t patience_ms, struct error *err);
void blocking_socket_close(struct blocking_socket *sock);

/* Adds some bytes to `input`. ERR_BUSY: none have come within `wait_ms`. */
int blocking_socket_read(struct blocking_socket *sock, struct buffer *input, uint64_t wait_ms,
                         struct error *err);
int blocking_socket_write(struct blocking_socket *sock, struct bytes data, struct error *err);
