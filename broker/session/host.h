/* What all sessions of a broker share: the core while it serves, the commit point, the limits on memory, and
 * the removal of dead clients. */
#pragma once

#include "broker/model/stream.h"
#include "broker/session/salvage.h"
#include "broker/session/session.h"
#include "common/address.h"
#include "common/chain.h"
#include "common/log.h"

struct core;
struct client;
struct conn;

enum {
    /* After so long a broker that stops no longer waits for a reader. A short heartbeat's period is less. */
    READER_QUIET_MS = 2000,
};

enum command {
    COMMAND_SWITCHOVER,
    COMMAND_ADMIT,
    COMMAND_ADOPT,
    COMMAND_FORCE_MASTER,
    COMMAND_RETIRE,
    COMMAND_RAISE_FORMAT,
    COMMAND_FORCE_ADOPT,
};

struct host_config {
    const char *broker_name;
    const char *group; /* empty for a broker that runs alone */
    uint64_t max_message_size;
    uint64_t max_connections;
    uint64_t client_timeout_ms;
    const char *admin_password;    /* or empty */
    const char *websocket_origins; /* the web pages that may connect, beside those on loopback */
    uint64_t login_timeout_ms;
    uint64_t max_failed_logins;
    uint64_t output_bytes;               /* shared by all consumers */
    uint64_t salvage_bytes;              /* past which lingering clients are not read */
    bool may_be_deposed;                 /* while the process lives */
    const struct format *const *formats; /* by payload_format */
    struct task *changed;                /* has the broker advance */
    /* True while busy clients' messages must wait, and while all must. */
    bool (*is_congested)(void *arg);
    bool (*is_full)(void *arg);
    bool (*is_storing)(void *arg, uint64_t position); /* as engine_is_storing */
    bool (*has_batch)(void *arg, struct batch_id batch);
    /* Whether there is another master or, with `may_wait`, hope of one; and how it gets a connection. */
    bool (*can_pass_on)(void *arg, bool may_wait);
    void (*pass_on)(void *arg, const char *protocol, struct conn *conn);
    /* Starts an operator's command, or says why not. host_finish_command ends it. */
    int (*start_command)(void *arg, enum command command, struct error *err);
    /* The state that the broker has, in any role. */
    struct core *(*state)(void *arg);
    /* What a Welcome tells of a serving broker's bridges. The caller releases it. */
    struct blob *(*describe)(void *arg, bool with_details);
    /* Why the broker does not serve. */
    void (*explain)(void *arg, struct error *why);
    void *arg;
};

/* Somebody who uses the core and gives commands without being a client. */
struct watcher {
    callback_fn *on_stop; /* the core is about to go */
    void (*on_command_done)(void *arg, int rc, const char *text);
    void *arg;
};

/* Under which a greeting gives the site, in hex, so that a bridge knows its own group. */
#define SITE_PROPERTY "tandemq-site"

enum {
    SITE_TEXT_SIZE = 17
};

/* Clients whose input is paused are in one of the lists. */
struct rotation {
    struct list waiting;    /* for what their `wait` says */
    struct list line;       /* for their turn */
    struct list held;       /* for that, and for the end of a congestion */
    struct list paced;      /* for their consumers */
    uint64_t light_work;    /* of other clients, since a busy one has last sent */
    uint64_t burst_work;    /* of light clients, in this turn of the loop */
    uint64_t huge_position; /* in the journal, by which the last huge message is stored */
    uint64_t last_ticket;
    struct task call_next;
    struct timer *rest;
    struct timer *pace;    /* runs while a client waits for consumers */
    bool is_resting;       /* until the timer */
    uint64_t rest_barrier; /* and then until the commit point is here; or 0 */
    uint64_t share;
    uint64_t room_until_work; /* in this turn, a busy client is not asked about congestion again before it */

    struct client *current; /* whose turn it is, or NULL */
    uint64_t began_work;
    uint64_t began_ms;
    size_t requests;
};

struct host {
    struct loop *loop;
    struct host_config config;
    struct core *core; /* NULL unless the broker serves */
    uint64_t epoch;
    bool is_retired;  /* its group is, and may be stopped at any time */
    uint64_t site;    /* stands for the group in a trail; the same for each of its masters */
    bool is_draining; /* it takes no more requests, but finishes those it has */

    uint64_t commit;
    struct session session; /* the broker's own */
    struct list services;
    struct logins *logins;
    struct list clients;
    struct list strangers;     /* clients that have yet to log in, oldest first */
    struct list lingering;     /* clients that were sent away, oldest first */
    struct list holding;       /* clients with output that waits for the commit point */
    struct list awaiting_room; /* in a queue */
    struct session *named;     /* these two: sessions by what their clients call them */
    struct session *client_ids;
    struct chain dropped; /* takes the output that comes too late */
    struct rotation rotation;
    uint64_t input_wall_ms;
    struct salvage salvage;
    size_t client_count;
    size_t consuming_count;
    size_t output_bytes; /* of all clients */
    /* The payloads among that, and those that they are converted from; each once. */
    size_t large_output_bytes;
    uint64_t large_output_stalled_ms;
    struct conversion *conversions;
    size_t converted_bytes; /* since those were last swept */
    size_t large_input_bytes;
    struct client *commander;
    const struct watcher *watcher; /* optional */
    uint64_t last_client_id;
    struct log_limit complaints;
};

void host_init(struct host *host, struct loop *loop, const struct host_config *config);
/* NULL: it stops serving. */
void host_serve(struct host *host, struct core *core);
/* Its clients must have been dismissed. */
void host_release(struct host *host);
/* Sends the output that the commit point has passed, and lets paused clients try again. */
void host_advance(struct host *host, uint64_t commit);
void host_tick(struct host *host, uint64_t elapsed_ms);
/* Sends the clients of the core away, or with `everyone` closes all connections. */
void host_dismiss(struct host *host, const char *reason, bool everyone);
/* Sends away those that another broker has passed on under that watch. */
void host_dismiss_passed_on(struct host *host, uint64_t watch);
/* Whether a client lingers that has just made fire-and-forget sends. */
bool host_expects_sends(const struct host *host);
/* Ends the lingering connections that have no input left. Returns whether it has spared a client that may
 * still be reading automatic deliveries. */
bool host_end_lingering(struct host *host);
/* Call it after changing accounts: a connection must not outlive its password or its rights. */
void host_dismiss_outdated(struct host *host);
void host_finish_command(struct host *host, int rc, const char *text);

static inline bool host_takes_clients(const struct host *host)
{
    return host->core != NULL && !host->is_draining;
}

/* Otherwise any credentials get every right. */
bool host_wants_logins(const struct host *host);
/* False while sends are refused, since a consumer may then fail whatever its message is. */
bool host_may_blame(const struct host *host);

/* Returns `out`. */
const char *host_format_site(char out[SITE_TEXT_SIZE], const struct host *host);

struct converted {
    struct blob *blob;
    uint32_t properties_size;
};

/* A payload in another form. A large one is converted once for all who get it at about the same time, and
 * both forms count as output until the last of them has it. `form` tells the forms of one source apart. The
 * caller releases the blob. */
struct converted host_convert(struct host *host, struct blob *source, uint64_t form,
                              struct converted (*convert)(const void *arg), const void *arg);
