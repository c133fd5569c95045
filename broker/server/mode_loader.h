/* Joins a real broker to etcd, PostgreSQL or shared storage, which the simulator could not run. */
#pragma once

#include "broker/server/mode_config.h"

/* Loads the libraries that the options call for, and sets `config->open`. */
int mode_load(struct mode_config *config, struct error *err);
