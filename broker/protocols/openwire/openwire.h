/* The port for ActiveMQ's clients. docs/activemq.md says what they can expect. */
#pragma once

#include "broker/session/host.h"

extern const struct format openwire_format;

/* Adds a service to the host. `inactivity_ms` is offered to clients as the silence after which to leave this
 * broker. */
void openwire_open(struct host *host, const struct address *address, uint64_t inactivity_ms);
