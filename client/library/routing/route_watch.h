/* A standing connection to one name server, which pushes the broker groups and the routes into a cache. */
#pragma once

#include "client/library/routing/route_cache.h"

/* Its owner sets the first four fields, and closes the socket. */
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

/* True if a new layout has come. */
bool route_watch_step(struct route_watch *watch, uint64_t now_ms);
/* Leaves this name server for the next. */
void route_watch_move_on(struct route_watch *watch);

/* The route is about to be freed. */
void route_watch_forget(struct route_watch *watch, const struct route *route);

/* Returns TQ_UNAVAILABLE, and says why the groups or a route are not known. */
tq_status route_watch_explain(const struct route_watch *watch);
