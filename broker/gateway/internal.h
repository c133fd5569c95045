/* What the gateway's files ask of each other. */
#pragma once

#include "broker/gateway/gateway.h"
#include "common/memory.h"
#include "common/silence.h"
#include "proto/channel.h"
#include "proto/gateway.pb-c.h"

enum {
    GATEWAY_HEARTBEAT_MS = 200,
    HOLD_MS = 4000, /* without a master; the slowest stock client waits 10 s for a greeting */
};

struct port {
    struct list node;
    struct gateway *gateway;
    struct port_spec spec;
    struct listener *listener;
    struct listener *floating; /* at that address, unless the other listens at all addresses */
    uint64_t retry_in_ms;
};

/* The connections that clients have to a master at the floating address. */
struct floating {
    bool exists;
    struct ip ip;
    struct buffer ends; /* as in Clients */
    struct timer *timer;
    size_t offset;
    size_t round;
    uint64_t waited_ms; /* for the address */
};

struct gateway {
    struct loop *loop;
    struct gateway_config config;
    struct list ports;
    bool serves; /* as the ports were last set */
    bool is_open;
    bool is_stopping;

    struct address master;
    uint64_t least_epoch;
    struct watch *watch;
    uint64_t watch_again_in_ms;
    uint64_t masterless_ms;

    struct list held;    /* tunnels, oldest first */
    struct list tunnels; /* the others */
    size_t tunnel_count;
    size_t opening_count;
    size_t buffered_bytes; /* in all tunnels */

    struct list strangers; /* callers that have yet to say what they want, oldest first */
    size_t stranger_count;
    struct list watchers;
    uint64_t since_clients_ms;

    struct floating floating;
    struct task settle;
    struct log_limit complaints;
};

static inline bool gateway_serves(const struct gateway *gateway)
{
    return gateway->config.host != NULL && host_takes_clients(gateway->config.host);
}

static inline bool gateway_may_complain(struct gateway *gateway)
{
    return log_limit_allows(&gateway->complaints, loop_now_ms(gateway->loop));
}

static inline void gateway_wake(struct gateway *gateway)
{
    loop_defer(gateway->loop, &gateway->settle);
}

/* ports.c */

struct port *ports_find(const struct gateway *gateway, const char *name);
/* Opens and closes the listeners, as `serves` and `is_open` say. */
void ports_update(struct gateway *gateway, uint64_t elapsed_ms);

/* watch.c: the connection by which a gateway knows that a master serves. */

struct watch {
    struct gateway *gateway;
    struct channel *channel;
    struct address address;
    uint64_t id;
    uint64_t epoch; /* that it serves, or 0 */
    struct silence silence;
    uint64_t since_heartbeat_ms;
    uint64_t offered; /* the first number of the lot that awaits its answer, or 0 */
    bool has_let_go;  /* of the floating address's clients */
};

struct channel *gateway_call(struct gateway *gateway, const struct address *address,
                             const struct channel_handler *handler, void *arg);
void watch_open(struct gateway *gateway);
/* Its tunnels end too. Nothing happens without one. */
void watch_close(struct gateway *gateway);
bool watch_finds_master(const struct gateway *gateway);
void watch_offer_salvage(struct watch *watch);
void watch_tick(struct watch *watch, uint64_t elapsed_ms);

/* tunnel.c: one client's connection, on the broker that passes it on. */

/* Owns the connection. */
void tunnel_new(struct port *port, struct conn *client, bool is_abandoned);
/* Gives those that are held to the master, be that this broker or another. */
void tunnels_release(struct gateway *gateway);
/* The watch has ended. */
void tunnels_cut(struct gateway *gateway);
void tunnels_tick(struct gateway *gateway, uint64_t elapsed_ms);
/* Whether any has input that no master's machine has yet. */
bool tunnels_have_input(const struct gateway *gateway);
/* Those of that port, or with NULL all. */
void tunnels_close(struct gateway *gateway, const struct port *port);

/* gateway_server.c: the master's side. */

void watchers_advance(struct gateway *gateway);
void watchers_tick(struct gateway *gateway, uint64_t elapsed_ms);
void watchers_send_clients(struct gateway *gateway, struct bytes ends, bool replaces);
void callers_close(struct gateway *gateway);

/* floating.c */

void floating_init(struct gateway *gateway);
void floating_release(struct gateway *gateway);
/* Whether the connection has come to the floating address. If so, it is added to `ends`, unless that is NULL.
 */
bool floating_has(const struct gateway *gateway, const struct socket *socket, struct buffer *ends);
/* On a master: tells the watchers of all such connections. */
void floating_announce(struct gateway *gateway);
void floating_note_clients(struct gateway *gateway, const Gateway__Clients *clients);
/* This broker has begun to serve, so it tells the former master's clients once the address has come. */
void floating_take_over(struct gateway *gateway);
/* Another broker serves, so the address is about to leave, and what a client then wrote would reach nobody.
 * This resets the connections that linger there. False if it needs another call. */
bool floating_let_go(struct gateway *gateway);
