/* The config file's [queue PATTERN], [topic PATTERN] and [stream PATTERN] sections. */
#pragma once

#include "broker/model/settings.h"
#include "common/options.h"

enum {
    POLICIES_MAX = 256
};

/* A zeroed one has none. */
struct policies {
    struct policy_section *sections[POLICIES_MAX];
    size_t count;
};

/* For option_table.open_section. */
int policies_open_section(struct policies *policies, const char *name, struct option_section *section,
                          struct error *err);
void policies_print(const struct policies *policies, FILE *out);
void policies_release(struct policies *policies);

/* Applies each section that matches, in the file's order. `policy` then borrows from them. */
void policies_apply(const struct policies *policies, struct destination destination, struct policy *policy);
