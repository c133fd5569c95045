/* Non-blocking TCP, as little of it as conn.h needs. It is TLS if the process has been set up so. */
#pragma once

#include "common/address.h"
#include "common/loop.h"

#include <sys/uio.h>

enum {
    PEER_NAME_MAX = 255
};

struct socket;
struct listener;

/* Called when a wanted direction may make progress. It may close the socket. */
typedef void socket_ready_fn(void *arg, bool readable, bool writable);

/* Never fails at once: a failed look-up or connect is reported by the first read or write. */
struct socket *socket_connect(struct loop *loop, const struct address *address);
void socket_watch(struct socket *socket, socket_ready_fn *ready, void *arg);
void socket_want(struct socket *socket, bool read, bool write);
/* While the loop is overloaded it waits in line with others of its kind, behind timers and all other sockets.
 */
void socket_make_patient(struct socket *socket);

/* Gives a socket that has yielded bytes to the loop of another thread, where it wants nothing at first. */
void socket_move(struct socket *socket, struct loop *loop);

/* 0 with `*done` bytes moved, which is none if the socket would block. Any error ends the stream;
 * ERR_NOT_FOUND means that the peer closed it in good order. A read needs room for 16 KiB, and what a write
 * does not take must be offered first the next time. */
int socket_read(struct socket *socket, void *data, size_t capacity, size_t *done, struct error *err);
int socket_write(struct socket *socket, const struct iovec *vectors, size_t count, size_t *done,
                 struct error *err);

/* The peer reads the end of the stream, and may go on writing. Only for one that is connected.
 * `is_abrupt` leaves out TLS's closing alert. A peer that closes without reading that alert resets the
 * stream, and so discards what it has yet to transmit. */
void socket_end_output(struct socket *socket, bool is_abrupt);

const char *socket_peer(const struct socket *socket);
/* These two are known once it has given bytes. The name is that of the peer's certificate, if it has one. */
bool socket_is_encrypted(const struct socket *socket);
bool socket_peer_name(const struct socket *socket, char name[PEER_NAME_MAX + 1]);
void socket_close(struct socket *socket);
/* Has the close, or the process's death, reset the stream, so that the peer's next write fails. After an
 * orderly end that write would succeed, and be lost. */
void socket_reset_on_close(struct socket *socket);

/* Whether the peer's machine has acknowledged all that was written, and the end of it. */
bool socket_is_acknowledged(const struct socket *socket);

/* A client, as the broker saw it that passes its connection on. */
struct origin {
    const char *peer;
    bool is_encrypted;
    const char *name; /* of its certificate, or empty */
};

/* From now on the three functions above tell of that client. Copies the texts. */
void socket_speak_for(struct socket *socket, const struct origin *origin);
bool socket_is_passed_on(const struct socket *socket);

/* What names a TCP connection. */
struct tcp_ends {
    struct ip local;
    struct ip remote;
    uint16_t local_port;
    uint16_t remote_port;
};

/* False unless it is connected. */
bool socket_ends(const struct socket *socket, struct tcp_ends *ends);
/* Makes the remote end find out that the connection is gone, after its local address has moved to this
 * machine: it answers our SYN with an ACK, and our kernel answers that with a reset which it believes. The
 * port's listener must be floating. False while this machine lacks the address. */
bool socket_tickle(const struct tcp_ends *ends);

/* The callback owns the socket. */
typedef void listener_accept_fn(void *arg, struct socket *socket);

int listener_open(struct listener **listener, struct loop *loop, const struct address *address,
                  listener_accept_fn *accept, void *arg, struct error *err);

struct listener_options {
    /* It takes connections to an address that moves between machines, and that this one may lack for now. */
    bool is_floating;
    /* Optional, and borrowed: connections from there must begin with a PROXY header, which names the peer. */
    const struct network_list *proxies;
};

int listener_open_with(struct listener **listener, struct loop *loop, const struct address *address,
                       struct listener_options options, listener_accept_fn *accept, void *arg,
                       struct error *err);
/* Accepts NULL. */
void listener_close(struct listener *listener);
