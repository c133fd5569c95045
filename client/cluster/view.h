/* The cluster at one moment: all name servers' answers merged, or what brokers say when they are greeted.
 * This folder serves the command and a broker's workflows. Its functions block, and abort if memory runs out.
 */
#pragma once

#include "client/net/frame_socket.h"
#include "common/json.h"
#include "common/options.h"
#include "common/secret.h"
#include "common/text.h"
#include "proto/client.pb-c.h"
#include "proto/cluster.pb-c.h"

#include <stdatomic.h>

enum {
    VIEW_WAIT_MS = 1000,   /* for a server that may be frozen */
    VIEW_BROKERS_MAX = 32, /* of one group; any more are left out */
};

/* Where the cluster is, and who asks. */
struct target {
    struct address_list nameservers;
    struct address_list brokers; /* in their place */
    uint16_t http_port;          /* of those brokers */
    bool is_default;             /* nobody gave an address */
    char group[LABEL_MAX + 1];   /* empty: all */
    uint64_t timeout_ms;
    char user[OPTION_TEXT_MAX];
    char password[SECRET_SIZE_MAX + 1];
    bool tls;
    char tls_ca[OPTION_TEXT_MAX];
    char tls_cert[OPTION_TEXT_MAX];
    char tls_key[OPTION_TEXT_MAX];
    struct ssl_ctx_st *trust; /* for frames; NULL without TLS */

    /* Told of each failure of api.h, with the HTTP status that fits it. */
    void (*on_failure)(void *arg, unsigned status, const char *text);
    void *arg;
    const atomic_bool *stopping; /* once it is true, calls of api.h end within about a second */
};

/* One question to a server and its one answer, for several servers at once. */
struct probe {
    struct address address;
    struct frame_socket socket;
    bool waiting;
    bool answered;
    struct frame answer; /* valid until the socket is closed */
    struct error failure;
};

/* The caller closes the socket. */
void probe_start(struct probe *probe, const struct address *address, struct ssl_ctx_st *trust,
                 const struct protocol *protocol, unsigned type, const void *header);

/* Blocks until each is answered or has failed, or the time is up.  */
void probe_wait(struct probe *probes, size_t count, uint64_t timeout_ms);

struct group_view {
    const char *name;
    const Cluster__Broker *brokers[VIEW_BROKERS_MAX]; /* by name */
    size_t broker_count;
    const Cluster__Record *record; /* the newest; NULL if none is known */
    const Cluster__Broker *master; /* or NULL */
    const Cluster__Broker *slave;  /* or NULL */
    bool in_sync;
    bool is_default;
    bool is_draining;
    bool is_retired;
    uint64_t epoch;
};

struct view {
    bool direct;                                 /* brokers were asked, so roles are all that is known */
    struct probe sources[ADDRESS_LIST_MAX];      /* own the memory that the groups point to */
    Cluster__Broker described[ADDRESS_LIST_MAX]; /* if `direct` */
    struct arena arena;                          /* of their bridges */
    size_t source_count;
    struct group_view *groups; /* by name; bounded by the size of a Routes frame */
    size_t group_count;
};

/* Fails if nobody answers, or a broker refuses the login. Call view_free whatever the result. */
int view_take(struct view *view, const struct target *target, uint64_t timeout_ms, struct error *err);
void view_free(struct view *view);

/* For a view that has not exactly one group. Returns an error. */
int view_explain_groups(const struct view *view, const struct target *target, struct error *err);

/* NULL if there is none. */
const struct group_view *view_find_group(const struct view *view, const char *name);
/* The group for new destinations: the default one, or else any that is not draining. `except` may be NULL. */
const struct group_view *view_find_home(const struct view *view, const char *except);

static inline bool view_takes_work(const struct group_view *group)
{
    return !group->is_draining && !group->is_retired;
}

/* Accepts NULL. */
static inline bool view_is_served(const struct group_view *group)
{
    return group != NULL && group->master != NULL && group->master->serving;
}

/* What a name server answered, or NULL. */
const Cluster__Routes *view_routes(const struct view *view, size_t source);

static inline struct address view_address_of(const Cluster__Broker *broker)
{
    return address_of(broker->host, (uint16_t)broker->port);
}

/* In votes.c: what a view tells of a group's voters, and what to do about it. */

enum vote {
    VOTE_NOT_KNOWN,
    VOTE_YES,
    VOTE_NO, /* in some group */
};

enum vote view_vote(const struct view *view, size_t source);

/* Whether too few of the voting name servers answer for the group record to change. */
bool view_lacks_majority(const struct view *view, const struct group_view *group);

/* What an operator should do about the group as a whole, or NULL. */
const char *view_remedy(const struct view *view, const struct group_view *group);

/* Whether that name server answered, and does not list the broker. */
bool view_misses(const struct view *view, size_t source, const Cluster__Broker *broker);

/* In report.c: a view as `tandemq status --json` and /api/v1/cluster give it. */
json_t *report_json(const struct view *view);

/* One word each. */
const char *report_group_state(const struct group_view *group);
const char *report_broker_role(const Cluster__Broker *broker);

/* In orders.c: which broker may carry out an operator's order, as far as only the name servers can tell. What
 * a broker knows by itself, its role checks. `name` is the operator's choice of a new master, or empty. NULL,
 * with the reason, if the order is unsafe. */
const Cluster__Broker *order_choose_broker(const struct view *view, const struct group_view *group,
                                           Native__Command__Action action, const char *name,
                                           struct error *err);
