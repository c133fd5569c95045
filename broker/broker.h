/* A whole broker on a loop: store, engine, replica and protocols. */
#pragma once

#include "broker/config.h"
#include "common/loop.h"

struct broker;

/* Recovers the data folder and listens. Blocking. Borrows the configuration. */
int broker_open(struct broker **broker, struct loop *loop, const struct broker_config *config,
                struct error *err);

/* Answers what it has taken and hands over to the slave, then calls `stopped`, within a few seconds. */
void broker_stop(struct broker *broker, callback_fn *stopped, void *arg);

/* Safe at any time, as a crash is. */
void broker_close(struct broker *broker);
