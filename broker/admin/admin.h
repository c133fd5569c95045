/* The HTTP port: API, health checks, metrics and console. docs/monitoring.md describes it. */
#pragma once

#include "broker/server/broker.h"

struct admin;

/* Borrows the broker and its configuration. */
int admin_open(struct admin **admin, struct broker *broker, const struct broker_config *config,
               struct error *err);
/* Before the broker is closed. Accepts NULL. */
void admin_close(struct admin *admin);

/* For a process that has no API yet, and passes calls on. */

#define HTTP_PORT_NAME "http"
#define ADMIN_BODY_MAX (32 * MIB)

struct http_request;
struct http_server;

bool admin_route_is_masters(const struct http_request *request);
/* Whether a call may come by that Host header, which may be NULL. */
bool admin_answers_to(const struct broker_config *config, const char *authority);

/* Has the gateway give that server the connections of --http-port. */
int admin_open_port(struct gateway *gateway, const struct broker_config *config, struct http_server *http,
                    struct error *err);
