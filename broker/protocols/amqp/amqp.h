/* The port for RabbitMQ's clients. docs/rabbitmq.md says what they can expect. */
#pragma once

#include "broker/session/host.h"

extern const struct format amqp_format;

/* Completes an envelope that has its properties_size, for content that another broker has delivered.
 * ERR_INVALID. Any thread may call it. */
int amqp_describe(struct envelope *envelope, struct bytes payload, uint64_t now_ms, struct error *err);

struct amqp_config {
    const char *virtual_hosts;   /* borrowed: names between commas, or "*" */
    uint64_t heartbeat_ms;       /* that clients are offered */
    uint64_t short_heartbeat_ms; /* in its place, for those that are known to bear it */
};

/* Adds a service to the host. */
void amqp_open(struct host *host, const struct address *address, const struct amqp_config *config);
