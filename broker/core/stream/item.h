/* A stream's message as a checkpoint row, which is also its form in memory. */
#pragma once

#include "broker/model/stream.h"

/* Reads the item's time, bytes before, envelope and payload. */
struct blob *item_encode(const struct item *item);
/* Sets all but the partition and the offset. False if the row is malformed. The item borrows from it, and has
 * no owner. */
bool item_decode(struct item *item, struct bytes row);
