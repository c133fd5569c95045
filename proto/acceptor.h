/* One group's Paxos acceptor. No I/O: the caller makes the new state durable before it answers. */
#pragma once

#include "proto/group_record.h"

/* A zeroed one has promised and accepted nothing. */
struct acceptor {
    struct ballot promised;
    struct ballot accepted;
    struct group_record record;
};

/* Each returns whether the request is granted; if not, nothing has changed. A record that an adoption has
 * overruled is refused under any ballot. */
bool acceptor_prepare(struct acceptor *acceptor, struct ballot ballot);
bool acceptor_accept(struct acceptor *acceptor, struct ballot ballot, const struct group_record *record);

/* For a record that is known to have been chosen. Takes it if it overrules the one that is held, so that a
 * voter which returns after an adoption cannot bring the old record back to life. Returns whether it did. */
bool acceptor_learn(struct acceptor *acceptor, const struct group_record *chosen);

/* What a Cluster__Acceptor points into. */
struct acceptor_wire {
    Cluster__Acceptor acceptor;
    Cluster__Ballot promised;
    Cluster__Ballot accepted;
    struct group_record_wire record;
};

Cluster__Acceptor *acceptor_encode(const struct acceptor *acceptor, struct acceptor_wire *wire);
int acceptor_decode(struct acceptor *acceptor, const Cluster__Acceptor *wire, struct error *err);
