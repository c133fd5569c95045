/* The native protocol's port. proto/client.proto defines the protocol. */
#pragma once

#include "broker/protocols/host.h"

struct native_server;

int native_open(struct native_server **server, struct host *host, const struct address *address,
                struct error *err);
/* The host's clients must have been dismissed. Accepts NULL. */
void native_close(struct native_server *server);
