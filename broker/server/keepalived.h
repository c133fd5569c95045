/* The file that keepalived tracks. The machine with the highest rank there gets the floating address. A
 * frozen or dead master cannot lower its own, so one that has taken over from it has a higher one. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>

/* Set `path`, which may be empty, and zero the rest. */
struct keepalived {
    const char *path;
    int rank;
    uint64_t leaving_ms; /* for which it still keeps the address, so that nobody finds it unanswered */
    bool has_failed;
};

int keepalived_open(struct keepalived *keepalived, struct error *err);
/* It blocks if the rank changes, so the file belongs in memory, below /run. `has_slave` must be true before a
 * slave can take over. */
void keepalived_update(struct keepalived *keepalived, bool serves, bool has_slave);
void keepalived_tick(struct keepalived *keepalived, uint64_t elapsed_ms);
