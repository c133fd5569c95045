/* The native protocol's port. proto/client.proto defines the protocol. */
#pragma once

#include "broker/session/host.h"
#include "common/socket.h"

/* Adds a service to the host, which takes connections in any role. */
void native_open(struct host *host, const struct address *address);

/* Takes over a client's connection that came another way. */
void native_adopt(struct host *host, struct socket *socket);
