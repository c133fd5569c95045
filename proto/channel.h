/* Frames on a connection: the preamble, then whole, decoded frames within their limits. */
#pragma once

#include "common/conn.h"
#include "common/secret.h"
#include "proto/frame.h"

struct channel;

/* No handler is called from inside a channel_ function, or after channel_close. */
struct channel_handler {
    /* The frame lives until this returns. 0: handled. ERR_BUSY: the channel pauses, and offers the frame
     * again after conn_resume. Any other error ends the channel as malformed. It may close the
     * channel. */
    int (*on_frame)(void *arg, const struct frame *frame, struct error *err);
    /* Optional: the frames at hand are handled. `needed` is the size of an incomplete one behind them, or 0.
     */
    void (*on_lull)(void *arg, size_t needed);
    /* Optional: some output went out. */
    void (*on_sent)(void *arg);
    /* `is_malformed`: the peer broke the protocol or a limit; otherwise it closed, or the network failed. The
     * handler may still send a last frame, and must call channel_close. */
    void (*on_end)(void *arg, bool is_malformed, const char *reason);
};

/* Owns the socket and sends the preamble. Frames may have no body until channel_allow_body. */
struct channel *channel_new(struct loop *loop, struct socket *socket, const struct protocol *protocol,
                            const struct channel_handler *handler, void *arg);
/* The same over a connection whose first bytes have been looked at, but not used. */
struct channel *channel_adopt(struct loop *loop, struct conn *conn, const struct protocol *protocol,
                              const struct channel_handler *handler, void *arg);
/* Accepts NULL. */
void channel_close(struct channel *channel);
/* Ends the channel but not its connection, which the caller must hand over at once. From inside on_frame,
 * that frame counts as used. */
struct conn *channel_detach(struct channel *channel);

/* The cluster secret, for a new channel between servers. The secrets are borrowed, and there may be none. */

/* For the caller: nothing is sent or heard until both sides have proved the secret. */
void channel_prove(struct channel *channel, const struct cluster_secrets *secrets);
/* For the callee, which must use channel_check_proof before it trusts a frame. */
void channel_expect_proof(struct channel *channel, const struct cluster_secrets *secrets);
/* ERR_DENIED, which the peer is told too, if there is a secret and the peer has not proved it. */
int channel_check_proof(struct channel *channel, struct error *err);

void channel_allow_body(struct channel *channel, size_t max_body_size);
/* From here on large bodies are read into a spool, and have an owner. Call the second as spool_tidy. */
void channel_spool_bodies(struct channel *channel, size_t buffer_size);
void channel_tidy(struct channel *channel);
struct conn *channel_conn(const struct channel *channel);

/* `header` is a protobuf-c message; `body` may be NULL. */
void channel_send(struct channel *channel, unsigned type, const void *header, struct blob *body);

/* The same onto any chain, for output that is held back. */
void frame_append(struct chain *chain, unsigned type, const void *header, struct blob *body);
/* The same, given a frame_head_bound. */
void frame_append_within(struct chain *chain, unsigned type, const void *header, size_t head_bound,
                         struct blob *body);
