/* One native connection, shared by the protocol's files. */
#pragma once

#include "broker/protocols/native/native.h"
#include "broker/protocols/neutral.h"
#include "common/table.h"
#include "proto/channel.h"
#include "proto/client.pb-c.h"
#include "proto/limits.h"

struct subscription {
    UT_hash_handle by_id;
    uint64_t id;
    struct session *session;
    struct consumer *consumer; /* one of these two */
    struct stream_member *member;
    bool is_active; /* Subscribed has been sent */
    enum destination_kind kind;
    char *name;
    /* A browser holds nothing, so its window is counted here. */
    bool is_browser;
    struct prefetch prefetch;
    uint64_t shown_count;
    uint64_t shown_bytes;
};

struct session {
    struct client client;
    struct native_server *server;
    struct channel *channel;
    UT_hash_handle by_id;                         /* once it is served */
    uint8_t id[sizeof(uint64_t) + CLIENT_ID_MAX]; /* behind its user's mark */
    struct producer *producer;
    struct transaction *transaction;
    struct subscription *subscriptions;
    uint64_t last_sequence;
    uint64_t first_refused; /* while later sends are refused too */
    uint64_t confirm;       /* sends whose Confirm is yet to be written */
    uint64_t confirm_barrier;
    uint64_t command_request;
    size_t refused_forwards; /* of those that have a lane */
    bool settled_amiss;      /* the transaction acknowledged what was not held */
    bool drops_forwards;
    bool takes_no_more;
    bool is_leaving;
};

/* Close depends on no record, so it overtakes the output that is held, which is dropped. */
void session_close(struct session *session, Native__Code code, const char *text, bool blameless);

/* Each waits for all that the core has done so far. */
void session_answer(struct session *session, Native__Type type, const void *header);
/* Sends nothing for request 0. `err` is read unless the code is OK. */
void session_done(struct session *session, uint64_t request, Native__Code code, const struct error *err);
/* For what clients seldom wait for. One that does wait sends a Ping. */
void session_done_patiently(struct session *session, uint64_t request, Native__Code code,
                            const struct error *err);

Native__Code code_of(int rc);

/* Begins it if need be. */
struct transaction *session_transaction(struct session *session);

/* ERR_INVALID unless it rises. */
int session_take_sequence(struct session *session, uint64_t sequence, struct error *err);
/* For a request that has taken its sequence, and will be offered again. Returns ERR_BUSY. */
int session_put_back_sequence(struct session *session);
void session_refuse(struct session *session, uint64_t sequence, Native__Code code, const struct error *err);

int session_on_send(struct session *session, const struct frame *frame, struct error *err);
int session_on_commit(struct session *session, const struct frame *frame, struct error *err);
int session_on_rollback(struct session *session, const struct frame *frame, struct error *err);
int session_on_resolve(struct session *session, const struct frame *frame, struct error *err);

int session_on_forward(struct session *session, const struct frame *frame, struct error *err);
int session_on_probe(struct session *session, const struct frame *frame, struct error *err);

int session_on_forget(struct session *session, const struct frame *frame, struct error *err);
int session_on_subscribe(struct session *session, const struct frame *frame, struct error *err);
int session_on_unsubscribe(struct session *session, const struct frame *frame, struct error *err);
int session_on_settle(struct session *session, const struct frame *frame, struct error *err);
/* `own_name` is the same after a reconnect. */
int subscription_join_stream(struct subscription *subscription, const Native__Subscribe *request,
                             const char *own_name, struct error *err);
/* One result for each id in `held`, which the caller frees. */
enum take_back *subscription_take_back_from_stream(struct subscription *subscription,
                                                   const Native__Subscribe *request);
void session_resume_subscriptions(struct session *session);
/* With `blameless`, what they hold does not count as delivered. */
void session_close_subscriptions(struct session *session, bool blameless);
