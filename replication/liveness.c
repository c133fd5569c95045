#include "replication/liveness.h"

#include "common/log.h"
#include "common/memory.h"
#include "proto/channel.h"
#include "proto/replication.pb-c.h"
#include "replication/replication_listener.h"

#define UNSENT_MAX (4 * KIB)

enum {
    HEARTBEAT_MS = 50,
    REDIAL_MS = 100,
    FIRST_HEARTBEAT_DEADLINE_MS = 5000,
    NEXT_HEARTBEAT_DEADLINE_MS = 1000, /* after a cut, a new connection is quicker than TCP's next try */
    STALE_MS = 200,                    /* when a new link shows that the callee can be reached */
    CALLERS_MAX = 32,
};

/* What the thread has heard, for the broker's loop to read. */
struct tally {
    _Atomic uint64_t count;
    _Atomic uint64_t progress_ms;
};

struct peer {
    struct list node;
    struct liveness *liveness;
    struct channel *channel;
    uint64_t id; /* 0 until its first heartbeat */
    uint64_t progress_ms;
    uint64_t quiet_ms;
};

struct liveness {
    struct liveness_setup setup;
    uint64_t id;
    struct thread *thread;

    /* The broker's loop only. */
    struct task publish;
    uint64_t step_ms;

    /* Both. */
    _Atomic uint64_t progress_ms;
    _Atomic uint64_t follower_id;
    struct tally master;
    struct tally follower;

    /* The thread only. */
    struct loop *loop;
    struct timer *ticker;
    struct replication_listener listener;
    struct list peers; /* oldest first */
    size_t caller_count;
    struct address called; /* port 0: nobody */
    struct peer *callee;
    bool is_turned_away;
    uint64_t since_dial_ms;
    struct log_limit complaints;
};

/* The broker's loop tells the thread whom to call. */
struct call {
    struct task task;
    struct liveness *liveness;
    struct address address;
    bool is_invited;
};

static void peer_close(struct peer *peer)
{
    struct liveness *liveness = peer->liveness;
    if (peer == liveness->callee)
        liveness->callee = NULL;
    else
        liveness->caller_count--;
    list_remove(&peer->node);
    channel_close(peer->channel);
    free(peer);
}

static void send_heartbeat(struct peer *peer)
{
    Stream__Alive alive = STREAM__ALIVE__INIT;
    alive.id = peer->liveness->id;
    alive.progress_ms = peer->liveness->progress_ms;
    if (conn_unsent(channel_conn(peer->channel)) < UNSENT_MAX)
        channel_send(peer->channel, STREAM__TYPE__ALIVE, &alive, NULL);
}

static struct tally *tally_for(const struct peer *peer)
{
    struct liveness *liveness = peer->liveness;
    if (peer == liveness->callee)
        return &liveness->master;
    return peer->id == liveness->follower_id ? &liveness->follower : NULL;
}

static int on_frame(void *arg, const struct frame *frame, struct error *err)
{
    struct peer *peer = arg;
    const Stream__Alive *alive = frame->header;
    bool is_first = peer->id == 0;
    if (channel_check_proof(peer->channel, err) != 0)
        return ERR_DENIED;
    if (alive->id == 0 || (!is_first && (alive->id != peer->id || alive->progress_ms < peer->progress_ms)))
        return error_set(err, ERR_INVALID, "a heartbeat lacks its id, or contradicts the one before");
    peer->id = alive->id;
    struct tally *tally = tally_for(peer);
    if (tally != NULL) {
        tally->progress_ms += is_first ? 0 : alive->progress_ms - peer->progress_ms;
        tally->count++;
    }
    peer->progress_ms = alive->progress_ms;
    peer->quiet_ms = 0;
    if (is_first)
        send_heartbeat(peer);
    return 0;
}

static void on_end(void *arg, bool is_malformed, const char *reason)
{
    struct peer *peer = arg;
    struct liveness *liveness = peer->liveness;
    /* What is wrong with a callee, the link reports. */
    if (peer == liveness->callee)
        liveness->is_turned_away = is_malformed;
    else if (is_malformed && log_limit_allows(&liveness->complaints, loop_now_ms(liveness->loop)))
        log_warning("closing the liveness connection from %s: %s", conn_peer(channel_conn(peer->channel)),
                    reason);
    peer_close(peer);
}

static struct peer *peer_new(struct liveness *liveness, struct conn *conn)
{
    static const struct channel_handler handler = {.on_frame = on_frame, .on_end = on_end};
    struct peer *peer = NEW(struct peer);
    peer->liveness = liveness;
    peer->channel = channel_adopt(liveness->loop, conn, &liveness_protocol, &handler, peer);
    list_append(&liveness->peers, &peer->node);
    return peer;
}

/* The oldest caller that has sent no heartbeat, or else the oldest that is not the follower. */
static struct peer *least_needed(const struct liveness *liveness)
{
    struct peer *found = NULL;
    LIST_FOR_ITEMS (struct peer, peer, &liveness->peers, node) {
        if (peer == liveness->callee)
            continue;
        if (peer->id == 0)
            return peer;
        if (found == NULL || tally_for(found) != NULL)
            found = peer;
    }
    return found;
}

