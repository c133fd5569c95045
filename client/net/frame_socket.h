/* One outgoing connection that carries frames. Only polling ever blocks.
 * One thread may read and another write once the connection is open. */
#pragma once

#include "common/tcp.h"
#include "proto/frame.h"

enum frame_socket_state {
    FRAME_SOCKET_CLOSED,
    FRAME_SOCKET_RESOLVING,
    FRAME_SOCKET_CONNECTING,
    FRAME_SOCKET_SHAKING_HANDS,
    FRAME_SOCKET_OPEN,
};

/* Bytes from `start` to `end` are waiting. */
struct frame_socket_buffer {
    uint8_t *data;
    size_t start;
    size_t end;
    size_t capacity;
};

/* A zeroed socket is closed. It may be moved by assignment. */
struct frame_socket {
    enum frame_socket_state state;
    int descriptor; /* -1 while it is connecting */
    short ready;    /* what polling found */
    const struct protocol *protocol;
    struct address address;
    struct tcp_race race;
    struct ssl_ctx_st *trust; /* NULL: plain */
    struct tls *tls;

    /* At most twice the largest frame. It grows with what has come, not by a claim. */
    struct frame_socket_buffer input;
    struct arena arena;
    bool greeted;  /* the peer's preamble has come */
    bool mismatch; /* and is not this protocol's, or the two sides cannot agree on TLS */
    uint64_t bytes_read;

    struct frame_socket_buffer output; /* a greeting, a ping, or one Subscribe for each consumer */
    bool congested;                    /* the socket took less than it was offered */
    uint64_t bytes_written;
};

/* Starts to connect, and queues the preamble and a first frame. On failure the socket is closed. With
 * `trust`, which it borrows, it speaks TLS. */
int frame_socket_open(struct frame_socket *socket, const struct protocol *protocol,
                      const struct address *address, struct ssl_ctx_st *trust, unsigned type,
                      const void *header, struct error *err);
/* The same over a connected, non-blocking descriptor, which it takes over. */
int frame_socket_adopt(struct frame_socket *socket, const struct protocol *protocol,
                       const struct address *address, int descriptor, unsigned type, const void *header,
                       struct error *err);
void frame_socket_close(struct frame_socket *socket);

/* Copies a frame that has no body to the output. */
int frame_socket_queue(struct frame_socket *socket, unsigned type, const void *header, struct error *err);

/* Writes what it can of the output; true once that is empty. A failure to write is left for frame_socket_read
 * to find, after the peer's last words. */
bool frame_socket_flush(struct frame_socket *socket);

/* Both, for a frame that may be lost. */
void frame_socket_tell(struct frame_socket *socket, unsigned type, const void *header);

/* Writes the caller's bytes, once the output is empty. Returns how many were taken. */
size_t frame_socket_write(struct frame_socket *socket, struct iovec *parts, size_t count);

/* Reads once, if the socket is ready. Take all frames before the next call. */
int frame_socket_read(struct frame_socket *socket, struct error *err);

/* Does what the socket is ready for: connects, flushes and reads. */
int frame_socket_advance(struct frame_socket *socket, struct error *err);

/* The next frame, valid until the next call or read. ERR_BUSY: none is complete. */
int frame_socket_next(struct frame_socket *socket, struct frame *frame, struct error *err);

/* Both of those, passing over a broker's pings. */
int frame_socket_answer(struct frame_socket *socket, struct frame *frame, struct error *err);

/* Waits until the socket is ready. */
void frame_socket_poll(struct frame_socket *socket, int timeout_ms);

/* Sockets that are polled together. A zeroed set is empty, and so is one whose count is reset. */
struct socket_set {
    struct frame_socket **sockets;
    struct pollfd *entries; /* with room for one more */
    size_t count;
    size_t capacity;
};

/* Notes the socket's interest now, so that polling needs no lock. False if memory runs out. */
bool socket_set_add(struct socket_set *set, struct frame_socket *socket);
/* After at least one socket_set_add. Waits until a socket is ready, or `wake` (unless it is -1) is readable,
 * which the result tells. */
bool socket_set_poll(struct socket_set *set, int wake, int timeout_ms);
void socket_set_release(struct socket_set *set);

/* In host_lookup.c: turning a name into socket addresses without blocking the caller. */

/* Asks on another thread. `*descriptor` becomes readable when host_lookup_finish may be called. The caller
 * closes it, and may do so at any time. */
int host_lookup_start(const struct address *address, int *descriptor, struct error *err);
int host_lookup_finish(struct tcp_targets *targets, int descriptor, struct error *err);
