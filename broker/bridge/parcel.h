/* A drained message's way into the queue of its name here. */
#pragma once

#include "broker/bridge/source.h"

void parcel_clear(struct parcel *parcel);

/* Creates the queue if it is missing. It fails only for lack of room, and has then changed nothing. A parcel
 * that can never be stored gets its flaw. */
int parcel_store(struct parcel *parcel, struct host *host, const char *vhost, struct error *err);
