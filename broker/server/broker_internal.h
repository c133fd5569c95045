/* What the files of a broker share. */
#pragma once

#include "broker/server/broker.h"
#include "broker/server/engine.h"
#include "broker/server/keepalived.h"

/* Leaving the master's role on purpose, for a switchover or a stop. */
enum departure {
    STAYING,
    DRAINING, /* clients get the answers to what was taken */
    CLOSING,  /* clients are gone; what their going caused is being committed */
    YIELDING, /* the slave takes over */
    EXITING,  /* what lingering clients have sent goes to the master */
};

struct broker {
    struct loop *loop;
    const struct broker_config *config;
    struct task advance;
    struct timer *ticker;
    uint64_t ticks;
    struct store *store;
    struct engine *engine;
    struct applier applier;
    struct replica *replica;
    struct core *published; /* whose catalog the name servers are told, or NULL */
    struct catalog_watcher catalog_watcher;
    struct host host;
    struct gateway *gateway;
    struct keepalived keepalived;
    struct commit_times commits;
    struct bridge_reports bridges;

    uint64_t announced_epoch;
    struct error own_disk_full;
    Cluster__Laggard laggards[LAGGARDS_MAX];
    Cluster__Laggard *laggard_list[LAGGARDS_MAX];
    Cluster__Scrub scrub;
    const char *repair_text;
    uint64_t repair_hand_over_at_ms;
    uint64_t failed_reads_at_hand_over;

    enum departure departure;
    uint64_t departure_ms; /* since it began, and anew since the broker is exiting */
    uint64_t closed_at_ms; /* when the clients were sent away */
    uint64_t last_send_at_ms;
    uint64_t last_sends; /* the salvage's count then */
    struct timer *lull;
    bool is_switching_over;
    bool has_order;
    callback_fn *stopped;
    void *stopped_arg;
};

static inline bool broker_can_commit(const struct broker *broker)
{
    return engine_is_author(broker->engine) && role_may_serve(replica_role(broker->replica));
}

/* departure.c */

void departure_begin(struct broker *broker);
/* Whether the broker stores salvaged sends itself. A client that goes on sending must not hold up a
 * hand-over. */
bool departure_takes_sends(const struct broker *broker);
/* Call it after each advance, unless the broker is staying. */
void departure_advance(struct broker *broker);

/* protocols.c */

/* Adds a service for each protocol, and opens its port. Call it before any other service is added. */
int protocols_open(struct broker *broker, struct error *err);
