/* The format in which the core may write. It begins at 1, and rises only once every broker that has to read
 * the group's data knows the newer one. */
#pragma once

#include "common/error.h"
#include "proto/data_format.h"

struct core;

enum data_format core_data_format(const struct core *core);

/* Journals the rise, unless the core is at that format or past it. */
void core_raise_data_format(struct core *core, enum data_format format);

/* For a feature that writes something of that format. ERR_LIMIT says that `feature` waits for the upgrade. */
int core_require_data_format(const struct core *core, enum data_format format, const char *feature,
                             struct error *err);
