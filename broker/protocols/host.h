/* What every protocol gets from the broker beside the core: output that waits for the commit point,
 * back-pressure, limits on memory, and the removal of dead clients. */
#pragma once

#include "broker/model/limits.h"
#include "broker/protocols/conversions.h"
#include "broker/protocols/login.h"
#include "common/conn.h"
#include "common/log.h"
#include "common/silence.h"

struct client;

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
    const char *admin_password; /* or empty */
    uint64_t login_timeout_ms;
    uint64_t max_failed_logins;
    uint64_t output_bytes;               /* shared by all consumers */
    const struct format *const *formats; /* by payload_format */
    struct conversions *conversions;     /* set by host_init */
    /* True while busy clients' messages must wait, and while all must. */
    bool (*is_congested)(void *arg);
    bool (*is_full)(void *arg);
    bool (*is_storing)(void *arg, uint64_t position); /* as engine_is_storing */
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
    uint64_t light_work;    /* of other clients, since a busy one has last sent */
    uint64_t burst_work;    /* of light clients, in this turn of the loop */
    uint64_t huge_position; /* in the journal, by which the last huge message is stored */
    uint64_t last_ticket;
    struct task call_next;
    struct timer *rest;
    bool is_resting;       /* until the timer */
    uint64_t rest_barrier; /* and then until the commit point is here; or 0 */
    uint64_t share;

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
    struct list gates;
    struct logins *logins;
    struct list clients;
    struct list strangers; /* clients that have yet to log in, oldest first */
    struct list holding;   /* clients with output that waits for the commit point */
    struct rotation rotation;
    size_t client_count;
    size_t consuming_count;
    size_t output_bytes; /* of all clients */
    size_t
        large_output_bytes; /* the payloads among that, and those that they are converted from; each once */
    uint64_t large_output_stalled_ms;
    struct conversions conversions;
    size_t large_input_bytes;
    struct client *commander;
    const struct watcher *watcher; /* optional */
    uint64_t last_client_id;
    struct log_limit complaints;
};

struct client_ops {
    const char *protocol;
    /* After client_has_room was false: it is true again. */
    void (*on_room)(struct client *client);
    /* It has sent nothing for a heartbeat period. */
    void (*on_idle)(struct client *client);
    /* Must end the connection and call client_detach. With `blameless`, the broker has stopped serving. */
    void (*dismiss)(struct client *client, const char *reason, bool blameless);
    /* Only for a client that has called client_command. */
    void (*on_command_done)(struct client *client, int rc, const char *text);
};

struct hold {
    uint64_t barrier;
    uint64_t offset; /* in all the output ever held; the hold lasts until the next one's */
};

enum client_wait {
    WAIT_ROOM_FOR_MESSAGES,
    WAIT_ROOM_FOR_INPUT,
    WAIT_ANY_PROGRESS,
};

/* One connection of any protocol. It lives inside the protocol's session. */
struct client {
    struct host *host;
    const struct client_ops *ops;
    struct conn *conn;
    struct list node;
    uint64_t id;
    struct user *user; /* NULL until it has logged in */
    struct login login;
    struct list stranger;
    bool is_served; /* it has been admitted to the core */
    bool is_consuming;
    bool lacks_room;
    bool is_ending; /* its output is to end */
    bool has_ended;
    uint64_t heartbeat_ms; /* 0: none */
    uint64_t timeout_ms;   /* of silence; 0: the host's */
    uint64_t patience_ms;  /* the silence that it is allowed, if that is longer than the time-out */

    struct list holding;
    struct chain held;
    uint64_t released_bytes;
    struct hold *holds;
    size_t hold_count;
    size_t hold_capacity;
    size_t output_bytes; /* held and unsent, when they were last counted */
    size_t answer_count; /* since its output last had room */

    struct list waiting;
    enum client_wait wait;
    uint64_t ticket;          /* its place in the rotation */
    bool is_called;           /* from there */
    uint64_t load;            /* the work that it has lately caused */
    struct verdicts verdicts; /* for the request at hand */
    uint64_t longest_turn;    /* since it became busy */
    size_t large_input_bytes;
    size_t wanted_input_bytes;
    uint64_t large_input_ms;
    uint64_t age_ms;
    struct silence input_silence;
    struct silence output_silence;
};

