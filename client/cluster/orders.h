/* Which broker may carry out an operator's order, as far as only the name servers can tell. What a broker
 * knows by itself, its role checks. */
#pragma once

#include "client/cluster/view.h"
#include "proto/client.pb-c.h"

/* `name` is the operator's choice of a new master, or empty. NULL, with the reason, if the order is unsafe.
 */
const Cluster__Broker *order_choose_broker(const struct view *view, const struct group_view *group,
                                           Native__Command__Action action, const char *name,
                                           struct error *err);
