/* Which broker group a send goes to, where there are several. It keeps the routes for that up to date. A
 * client that keeps to one group, or has no name servers, watches none. All functions need the client's lock.
 */
#pragma once

#include "client/library/connection/pool.h"
#include "client/library/routing/route_watch.h"

struct balancer {
    struct connection_pool *pool;
    struct route_cache cache;
    struct route_watch watch;
    uint64_t unrouted_number; /* requests up to this may have been sent by routes that are no longer known */
    uint64_t trusted_ms;      /* when the name server last saw all the masters that the client has */
    struct connection *last_source; /* of the message that was received last */
};

struct pick {
    struct connection *connection;
    bool must_wait; /* for the route, or for the sends on `connection`; then pick again */
};

void balancer_init(struct balancer *balancer, struct connection_pool *pool);
void balancer_release(struct balancer *balancer);

/* On the I/O thread. */
void balancer_step(struct balancer *balancer);

/* Opens it if need be. NULL, with the last error set, if it cannot. */
struct connection *balancer_connect(struct balancer *balancer, struct broker_group *group);

/* Finds the route, or adds it and has it asked for, which may free another that no consumer uses. NULL if
 * memory runs out. */
struct route *balancer_route(struct balancer *balancer, struct destination destination);

/* `properties` are the message's, encoded. */
tq_status balancer_pick(struct balancer *balancer, struct destination destination, struct bytes properties,
                        struct pick *pick);
/* The default group. */
tq_status balancer_pick_default(struct balancer *balancer, struct pick *pick);