static void on_caller(void *arg, struct conn *conn)
{
    struct liveness *liveness = arg;
    if (liveness->caller_count == CALLERS_MAX)
        peer_close(least_needed(liveness));
    liveness->caller_count++;
    channel_expect_proof(peer_new(liveness, conn)->channel, liveness->setup.secrets);
}

static void dial_if_wanted(struct liveness *liveness)
{
    if (liveness->callee != NULL || liveness->called.port == 0 || liveness->is_turned_away)
        return;
    struct socket *socket = socket_connect(liveness->loop, &liveness->called);
    liveness->since_dial_ms = 0;
    liveness->callee = peer_new(liveness, conn_new(liveness->loop, socket, NULL, NULL));
    channel_prove(liveness->callee->channel, liveness->setup.secrets);
    send_heartbeat(liveness->callee);
}

static void on_call(void *arg)
{
    struct call *call = arg;
    struct liveness *liveness = call->liveness;
    bool is_another = !address_equal(&call->address, &liveness->called);
    if (liveness->callee != NULL &&
        (is_another || (call->is_invited && liveness->callee->quiet_ms >= STALE_MS)))
        peer_close(liveness->callee);
    liveness->called = call->address;
    if (is_another || call->is_invited) {
        liveness->is_turned_away = false;
        dial_if_wanted(liveness);
    }
    free(call);
}

static void tick(void *arg)
{
    struct liveness *liveness = arg;
    timer_start(liveness->ticker, HEARTBEAT_MS);
    replication_listener_tick(&liveness->listener, HEARTBEAT_MS);
    LIST_FOR_ITEMS (struct peer, peer, &liveness->peers, node) {
        peer->quiet_ms += HEARTBEAT_MS;
        if (peer->quiet_ms >= (peer->id == 0 ? FIRST_HEARTBEAT_DEADLINE_MS : NEXT_HEARTBEAT_DEADLINE_MS))
            peer_close(peer);
        else if (peer->id != 0)
            send_heartbeat(peer);
    }
    liveness->since_dial_ms += HEARTBEAT_MS;
    if (liveness->since_dial_ms >= REDIAL_MS)
        dial_if_wanted(liveness);
}

static void publish_progress(void *arg)
{
    struct liveness *liveness = arg;
    liveness->progress_ms += liveness->step_ms;
}

/* Tasks run in order, so a tick counts only once the link's heartbeat has gone out. Timers can overtake a
 * long line of tasks, and the peer would take ticks without bytes for a cut. */
void liveness_note_progress(struct liveness *liveness, uint64_t elapsed_ms)
{
    liveness->step_ms = elapsed_ms;
    loop_defer(liveness->setup.loop, &liveness->publish);
}

bool liveness_is_behind(const struct liveness *liveness)
{
    return list_is_linked(&liveness->publish.node);
}

uint64_t liveness_id(const struct liveness *liveness)
{
    return liveness->id;
}

void liveness_call(struct liveness *liveness, const struct address *address, bool is_invited)
{
    struct call *call = NEW(struct call);
    *call = (struct call){{.run = on_call, .arg = call}, liveness, *address, is_invited};
    thread_send(liveness->thread, &call->task);
}

void liveness_hang_up(struct liveness *liveness)
{
    liveness_call(liveness, &(struct address){0}, false);
}

void liveness_watch_follower(struct liveness *liveness, uint64_t id)
{
    liveness->follower_id = id;
}

struct heartbeats liveness_of_master(const struct liveness *liveness)
{
    return (struct heartbeats){liveness->master.count, liveness->master.progress_ms};
}

struct heartbeats liveness_of_follower(const struct liveness *liveness)
{
    return (struct heartbeats){liveness->follower.count, liveness->follower.progress_ms};
}

int liveness_open(struct liveness **result, const struct liveness_setup *setup, struct error *err)
{
    struct liveness *liveness = NEW(struct liveness);
    liveness->setup = *setup;
    liveness->id = loop_random(setup->loop);
    liveness->thread = thread_new(setup->loop, "liveness");
    liveness->publish = (struct task){.run = publish_progress, .arg = liveness};
    liveness->loop = thread_loop(liveness->thread);
    liveness->ticker = timer_new(liveness->loop, tick, liveness);
    list_init(&liveness->peers);
    liveness->listener = (struct replication_listener){setup->loop, liveness->thread, on_caller,
                                                       liveness,    setup->on_link,   .link_arg = setup->arg};
    int rc = replication_listener_open(&liveness->listener, setup->listen, err);
    if (rc != 0) {
        liveness_close(liveness);
        return rc;
    }
    timer_start(liveness->ticker, HEARTBEAT_MS);
    thread_start(liveness->thread);
    *result = liveness;
    return 0;
}

void liveness_close(struct liveness *liveness)
{
    thread_stop(liveness->thread);
    replication_listener_close(&liveness->listener);
    LIST_FOR_ITEMS (struct peer, each, &liveness->peers, node)
        peer_close(each);
    timer_free(liveness->ticker);
    task_cancel(&liveness->publish);
    thread_free(liveness->thread);
    free(liveness);
}
