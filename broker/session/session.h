/* Somebody who uses the core: a client, a call of the API, a bridge or the broker itself. A session acts as
 * its user, whose rights each function checks, and may fail with ERR_DENIED. All but the first two functions
 * need it to be admitted. */
#pragma once

#include "broker/model/topology.h"
#include "broker/model/user.h"
#include "common/id_table.h"
#include "common/loop.h"
#include "common/table.h"

struct client;
struct host;
struct unsettled;

struct session {
    struct host *host;
    struct client *client; /* NULL if it has no connection */
    struct user *user;     /* NULL: the broker itself, or a client that has yet to log in */
    bool is_admitted;
    bool may_return;  /* its client comes back by itself, so what is temporary waits for it after a loss */
    uint64_t barrier; /* set by session_await_commit */

    UT_hash_handle by_name;
    struct blob *name; /* see client_identify */
    UT_hash_handle by_client_id;
    char *client_id;
    struct owner owner; /* of exclusive queues */
    struct temporary *temporaries;
    struct list transactions;
    struct list consumers;
    size_t consumer_count; /* of those whose acknowledgements may make room in a queue */
    struct id_table unsettled;
    struct list acknowledging; /* consumers with deliveries that the session is to acknowledge */
    struct task acknowledge;
};

void session_init(struct session *session, struct host *host);

/* Lets it use the core, behind a fence: whatever it is told from now on needs a commit that only a broker
 * which is still the master can make. False if the broker does not serve. */
bool session_admit(struct session *session);
/* The same without the fence, for one that promises nobody anything by what it reads. */
bool session_admit_unfenced(struct session *session);

/* How a session or a consumer ends, which decides what becomes of the messages that it holds. */
enum ending {
    ENDING_LOST,      /* the client may have died of one, so they get a strike */
    ENDING_IN_ORDER,  /* they count as delivered */
    ENDING_ACCOUNTED, /* only those that are marked as seen do */
    ENDING_BLAMELESS, /* the broker stops serving */
};

/* Rolls back its transactions, closes its consumers, and gives up all that it owns. It may begin anew. */
void session_leave(struct session *session, enum ending ending);

/* For one without a connection that has left, when the broker stops serving: it awaits no more commits. */
void session_withdraw(struct session *session);

/* The commit gate, for one without a connection: tell nobody of what it has done or read until the second
 * function says that all up to the first is committed. */
void session_await_commit(struct session *session);
bool session_is_committed(const struct session *session);

/* One session at a time has each client id. ERR_INVALID or ERR_IN_USE. */
int session_claim_client_id(struct session *session, const char *client_id, struct error *err);
