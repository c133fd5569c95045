/* The native protocol's bytes on a client's connection, from either end. */
#pragma once

#include "broker/session/client.h"
#include "proto/channel.h"

/* A zeroed one has yet to read the preamble, and takes no bodies. */
struct native_framing {
    uint16_t version;
    size_t max_body_size;
};

typedef int native_frame_fn(struct client *client, const struct frame *frame, struct error *err);

void native_write_preamble(struct client *client);
void native_write_ping(struct client *client, struct chain *out);

/* As a client's `take`. ERR_LIMIT: a body is too large. Any error of `handle` but ERR_BUSY is ERR_INVALID. */
int native_take_frame(struct client *client, struct native_framing *framing, struct bytes data, size_t *size,
                      native_frame_fn *handle, struct error *err);
