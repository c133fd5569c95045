/* The server's side of WebSocket, as a byte stream in each direction. No I/O. */
#pragma once

#include "common/chain.h"
#include "common/error.h"

enum {
    UPGRADE_SIZE_MAX = 16 * 1024
};

struct websocket;

struct websocket_offer {
    const char *protocol;        /* as people call it */
    const char *subprotocols[5]; /* the best first, and then NULL */
};

/* Answers the HTTP request that `data` begins with, and gives its size. A browser's page must be from
 * loopback or from one of `origins`, which has commas between them or is "*". ERR_BUSY: it is incomplete.
 * After any other error the answer is a refusal. */
int websocket_accept(struct websocket **websocket, struct bytes data, size_t *size,
                     const struct websocket_offer *offer, const char *origins, struct chain *answer,
                     struct error *err);
/* Accepts NULL. */
void websocket_free(struct websocket *websocket);

/* Takes all of `data`. The messages' bytes go to `stream`, and the answers to pings and to a close go to
 * `answers`. Returns false once it is closed, by the peer or for the peer's mistake. */
bool websocket_read(struct websocket *websocket, struct bytes data, struct buffer *stream,
                    struct chain *answers);

/* The caller adds the `size` bytes of the message. */
void websocket_begin_message(struct chain *out, size_t size, bool is_text);
void websocket_write_close(struct chain *out);
