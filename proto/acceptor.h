/* One group's Paxos acceptor. No I/O: the caller makes the new state durable before it answers. */
#pragma once

#include "proto/group_record.h"

/* A zeroed one has promised and accepted nothing. */
struct acceptor {
    struct ballot promised;
    struct ballot accepted;
    struct group_record record;
};

/* Each returns whether the request is granted; if not, nothing has changed. */
bool acceptor_prepare(struct acceptor *acceptor, struct ballot ballot);
bool acceptor_accept(struct acceptor *acceptor, struct ballot ballot, const struct group_record *record);

/* What a Cluster__Acceptor points into. */
struct acceptor_wire {
    Cluster__Acceptor acceptor;
    Cluster__Ballot promised;
    Cluster__Ballot accepted;
    struct group_record_wire record;
};

Cluster__Acceptor *acceptor_encode(const struct acceptor *acceptor, struct acceptor_wire *wire);
int acceptor_decode(struct acceptor *acceptor, const Cluster__Acceptor *wire, struct error *err);
