/* Each queue or pattern is drained with a connection and a thread of its own, so that its trouble is no
 * other's. It goes round: measure the room here, fetch that much, store it, wait for the commit, acknowledge.
 *
 * A delivery that is not acknowledged counts toward the source's delivery limit. So all that is fetched is
 * stored, even if the connection has ended meanwhile, and a marker keeps a failure from being repeated. */
#include "broker/bridge/batch.h"
#include "broker/bridge/marker.h"
#include "broker/session/service.h"
#include "common/memory.h"

#include <inttypes.h>

#define BATCH_BYTES (4 * MIB) /* of all of a bridge's queues; the last message of each may go over it */

enum {
    COMMIT_POLL_MS = 1,
    ROOM_POLL_MS = 20,
    IDLE_POLL_MS = 100,
    KEEP_ALIVE_MS = 1000,
    RETRY_MS = 1000,
};

struct queue_drain {
    struct drain_bridge *bridge;
    struct host *host;
    enum bridge_state state;
    struct error trouble;

    struct worker *worker;
    struct timer *timer;
    struct job job;
    bool is_serving;
    bool is_busy;     /* the job has the batch */
    bool is_fetching; /* or about to; counted in the report */
    size_t turn;      /* of the addresses */
    struct session session;
    uint64_t called_ms;  /* when the last job began */
    uint64_t resume_ms;  /* before which it neither calls nor fetches */
    size_t suspects;     /* how many of the next messages an earlier connection may have returned */
    uint64_t left;       /* at the source, by this connection */
    struct error defect; /* of the last of those */
    struct marker markers[MARKER_KINDS];
    struct drain_batch batch;
};

struct drain_bridge {
    struct service service;
    struct bridge_report *report;
    size_t count;
    struct queue_drain queues[];
};

/* The bridge has the state of its worst queue, but is only impaired while another flows. */
static void report_queues(const struct drain_bridge *bridge)
{
    enum bridge_state worst = BRIDGE_RUNNING;
    bool is_connecting = false;
    bool flows = false;
    char detail[BRIDGE_DETAIL_MAX];
    detail[0] = '\0';
    for (const struct queue_drain *each = bridge->queues; each < bridge->queues + bridge->count; each++) {
        size_t size = strlen(detail);
        worst = MAXIMUM(worst, each->state);
        is_connecting |= each->state == BRIDGE_CONNECTING;
        flows |= each->state == BRIDGE_RUNNING;
        if (each->state > BRIDGE_RUNNING &&
            snprintf(detail + size, sizeof detail - size, "%s%s: %s", size > 0 ? "; " : "",
                     each->batch.call.queue, each->trouble.text) < 0)
            detail[size] = '\0';
    }
    if (worst == BRIDGE_RUNNING)
        report_state(bridge->report, is_connecting ? BRIDGE_CONNECTING : BRIDGE_RUNNING, NULL);
    else
        report_state(bridge->report, flows ? BRIDGE_IMPAIRED : worst, detail);
}

static uint64_t now_ms(const struct queue_drain *drain)
{
    return loop_now_ms(drain->host->loop);
}

static void set_state(struct queue_drain *drain, enum bridge_state state, const char *trouble)
{
    drain->state = state;
    TEXT_COPY(drain->trouble.text, trouble);
    report_queues(drain->bridge);
}

static void report_progress(struct queue_drain *drain)
{
    struct error trouble = {""};
    if (drain->left > 0)
        error_format(&trouble, "%" PRIu64 " messages stay at the source; the last is in %s", drain->left,
                     drain->defect.text);
    set_state(drain, drain->left > 0 ? BRIDGE_IMPAIRED : BRIDGE_RUNNING, trouble.text);
}

static void set_fetching(struct queue_drain *drain, bool is_fetching)
{
    drain->bridge->report->fetches += (size_t)is_fetching - (size_t)drain->is_fetching;
    drain->is_fetching = is_fetching;
    if (is_fetching)
        drain->bridge->report->fetched_ms = now_ms(drain);
}

