/* Routes for RocketMQ clients. A topic is a stream, a broker's name is its group's, and a queue a partition.
 */
#pragma once

#include "nameserver/nameserver.h"

struct rocketmq_routes;

/* Has the server pass such connections on. Close it before the server. */
struct rocketmq_routes *rocketmq_routes_open(struct loop *loop, struct nameserver *server);
/* Accepts NULL. */
void rocketmq_routes_close(struct rocketmq_routes *routes);
