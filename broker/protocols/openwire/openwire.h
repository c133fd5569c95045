/* The port for ActiveMQ's clients. docs/activemq.md says what they can expect. */
#pragma once

#include "broker/protocols/host.h"

struct openwire_server;

extern const struct format openwire_format;

/* Checks that the address is free, but does not listen yet. `inactivity_ms` is offered to clients as the
 * silence after which to leave this broker. */
int openwire_open(struct openwire_server **server, struct host *host, const struct address *address,
                  uint64_t inactivity_ms, struct error *err);

/* These accept NULL. */

/* Call it when the host has got its core. A port that has been taken meanwhile is logged and tried again. */
void openwire_start(struct openwire_server *server);
/* Call it when the host's clients have been dismissed, before the core goes. The port then refuses TCP, which
 * is what makes a failover client try its next address. */
void openwire_stop(struct openwire_server *server);
void openwire_close(struct openwire_server *server);
