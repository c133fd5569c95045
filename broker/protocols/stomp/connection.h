/* One STOMP connection, shared by the protocol's files.
 *
 * Handlers return 0, ERR_BUSY to be offered the frame again, or an error for an ERROR frame. As with
 * ActiveMQ, the connection outlives that if it has connected. */
#pragma once

#include "broker/model/names.h"
#include "broker/protocols/neutral.h"
#include "broker/protocols/stomp/frames.h"
#include "broker/session/client.h"
#include "broker/session/service.h"
#include "broker/session/transaction.h"
#include "broker/session/unsettled.h"

enum {
    STOMP_ID_MAX = 255, /* of a subscription or a transaction */
    STOMP_TRANSACTIONS_MAX = 1024,
    STOMP_TEMPORARIES_MAX = 1024,
};

struct stomp_server {
    struct service service;
    struct stomp_frame frame; /* the one at hand */
    struct buffer head;       /* of a frame on its way out */
    struct buffer payload;    /* a message on its way in */
};

struct stomp_connection {
    struct client client;
    struct stomp_progress progress;
    enum stomp_version version;
    char name[sizeof "ID:tandemq-0123456789abcdef"];
    struct stomp_subscription *subscriptions;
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
    struct stomp_connection *connection;
    struct session_consumer consumer;
    enum stomp_ack ack;
    bool has_id;   /* else its destination stands in for one */
    char *browsed; /* a browser's destination, as it wrote it; NULL for any other subscription */
    struct delivery_order unsettled;
    char id[];
};

typedef int stomp_handler(struct stomp_connection *connection, const struct stomp_frame *frame,
                          struct error *err);

static inline struct stomp_server *server_of(const struct stomp_connection *connection)
{
    return connection->client.server;
}

/* NULL until it has connected. */
static inline const char *stomp_client_id(const struct stomp_connection *connection)
{
    return connection->client.session.client_id;
}

/* transport.c */
/* Adds to the server's `head`, with the escapes of the connection's version. */
void stomp_add(struct stomp_connection *connection, const char *name, const char *value);
/* Sends that head, once it is ended, and a part of `owner`, which may be NULL. */
void stomp_write(struct stomp_connection *connection, struct chain *out, struct blob *owner,
                 struct bytes body);
/* Ends the head, and sends it as an answer. */
void stomp_answer(struct stomp_connection *connection, const char *body);

/* connection.c */
/* 0 or ERR_BUSY; it deals with errors itself. */
int stomp_on_frame(struct stomp_connection *connection, const struct stomp_frame *frame);
void stomp_send_error(struct stomp_connection *connection, const struct stomp_frame *frame, const char *why);
/* Frees what it has, once its session has left. */
void stomp_release(struct client *client);
/* The transaction that a frame names, or NULL if it names none. */
int stomp_find_transaction(struct stomp_connection *connection, const struct stomp_frame *frame,
                           struct session_transaction **transaction, struct error *err);
/* Leaves `*number` as it is if the header is absent. */
int stomp_read_number(const struct stomp_frame *frame, const char *name, uint64_t most, uint64_t *number,
                      struct error *err);
bool stomp_fires_and_forgets(const struct stomp_frame *frame);
bool stomp_header_is_true(const struct stomp_frame *frame, const char *name);
/* Refuses a value that is neither true nor false. */
int stomp_check_flag(const struct stomp_frame *frame, const char *name, struct error *err);

/* destinations.c */
struct stomp_destination {
    struct destination destination;
    bool has_others_temporary;
    char text[COMPOSITE_SIZE_MAX];
};

/* The connection's temporary destinations are created by their first mention. */
int stomp_read_destination(struct stomp_connection *connection, const char *text,
                           struct stomp_destination *result, struct error *err);
void stomp_add_destination(struct stomp_connection *connection, const char *header,
                           struct destination destination);
void stomp_free_temporaries(struct stomp_connection *connection);

/* sending.c */
stomp_handler stomp_on_send;
/* The header that a property becomes. NULL if it could pass for one of the frame's own. */
const char *stomp_header_for(const char *property);

/* outgoing.c */
/* `ack` may be NULL. */
void stomp_write_message(struct stomp_subscription *subscription, const struct delivery *delivery,
                         const struct neutral *message, const Native__Properties *properties, const char *id,
                         const char *ack);

/* consuming.c */
stomp_handler stomp_on_subscribe, stomp_on_unsubscribe, stomp_on_settle;
void stomp_free_subscriptions(struct stomp_connection *connection);
