#include "client/library/routing/balancer.h"

enum {
    KEEP_ALIVE_MS = 2000,
    ANSWER_DEADLINE_MS = 1000,
    RETRY_STEP_MS = 20,
    RETRY_MOST_MS = 1000,
    UNSENT_MAX = 64 * 1024, /* past it further routes are asked for later */
};

void route_watch_move_on(struct route_watch *watch)
{
    size_t count = watch->nameservers->count;
    frame_socket_close(&watch->socket);
    watch->server = (watch->server + 1) % count;
    watch->failures++;
    watch->retry_ms = watch->now_ms + MINIMUM(watch->failures / count * RETRY_STEP_MS, (size_t)RETRY_MOST_MS);
}

static void expect_answer(struct route_watch *watch)
{
    if (!watch->awaits_answer)
        watch->asked_ms = watch->now_ms;
    watch->awaits_answer = true;
}

static void dial(struct route_watch *watch)
{
    if (frame_socket_open(&watch->socket, &cluster_protocol, &watch->nameservers->items[watch->server],
                          watch->trust, CLUSTER__TYPE__WATCH, &(Cluster__Watch)CLUSTER__WATCH__INIT,
                          &watch->reason) != 0) {
        route_watch_move_on(watch);
        return;
    }
    watch->awaits_answer = true;
    watch->asked_ms = watch->dialed_ms = watch->now_ms;
    route_cache_ask_again(watch->cache);
}

static int queue_change(struct route_watch *watch, const struct route *route, bool adds)
{
    Cluster__Destination destination = CLUSTER__DESTINATION__INIT;
    Cluster__Destination *list = &destination;
    Cluster__Watch request = CLUSTER__WATCH__INIT;
    destination.kind = route->kind == NATIVE__KIND__STREAM ? CLUSTER__KIND__STREAM : CLUSTER__KIND__QUEUE;
    destination.name = (char *)route->name;
    request.add = request.remove = &list;
    request.n_add = adds;
    request.n_remove = !adds;
    return frame_socket_queue(&watch->socket, CLUSTER__TYPE__WATCH, &request, &watch->reason);
}

/* Should memory run out, the name server ends the connection once it watches too many. */
void route_watch_forget(struct route_watch *watch, const struct route *route)
{
    if (watch->socket.state != FRAME_SOCKET_CLOSED && !list_is_linked(&route->unasked))
        queue_change(watch, route, false);
}

static int speak(struct route_watch *watch)
{
    const struct frame_socket_buffer *output = &watch->socket.output;
    int rc = 0;
    while (rc == 0 && !list_is_empty(&watch->cache->unasked) && output->end - output->start < UNSENT_MAX) {
        rc = queue_change(watch, CONTAINER_OF(list_pop(&watch->cache->unasked), struct route, unasked), true);
        expect_answer(watch);
    }
    if (rc == 0 && !watch->awaits_answer && watch->now_ms - watch->asked_ms >= KEEP_ALIVE_MS) {
        rc = frame_socket_queue(&watch->socket, CLUSTER__TYPE__WATCH, &(Cluster__Watch)CLUSTER__WATCH__INIT,
                                &watch->reason);
        expect_answer(watch);
    }
    frame_socket_flush(&watch->socket);
    return rc;
}

static int on_frame(struct route_watch *watch, const struct frame *frame, bool *has_layout, struct error *err)
{
    const Cluster__Layout *layout = frame->header;
    const Cluster__Route *route = frame->header;
    watch->awaits_answer = false;
    if (frame->type == CLUSTER__TYPE__ROUTE && route->destination != NULL)
        return route_cache_take_route(watch->cache, route, watch->now_ms)
                   ? 0
                   : error_set(err, ERR_LIMIT, "out of memory");
    if (frame->type != CLUSTER__TYPE__LAYOUT)
        return error_set(err, ERR_INVALID, "an unexpected frame of type %u", frame->type);
    /* Only now, because a name server that has too many watchers soon hangs up. */
    if (layout->unchanged) {
        watch->failures = 0;
        return 0;
    }
    route_cache_take_layout(watch->cache, layout);
    *has_layout = true;
    return 0;
}

static int hear(struct route_watch *watch, bool *has_layout)
{
    struct frame frame;
    int rc = frame_socket_advance(&watch->socket, &watch->reason);
    while (rc == 0 && (rc = frame_socket_next(&watch->socket, &frame, &watch->reason)) == 0)
        rc = on_frame(watch, &frame, has_layout, &watch->reason);
    if (rc != ERR_BUSY)
        return rc;
    /* Each failure doubles the patience, for a slow network. */
    uint64_t deadline_ms = (uint64_t)ANSWER_DEADLINE_MS << MINIMUM(watch->failures, (size_t)3);
    if (watch->awaits_answer && watch->now_ms - watch->asked_ms >= deadline_ms)
        return error_set(&watch->reason, ERR_IO, "no answer");
    return 0;
}

bool route_watch_step(struct route_watch *watch, uint64_t now_ms)
{
    bool has_layout = false;
    watch->now_ms = now_ms;
    if (watch->socket.state != FRAME_SOCKET_CLOSED && (hear(watch, &has_layout) != 0 || speak(watch) != 0))
        route_watch_move_on(watch);
    if (watch->socket.state == FRAME_SOCKET_CLOSED && now_ms >= watch->retry_ms)
        dial(watch);
    return has_layout;
}

tq_status route_watch_explain(const struct route_watch *watch)
{
    return status_set(TQ_UNAVAILABLE, "no name server says which group holds the destination: %s",
                      watch->reason.text[0] != '\0' ? watch->reason.text : "no answer");
}
