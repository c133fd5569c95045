/* Whole runs. Each ends the process with a failure at the first violation. */
#pragma once

#include "tests/sim/world.h"

/* Random load and random faults, all chosen by the seed. */
void run_random(void);

struct scenario {
    const char *name;
    void (*run)(void);
};

/* Named sequences of faults; the seed varies their timing. */
extern const struct scenario scenarios[];
extern const size_t scenario_count;

/* Ends the faults, and requires that service returns, that the queues drain, and that the ledger balances. */
void finish_run(void);
void await_sync(void);
/* Requires that a persistent message sent from now on is confirmed. */
void await_progress(void);

/* Each begins with a pair in sync and no other fault. */

/* Stalls the loops of one or both brokers for less than the disk's time-out, and requires that the epoch
 * and the slave stay. */
void require_patience_with_busy_loops(void);
/* Stalls a broker's loop for good, and requires that the other one goes on without it. */
void require_stuck_loop_is_replaced(void);
/* Loses what one or both brokers send on the link, but no heartbeat, and requires that the link ends within
 * the short time-outs. */
void require_cut_link_ends(void);
