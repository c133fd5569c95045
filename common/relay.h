/* Joins a client's connection to a local one, for a library that wants a descriptor of its own. */
#pragma once

#include "common/socket.h"

struct relays {
    struct loop *loop;
    struct list all;
    size_t count;
    uint64_t patience_ms; /* with a client that does not read */
};

void relays_init(struct relays *relays, struct loop *loop, uint64_t patience_ms);
void relays_close(struct relays *relays);

/* Owns both. It ends with the client's stream, or once the client has all of the local one. */
void relay_start(struct relays *relays, struct socket *client, struct socket *local);
