/* A whole broker on a loop: store, engine, replica and protocols. */
#pragma once

#include "broker/bridge/bridge.h"
#include "broker/core/core.h"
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
struct gateway *broker_gateway(struct broker *broker);
struct store *broker_store(struct broker *broker);

enum {
    COMMIT_BUCKETS = 15
};

/* How long batches take to commit. One at a time is timed. */
struct commit_times {
    uint64_t buckets[COMMIT_BUCKETS]; /* those above the last are only in `count` */
    uint64_t count;
    uint64_t sum_us;
    uint64_t position; /* of the batch that is being timed, or 0 */
    uint64_t began_us;
    uint64_t seen; /* batches up to here were written too long ago to be timed */
};

static inline uint64_t commit_bucket_us(size_t index)
{
    return (uint64_t)250 << index;
}

/* For monitoring. The pointers are valid until the loop goes on. */
struct broker_facts {
    struct replica_facts replica;
    struct core_totals totals;
    const struct commit_times *commits;
    const struct bridge_reports *bridges;
    const struct store *store;
    const char *repair; /* what is done about damage, or what that waits for; else empty */
};

struct broker_facts broker_inspect(const struct broker *broker);

/* Safe at any time, as a crash is. */
void broker_close(struct broker *broker);
