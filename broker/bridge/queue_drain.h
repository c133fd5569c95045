/* The drain of one queue or pattern, with a connection and a thread of its own, so that its trouble is no
 * other's. It goes round: measure the room here, fetch that much, store it, wait for the commit, acknowledge.
 *
 * A delivery that is not acknowledged counts toward the source's delivery limit. So all that is fetched is
 * stored, even if the connection has ended meanwhile, and a marker keeps a failure from being repeated. */
#pragma once

#include "broker/bridge/batch.h"
#include "broker/bridge/marker.h"
#include "broker/bridge/report.h"

struct queue_drain {
    struct host *host;
    struct bridge_report *report; /* of the whole bridge, for its counts */
    const char *vhost;
    callback_fn *on_change; /* of the next two */
    void *arg;
    enum bridge_state state;
    struct error trouble;

    struct worker *worker;
    struct timer *timer;
    struct job job;
    bool is_serving;
    bool is_away;     /* the job has the batch */
    bool is_fetching; /* or about to; counted in the report */
    size_t turn;      /* of the addresses */
    struct session session;
    uint64_t called_ms; /* when the last job began */
    uint64_t resume_ms; /* before which it neither calls nor fetches */
    size_t suspects;    /* how many of the next messages an earlier connection may have returned */
    uint64_t left;      /* at the source, by this connection */
    struct error flaw;  /* of the last of those */
    struct marker markers[MARKER_KINDS];
    struct drain_batch batch;
};

/* The caller has zeroed it, and set the fields up to `arg`. */
void queue_drain_init(struct queue_drain *drain, const struct bridge_settings *settings, const char *queue);
void queue_drain_start(struct queue_drain *drain);
/* The core is about to go. */
void queue_drain_stop(struct queue_drain *drain);
/* Waits for its thread. */
void queue_drain_release(struct queue_drain *drain);
