/* What other commands show as `tandemq status` does. */
#pragma once

#include "client/cluster/view.h"

/* Prints a warning, indented for a list of brokers, for each name server that misses this one. */
void status_print_misses(const struct view *view, const Cluster__Broker *broker);
