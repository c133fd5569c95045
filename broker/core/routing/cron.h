/* Cron entries: minute, hour, day of the month, month and day of the week, in UTC. A field is a list of "*",
 * numbers and ranges, each with an optional "/step". */
#pragma once

#include "common/error.h"

#include <stdint.h>

/* The first such minute after `after_ms`. ERR_INVALID if the entry is malformed or names no day. */
int cron_next(const char *entry, uint64_t after_ms, uint64_t *next_ms, struct error *err);
