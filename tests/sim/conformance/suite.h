/* The conformance suite: the promises of docs/guarantees.md as scripts, which every protocol must pass. */
#pragma once

#include "tests/sim/conformance/driver.h"
#include "tests/sim/runs.h"

extern const struct driver *const drivers[];
extern const size_t driver_count;

extern const struct scenario conformance_scenarios[];
extern const size_t conformance_scenario_count;

/* Call it before running one of them. It prints what cannot be checked over this protocol. */
void conformance_use(const struct driver *driver);
