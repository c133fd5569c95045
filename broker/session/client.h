/* A connection of any protocol, plain or inside a WebSocket, and its session. The protocol turns bytes into
 * requests and events into bytes. Its only ways out wait for the commit point. */
#pragma once

#include "broker/model/send.h"
#include "broker/session/host.h"
#include "broker/session/login.h"
#include "broker/session/websocket.h"
#include "common/silence.h"

/* For the patience with a client that sends no heartbeats. */
#define YEAR_MS (365ULL * 24 * 3600 * 1000)

enum parting {
    PARTING_HUNG_UP,   /* the peer has gone, or has said all */
    PARTING_FAULT,     /* it has broken the protocol */
    PARTING_DISMISSED, /* the broker has had enough of it */
    PARTING_BLAMELESS, /* the broker stops serving */
};

struct client_ops {
    const char *protocol;
    size_t size; /* of the protocol's own struct, which begins with the client and is zeroed at first */
    const struct websocket_offer *websocket; /* optional; no request may then begin with a G */

    void (*open)(struct client *client); /* optional */
    /* Takes the request that `data` begins with, and gives its size. ERR_UNFINISHED: it is incomplete, and
     * has at least that size. ERR_BUSY, from a client_ function: it is offered again. Any other error is a
     * fault. */
    int (*take)(struct client *client, struct bytes data, size_t *size, struct error *err);
    /* Optional: the input at hand is taken. Returns how much memory the request that follows will need. */
    size_t (*on_lull)(struct client *client, size_t incomplete_size);
    /* Frees what the protocol has. The session has left. */
    void (*release)(struct client *client);
    /* For a protocol with fire-and-forget sends: lets go of all that needs the core. The session has left,
     * and is withdrawn next. From then on `take` must see to logins and to those sends, and skip all else. */
    void (*linger)(struct client *client);

    /* Both are optional. They overtake the output that is held, and so must say nothing of any message. */
    void (*heartbeat)(struct client *client, struct chain *out);
    void (*farewell)(struct client *client, struct chain *out);

    /* What a send meets; see client_send. */
    bool waits_for_full_queue;
    bool waits_for_full_disk;
    void (*on_wait)(struct client *client, const char *why); /* optional */

    /* Each is only for a client that has called the function. */
    void (*on_room)(struct client *client);                                   /* client_has_room */
    void (*on_queue_room)(struct client *client);                             /* client_awaits_room */
    void (*on_command_done)(struct client *client, int rc, const char *text); /* client_command */
};

enum wait_reason {
    WAIT_ROOM_FOR_MESSAGES,
    WAIT_ROOM_FOR_INPUT,
    WAIT_ANY_PROGRESS,
};

/* What has come in, and whose turn it is. */
struct client_input {
    size_t needed;  /* by the incomplete request */
    bool has_begun; /* so it is known whether it is a WebSocket */
    bool is_dropped;
    bool goes_on; /* set by a protocol: what it has taken and the next bytes are one request, with one turn */
    bool has_spare_byte;  /* the connection's first has been read, and only makes a resume call us */
    struct buffer stream; /* what the WebSocket has given, and no request has used */
    struct silence silence;

    struct list waiting;
    enum wait_reason wait;
    uint64_t ticket;       /* its place in the rotation */
    bool is_called;        /* from there */
    uint64_t load;         /* the work that it has lately caused */
    uint64_t longest_turn; /* since it became busy */
    uint64_t lagging_work; /* of its sends to consumers that are behind, since it last waited for them */
    unsigned lag;
    uint64_t paced_until_ms;
    struct verdicts verdicts; /* for the request at hand */
    size_t records_before;    /* these two: bytes of the open batch, before the request at hand */
    size_t records_accounted; /* and up to which `own_barrier` has its changes */
    uint64_t own_barrier; /* what its requests have changed is committed with this, but for what is private */
    size_t large_bytes;
    size_t wanted_bytes;
    uint64_t large_ms;
};

/* What waits for the commit point, or for the peer to read. */
struct client_output {
    struct list holding;
    struct chain held;
    uint64_t released_bytes;
    struct hold *holds;
    size_t hold_count;
    size_t hold_capacity;
    size_t bytes;        /* held and unsent, when they were last counted */
    size_t answer_count; /* since it last had room */
    bool owes_commit;    /* to a send that client_confirm may be about */
    bool owed_commit;    /* before the latest send */
    bool is_consuming;
    bool lacks_room;
    bool is_ending;
    bool has_ended;
    struct silence silence;
};

struct client_linger {
    struct list node;
    uint64_t age_ms;
    uint64_t sending_ms;
};

struct client {
    struct session session;
    struct host *host;
    const struct client_ops *ops;
    void *server; /* what all connections of its port share */
    uint64_t id;
    struct websocket *websocket; /* NULL for a plain connection */
    bool is_surplus;             /* the broker has too many, and dismisses it once it is open */
    uint64_t gateway;            /* the watch of the broker that passes it on, or 0 */
    enum parting parting;        /* these two: while it is being closed */
    const char *reason;

    /* The protocol may set these. */
    uint64_t heartbeat_ms;    /* 0: none */
    uint64_t heartbeats_from; /* a value of client_output_end: none goes out before that output */
    uint64_t timeout_ms;      /* of silence; 0: the host's */
    uint64_t patience_ms;     /* the silence that it is allowed, if that is longer than the time-out */

