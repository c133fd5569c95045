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
