/* The HTTP port: API, health checks, metrics and console. docs/monitoring.md describes it. */
#pragma once

#include "broker/server/broker.h"

struct admin;

/* Borrows the broker and its configuration. */
int admin_open(struct admin **admin, struct broker *broker, const struct broker_config *config,
               struct error *err);
/* Before the broker is closed. Accepts NULL. */
void admin_close(struct admin *admin);
