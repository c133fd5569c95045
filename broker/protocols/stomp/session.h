/* One STOMP connection, shared by the protocol's files.
 *
 * Handlers return 0, ERR_BUSY to be offered the frame again, or an error for an ERROR frame. As with
 * ActiveMQ, the connection outlives that if it has connected. */
#pragma once

#include "broker/model/names.h"
#include "broker/protocols/gate.h"
#include "broker/protocols/neutral.h"
#include "broker/protocols/stomp/frames.h"
#include "broker/protocols/stomp/websocket.h"
#include "common/table.h"

enum {
    STOMP_ID_MAX = 255, /* of a subscription or a transaction */
    STOMP_TRANSACTIONS_MAX = 1024,
    STOMP_TEMPORARIES_MAX = 1024,
};

struct stomp_server {
    struct gate gate;
    const char *origins;
    struct stomp_frame frame; /* the one at hand */
    struct buffer head;       /* of a frame on its way out */
    struct buffer payload;    /* a message on its way in */
};

struct stomp_session {
    struct client client;
    struct stomp_server *server;
    struct stomp_progress progress;
    struct websocket *websocket; /* NULL for a plain connection */
    struct buffer stream;        /* what the WebSocket has given, and no frame has used */
    bool has_bytes;              /* so it is known which of the two it is */
    bool has_spare_byte;         /* the input's first has been read, and only makes a resume call us */
    bool is_over;                /* input is dropped until the client hangs up */

    enum stomp_version version;
    char name[sizeof "ID:tandemq-0123456789abcdef"];
    char *client_id;       /* NULL until it has connected */
    uint64_t greeting_end; /* in its output: where CONNECTED ends */
    struct stomp_subscription *subscriptions;
    struct stomp_delivery *deliveries; /* that need an ACK, by its id */
    struct list unsent;                /* automatic ones, until they are written */
    struct stomp_transaction *transactions;
    struct stomp_temporary *temporaries;
    struct stomp_temporary *temporaries_by_name;
};

enum stomp_ack {
    ACK_AUTO,
    ACK_CLIENT,
    ACK_INDIVIDUAL,
};

struct stomp_subscription {
    UT_hash_handle by_id;
    struct stomp_session *session;
    struct consumer *consumer;
    enum stomp_ack ack;
    bool has_id;   /* else its destination stands in for one */
    char *browsed; /* a browser's destination, as it wrote it; NULL for any other subscription */
    struct list deliveries;
    char id[];
};

struct stomp_transaction {
    UT_hash_handle by_name;
    struct transaction *transaction;
    struct list settled; /* deliveries */
    char name[];
};

typedef int stomp_handler(struct stomp_session *session, const struct stomp_frame *frame, struct error *err);

static inline struct core *stomp_core(const struct stomp_session *session)
{
    return session->client.host->core;
}

/* transport.c */
/* Sends the server's `head` and a part of `owner`, which may be NULL. */
void stomp_write(struct stomp_session *session, struct chain *out, struct blob *owner, struct bytes body);
/* The same for an answer without a body, which waits for all that the core has done. */
void stomp_answer(struct stomp_session *session);
/* Ends the connection after what has been written. */
void stomp_finish(struct stomp_session *session);

/* session.c */
/* 0 or ERR_BUSY; it deals with errors itself. */
int stomp_on_frame(struct stomp_session *session, const struct stomp_frame *frame);
/* Leaves an ERROR frame's head in the server. `frame` may be NULL. */
void stomp_make_error(struct stomp_session *session, const struct stomp_frame *frame, const char *why);
/* Gives up all that it has in the core. With `blameless`, the broker has stopped serving. */
void stomp_leave(struct stomp_session *session, bool blameless);
/* The transaction that a frame names, or NULL if it names none. */
int stomp_find_transaction(struct stomp_session *session, const struct stomp_frame *frame,
                           struct stomp_transaction **transaction, struct error *err);
/* Leaves `*number` as it is if the header is absent. */
int stomp_read_number(const struct stomp_frame *frame, const char *name, uint64_t most, uint64_t *number,
                      struct error *err);
bool stomp_header_is_true(const struct stomp_frame *frame, const char *name);
/* Refuses a value that is neither true nor false. */
int stomp_check_flag(const struct stomp_frame *frame, const char *name, struct error *err);

/* destinations.c */
struct stomp_destination {
    struct destination destination;
    bool has_others_temporary;
    char text[COMPOSITE_SIZE_MAX];
};

/* The session's temporary destinations are created by their first mention. */
int stomp_read_destination(struct stomp_session *session, const char *text, struct stomp_destination *result,
                           struct error *err);
void stomp_add_destination(struct stomp_session *session, const char *header, struct destination destination);
void stomp_delete_temporaries(struct stomp_session *session);

/* sending.c */
stomp_handler stomp_on_send;

/* outgoing.c */
/* `ack` may be NULL. */
void stomp_write_message(struct stomp_subscription *subscription, const struct delivery *delivery,
                         const struct neutral *message, const Native__Properties *properties, const char *id,
                         const char *ack);

/* consuming.c */
stomp_handler stomp_on_subscribe, stomp_on_unsubscribe;
void stomp_resume_subscriptions(struct stomp_session *session);
void stomp_close_subscriptions(struct stomp_session *session, bool blameless);

/* settling.c */
stomp_handler stomp_on_settle;
/* False, and nothing added, if an unsettled delivery has that id. */
bool stomp_add_delivery(struct stomp_subscription *subscription, const char *id, uint64_t sequence);
/* Call it when an automatic delivery has been added to the output. */
void stomp_add_unsent(struct stomp_subscription *subscription, uint64_t sequence);
/* Acknowledges the automatic deliveries that are written or, for a subscription that ends in good order, all
 * of its. */
void stomp_acknowledge_sent(struct stomp_session *session, struct stomp_subscription *ending);
void stomp_end_settlements(struct stomp_transaction *transaction, bool commit);
void stomp_forget_deliveries(struct stomp_subscription *subscription);
