/* The system calls of a non-blocking TCP stream, for the servers and the client library. */
#pragma once

#include "common/address.h"
#include "common/tls.h"

#include <netdb.h>
#include <poll.h>

enum {
    TCP_TARGETS_MAX = 16,
    TCP_HEAD_START_MS = 100, /* the least that RFC 8305 recommends, because callers give up after a second */
};

/* As getaddrinfo, whose result it returns. It blocks unless the flags have AI_NUMERICHOST. */
int tcp_look_up(const struct address *address, int flags, struct addrinfo **found);

/* A host's addresses in the order to try them: the system's, but with IPv4 and IPv6 taking turns. */
struct tcp_targets {
    size_t count;
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } items[TCP_TARGETS_MAX];
};

/* As tcp_look_up. After a failure there are no targets. */
int tcp_find_targets(const struct address *address, int flags, struct tcp_targets *targets);

/* Connects to whichever target answers first, as in RFC 8305: the next attempt starts when one fails or the
 * newest has had its head start, and the earlier ones go on. It never blocks and has no time limit.
 * A zeroed race has ended. It may be moved by assignment. */
struct tcp_race {
    struct pollfd awaited; /* call tcp_race_advance when this is ready; the race owns the descriptor */
    struct tcp_targets targets;
    size_t started;
    int attempts[TCP_TARGETS_MAX]; /* -1 for those that have failed */
    int timer; /* with several targets; `awaited` then is an epoll of it and the attempts */
};

/* There must be a target. On failure the race has ended. */
int tcp_race_start(struct tcp_race *race, const struct tcp_targets *targets, struct error *err);
/* ERR_BUSY: it goes on. Otherwise it has ended: with 0 and a connected descriptor, which is the caller's, or
 * with the reason why the last attempt failed. */
int tcp_race_advance(struct tcp_race *race, int *descriptor, struct error *err);
/* Closes what it has open. Accepts one that has ended. */
void tcp_race_end(struct tcp_race *race);

/* As tls_read and tls_write, and plain if `tls` is NULL. */
int tcp_read(int descriptor, struct tls *tls, void *data, size_t capacity, size_t *done, struct error *err);
int tcp_write(int descriptor, struct tls *tls, const struct iovec *vectors, size_t count, size_t *done,
              struct error *err);
