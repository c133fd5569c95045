#include "broker/bridge/finder.h"

enum {
    TICK_MS = 100,
    PATIENCE_MS = 1500,
};

void finder_cancel(struct finder *finder)
{
    for (size_t i = 0; i < finder->search.nameserver_count; i++) {
        channel_close(finder->queries[i].channel);
        finder->queries[i].channel = NULL;
    }
    timer_free(finder->timer);
    finder->timer = NULL;
}

static void conclude(struct finder *finder)
{
    uint64_t now_ms = loop_now_ms(finder->loop);
    struct address master;
    struct error err;
    if (now_ms - finder->search.started_ms >= PATIENCE_MS)
        master_search_stop(&finder->search);
    int rc = master_search_conclude(&finder->search, now_ms, &master, &err);
    if (rc == ERR_BUSY)
        return;
    finder_cancel(finder);
    finder->done(finder->arg, rc == 0 ? &master : NULL, err.text);
}

/* `routes` is NULL if it has failed. */
static void end_query(struct finder_query *query, const Cluster__Routes *routes)
{
    struct finder *finder = query->finder;
    struct search_turn turn = {.now_ms = loop_now_ms(finder->loop)};
    if (routes != NULL)
        master_search_on_routes(&finder->search, query->nameserver, routes, &turn);
    else
        master_search_on_failure(&finder->search, query->nameserver, false, &turn);
    channel_close(query->channel);
    query->channel = NULL;
    conclude(finder);
}

static int on_frame(void *query, const struct frame *frame, struct error *err)
{
    if (frame->type != CLUSTER__TYPE__ROUTES)
        return error_set(err, ERR_INVALID, "it does not answer with routes");
    end_query(query, frame->header);
    return 0;
}

static void on_end(void *query, bool is_malformed, const char *reason)
{
    (void)is_malformed;
    error_format(&((struct finder_query *)query)->nameserver->reason, "%s", reason);
    end_query(query, NULL);
}

static void on_tick(void *finder)
{
    timer_start(((struct finder *)finder)->timer, TICK_MS);
    conclude(finder);
}

void finder_start(struct finder *finder)
{
    static const struct channel_handler handler = {.on_frame = on_frame, .on_end = on_end};
    const struct bridge_settings *settings = finder->settings;
    struct search_turn turn = {.now_ms = loop_now_ms(finder->loop)};
    if (settings->brokers.count > 0) {
        finder->done(finder->arg, &settings->brokers.items[finder->turn++ % settings->brokers.count], NULL);
        return;
    }
    Cluster__Query request = CLUSTER__QUERY__INIT;
    request.group = (char *)settings->group;
    master_search_init(&finder->search, &settings->nameservers, &settings->brokers, settings->group);
    for (size_t i = 0; i < settings->nameservers.count; i++) {
        struct finder_query *query = &finder->queries[i];
        *query = (struct finder_query){finder, .nameserver = &finder->search.contacts[i]};
        if (!master_search_should_ask(&finder->search, query->nameserver, &turn))
            continue;
        query->channel = channel_new(finder->loop, socket_connect(finder->loop, &query->nameserver->address),
                                     &cluster_protocol, &handler, query);
        channel_send(query->channel, CLUSTER__TYPE__QUERY, &request, NULL);
    }
    finder->timer = timer_new(finder->loop, on_tick, finder);
    timer_start(finder->timer, TICK_MS);
}
