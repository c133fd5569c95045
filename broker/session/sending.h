/* Storing messages, and knowing repeats. */
#pragma once

#include "broker/model/events.h"
#include "broker/model/limits.h"
#include "broker/model/send.h"
#include "broker/session/session.h"

/* As router_send, with the session's user and client id. For a client that lingers it only salvages. */
int session_send(struct session *session, struct send *send, struct error *err);
/* For a send that is confirmed without having been stored. */
void session_count_drop(struct session *session, const struct send *send, enum drop_reason reason);

/* A client's choice of a name, set apart from other users'. */
struct bytes session_own_name(const struct session *session, struct bytes id,
                              uint8_t space[PRODUCER_NAME_MAX]);

/* The identity under which sends and commits count once. NULL if it is unknown and not to be created. */
struct producer *session_open_producer(struct session *session, struct bytes id, bool may_create);
/* Accepts NULL. */
void session_close_producer(struct session *session, struct producer *producer, bool forget);
enum recollection session_recall(const struct producer *producer, uint64_t sequence);

/* A message of a sender whose numbers only rise, so that its repeats are known however much else is sent. */
struct numbered_send {
    struct bytes sender; /* up to 128 bytes */
    uint64_t number;
    bool may_repeat;
    struct destination destination;
    size_t *refusals; /* on this connection */
    int (*store)(void *arg, struct error *err);
    void *arg;
};

/* Calls `store` unless the message has been stored, or refused for good, before. */
int session_store_once(struct session *session, const struct numbered_send *send, struct error *err);
