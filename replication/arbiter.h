/* What the role logic asks of whoever keeps the group record: linearizable reads and swaps. */
#pragma once

#include "broker/store/address_book.h"

enum arbiter_operation {
    ARBITER_READ,
    ARBITER_SWAP,  /* if the version is `known.version`; the arbiter sets the new version and the voters */
    ARBITER_FOUND, /* if there is no record, and no other registered broker holds data */
    ARBITER_ADMIT, /* a swap that also begins to make the configured name servers the voters */
    ARBITER_ADOPT, /* overwrites what is left of a record whose voters are lost */
};

static inline bool arbiter_needs_all(enum arbiter_operation operation)
{
    return operation == ARBITER_ADMIT || operation == ARBITER_ADOPT;
}

struct arbiter_request {
    enum arbiter_operation operation;
    struct group_record known; /* no older version of its history is accepted as current */
    struct group_record wanted;
    bool keeps_epoch; /* ADOPT by a running master */
    bool is_forced;   /* ADOPT, on an operator's word that the voters which are not heard of are lost */
    const struct address_book *nameservers; /* for the built-in arbiter; borrowed until the outcome */
};

enum arbiter_result {
    ARBITER_WON,  /* `record` is what this request wrote */
    ARBITER_SEEN, /* `record` is current, perhaps with no version. An earlier try of this swap may be in it */
    ARBITER_UNKNOWN, /* no answer. A swap may have landed, or may still land */
};

enum {
    ARBITER_PEERS_MAX = 8
};

struct arbiter_outcome {
    enum arbiter_result result;
    struct group_record record;
    bool was_proposed;    /* without it an UNKNOWN request has certainly changed nothing */
    bool voters_lost;     /* UNKNOWN although the arbiter answered: its record is lost, or is not its own */
    bool voters_may_live; /* the record seems lost, but most of its voters may be running elsewhere */
    struct error why;     /* for UNKNOWN */
    /* The group's other registered brokers: hints, never proof. */
    struct member peers[ARBITER_PEERS_MAX];
    size_t peer_count;
    bool peer_has_data;
    /* Without a record: one that only some of the name servers list. It may be founding the group on others.
     */
    struct member stray_peer;
};

/* Adds the peer, unless it is there already or there is no room. */
void arbiter_note_peer(struct member peers[ARBITER_PEERS_MAX], size_t *count, const struct member *peer);

/* The rules that all arbiters share. */
bool arbiter_is_as_known(const struct arbiter_request *request, const struct group_record *current);
bool arbiter_went_backwards(const struct arbiter_request *request, const struct group_record *current);
/* Makes the record that an adoption writes over `current`. */
int arbiter_adopt(const struct arbiter_request *request, const struct group_record *current,
                  struct group_record *record, struct error *err);
