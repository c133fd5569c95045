/* What the conformance suite needs of a protocol. A driver turns the suite's requests into bytes, and bytes
 * into events. It includes nothing from broker/.
 *
 * A client has one connection, one destination, at most one subscription and one transaction. Messages are
 * persistent, and each one's body is a number. */
#pragma once

#include "common/conn.h"
#include "tests/sim/world.h"

#define DESTINATION "q"

enum {
    MESSAGES_MAX = 64 /* that one client sends, and that it gets; also its prefetch */
};

enum answer {
    ANSWER_PENDING,
    ANSWER_YES,
    ANSWER_NO,
};

struct sim_delivery {
    unsigned number;
    bool is_marked; /* as redelivered */
    /* What the driver needs to acknowledge it. The bytes are copied. */
    uint64_t tag;
    struct bytes token;
};

struct sim_client {
    const struct driver *driver;
    void *state;       /* the driver's own; zeroed at first */
    struct conn *conn; /* NULL once it has ended */
    unsigned id;       /* no other client has it, but one that comes back keeps it */
    bool is_transacted;

    size_t frames_read;
    /* The driver counts those that say nothing of the broker's state: versions, names, heartbeats, farewells.
     */
    size_t empty_frames;
    enum answer call; /* to the latest request that is not a send; there is one at a time */
    struct {
        unsigned number;
        enum answer answer;
    } sends[MESSAGES_MAX];
    size_t send_count;
    struct sim_delivery deliveries[MESSAGES_MAX];
    size_t delivery_count;
};

/* What not every protocol has. suite.c says what is checked in its place. */
enum feature {
    FEATURE_QUEUES,
    FEATURE_REDELIVERY_MARK,
    FEATURE_WAITING_SENDS,
    FEATURE_FULL_TRANSACTIONS,
    FEATURE_COUNT,
};

struct driver {
    const char *name; /* with which the protocol's options begin */
    uint16_t port;
    bool lacks[FEATURE_COUNT];
    size_t state_size;

    /* Handles the frame that `data` begins with, and returns its size; 0 if it is incomplete. */
    size_t (*read)(struct sim_client *client, struct bytes data);
    /* The newest of `sends`. Outside a transaction, sim_client_on_confirm follows. */
    void (*send)(struct sim_client *client, struct bytes body);

    /* Calls, which sim_client_on_answer ends. A transacted client's transaction begins with the greeting. */
    void (*greet)(struct sim_client *client);
    void (*subscribe)(struct sim_client *client);
    void (*acknowledge)(struct sim_client *client, const struct sim_delivery *delivery);
    void (*commit)(struct sim_client *client);
};

/* For drivers. Sends are counted from 1. */
void sim_client_write(struct sim_client *client, struct bytes data);
void sim_client_on_answer(struct sim_client *client, bool is_yes);
void sim_client_on_confirm(struct sim_client *client, uint64_t send, bool is_yes);
void sim_client_on_delivery(struct sim_client *client, struct bytes body, struct sim_delivery delivery);
