/* Sending. */
#pragma once

#include "client/library/routing/balancer.h"

/* As tq_send if it is to `wait`, and else as tq_send_async. It takes the client's lock itself. */
tq_status producer_send(struct balancer *balancer, const char *destination, const tq_message *message,
                        tq_outcome_fn *on_outcome, void *arg, bool wait);
