/* Tells ActiveMQ's multicast discovery where the OpenWire port is, while the broker serves. */
#pragma once

#include "broker/server/broker.h"

struct multicast;

/* Borrows what it is given. */
int multicast_open(struct multicast **multicast, struct broker *broker, const struct broker_config *config,
                   struct error *err);
/* Accepts NULL. */
void multicast_close(struct multicast *multicast);
