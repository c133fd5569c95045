/* A broker's connections to the name servers: it keeps the broker registered with each, sends them a
 * master's catalog, and carries the proposer's rounds. There may be no name servers. */
#pragma once

#include "broker/store/store.h"
#include "replication/arbiter.h"
#include "replication/catalog_feed.h"
#include "replication/replica_config.h"
#include "replication/upgrade.h"

struct nameserver_client;

/* What the name servers said of the group when they last answered a registration: hints, never proof. */
struct group_hints {
    bool is_complete; /* all of them have answered */
    bool has_record;
    bool peer_has_data;
    uint64_t epoch;
    uint64_t latest_founded_ms; /* of all groups */
    struct member peers[ARBITER_PEERS_MAX];
    size_t peer_count;
};

/* Whether, for all that the name servers know, the group is new. */
bool group_hints_allow_founding(const struct group_hints *hints);

/* The pointers are borrowed. */
struct nameserver_client_setup {
    struct loop *loop;
    const struct replica_config *config;
    uint64_t store_id;
    /* Adds to a registration what the configuration does not say. That may be borrowed until the next call.
     */
    void (*describe)(void *arg, Cluster__Broker *registration);
    /* Optional: a name server holds this version of the record, or claims to. */
    void (*on_version_hint)(void *arg, uint64_t version);
    void *arg;
};

typedef void arbiter_outcome_fn(void *arg, const struct arbiter_outcome *outcome);

struct nameserver_client *nameserver_client_new(const struct nameserver_client_setup *setup);
/* Before it connects: these name servers keep the group record. The store remembers where each answers. */
void nameserver_client_make_arbiter(struct nameserver_client *client, struct store *store,
                                    arbiter_outcome_fn *on_outcome, void *arg);
void nameserver_client_connect(struct nameserver_client *client);
/* Unregisters. */
void nameserver_client_free(struct nameserver_client *client);

void nameserver_client_tick(struct nameserver_client *client, uint64_t elapsed_ms);

/* Whether that one of the servers is connected, and has not failed to answer. */
bool nameserver_client_reaches(const struct nameserver_client *client, size_t index);
/* The same for most of them. */
bool nameserver_client_has_majority(const struct nameserver_client *client);

const struct group_hints *nameserver_client_hints(const struct nameserver_client *client);
/* When a group that is founded now was founded. A slow clock must not make it the oldest, which is the
 * default one. */
uint64_t nameserver_client_founding_ms(const struct nameserver_client *client);

struct master_hint {
    const struct address *address; /* for replication; no port if none is known */
    uint64_t least_epoch;
};

/* The master that was last listed. Kept up to date unless they are the arbiter, or this broker is the master.
 */
struct master_hint nameserver_client_master(const struct nameserver_client *client);

/* Kept up to date until the broker registers with the newest format. */
struct peer_formats *nameserver_client_peer_formats(struct nameserver_client *client);
/* NULL without name servers. */
struct catalog_feed *nameserver_client_catalog_feed(struct nameserver_client *client);

/* Has the next flush register again. */
void nameserver_client_note_change(struct nameserver_client *client);
/* Sends that registration, and what is new in the catalog feed. */
void nameserver_client_flush(struct nameserver_client *client);

/* One request at a time. `on_outcome` runs exactly once, later, within a few seconds. */
void nameserver_client_ask(struct nameserver_client *client, const struct arbiter_request *request);
