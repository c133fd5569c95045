/* Moving waiting messages to another queue, or dead letters back to where they died. Each moves by one
 * record, so a failover may cut the work short but never loses or doubles a message. */
#include "broker/admin/call.h"
#include "broker/core/dispatch/dispatch.h"
#include "broker/session/consumer.h"
#include "common/log.h"
#include "common/memory.h"

#include <inttypes.h>

enum {
    STEP_SIZE = 1024,
    SKIPPED_MAX = 10000, /* they are held meanwhile; then the work ends */
};

struct move {
    struct session_consumer consumer;
    const char *to;
    uint64_t limit;
    uint64_t moved;
    uint64_t skipped;
    uint64_t taken[STEP_SIZE];
    size_t taken_count;
    bool has_begun;
    bool is_dry;
};

static bool has_room(const struct move *move)
{
    return move->taken_count < STEP_SIZE && move->moved + move->taken_count < move->limit &&
           move->skipped < SKIPPED_MAX;
}

static bool take(void *arg, const struct delivery *delivery)
{
    struct move *move = arg;
    move->taken[move->taken_count++] = delivery->sequence;
    return has_room(move);
}

static void on_dry(void *arg)
{
    struct move *move = arg;
    move->is_dry = true;
}

static void release(struct call *call)
{
    struct move *move = call->work;
    if (move->has_begun)
        log_info("%s has moved %" PRIu64 " messages from %s", call_actor(call), move->moved,
                 http_parameter(call->request, "destination"));
    free(move);
}

static void step(struct call *call)
{
    struct move *move = call->work;
    struct error err;
    if (call->session.user->is_outdated) {
        call_fail(call, HTTP_FORBIDDEN,
                  "stopped after moving %" PRIu64 " messages: its user has been changed or removed",
                  move->moved);
        return;
    }
    if (call_must_wait(call))
        return;
    for (size_t i = 0; i < move->taken_count; i++) {
        int rc = consumer_move(move->consumer.consumer, move->taken[i], move->to, &err);
        if (rc != 0 && move->to != NULL) {
            rc = error_wrap(&err, rc, "stopped after moving %" PRIu64 " messages", move->moved);
            call_refuse(call, rc, &err);
            return;
        }
        move->moved += rc == 0;
        move->skipped += rc != 0;
    }
    move->taken_count = 0;
    if (move->is_dry || !has_room(move)) {
        call_answer(call, HTTP_OK,
                    json_pack("{sI sI sb}", "moved", (json_int_t)move->moved, "skipped",
                              (json_int_t)move->skipped, "complete", move->is_dry));
        return;
    }
    session_consumer_want(&move->consumer, true);
    session_consumer_ask_if_dry(&move->consumer);
}

static void start(struct call *call, const char *to)
{
    static const struct consumer_ops ops = {take, on_dry};
    struct destination place;
    struct queue_facts facts;
    struct error err;
    uint64_t limit;
    if (!call_queue(call, &place, &facts) || !call_number(call, "limit", INT64_MAX, INT64_MAX, &limit))
        return;
    if (to != NULL && strcmp(to, place.name) == 0) {
        call_fail(call, HTTP_BAD_REQUEST, "to must be another queue");
        return;
    }
    struct move *move = NEW(struct move);
    move->to = to;
    move->limit = limit;
    call->work = move;
    call->release = release;
    struct consumer_spec spec = {
        .destination = place,
        .is_literal = true,
        .selector = http_parameter(call->request, "selector"),
        .prefetch = {STEP_SIZE + SKIPPED_MAX, 0},
        .is_passing = true,
        .on_cancel = on_dry,
        .ops = &ops,
        .arg = move,
    };
    int rc = session_consume(&move->consumer, &call->session, spec, &err);
    if (rc != 0) {
        call_refuse(call, rc, &err);
        return;
    }
    move->has_begun = true;
    consumer_become_mover(move->consumer.consumer);
    call_go_on(call, step);
}

void serve_move(struct call *call)
{
    struct destination to;
    struct error err;
    if (!call_destination(call, "to", &to))
        return;
    if (to.kind != KIND_QUEUE)
        call_fail(call, HTTP_BAD_REQUEST, "to must be a queue");
    else if (user_check(call->session.user, RIGHT_WRITE,
                        (struct destination){KIND_QUEUE, call_vhost(call), to.name}, &err) != 0)
        call_refuse(call, ERR_DENIED, &err);
    else
        start(call, to.name);
}

void serve_replay(struct call *call)
{
    start(call, NULL);
}
