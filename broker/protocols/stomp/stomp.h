/* The port for STOMP clients, plain or over WebSocket. docs/stomp.md says what they can expect. */
#pragma once

#include "broker/session/host.h"

/* Adds a service to the host. */
void stomp_open(struct host *host, const struct address *address);

/* For what another broker has delivered. Any thread may call these. */

struct stomp_frame;

/* A MESSAGE as a native message, added to an empty `payload`. Any schedule in it is over. ERR_INVALID. */
int stomp_convert_message(const struct stomp_frame *frame, struct envelope *envelope, struct buffer *payload,
                          struct error *err);
/* One name behind its prefix, which it borrows and does not check. */
bool stomp_parse_destination(const char *text, struct destination *destination);
