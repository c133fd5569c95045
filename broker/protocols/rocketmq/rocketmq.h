/* RocketMQ's remoting protocol, over streams. docs/rocketmq.md describes what clients see. */
#pragma once

#include "broker/session/host.h"

struct rocketmq_config {
    struct address advertised;  /* goes into message ids */
    uint64_t client_timeout_ms; /* of silence */
    uint64_t check_interval_ms; /* between two questions about a half message */
};

extern const struct format rocketmq_format;

/* Opens a service, which the host owns. */
void rocketmq_open(struct host *host, const struct address *address, const struct rocketmq_config *config);
