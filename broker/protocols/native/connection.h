/* One native connection, shared by the protocol's files. */
#pragma once

#include "broker/protocols/native/framing.h"
#include "broker/protocols/native/native.h"
#include "broker/protocols/neutral.h"
#include "broker/session/consumer.h"
#include "broker/session/transaction.h"

struct subscription {
    UT_hash_handle by_id;
    uint64_t id;
    struct native_connection *connection;
    struct session_consumer consumer;
    bool is_active; /* Subscribed has been sent */
    enum destination_kind kind;
    char *name;
    /* A browser holds nothing, so its window is counted here. */
    bool is_browser;
    struct prefetch prefetch;
    uint64_t shown_count;
    uint64_t shown_bytes;
};

struct native_connection {
    struct client client;
    struct native_framing framing;
    uint8_t id[sizeof(uint64_t) + CLIENT_ID_MAX]; /* behind its user's mark */
    size_t id_size;
    struct producer *producer;
    struct session_transaction transaction;
    struct subscription *subscriptions;
    uint64_t last_sequence;
    uint64_t first_refused; /* while later sends are refused too */
    uint64_t confirm;       /* sends whose Confirm is yet to be written */
    uint64_t command_request;
    size_t refused_forwards; /* of those that have a lane */
    bool settled_amiss;      /* the transaction acknowledged what was not held */
    bool drops_forwards;
    bool takes_no_more;
    Native__Code close_code; /* if it is not the usual one */
};

/* Returns 0, ERR_BUSY to be offered the frame again, or an error that ends the connection. */
typedef int native_handler(struct native_connection *connection, const struct frame *frame,
                           struct error *err);

/* Behind the Confirm that is yet to be written. */
void native_answer(struct native_connection *connection, Native__Type type, const void *header);
/* Sends nothing for request 0. `err` is read unless the code is OK. Returns 0. */
int native_done(struct native_connection *connection, uint64_t request, Native__Code code,
                const struct error *err);
/* The same for what clients seldom wait for. One that does wait sends a Ping. */
int native_done_patiently(struct native_connection *connection, uint64_t request, Native__Code code,
                          const struct error *err);

Native__Code code_of(int rc);

/* Begins it if need be. */
struct session_transaction *native_transaction(struct native_connection *connection);

/* ERR_INVALID unless it rises. */
int native_take_sequence(struct native_connection *connection, uint64_t sequence, struct error *err);
/* For a request that has taken its sequence, and will be offered again. Returns ERR_BUSY. */
int native_put_back_sequence(struct native_connection *connection);
/* Confirms a send, or refuses it. Returns 0. */
int native_conclude(struct native_connection *connection, uint64_t sequence, Native__Code code,
                    const struct error *err);

native_handler native_on_send, native_on_commit, native_on_rollback, native_on_resolve;
native_handler native_on_forward, native_on_probe;
native_handler native_on_forget, native_on_subscribe, native_on_unsubscribe, native_on_settle;

/* `own_name` is the same after a reconnect. */
int subscription_join_stream(struct subscription *subscription, const Native__Subscribe *request,
                             const char *own_name, struct error *err);
void native_free_subscriptions(struct native_connection *connection);
