/* The brokers that can be drained. */
#pragma once

#include "broker/bridge/source.h"

extern const struct source_ops activemq_source;
extern const struct source_ops rabbitmq_source;

int rabbitmq_load(struct error *err);

/* Loads the libraries that the sections call for, and gives each drain its source. `virtual_hosts` is the
 * option that names the broker's. */
int sources_prepare(struct bridge_sections *sections, const char *virtual_hosts, struct error *err);
