/* Fire-and-forget sends, which no client will repeat. A master keeps a copy of each until it is committed. If
 * it is deposed first, those copies wait here for the next master, and so does whatever lingering clients
 * still send. They go in lots, one at a time and in order. Only in memory. */
#pragma once

#include "broker/session/salvage_format.h"
#include "common/list.h"

enum {
    SPARE_LOTS_MAX = 8
};

struct core;
struct host;

/* Names a batch in any broker's journal. */
struct batch_id {
    uint64_t position; /* 0: none */
    uint64_t epoch;
    uint64_t nonce;
};

/* A master that stores one of these twice has each of its sends once. */
struct lot {
    uint64_t sender;
    uint64_t first;        /* the number of its first send; 0 until it is offered */
    struct batch_id batch; /* in which they were stored, but not committed */
    struct bytes sends;
};

struct salvage_counts {
    uint64_t stored;
    uint64_t refused;
    uint64_t known; /* the master had them already */
};

/* How far the storing of one lot has come. A zeroed one is at the beginning. */
struct lot_progress {
    size_t offset;
    uint64_t index;
    struct salvage_counts counts;
    uint64_t barrier; /* once it is done: what must be committed before the lot is given up */
};

struct salvage {
    uint64_t sender;
    uint64_t last_number;
    bool keeps_uncommitted;
    uint64_t epoch; /* these two: that the broker serves */
    uint64_t nonce;
    struct list uncommitted;
    struct list waiting;
    struct kept_lot *spares[SPARE_LOTS_MAX];
    size_t spare_count;
    size_t waiting_bytes;
    uint64_t waiting_count;
    uint64_t late_count; /* all that lingering clients have sent */
    struct salvage_counts totals;
    struct salvage_counts unlogged;
    uint64_t own_first; /* of the lot that the broker stores itself */
    struct lot_progress own_progress;
};

/* `may_be_deposed`: another broker can take over while this process lives. */
void salvage_init(struct salvage *salvage, uint64_t random, bool may_be_deposed);
/* Logs what is lost. */
void salvage_release(struct salvage *salvage);

/* `position` is that of the batch that has the send, or 0 if it is not stored. `payload` is NULL, or has the
 * same bytes as a stored send's, and then spares a copy. */
void salvage_keep(struct salvage *salvage, const struct send *send, struct sending_user sender,
                  uint64_t position, struct blob *payload);
void salvage_note_commit(struct salvage *salvage, uint64_t commit);
/* The broker is no longer the master, so what is not committed now waits for the next. */
void salvage_step_down(struct salvage *salvage);

/* The oldest lot that waits, or NULL, which it also is while earlier sends are uncommitted. The lot is valid
 * until the next call, and comes again until it is done. */
const struct lot *salvage_offer(struct salvage *salvage);
/* A master has committed it. Nothing happens unless that is still the oldest. */
void salvage_finish(struct salvage *salvage, uint64_t first, struct salvage_counts counts);
/* Logs what has been finished, once nothing waits. Call it a few times a second. */
void salvage_report(struct salvage *salvage);

/* salvage_store.c */

/* On a master: stores the lot's sends, each under the rights that its user has now. One that is refused is
 * logged and counted, as are all with `may_speak_for_users` false where logins are needed.
 * ERR_BUSY: call it again later. ERR_INVALID: it is malformed. */
int lot_store(struct host *host, struct core *core, const struct lot *lot, bool may_speak_for_users,
              struct lot_progress *progress, struct error *err);
/* Call it whenever a broker that can commit has moved. Without `may_begin` it only finishes the lot at hand.
 */
void salvage_store_own(struct host *host, struct core *core, bool may_begin);
