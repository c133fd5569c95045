/* The simulated cluster: the real broker and name server on machines that restart them when they end. */
#pragma once

#include "broker/server/broker.h"
#include "broker/server/engine.h"
#include "tests/sim/world.h"

enum {
    BROKERS_MAX = 3,
    NAMESERVERS_MAX = 3,
    FIRST_NAMESERVER = BROKERS_MAX, /* machines */
    CLIENT_MACHINE = BROKERS_MAX + NAMESERVERS_MAX,
};

/* A broker or a name server. */
struct server {
    struct machine *machine;
    struct broker_config config;
    struct broker *broker; /* these three are NULL unless it runs */
    struct store *store;
    struct engine *engine;
    char state[24]; /* the last that it logged */
    uint64_t down_until;
    bool is_starting;
    bool may_lack_confirmed;     /* its disk has silently lost data, and it has yet to catch up */
    uint64_t synced_before_loss; /* its confirm of that may still be on its way */
    bool has_logged_damage;
    struct node *backup;
};

struct cluster {
    struct server servers[CLIENT_MACHINE];
    size_t broker_count;
    size_t nameserver_count;
    uint64_t min_copies;
    uint64_t stream_size;     /* to which streams are trimmed, or 0 */
    uint64_t copied_mib;      /* the most of a snapshot that a broker has reported */
    uint64_t upgraded_at;     /* until then no master raises the data format */
    bool has_secret;          /* set it before the start, like the next */
    uint64_t disk_timeout_ms; /* 0: a little longer than the master's */
    /* Optional: has the last word on the brokers' configuration. */
    void (*configure)(struct broker_config *config);
    /* Optional: hears each line that a server logs, from inside that server. */
    void (*on_log)(struct server *server, const char *text);
};

extern struct cluster cluster;

#define FOR_SERVERS(each, first, count)                                                                 \
    for (struct server *each = cluster.servers + (first); (each) < cluster.servers + (first) + (count); \
         (each)++)
#define FOR_BROKERS(each) FOR_SERVERS(each, 0, cluster.broker_count)
#define FOR_NAMESERVERS(each) FOR_SERVERS(each, FIRST_NAMESERVER, cluster.nameserver_count)

/* Starts everything. The sizes that the brokers get are tiny, so that a short run reaches every path. */
void cluster_start(size_t broker_count, size_t nameserver_count, uint64_t min_copies);

/* For `configure`. The values are as in a config file. */
void cluster_set_option(const struct option_spec *spec, void *fields, const char *value);
void cluster_set_policy(struct broker_config *config, const char *section, const char *key,
                        const char *value);

/* It starts again after `duration`; never by itself for UINT64_MAX. */
void server_crash(struct server *server, bool cut_power, uint64_t duration);
void server_stop_cleanly(struct server *server);
/* Ends its time down. */
void server_revive(struct server *server);
bool server_is(const struct server *server, const char *state);
/* The server whose code is running. */
struct server *server_current(void);

/* Cuts what `from` sends to `to`. */
void cut_one_way(const struct server *from, const struct server *to, uint64_t duration);
void cut_between(const struct server *a, const struct server *b, uint64_t duration);
void cut_from_nameservers(const struct server *server, uint64_t duration);

void cluster_heal_network(void);
/* Ends every fault that does not destroy data. */
void cluster_heal(void);

/* NULL unless a broker says that it serves with an in-sync slave, and that one agrees. */
struct server *cluster_master(void);
struct server *cluster_slave(void);
bool cluster_is_in_sync(void);
