/* Routes for RocketMQ clients. A topic is a stream, a broker's name is its group's, and a queue a partition.
 */
#pragma once

#include "common/conn.h"
#include "common/log.h"
#include "nameserver/groups.h"

struct rocketmq_routes {
    struct loop *loop;
    const struct groups *groups;
    struct list clients; /* the one that has been silent longest first */
    size_t count;
    uint64_t awake_ms;
    struct log_limit complaints;
};

void rocketmq_routes_init(struct rocketmq_routes *routes, struct loop *loop, const struct groups *groups);
void rocketmq_routes_close(struct rocketmq_routes *routes);

/* Takes over the connection. */
void rocketmq_routes_add(struct rocketmq_routes *routes, struct conn *conn);
void rocketmq_routes_tick(struct rocketmq_routes *routes, uint64_t elapsed_ms);