/* For the broker. */

void host_init(struct host *host, struct loop *loop, const struct host_config *config);
/* NULL: it stops serving. */
void host_serve(struct host *host, struct core *core);
/* Its clients must have been dismissed. */
void host_release(struct host *host);
/* Sends the output that the commit point has passed, and lets paused clients try again. */
void host_advance(struct host *host, uint64_t commit);
void host_tick(struct host *host, uint64_t elapsed_ms);
/* Dismisses the clients of the core, or with `everyone` also those that are only connected. */
void host_dismiss(struct host *host, const char *reason, bool everyone);
/* Call it after changing accounts: a connection must not outlive its password or its rights. */
void host_dismiss_outdated(struct host *host);
void host_finish_command(struct host *host, int rc, const char *text);

/* For protocols. */

/* ERR_LIMIT: too many connections. Detach the client either way. */
int client_attach(struct client *client, struct host *host, struct conn *conn, const struct client_ops *ops,
                  struct error *err);
/* Drops the output that is still held. */
void client_detach(struct client *client);

/* Sets client->user, which a protocol must have before it acts for the client. Fails as login_try does, and
 * after ERR_BUSY the connection is resumed in time. */
int client_log_in(struct client *client, struct bytes name, struct bytes password, struct error *err);
/* For one that has logged in: whether its user could do so with this password. Fails in the same way. */
int client_check_password(struct client *client, struct bytes password, struct error *err);
/* As client_log_in, for a protocol that signs each request, which fails as login_by_signature does. */
int client_log_in_by_signature(struct client *client, struct bytes name, signature_fn *is_signed_with,
                               const void *request, struct error *err);
/* For a connection that the broker has made itself, and that needs no login. Takes the reference. */
void client_admit_as(struct client *client, struct user *user);
/* What the core knows a producer by: the client's choice, set apart from other users'. */
struct bytes client_producer_name(const struct client *client, struct bytes id,
                                  uint8_t space[PRODUCER_NAME_MAX]);

/* Where to add output that depends on the journal up to `barrier`; 0 for output that depends on nothing.
 * It goes out in order. */
struct chain *client_output(struct client *client, uint64_t barrier);
/* The same for an answer, which counts toward client_check_request's limit. */
struct chain *client_answer(struct client *client, uint64_t barrier);
/* For one whose size is the client's choice, and which counts as many. */
struct chain *client_sized_answer(struct client *client, uint64_t barrier, size_t size);

/* What conn_bytes_sent will be once all output so far has gone, if no heartbeat comes between. */
uint64_t client_output_end(const struct client *client);
/* Ends the output after all that it has now. Closing with input unread would reset the connection, and could
 * cost the client our last words; so the caller drops input until the client hangs up. */
void client_end_output(struct client *client);

/* Whether its output has room for another delivery. */
bool client_has_room(struct client *client);
/* Tell it when some of the connection's output went out. */
void client_note_sent(struct client *client);

/* Each returns 0, or ERR_BUSY if the request must be offered again. The caller then pauses the connection,
 * which is resumed in time. */
int client_check_request(struct client *client);
int client_check_send(struct client *client);
int client_check_stream_send(struct client *client);
int client_wait_for_page(struct client *client);
/* As router_send, once client_check_send has passed. After ERR_UNFINISHED the caller does as after their
 * ERR_BUSY.
 */
int client_send(struct client *client, struct send *send, struct error *err);

/* Call it after each run of requests, which ends the client's turn. Tells how large the incomplete request in
 * the input is, or 0. Only a few large ones are read at once, so it may pause the connection. */
void client_expect_input(struct client *client, size_t size);

/* ERR_DENIED unless its user is an administrator. */
int client_command(struct client *client, enum command command, struct error *err);

/* Logs why a connection is closed, at a limited rate. */
void client_complain(struct client *client, const char *reason);

/* Returns `out`. */
const char *host_format_site(char out[SITE_TEXT_SIZE], const struct host *host);
