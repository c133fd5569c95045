/* A broker's bridges. Each runs while the host serves. */
#pragma once

#include "broker/bridge/report.h"
#include "broker/bridge/settings.h"
#include "proto/cluster.pb-c.h"

enum {
    /* Room for the details of all bridges together. */
    DETAILS_IN_REGISTRATION = 2560,
    DETAILS_IN_WELCOME = 5000,
};

struct host;

struct bridge_reports {
    struct bridge_report at[BRIDGES_MAX];
    size_t count;
    Cluster__Bridge wire[BRIDGES_MAX];
    Cluster__Bridge *wire_list[BRIDGES_MAX];
    char details[DETAILS_IN_WELCOME];
};

/* Adds a service to the host for each. They borrow the sections, and keep `reports` current. */
int bridges_open(struct host *host, const struct bridge_sections *sections, struct bridge_reports *reports,
                 struct error *err);

/* The registration borrows from the reports. Details may name destinations and users; they are cut to share
 * `room` bytes, which can be 0. */
void bridges_describe(struct bridge_reports *reports, size_t room, Cluster__Broker *registration);

/* False, for a moment at most, while a drain is fetching what the broker should store before it stops
 * serving. */
bool bridges_are_settled(const struct bridge_reports *reports);

struct core;

/* Call it once the bridges have started. */
void bridges_warn_of_leftovers(struct core *core);
