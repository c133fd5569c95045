/* The group record and Paxos ballots as plain values, and their wire forms. */
#pragma once

#include "common/address.h"
#include "common/buffer.h"
#include "common/text.h"
#include "proto/cluster.pb-c.h"

enum {
    VOTERS_MAX = ADDRESS_LIST_MAX
};

struct member {
    uint64_t store_id; /* 0: nobody */
    char name[LABEL_MAX + 1];
    struct address address; /* for replication */
};

struct voters {
    uint64_t ids[VOTERS_MAX];
    size_t count;
};

struct group_record {
    uint64_t version; /* 0: there is no record */
    uint64_t history_id;
    uint64_t epoch;
    struct member master;
    struct member slave;
    struct voters voters;
    struct voters old_voters;
    uint64_t founded_ms;
    bool is_retired;
    Cluster__Keeper arbiter;
    uint64_t commit; /* the master's commit point when a master last changed the record */
};

/* An adopted record jumps past every version and ballot that a lost copy can hold, in case that returns. */
#define ADOPTION_LEAP (1ULL << 32)

/* Far above any honest counter, and far enough below the top that counting on from it cannot wrap. */
#define BALLOT_COUNTER_MAX (UINT64_MAX / 2)

struct ballot {
    uint64_t counter;
    uint64_t proposer;
};

/* What a Cluster__Record points into. */
struct group_record_wire {
    Cluster__Record record;
    Cluster__Member members[2];
    char addresses[2][ADDRESS_TEXT_MAX];
};

/* NULL if there is no record. The result borrows from both arguments. */
Cluster__Record *group_record_encode(const struct group_record *record, struct group_record_wire *wire);

/* NULL gives no record. */
int group_record_decode(struct group_record *record, const Cluster__Record *wire, struct error *err);

/* The same as bytes, of which there are none for no record. */
struct blob *group_record_pack(const struct group_record *record);
int group_record_unpack(struct group_record *record, struct bytes packed, struct error *err);

int member_decode(struct member *member, uint64_t store_id, const char *name, const char *address,
                  struct error *err);

/* How many adoptions it stems from. */
uint64_t group_record_adoptions(const struct group_record *record);
/* Whether an adoption, from which `other` stems, has put an end to `record` on the name servers. Ballots
 * cannot say so: the two have different voters, whose majorities need not meet. */
bool group_record_is_overruled(const struct group_record *record, const struct group_record *other);
bool group_record_names(const struct group_record *record, uint64_t store_id);
/* "the name servers", "etcd" and so on. */
const char *arbiter_name(Cluster__Keeper arbiter);
bool voters_contain(const struct voters *voters, uint64_t id);

Cluster__Ballot ballot_encode(struct ballot ballot);
/* NULL gives the lowest ballot. */
struct ballot ballot_decode(const Cluster__Ballot *wire);
int ballot_compare(struct ballot a, struct ballot b);