static void submit(struct queue_drain *drain, callback_fn *run)
{
    drain->is_busy = true;
    drain->called_ms = now_ms(drain);
    drain->job.run = run;
    worker_submit(drain->worker, &drain->job);
}

static void wait_for(struct queue_drain *drain, uint64_t delay_ms)
{
    if (drain->batch.source != NULL && now_ms(drain) - drain->called_ms >= KEEP_ALIVE_MS)
        submit(drain, batch_acknowledge);
    else
        timer_start(drain->timer, delay_ms);
}

static void call_next_address(struct queue_drain *drain)
{
    struct source_call *call = &drain->batch.call;
    const struct address_list *list =
        call->settings->kind == BRIDGE_ACTIVEMQ ? &call->settings->activemq : &call->settings->rabbitmq;
    call->address = &list->items[drain->turn++ % list->count];
    call->is_abandoned = false;
    host_format_site(call->own_site, drain->host);
    drain->left = 0;
    drain->suspects = BATCH_MAX;
    submit(drain, batch_open);
}

static void connect_unless_stopped(struct queue_drain *drain)
{
    struct error err;
    if (markers_check(drain->markers, &drain->session, &err) != 0) {
        set_state(drain, BRIDGE_IMPAIRED, err.text);
        wait_for(drain, IDLE_POLL_MS);
    } else if (now_ms(drain) < drain->resume_ms || drain->host->is_draining) {
        wait_for(drain, IDLE_POLL_MS);
    } else {
        call_next_address(drain);
    }
}

/* The markers that are set stay behind. */
static void hang_up(struct queue_drain *drain)
{
    for (size_t kind = 0; kind < MARKER_KINDS; kind++)
        drain->markers[kind].is_own = false;
    set_fetching(drain, false);
    submit(drain, batch_close);
}

static void fail(struct queue_drain *drain)
{
    struct drain_batch *batch = &drain->batch;
    char text[ADDRESS_TEXT_MAX];
    struct error err;
    error_format(&err, "%s at %s: %s", batch->ops->name, address_format(text, batch->call.address),
                 batch->err.text);
    if (drain->is_fetching)
        marker_clear(&drain->markers[MARKER_UNSTORED], &drain->session);
    if (batch->has_lost_delivery && batch->rc == ERR_LIMIT)
        report_refusal(drain->bridge->report, "stays at the source", err.text);
    set_state(drain, BRIDGE_DOWN, err.text);
    drain->resume_ms = now_ms(drain) + RETRY_MS;
    hang_up(drain);
}

/* Once the batch is stored. A first delivery that is cut short may be tried again, but no second. */
static void mark_outcome(struct queue_drain *drain)
{
    const struct drain_batch *batch = &drain->batch;
    bool is_too_large = batch->has_lost_delivery && batch->rc == ERR_LIMIT;
    if (is_too_large)
        marker_set(&drain->markers[MARKER_UNSTORABLE], &drain->session, ERROR_IGNORED);
    if (!is_too_large && batch->has_lost_delivery && (drain->suspects > 0 || batch->has_lost_redelivery))
        marker_set(&drain->markers[MARKER_UNSTORED], &drain->session, ERROR_IGNORED);
    else
        marker_clear(&drain->markers[MARKER_UNSTORED], &drain->session);
    if (batch->rc == 0)
        report_progress(drain);
}

/* As much as there is room for. What must wait would go back to the source at a restart. */
static void store_batch(struct queue_drain *drain)
{
    struct drain_batch *batch = &drain->batch;
    struct error err;
    for (; batch->stored < batch->count; batch->stored++) {
        struct source_message *message = &batch->messages[batch->stored];
        if (target_store(message, drain->host, batch->call.settings->vhost, &err) != 0) {
            set_state(drain, BRIDGE_BLOCKED, err.text);
            marker_set(&drain->markers[MARKER_UNSTORED], &drain->session, &err);
            return;
        }
        if (message->defect == NULL) {
            drain->bridge->report->moved++;
            continue;
        }
        drain->left++;
        error_format(&drain->defect, "queue %s: %s", message->queue, message->defect);
        report_refusal(drain->bridge->report, "stays at the source", drain->defect.text);
        marker_set(&drain->markers[MARKER_UNSTORABLE], &drain->session, &err);
    }
    mark_outcome(drain);
}

