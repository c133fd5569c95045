/* Who is master: a state machine without I/O. The caller keeps `view` current, reports events, and carries
 * out what role_step returns until that is ROLE_WAIT. Time-outs decide only when to act; what makes an act
 * safe is a swap of the group record. docs/architecture.md gives the rules by number, and tests/model checks
 * them. */
#pragma once

#include "common/silence.h"
#include "replication/arbiter.h"

/* With a slave, the arbiter keeps a group record. Otherwise the holder of its lock is the master. */
enum second_copy {
    SECOND_COPY_SLAVE,
    SECOND_COPY_STORAGE, /* a database or a shared store, through which standbys follow */
    SECOND_COPY_NONE,
};

struct role_config {
    struct member self;
    Cluster__Keeper arbiter;
    enum second_copy second_copy;
    uint64_t min_copies;
    uint64_t slave_timeout_ms;
    uint64_t master_timeout_ms;
    uint64_t stuck_timeout_ms; /* for a peer that sends heartbeats while its loop stands still */
};

/* What the lock allows, where there is one. */
struct lock_view {
    struct group_record record; /* under which this broker holds it; no epoch if it does not */
    uint64_t stored;            /* the position up to which any later master will have this one's journal */
    bool is_away;               /* the storage, for so long that clients should try elsewhere */
};

struct role_view {
    uint64_t history_id;
    uint64_t last_epoch; /* in the journal */
    uint64_t last_position;
    uint64_t synced;
    uint64_t commit;
    uint32_t format; /* of the data */
    uint64_t saved_record_version;
    bool disk_stalled;
    bool takes_producers; /* a serving master whose group does not drain */
    /* The broker at the other end of a master's link; no store id while there is none. */
    struct member follower;
    uint64_t follower_confirmed;
    uint64_t follower_record_version; /* on its disk; 0 if it has not said */
    bool follower_is_close;           /* near enough that waiting for it stalls nobody */
    struct lock_view lock;
};

enum role_state {
    ROLE_SEEKING, /* a master to follow, or the right to become one */
    ROLE_FOLLOWING,
    ROLE_MASTER,
};

enum role_action {
    ROLE_WAIT,
    ROLE_ASK_ARBITER, /* with `request`; report by role_on_outcome */
    ROLE_CONTACT,     /* `peer`; report by role_on_accept or role_on_contact_end */
    ROLE_HANG_UP,     /* on the peer, and report nothing */
    ROLE_OPEN_EPOCH,  /* hang up; join the record's history; append the first batch of `epoch` */
    ROLE_STEP_DOWN,   /* close the clients and the link, and forget all that is not committed */
};

/* How a contact ended. */
enum contact_end {
    CONTACT_NONE,
    CONTACT_BROKEN,   /* an established link; the peer may well be alive */
    CONTACT_GONE,     /* refused, silent, or somebody else */
    CONTACT_YIELDS,   /* not the master, and no better suited */
    CONTACT_OUTRANKS, /* not the master, but its journal makes it the better one */
    CONTACT_DECLINED, /* a master that will not have us for now */
    CONTACT_FOREIGN,
    CONTACT_DIVERGED,
};

/* Why a request is with the arbiter. */
enum role_purpose {
    PURPOSE_NONE,
    PURPOSE_READ,
    PURPOSE_BECOME_MASTER, /* found, take over or resume */
    PURPOSE_ADD,
    PURPOSE_DROP,
    PURPOSE_CONFIRM_VOTERS,
    PURPOSE_REINSTATE, /* a retired group that takes producers again */
    PURPOSE_ORDER,     /* an operator's */
};

enum role_order {
    ORDER_NONE,
    ORDER_ADMIT,
    ORDER_ADOPT,
    ORDER_FORCE_MASTER,
    ORDER_RETIRE,
    ORDER_FORCE_ADOPT,
};

struct role {
    struct role_config config;
    struct role_view view;
    enum role_state state;
    uint64_t now_ms;
    uint64_t epoch; /* served or followed */
    uint64_t founding_history_id;

    struct group_record record; /* the newest known to have been chosen */
    enum role_purpose purpose;
    struct arbiter_request request;
    struct arbiter_outcome last_outcome;
    bool has_outcome;
    bool wants_read;
    bool has_won; /* the swap that makes it master, and has yet to open its epoch */
    uint64_t ask_at_ms;
    uint64_t read_at_ms;
    uint64_t found_at_ms; /* 0 unless the name servers were last seen to have no record */

    enum role_order order;
    enum role_state order_state; /* when it was given, like the epoch */
    uint64_t order_epoch;
    bool order_is_half_done; /* ADMIT: the record names both the old and the new voters */
    bool order_is_forced;    /* ADOPT */
    bool awaits_adoption;    /* it is written, but the order goes on until it is in effect */
    bool order_is_done;
    int order_rc;
    struct error order_result;
    uint64_t adopted_version;
    uint64_t adoption_deadline_ms;

    /* Not master. */
    struct member peer;
    bool is_in_contact;
    bool contact_is_outdated; /* `peer` has changed since it began */
    enum contact_end verdict;
    uint64_t verdict_since_ms;
    struct error verdict_text;
    uint64_t contact_at_ms;
    uint64_t patient_until_ms; /* an absent peer may only be starting too */
    uint64_t yields_until_ms;
    bool said_in_sync; /* by the master that we follow */

