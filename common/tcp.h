/* The system calls of a non-blocking TCP stream, for the servers and the client library. */
#pragma once

#include "common/address.h"
#include "common/tls.h"

#include <netdb.h>

/* As getaddrinfo, whose result it returns. It blocks unless the flags have AI_NUMERICHOST. */
int tcp_look_up(const struct address *address, int flags, struct addrinfo **found);

/* Returns a descriptor, or -1. Once that is writable, the second says whether it has connected. */
int tcp_start_connecting(const struct sockaddr *target, struct error *err);
int tcp_finish_connecting(int descriptor, struct error *err);

/* As tls_read and tls_write, and plain if `tls` is NULL. */
int tcp_read(int descriptor, struct tls *tls, void *data, size_t capacity, size_t *done, struct error *err);
int tcp_write(int descriptor, struct tls *tls, const struct iovec *vectors, size_t count, size_t *done,
              struct error *err);
