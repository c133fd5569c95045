/* A broker's connections to the name servers: it keeps the broker registered with each, sends them a
 * master's catalog, and carries the proposer's rounds. */
#pragma once

#include "common/loop.h"
#include "common/secret.h"
#include "replication/arbiter.h"
#include "replication/catalog_feed.h"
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
/* A slow clock must not make a new group the oldest, which is the default one. */
uint64_t group_hints_founding_ms(const struct group_hints *hints, struct loop *loop);

struct nameserver_client_setup {
    struct loop *loop;
    const struct address_list *servers;
    const struct cluster_secrets *secrets;
    const char *group;
    struct catalog_feed *feed;
    struct group_hints *hints;         /* is kept up to date */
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

struct nameserver_client *nameserver_client_open(const struct nameserver_client_setup *setup);
/* Unregisters. Accepts NULL. */
void nameserver_client_close(struct nameserver_client *client);

void nameserver_client_tick(struct nameserver_client *client, uint64_t elapsed_ms);

/* Whether that one of the servers is connected, and has not failed to answer. */
bool nameserver_client_reaches(const struct nameserver_client *client, size_t index);
/* The same for most of them. */
bool nameserver_client_has_majority(const struct nameserver_client *client);

/* Registers now, because something has changed. */
void nameserver_client_announce(struct nameserver_client *client);

/* Call it when the catalog feed has changed. */
void nameserver_client_send_catalog(struct nameserver_client *client);

/* One request at a time. `on_outcome` runs exactly once, later, within a few seconds. */
void nameserver_client_ask(struct nameserver_client *client, const struct arbiter_request *request);