/* A source delivers first what it has got back. */
static void take_fetched(struct queue_drain *drain)
{
    const struct drain_batch *batch = &drain->batch;
    bool may_have_more = batch->count > 0 && batch->messages[batch->count - 1].is_redelivered;
    set_fetching(drain, batch->is_owed);
    store_batch(drain);
    session_await_commit(&drain->session);
    if (batch->rc == 0)
        drain->suspects = may_have_more ? drain->suspects - MINIMUM(drain->suspects, batch->count) : 0;
    if (batch->count == 0 && !batch->is_owed)
        drain->resume_ms = now_ms(drain) + IDLE_POLL_MS;
}

/* An order cannot be taken back, so all of it must fit whatever its sizes. It follows only a batch of first
 * deliveries, since a source delivers first what it has got back, and that batch's sizes are the guess for
 * it. */
static uint16_t size_order(const struct drain_batch *batch, uint64_t batch_bytes)
{
    uint64_t largest = 1;
    for (const struct source_message *each = batch->messages; each < batch->messages + batch->count; each++) {
        if (each->is_redelivered)
            return 0;
        largest = MAXIMUM(largest, each->payload.size);
    }
    uint64_t fitting = MINIMUM(batch->room.messages, batch->room.bytes / batch->call.max_message_size);
    uint64_t wanted = batch->count > 0 ? MINIMUM(batch_bytes / largest, BATCH_MAX) : 0;
    return (uint16_t)MINIMUM(fitting, wanted);
}

static void fetch(struct queue_drain *drain)
{
    struct drain_batch *batch = &drain->batch;
    uint64_t batch_bytes = BATCH_BYTES / batch->call.settings->queues.count;
    batch->order = size_order(batch, batch_bytes);
    batch->room.bytes = MINIMUM(batch->room.bytes, batch_bytes);
    submit(drain, batch_fetch);
}

/* What is on its way is taken even without room, and in spite of a stop. */
static void fetch_owed(struct queue_drain *drain)
{
    drain->batch.room = (struct headroom){.messages = UINT64_MAX, .bytes = UINT64_MAX};
    fetch(drain);
}

/* Messages that may have gone back before are fetched only once a committed marker says so. */
static void fetch_if_safe(struct queue_drain *drain)
{
    struct host *host = drain->host;
    struct marker *unstored = &drain->markers[MARKER_UNSTORED];
    struct destination place = {KIND_QUEUE, drain->batch.call.settings->vhost, drain->batch.call.queue};
    struct error err;
    int rc = headroom_measure(&drain->batch.room, host->core, place, (struct message_size){0}, &err);
    bool must_wait = now_ms(drain) < drain->resume_ms || drain->left >= SOURCE_HELD_MAX ||
                     host->is_draining || host->config.is_congested(host->config.arg);
    bool needs_marker = rc == 0 && !must_wait && drain->suspects > 0 && !unstored->is_own;
    if (needs_marker)
        rc = marker_set(unstored, &drain->session, &err);
    if (rc != 0)
        set_state(drain, BRIDGE_BLOCKED, err.text);
    set_fetching(drain, rc == 0 && !must_wait);
    if (rc != 0 || must_wait) {
        marker_clear(unstored, &drain->session);
        wait_for(drain, ROOM_POLL_MS);
    } else if (needs_marker) {
        session_await_commit(&drain->session);
        wait_for(drain, COMMIT_POLL_MS);
    } else {
        fetch(drain);
    }
}

static void store_rest(struct queue_drain *drain)
{
    size_t stored = drain->batch.stored;
    store_batch(drain);
    session_await_commit(&drain->session);
    wait_for(drain, drain->batch.stored > stored ? COMMIT_POLL_MS : ROOM_POLL_MS);
}

