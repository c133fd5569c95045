/* The port for STOMP clients, plain or over WebSocket. docs/stomp.md says what they can expect. */
#pragma once

#include "broker/protocols/host.h"

/* Adds a gate to the host. `origins` is borrowed: the web pages that may connect, beside those on loopback.
 */
int stomp_open(struct host *host, const struct address *address, const char *origins, struct error *err);