    /* Master. */
    uint64_t epoch_start;    /* the position of the epoch's first batch */
    struct member required;  /* nothing commits without this slave's confirm */
    uint64_t confirmed;      /* by it */
    bool required_regressed; /* it came back with less than it had confirmed */
    bool swap_in_doubt;      /* since the last swap that won */
    bool must_step_down;
    bool is_handing_over;
    uint64_t linked_at_ms; /* when the required slave was last seen linked */
    uint64_t drop_at_ms;
    uint64_t dropped_at_ms;
    uint64_t add_delay_ms;
};

/* `record` is the one remembered from an earlier run, if any. `history_id` is random. */
void role_init(struct role *role, const struct role_config *config, const struct group_record *record,
               uint64_t history_id);
void role_tick(struct role *role, uint64_t elapsed_ms);
enum role_action role_step(struct role *role);

void role_on_outcome(struct role *role, const struct arbiter_outcome *outcome);
void role_on_version_hint(struct role *role, uint64_t version);

/* A master accepted us. False if it must not be followed; the contact is then over. */
bool role_on_accept(struct role *role, uint64_t epoch, uint64_t history_id, uint64_t common_position);
void role_on_heartbeat(struct role *role, bool in_sync);
/* The record that the master which we follow holds. */
void role_on_masters_record(struct role *role, const struct group_record *record);
void role_on_contact_end(struct role *role, enum contact_end end, const char *text);
/* The peer answered that it is not the master. */
enum contact_end role_compare_with_peer(const struct role *role, uint64_t store_id, bool yields,
                                        uint64_t last_epoch, uint64_t last_position);

/* Totals of what a peer's liveness thread has sent. They stand still for a release that has none. */
struct heartbeats {
    uint64_t count;
    uint64_t progress_ms; /* of its loop */
};

/* One for each link. A zeroed one is ready. */
struct peer_watch {
    struct silence link;
    struct silence heartbeats;
    uint64_t progress_ms;
    uint64_t unheard_ms; /* of that progress, since the link last carried something */
};

enum peer_health {
    PEER_ALIVE,   /* if perhaps busy */
    PEER_SILENT,  /* dead, frozen or out of reach */
    PEER_CUT_OFF, /* its loop runs, and yet nothing comes over the link */
    PEER_STUCK,   /* only its heartbeats go on */
};

/* Call it once for each tick, so that a stall of our own is never blamed on the peer. `link_bytes` is the
 * total read. Any answer but PEER_ALIVE ends the link. */
enum peer_health role_judge_peer(const struct role *role, struct peer_watch *watch, uint64_t link_bytes,
                                 struct heartbeats heartbeats, uint64_t elapsed_ms);
const char *peer_health_text(enum peer_health health);

/* Starts an operator's order, or says why not. `order_is_done` is set when it has ended. */
int role_order(struct role *role, enum role_order order, struct error *err);

/* Ends the order once this broker is the master under the adopted record, or has failed to become it. */
void role_await_adoption(struct role *role);

/* Ends the order, whose `order_result` is set. */
void role_end_order(struct role *role, int rc);

/* A broker that asks to follow. */
struct candidate {
    struct member member;
    uint64_t history_id;
    uint64_t last_epoch;
    uint64_t last_position;
    uint64_t commit;
    uint64_t common_position;
    bool needs_snapshot;
    uint32_t newest_format; /* that its release knows */
};

enum admission {
    ADMIT_ACCEPT, /* in place of any other follower */
    ADMIT_RETRY,
    ADMIT_NOT_MASTER,
    ADMIT_YIELD,
    ADMIT_FOREIGN,
    ADMIT_DIVERGED,
    ADMIT_OCCUPIED,
    ADMIT_OUTDATED,
};

enum admission role_admit(struct role *role, const struct candidate *candidate, struct error *why);

/* The position up to which a master's journal is committed; 0 if none of it is by this master's word. */
uint64_t role_commit_point(const struct role *role);
/* A master whose slave is linked, is in the record, and so can take over. */
bool role_has_synced_slave(const struct role *role);
bool role_waits_for_follower(const struct role *role);
/* A master that can commit, or soon will. */
bool role_may_serve(const struct role *role);
bool role_yields(const struct role *role);

/* Whether the slave could take over now; else why not. */
int role_check_hand_over(const struct role *role, bool reaches_arbiter, struct error *err);
/* Steps down once the slave has confirmed the whole journal. Ignored, or given up, without a synced slave. */
void role_hand_over(struct role *role);

/* For people. `remedy` is empty unless an operator may be needed. */
struct role_report {
    const char *state;
    struct error detail;
    const char *remedy;
    char progress[96]; /* of a catch-up; it changes too often to be news */
};

#define REPORT_SAY(report, word, ...) ((report)->state = (word), error_format(&(report)->detail, __VA_ARGS__))
#define REMEDY_EMPTY "stop this broker, move its data folder away, and start it again to copy the master's"

void role_describe(const struct role *role, struct role_report *report);
