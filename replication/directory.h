/* A broker's connections to the name servers: it keeps the broker registered with each, sends them a
 * master's catalog, and carries the proposer's rounds. */
#pragma once

#include "common/loop.h"
#include "common/secret.h"
#include "replication/arbiter.h"
#include "replication/roster.h"
#include "replication/upgrade.h"

struct directory;

/* What the name servers said of the group when they last answered a registration: hints, never proof. */
struct census {
    bool is_complete; /* all of them have answered */
    bool has_record;
    bool peer_has_data;
    uint64_t epoch;
    uint64_t latest_founded_ms; /* of all groups */
    struct member peers[ARBITER_PEERS_MAX];
    size_t peer_count;
};

/* Whether, for all that the name servers know, the group is new. */
bool census_allows_founding(const struct census *census);
/* A slow clock must not make a new group the oldest, which is the default one. */
uint64_t census_founding_ms(const struct census *census, struct loop *loop);

struct directory_setup {
    struct loop *loop;
    const struct address_list *servers;
    const struct cluster_secrets *secrets;
    const char *group;
    struct roster *roster;
    struct census *census;             /* is kept up to date */
    struct peer_formats *peer_formats; /* likewise, until the broker registers with the newest format */
    bool wants_peers;
    uint64_t store_id;
    uint64_t register_interval_ms;
    /* Gives the current registration, valid until the next call. */
    Cluster__Broker *(*describe)(void *arg);
    void (*on_outcome)(void *arg, const struct arbiter_outcome *outcome);
    /* A name server holds this version of the record, or claims to. */
    void (*on_version_hint)(void *arg, uint64_t version);
    /* Optional: that name server answers at that address. It comes before any of its votes. */
    void (*on_nameserver)(void *arg, const struct address_book_entry *entry);
    void *arg;
};

struct directory *directory_open(const struct directory_setup *setup);
/* Unregisters. Accepts NULL. */
void directory_close(struct directory *directory);

void directory_tick(struct directory *directory, uint64_t elapsed_ms);

/* Whether that one of the servers is connected, and has not failed to answer. */
bool directory_reaches(const struct directory *directory, size_t index);
/* The same for most of them. */
bool directory_has_majority(const struct directory *directory);

/* Registers now, because something has changed. */
void directory_announce(struct directory *directory);

/* Call it when the roster has changed. */
void directory_send_catalog(struct directory *directory);

/* One request at a time. `on_outcome` runs exactly once, later, within a few seconds. */
void directory_ask(struct directory *directory, const struct arbiter_request *request);
