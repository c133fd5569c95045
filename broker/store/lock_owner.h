/* Which process a shared data folder belongs to. Each writes its own random token there after it has got the
 * lock and before it reads the journal, so an earlier one can find out that its lock is lost. Blocking. */
#pragma once

#include "common/error.h"

#include <stdint.h>

struct lock_owner {
    uint64_t token;
    uint64_t founded_ms; /* when the folder was first shared */
};

/* Keeps the `founded_ms` that the folder has, if any. Durable on return. */
int lock_owner_write(struct lock_owner *owner, const char *folder, struct error *err);
int lock_owner_check(const struct lock_owner *owner, const char *folder, struct error *err);
