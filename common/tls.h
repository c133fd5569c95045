/* TLS over a non-blocking descriptor, for the servers and the client library. It never aborts for lack of
 * memory, and hides no bytes: what poll says of the descriptor is all there is to wait for. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

enum {
    TLS_FIRST_BYTE = 0x16,
    TLS_RECORD_SIZE = 16 * 1024,
    TLS_NAME_MAX = 255,
};

/* Certificates and trust, as the files were when it was made. */
struct ssl_ctx_st;
struct tls;

/* PEM files. An empty name means none. */
struct tls_files {
    const char *certificate; /* with its chain */
    const char *key;
    const char *authority;
};

/* With an authority, every client needs a certificate from it. */
int tls_context_for_accepting(struct ssl_ctx_st **context, const struct tls_files *files, struct error *err);
/* Without an authority, the system's are trusted. */
int tls_context_for_dialing(struct ssl_ctx_st **context, const struct tls_files *files, struct error *err);
/* Why clients would refuse the context's own certificate: its dates and, with a `host`, that it lacks that
 * name or that `trust` does not vouch for it. */
int tls_context_check_own(struct ssl_ctx_st *context, const char *host, struct ssl_ctx_st *trust,
                          struct error *err);
/* Of its own certificate, in seconds since 1970. */
int64_t tls_context_expiry(const struct ssl_ctx_st *context);
/* Streams keep what they need of it. Accepts NULL. */
void tls_context_free(struct ssl_ctx_st *context);

/* `host` is what the peer's certificate must name, or NULL for an accepted connection. It borrows the
 * descriptor. */
int tls_open(struct tls **tls, struct ssl_ctx_st *context, int descriptor, const char *host,
             struct error *err);
/* Accepts NULL. */
void tls_free(struct tls *tls);

/* Call it until it returns 0. ERR_BUSY: again when the descriptor is readable or, with `*must_write`,
 * writable. ERR_DENIED: the two sides cannot agree, and trying again will not help. */
int tls_shake_hands(struct tls *tls, bool *must_write, struct error *err);

/* The common name of the peer's verified certificate. False if it has none. */
bool tls_peer_name(struct tls *tls, char name[TLS_NAME_MAX + 1]);

/* One thread may read while another writes. Both return 0 with `*done` bytes moved, which is none if the
 * descriptor would block. */

/* `capacity` is at least TLS_RECORD_SIZE. ERR_NOT_FOUND: the peer has closed. ERR_DENIED: it refuses us. */
int tls_read(struct tls *tls, void *data, size_t capacity, size_t *done, struct error *err);
/* What it does not take must be offered first the next time. */
int tls_write(struct tls *tls, const struct iovec *vectors, size_t count, size_t *done, struct error *err);

/* Writes what is left, and the alert that no more is coming, if the descriptor takes them at once. */
void tls_end_output(struct tls *tls, bool with_alert);
