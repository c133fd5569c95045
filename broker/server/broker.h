/* A whole broker on a loop: store, engine, replica and protocols. */
#pragma once

#include "broker/bridge/bridge.h"
#include "broker/core/core.h"
#include "broker/server/commit_times.h"
#include "broker/server/config.h"
#include "replication/replica.h"

struct broker;
struct host;
struct socket;

/* Recovers the data folder and listens. Blocking. Borrows the configuration. */
int broker_open(struct broker **broker, struct loop *loop, const struct broker_config *config,
                struct error *err);

/* Answers what it has taken and hands over to the slave, then calls `stopped`, within a few seconds. */
void broker_stop(struct broker *broker, callback_fn *stopped, void *arg);

/* Takes over a native client's connection. */
void broker_adopt(struct broker *broker, struct socket *socket);

/* As replica_recall_peers. Call it before the loop goes on from broker_open. */
void broker_recall_peers(struct broker *broker, const struct peer_formats *seen);

struct host *broker_host(struct broker *broker);
struct store *broker_store(struct broker *broker);

/* For monitoring. The pointers are valid until the loop goes on. */
struct broker_facts {
    struct replica_facts replica;
    struct core_totals totals;
    const struct commit_times *commits;
    uint64_t disk_free_bytes;
    bool is_low_on_space;
    const struct bridge_reports *bridges;
    uint64_t checkpoint_bytes;
    uint64_t failed_compactions;
    const struct scrub_report *scrub;
    const char *repair; /* what is done about damage, or what that waits for; else empty */
};

struct broker_facts broker_inspect(const struct broker *broker);

/* Safe at any time, as a crash is. */
void broker_close(struct broker *broker);
