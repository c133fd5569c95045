/* The built-in arbiter: single-register Paxos over the name servers, as a state machine without I/O.
 *
 * A record names its own voters, by store id, so a name server that was emptied has no vote until it is
 * admitted. While the voters change, a majority of both the old and the new ones must agree. tests/model
 * checks this.
 *
 * An adoption begins anew with other voters. It is refused while the old record may still be of use to
 * another broker, and whoever has heard of one never again takes the old record for current. */
#pragma once

#include "proto/acceptor.h"
#include "replication/arbiter.h"

enum proposer_phase {
    PROPOSER_IDLE,
    PROPOSER_PREPARING,
    PROPOSER_ACCEPTING,
};

enum proposer_action {
    PROPOSER_WAIT,
    PROPOSER_SEND,    /* send the phase's request, with `ballot` and `proposal`, to every name server */
    PROPOSER_OUTBID,  /* call proposer_begin_round again, after a random pause */
    PROPOSER_FINISHED /* `outcome` is ready */
};

struct vote {
    uint64_t store_id;
    struct ballot ballot;
    bool for_accept;
    bool granted;
    struct acceptor acceptor;
};

struct proposer {
    size_t server_count;
    enum proposer_phase phase;
    struct ballot ballot;
    struct arbiter_request request;
    struct group_record proposal;
    struct arbiter_outcome outcome;

    struct voters granted;              /* in this phase */
    struct voters carrying;             /* those whose promise came with a record */
    size_t listings[ARBITER_PEERS_MAX]; /* of the outcome's peers, in this round's promises */
    struct ballot highest;
    struct group_record current; /* accepted under `highest` */
    bool proposal_is_new;
    struct group_record adopted; /* of the latest adoption that it has heard of, in any request */
    struct member other_master;  /* registered, and not of an earlier epoch than this broker */
};

/* `id` is random, and differs in every run of every broker. */
void proposer_init(struct proposer *proposer, size_t server_count, uint64_t id);

/* One request at a time. Follow it with proposer_begin_round. */
void proposer_start(struct proposer *proposer, const struct arbiter_request *request);
enum proposer_action proposer_begin_round(struct proposer *proposer);

/* Tell it of the other brokers that a vote lists before passing the vote. `master_of_epoch` is 0 unless
 * the peer is a master. */
void proposer_note_peer(struct proposer *proposer, const struct member *peer, bool has_data,
                        uint64_t master_of_epoch);
/* Tell it at any time of a record that a name server or a broker holds. */
void proposer_note_record(struct proposer *proposer, const struct group_record *record);
/* Late and repeated votes are harmless. */
enum proposer_action proposer_on_vote(struct proposer *proposer, const struct vote *vote);

/* Ends the request with an unknown outcome. */
enum proposer_action proposer_give_up(struct proposer *proposer);
