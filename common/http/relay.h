/* Joins a client's connection to a local one, for a library that wants a descriptor of its own. */
#pragma once

#include "common/conn.h"

typedef void relay_take_fn(void *arg, struct conn *client);

struct relays {
    struct loop *loop;
    struct list all; /* the one that was busy longest ago first */
    uint32_t last_id;
    size_t count;
    uint64_t patience_ms; /* with a client that does not read */
};

void relays_init(struct relays *relays, struct loop *loop, uint64_t patience_ms);
void relays_close(struct relays *relays);

/* Owns both, and returns an id. It ends with the client's stream, or once the client has all of the local
 * one. */
uint32_t relay_start(struct relays *relays, struct conn *client, struct socket *local);

/* Ends the one that has been idle longest. False if all are busy. */
bool relays_make_room(struct relays *relays);

/* These accept the id of one that has ended. */
void relay_set_busy(struct relays *relays, uint32_t id, bool is_busy);
/* When the local side ends, `take` gets the client's connection with this unused input, which it takes over.
 */
void relay_divert(struct relays *relays, uint32_t id, struct buffer *input, relay_take_fn *take, void *arg);
const struct socket *relay_client(struct relays *relays, uint32_t id);
