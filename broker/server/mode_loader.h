/* Joins a real broker to what its site already runs: etcd, PostgreSQL or shared storage. */
#pragma once

#include "broker/server/broker.h"

/* Loads the libraries that the options call for, and sets `config->outside`. */
int mode_load(struct broker_config *config, struct error *err);
