/* A session's consumers of queues, topics and streams. One gets a message only while it wants one and its
 * connection has room. */
#pragma once

#include "broker/model/stream.h"
#include "broker/session/session.h"

enum acknowledger {
    ACKNOWLEDGED_BY_CLIENT,
    ACKNOWLEDGED_ON_DELIVERY,
    ACKNOWLEDGED_WHEN_SENT,
};

/* It lives inside its owner, who zeroes it and may set the first fields before opening it. */
struct session_consumer {
    enum acknowledger acknowledger;
    bool ignores_room;  /* its owner bounds its output */
    bool is_incidental; /* its client's library has made it, and makes another after a reconnect */
    bool frees_window_in_transaction; /* a tracked delivery leaves the window before its settlement commits */
    void (*on_all_settled)(void *arg); /* optional: it has no more tracked deliveries */

    struct session *session;   /* NULL unless it is open */
    struct consumer *consumer; /* one of these two */
    struct stream_member *member;
    struct list node;
    const struct consumer_ops *ops;
    bool (*deliver_item)(void *arg, uint64_t id, const struct item *item, bool is_redelivered);
    void (*on_cancel)(void *arg);
    void *arg;
    bool wants_more;
    bool is_of_queue;
    bool is_passing;
    size_t unsettled_count;

    struct list acknowledging;
    struct automatic_delivery *automatic; /* oldest first */
    size_t automatic_count;
    size_t automatic_capacity;
};

/* As consumer_open and member_open, with the session's user. It wants nothing yet. What a callback returns is
 * whether it wants more, and after on_dry it does not. */
int session_consume(struct session_consumer *consumer, struct session *session, struct consumer_spec spec,
                    struct error *err);
int session_join_stream(struct session_consumer *consumer, struct session *session, struct member_spec spec,
                        struct error *err);
/* Does nothing unless it is open. Its tracked deliveries must be forgotten. */
void session_consumer_close(struct session_consumer *consumer, enum ending ending);

/* A callback may call it, with false. */
void session_consumer_want(struct session_consumer *consumer, bool wants_more);
void session_consumer_set_prefetch(struct session_consumer *consumer, struct prefetch prefetch);
/* It takes nothing more, for good, but keeps what it holds. */
void session_consumer_stop(struct session_consumer *consumer);
/* Has on_dry called once there is nothing for it. Its next delivery cancels that. */
void session_consumer_ask_if_dry(struct session_consumer *consumer);
/* Whether opening it has created its subscription or its consumer group. */
bool session_consumer_is_new(const struct session_consumer *consumer);
/* Acknowledges its automatic deliveries now, for a client that will read them all. */
void session_consumer_flush(struct session_consumer *consumer);

/* Gives it what its client got over an earlier connection, without delivering that again. NULL: ask again
 * after client_wait. Otherwise one result for each, which the caller frees. */
enum take_back *session_take_back(struct session_consumer *consumer, const uint64_t *sequences, size_t count);

/* By the sequences that the deliveries had. ERR_NOT_FOUND: one of them is not held, and the others are
 * settled. */
int session_settle(struct session_consumer *consumer, const struct settle *settle, struct error *err);

enum custody session_custody(const struct session_consumer *consumer, uint64_t sequence);

/* Deletes a durable subscription. ERR_NOT_FOUND or ERR_IN_USE. */
int session_unsubscribe(struct session *session, const char *client_id, const char *name, struct error *err);
