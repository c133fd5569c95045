/* Finding a broker group's master, without I/O or allocation: answers and the time come in, and whom to ask
 * next goes out. All name servers, and then all known brokers, are asked at the same time, so one that is
 * dead or frozen delays nothing. */
#pragma once

#include "common/address.h"
#include "common/text.h"
#include "proto/cluster.pb-c.h"

/* Which of the brokers that name servers list for a group is its master. */

/* Whether `a` is later news than `b`. */
bool listed_is_newer(const Cluster__Broker *a, const Cluster__Broker *b);
/* NULL if none has that role. */
const Cluster__Broker *listed_newest(const Cluster__Broker *const *brokers, size_t count, Cluster__Role role);
/* NULL also if the group record's epoch shows that it is deposed. It need not be serving yet. */
const Cluster__Broker *listed_master(const Cluster__Broker *const *brokers, size_t count,
                                     uint64_t record_epoch);

enum {
    SEARCH_BROKERS_MAX = 8, /* remembered; the one that was listed longest ago makes room */
    SEARCH_CONTACTS_MAX = ADDRESS_LIST_MAX + SEARCH_BROKERS_MAX,
};

/* A name server or a broker, and the latest attempt to get an answer from it. */
struct contact {
    struct address address;
    bool is_nameserver;
    bool is_asked;      /* and has not answered. A broker that is not needs no connection */
    bool is_mismatched; /* something else answered there, the last time */
    uint64_t asked_ms;
    uint64_t retry_ms;
    struct error reason; /* why it was of no use; the caller writes it when an attempt fails */
    /* Of a broker, as the name servers say: */
    uint64_t listed_ms;
    uint64_t master_epoch; /* 0 unless it is the master */
};

struct master_search {
    struct contact contacts[SEARCH_CONTACTS_MAX]; /* the name servers first */
    size_t nameserver_count;
    size_t count;
    char group[LABEL_MAX + 1];    /* empty until it is known */
    bool has_seen_several_groups; /* when that was settled */
    size_t last_nameserver;       /* that has answered */
    bool has_routes;              /* any has */
    bool is_group_listed;         /* by any */
    uint64_t welcomed_epoch;      /* the highest */

    /* Of the search in progress. */
    bool is_active;
    uint64_t started_ms;
    uint64_t listed_epoch;  /* the highest master's */
    struct address serving; /* that master, if it takes native clients; else its port is 0 */
};

/* What one step needs to know. */
struct search_turn {
    uint64_t now_ms;
    uint64_t pause_ms;             /* between two attempts on one contact */
    const struct address *current; /* a master that is still connected, and must be bettered; or NULL */
};

/* Without a group it takes the only one, or else one that has a master, preferring the default group. */
void master_search_init(struct master_search *search, const struct address_list *nameservers,
                        const struct address_list *brokers, const char *group);

/* Whether to send it a Query, or a Hello if it is a broker, now; it then counts as asked. This begins a
 * search if none is active. */
bool master_search_should_ask(struct master_search *search, struct contact *contact,
                              const struct search_turn *turn);

void master_search_on_routes(struct master_search *search, struct contact *nameserver,
                             const Cluster__Routes *routes, const struct search_turn *turn);
/* True if that is the master, which ends the search. */
bool master_search_on_welcome(struct master_search *search, struct contact *broker, uint64_t epoch,
                              const char *group, const struct search_turn *turn);
/* False if waiting cannot help, because something else answers at all the addresses that were given. */
bool master_search_on_failure(struct master_search *search, struct contact *contact, bool is_mismatched,
                              const struct search_turn *turn);

/* For a caller that asks only name servers, and can try just one broker: the master that they list. ERR_BUSY:
 * an answer is worth waiting for. ERR_NOT_FOUND: they know none. */
int master_search_conclude(const struct master_search *search, uint64_t now_ms, struct address *master,
                           struct error *err);

/* What it has learnt is kept. */
void master_search_stop(struct master_search *search);

/* Records why the connection to a master ended. */
void master_search_blame(struct master_search *search, const struct address *address,
                         const struct error *reason);

/* Says what each broker, or without any each name server, had to say. */
void master_search_explain(const struct master_search *search, struct error *err);
