/* Joins the core to the store: it replays the committed journal, and on a serving master journals the core's
 * records instead. In both cases it writes checkpoints and serves pages. */
#pragma once

#include "broker/core/core.h"
#include "broker/server/policies.h"
#include "broker/store/store.h"

struct engine;

/* The pointers are borrowed. */
struct engine_config {
    uint64_t memory_limit;
    const struct policies *policies;
    const struct format *const *formats;
};

/* Builds the core from the checkpoint. Blocking; a failure ends the process. */
struct engine *engine_open(struct store *store, const struct engine_config *config);
/* Forgets all that is not in the journal. Blocks until its reads and writes have finished. Accepts NULL. */
void engine_close(struct engine *engine);

struct core *engine_core(const struct engine *engine);

/* Call it from the store's `changed` task. */
void engine_advance(struct engine *engine);
void engine_tick(struct engine *engine, uint64_t elapsed_ms);

/* Makes the core the journal's author, if the whole journal is applied. Returns whether it is the author now.
 * There is no way back but closing. */
bool engine_take_over(struct engine *engine);
bool engine_is_author(const struct engine *engine);

/* Whether the author may act by itself: expire, send what is due, and delete what is left. Off at first. */
void engine_allow_maintenance(struct engine *engine, bool is_allowed);

/* True while busy producers must wait: for the disks, the slave, a checkpoint, or this replay. */
bool engine_is_congested(const struct engine *engine);
/* True while all must. */
bool engine_is_full(const struct engine *engine);
/* Whether the checkpoint is short of that position, and much is on its way to the disks. */
bool engine_is_storing(const struct engine *engine, uint64_t position);
/* True if all that the core has done is committed. */
bool engine_is_settled(const struct engine *engine);
