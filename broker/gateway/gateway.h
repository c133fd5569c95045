/* Any broker is a way in. The gateway owns the ports of clients. While the broker serves, it gives their
 * connections to the protocols; otherwise it passes them on to the master, and holds them briefly while there
 * is none. It also carries salvaged sends there. Call it only from the loop's thread.
 *
 *     client ──► gateway ══ a tunnel for each client ══► the master's gateway ──► protocol
 *                        ── one watch: does it serve? ──►
 */
#pragma once

#include "broker/session/service.h"
#include "common/conn.h"
#include "common/secret.h"

struct gateway;

/* The pointers are borrowed. */
struct gateway_config {
    struct host *host; /* NULL for a process that cannot serve yet */
    const char *group;
    const struct cluster_secrets *secrets;
    const char *listen;
    const char *floating; /* the address that follows the master, or empty */
    const struct network_list *proxies;
    uint64_t master_timeout_ms;
    uint64_t max_connections;
    bool passes_clients_on;
};

enum port_kind {
    PORT_FOR_CLIENTS, /* it refuses TCP without hope of a master, which makes a client try its next address */
    PORT_ALWAYS_OPEN, /* its owner gets every connection, and may pass it on */
    PORT_FOR_BROKERS, /* open while the broker serves */
};

/* The texts are borrowed. */
struct port_spec {
    const char *name; /* by which the master knows it */
    const char *option;
    uint16_t number; /* 0: it does not listen */
    enum port_kind kind;
    void (*adopt)(void *arg, struct conn *conn, struct arrival arrival); /* owns the connection */
    void *arg;
    bool needs_reset; /* these two: as in struct service_ops */
    bool sends_ungreeted;
    uint32_t answer_ms;  /* for which a former master's answer is still awaited */
    const char *refusal; /* optional: what a client is sent if no master comes */
};

struct gateway *gateway_new(struct loop *loop, const struct gateway_config *config);
/* Accepts NULL. */
void gateway_free(struct gateway *gateway);

/* Checks that the address is free. If it is taken later, that is logged and tried again. */
int gateway_open_port(struct gateway *gateway, const struct port_spec *spec, struct error *err);
/* Nothing happens if there is none of that name. */
void gateway_close_port(struct gateway *gateway, const char *name);
/* For a mode whose replication port has no other use. */
int gateway_open_broker_port(struct gateway *gateway, uint16_t number, struct error *err);
/* Takes over another gateway's connection, whose input is still unused. */
void gateway_adopt_caller(struct gateway *gateway, struct conn *conn);

/* Call it whenever the broker has moved. `master` is the replication address of the broker that is the master
 * if this one is not, and has no port if none is known. One that serves an earlier epoch does not count. */
void gateway_advance(struct gateway *gateway, const struct address *master, uint64_t least_epoch);
void gateway_tick(struct gateway *gateway, uint64_t elapsed_ms);

/* As in struct host_config. */
bool gateway_can_pass_on(const struct gateway *gateway, bool may_wait);
/* Owns the connection, whose unused input comes first. The port's owner gets it back if this broker is the
 * next to serve. */
void gateway_pass_on(struct gateway *gateway, const char *port, struct conn *conn);

/* Closes the ports for clients, and sends away those that it passes on. */
void gateway_stop(struct gateway *gateway);
/* False while it has something for a master that may yet take it. */
bool gateway_is_done(const struct gateway *gateway);
/* Whether it passes on a client that may still be reading automatic deliveries. */
bool gateway_has_readers(const struct gateway *gateway);

/* The connections that it passes on or holds. */
size_t gateway_connections(const struct gateway *gateway);