static void work(struct queue_drain *drain)
{
    struct drain_batch *batch = &drain->batch;
    if (drain->left > 0)
        marker_set(&drain->markers[MARKER_UNSTORABLE], &drain->session, ERROR_IGNORED);
    if (!session_is_committed(&drain->session)) {
        wait_for(drain, COMMIT_POLL_MS);
        return;
    }
    batch->committed = batch->stored;
    if (batch->acknowledged < batch->committed)
        submit(drain, batch_acknowledge);
    else if (batch->stored < batch->count)
        store_rest(drain);
    else if (batch->rc != 0)
        fail(drain);
    else if (batch->is_owed)
        fetch_owed(drain);
    else
        fetch_if_safe(drain);
}

static void advance(void *arg)
{
    struct queue_drain *drain = arg;
    if (drain->is_busy)
        return;
    if (drain->batch.source != NULL && drain->batch.call.is_abandoned)
        hang_up(drain);
    else if (drain->batch.source != NULL)
        work(drain);
    else if (drain->is_serving)
        connect_unless_stopped(drain);
}

static void on_job_done(void *arg)
{
    struct queue_drain *drain = CONTAINER_OF(arg, struct queue_drain, batch);
    drain->is_busy = false;
    if (drain->job.run == batch_fetch && !drain->batch.call.is_abandoned)
        take_fetched(drain);
    advance(drain);
}

static void on_start(void *arg)
{
    struct drain_bridge *bridge = arg;
    report_state(bridge->report, BRIDGE_CONNECTING, NULL);
    for (struct queue_drain *drain = bridge->queues; drain < bridge->queues + bridge->count; drain++) {
        drain->is_serving = true;
        drain->resume_ms = 0;
        session_admit_unfenced(&drain->session);
        drain->state = BRIDGE_CONNECTING;
        timer_start(drain->timer, 0);
    }
}

static void on_stop(void *arg)
{
    struct drain_bridge *bridge = arg;
    report_state(bridge->report, BRIDGE_STANDBY, NULL);
    for (struct queue_drain *drain = bridge->queues; drain < bridge->queues + bridge->count; drain++) {
        if (drain->is_serving && !drain->is_busy && session_is_committed(&drain->session))
            drain->batch.committed = drain->batch.stored;
        drain->is_serving = false;
        drain->batch.call.is_abandoned = true;
        advance(drain);
    }
}

/* Waits for the threads. */
static void release(void *arg)
{
    struct drain_bridge *bridge = arg;
    for (struct queue_drain *drain = bridge->queues; drain < bridge->queues + bridge->count; drain++) {
        worker_free(drain->worker);
        timer_free(drain->timer);
        free(drain->batch.messages);
    }
    free(bridge);
}

void drain_open(struct host *host, const struct bridge_settings *settings, struct bridge_report *report)
{
    static const struct service_ops ops = {.on_start = on_start, .on_stop = on_stop, .release = release};
    struct drain_bridge *bridge =
        memory_zeroed(sizeof *bridge + settings->queues.count * sizeof *bridge->queues);
    bridge->report = report;
    bridge->count = settings->queues.count;
    for (size_t i = 0; i < bridge->count; i++) {
        struct queue_drain *drain = &bridge->queues[i];
        drain->bridge = bridge;
        drain->host = host;
        drain->batch.ops = settings->source;
        drain->batch.call = (struct source_call){settings, settings->queues.at[i],
                                                 .max_message_size = host->config.max_message_size};
        drain->batch.messages = memory_zeroed(BATCH_MAX * sizeof *drain->batch.messages);
        session_init(&drain->session, host);
        markers_init(drain->markers, &drain->batch.call);
        drain->worker = worker_new(host->loop, "bridge");
        drain->timer = timer_new(host->loop, advance, drain);
        drain->job = (struct job){.done = on_job_done, .arg = &drain->batch};
    }
    service_add(&bridge->service, host, NULL, &ops, bridge);
}
