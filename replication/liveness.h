/* Heartbeats between brokers, on a thread and on connections of their own, so that they go on however busy
 * the broker's loop is. Each carries that loop's progress. This only counts what it hears; role_judge_peer
 * decides what that means. Call it only from the broker's loop. */
#pragma once

#include "common/conn.h"
#include "common/secret.h"
#include "replication/role.h"

struct liveness;

struct liveness_setup {
    struct loop *loop;
    const struct address *listen;          /* the replication port, which the thread keeps */
    const struct cluster_secrets *secrets; /* borrowed */
    /* Owns a connection to the port that is not for heartbeats. Its input is still unused. */
    void (*on_link)(void *arg, struct conn *conn, bool is_gateway);
    void *arg;
};

int liveness_open(struct liveness **liveness, const struct liveness_setup *setup, struct error *err);
/* It may still call `on_link`. */
void liveness_close(struct liveness *liveness);

/* True while the last tick's progress, and so perhaps its output, still waits behind other work. */
bool liveness_is_behind(const struct liveness *liveness);
/* Call it at each tick, after the link has been given its own heartbeat. */
void liveness_note_progress(struct liveness *liveness, uint64_t elapsed_ms);

/* Names this process in its heartbeats. Never 0. */
uint64_t liveness_id(const struct liveness *liveness);

/* Keeps a connection to that broker, in place of any other. One that turns it away, as release 0.1.0 does, is
 * left alone until a call with `is_invited`. */
void liveness_call(struct liveness *liveness, const struct address *address, bool is_invited);
void liveness_hang_up(struct liveness *liveness);
struct heartbeats liveness_of_master(const struct liveness *liveness);

/* Chooses the caller that counts as the follower, by its id. 0 chooses none. */
void liveness_watch_follower(struct liveness *liveness, uint64_t id);
struct heartbeats liveness_of_follower(const struct liveness *liveness);
