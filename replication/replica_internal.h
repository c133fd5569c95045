/* Shared by the replica's files. */
#pragma once

#include "replication/replica.h"

/* What the name servers and the log were last told. A change in any of it is announced at once. */
struct announcement {
    struct mode_status status;
    uint64_t record_version;
    enum data_format format;
    const char *state;
    struct error detail;
};

struct replica {
    struct store *store;
    struct replica_config config;
    struct role role;
    struct mode *mode;
    struct nameserver_client *nameservers;
    bool looked_stalled;

    struct error upgrade_wait;
    uint64_t ordered_rise_position; /* of the batch that an operator waits for; 0 if none does */

    bool is_serving;
    bool is_draining;
    struct role_report report;
    struct announcement announced;
    uint64_t progress_ms; /* since the log last told of a catch-up */
    struct group_record_wire record_wire;
};

static inline struct mode_status replica_status(const struct replica *replica)
{
    return replica->mode->ops->status(replica->mode);
}

/* replica_report.c */
void replica_describe_role(struct replica *replica);
void replica_fill_registration(void *replica, Cluster__Broker *broker);

/* replica_upgrade.c */
void replica_advance_upgrade(struct replica *replica);
/* A new group gets the newest format before it has any data. */
void replica_rise_if_founding(struct replica *replica);