    struct conn *conn; /* NULL once it is closed */
    struct list node;
    struct list stranger;
    struct list awaiting_room;
    struct login login;
    uint64_t credentials; /* see logins_recall */
    uint64_t age_ms;
    bool has_fired; /* a fire-and-forget send, and the last at this age */
    uint64_t fired_at_ms;
    bool takes_automatic; /* deliveries, which are lost if it does not get to read them */
    struct client_linger linger;
    struct client_input input;
    struct client_output output;
    struct task release;
};

/* Owns the socket. The client may be closed already, if the broker has too many. */
struct client *client_open(struct host *host, struct socket *socket, const struct client_ops *ops,
                           void *server);
/* The same for a connection, whose unused input comes first. */
struct client *client_adopt(struct host *host, struct conn *conn, const struct client_ops *ops, void *server);
/* Drops the output that is held. The struct lasts until the loop's turn ends. */
void client_close(struct client *client, enum parting parting, const char *reason);
/* As client_close for the session. But if the protocol has fire-and-forget sends, the connection lingers, and
 * those are salvaged. Unless the broker stops serving, it first gets the output that is held. */
void client_send_away(struct client *client, enum parting parting, const char *reason);
/* For a lingering one: makes its next write fail, unless it may be reading automatic deliveries. False if it
 * still has input, and so needs another call. */
bool client_reset_unless_reading(struct client *client);

static inline bool client_lingers(const struct client *client)
{
    return list_is_linked(&client->linger.node);
}

/* For one that is not admitted: gives the connection to the master, from the request at hand on, which `take`
 * must then leave unused. The client is closed. False on a broker that serves, and as can_pass_on is. */
bool client_pass_on(struct client *client, bool may_wait);
/* Logs the reason, at a limited rate. */
void client_complain(struct client *client, const char *reason);

/* Ends the output after all that it has now; what is added later is dropped. */
void client_end_output(struct client *client);
/* The session leaves, and the output ends. Closing with input unread would reset the connection, and could
 * cost the client our last words; so input is dropped until it hangs up. */
void client_finish(struct client *client);

const struct socket *client_socket(const struct client *client);
/* While a request is taken: a time after it came, and at most a turn ago. */
uint64_t client_wall_ms(const struct client *client);
bool client_is_paused(const struct client *client);

/* Logins. */

/* Sets the session's user, which a protocol must have before it acts for the client. It fills in the socket,
 * and fails as login_try does. */
int client_log_in(struct client *client, struct credentials credentials, struct error *err);
/* For one that has logged in: whether its user could do so with this password. Fails in the same way. */
int client_check_password(struct client *client, struct bytes password, struct error *err);
/* For a connection that the broker has made itself, and that needs no login. Takes the reference. */
void client_act_as(struct client *client, struct user *user);

/* Gives it the name that its client has on each of its connections. An earlier one is dismissed, so that
 * nothing in its buffers is taken after the repeats. One that `is_returning` is pardoned for the strikes that
 * its loss has caused. ERR_DENIED: the earlier one is another user's. */
int client_identify(struct client *client, struct bytes name, bool is_returning, struct error *err);

/* ERR_DENIED unless its user is an administrator. */
int client_command(struct client *client, enum command command, struct error *err);

/* Output. Each says where to add some. It goes out in order, once all that the core has done so far is
 * committed. */

struct chain *client_output(struct client *client);
/* An answer, of which a client may leave only so many unread. Give its size if the client chooses that. */
struct chain *client_answer(struct client *client, size_t size);
/* One that clients seldom wait for, so that the commit may linger unless client_hurry is called. */
struct chain *client_patient_answer(struct client *client);
void client_hurry(struct client *client);
/* One about something that a failover ends, such as an exclusive queue, or that the client then makes again.
 * It waits only if an earlier request of the client's has changed something else. */
struct chain *client_private_answer(struct client *client);
/* One that tells only that sends are stored. It need not wait if none of them was persistent. */
struct chain *client_confirm(struct client *client);

/* Over a WebSocket, call it before each frame of the protocol. */
void client_begin_message(const struct client *client, struct chain *out, size_t size, bool is_text);
/* How many bytes will have gone once all output so far has, if no heartbeat comes between. */
uint64_t client_output_end(const struct client *client);
/* Whether its output has room for another delivery. */
bool client_has_room(struct client *client);

/* Flow control. After ERR_BUSY, `take` returns that. */

/* Call it for each send, before anything is done that must not be done twice. */
int client_check_send(struct client *client, bool is_to_stream);
/* For a request that needs the core to get on first. Returns ERR_BUSY. */
int client_wait(struct client *client);

/* As session_send, once client_check_send has passed. At a full queue or disk the client waits if its
 * protocol says so, unless it has consumers: their acknowledgements would wait too, and may be all that can
 * make room. A full queue then gives ERR_LIMIT. With `may_overfill` the queue takes the message, and that
 * flag stays set only if it was needed; the caller then holds back its answer while client_awaits_room. */
int client_send(struct client *client, struct send *send, struct error *err);
/* Whether the destination is full. If so, on_queue_room is called when that may have changed. */
bool client_awaits_room(struct client *client, struct destination destination);
