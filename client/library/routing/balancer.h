/* Which broker group a send goes to, where there are several. It keeps the routes for that up to date. A
 * client that keeps to one group, or has no name servers, watches none. All functions need the client's lock.
 */
#pragma once

#include "client/library/connection/pool.h"
#include "client/library/routing/route_cache.h"

/* A standing connection to one name server, which pushes the broker groups and the routes into a cache. Its
 * owner sets the first four fields, and closes the socket. */
struct route_watch {
    struct route_cache *cache;
    const struct address_list *nameservers;
    struct ssl_ctx_st *trust;
    size_t server; /* the one in use */

    struct frame_socket socket;
    struct error reason; /* why the last connection ended */
    size_t failures;     /* in a row */
    bool awaits_answer;
    uint64_t now_ms; /* of the last step */
    uint64_t dialed_ms;
    uint64_t retry_ms;
    uint64_t asked_ms;
};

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

/* In producer.c. As tq_send if it is to `wait`, and else as tq_send_async. It takes the client's lock itself.
 */
tq_status producer_send(struct balancer *balancer, const char *destination, const tq_message *message,
                        tq_outcome_fn *on_outcome, void *arg, bool wait);

/* In route_watch.c. True if a new layout has come. */
bool route_watch_step(struct route_watch *watch, uint64_t now_ms);
/* Leaves this name server for the next. */
void route_watch_move_on(struct route_watch *watch);

/* The route is about to be freed. */
void route_watch_forget(struct route_watch *watch, const struct route *route);

/* Returns TQ_UNAVAILABLE, and says why the groups or a route are not known. */
tq_status route_watch_explain(const struct route_watch *watch);
