/* A bridge that empties another broker's queues into ours, at least once. */
#pragma once

#include "broker/bridge/report.h"
#include "broker/bridge/settings.h"
#include "broker/session/host.h"

/* Adds a service to the host. */
void drain_open(struct host *host, const struct bridge_settings *settings, struct bridge_report *report);
