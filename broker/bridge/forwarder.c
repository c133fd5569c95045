/* The connection to the far master. It counts as one of the host's clients, so its output waits for the
 * commit point and shares their memory, and it is dismissed when it falls silent or the broker stops serving.
 */
#include "broker/bridge/forwarder.h"

#include <inttypes.h>

enum {
    PROBE_PERIOD_MS = 200,
    PAUSE_LEAST_MS = 50,
    PAUSE_MOST_MS = 1000,
    LOGIN_PAUSE_MS = 7000, /* any sooner, and the far side would only say that too many have failed */
    HEARTBEAT_MS = 1000,
    TIMEOUT_MS = 3000,
};

static void try_later(struct forwarder *forwarder, enum bridge_state state, const char *why)
{
    report_state(forwarder->report, state, why);
    forwarder->pause_ms = MINIMUM(MAXIMUM(2 * forwarder->pause_ms, PAUSE_LEAST_MS), PAUSE_MOST_MS);
    timer_start(forwarder->timer, forwarder->pause_ms);
}

static void fail(struct forwarder *forwarder, enum bridge_state state, const char *why)
{
    forwarder->failure = state;
    client_close(forwarder->client, PARTING_DISMISSED, why);
}

static int on_welcome(struct forwarder *forwarder, const Native__Welcome *welcome, struct error *err)
{
    if (welcome->site == forwarder->host->site)
        return error_set(err, ERR_INVALID, "it is of this very group, or has a copy of its data");
    snprintf(forwarder->far_site, sizeof forwarder->far_site, "%016" PRIx64 ",", welcome->site);
    forwarder->far_size_max = welcome->max_message_size;
    forwarder->client->heartbeat_ms = welcome->heartbeat_ms;
    forwarder->is_welcome = true;
    upstreams_probe(forwarder);
    return 0;
}

static int on_demand(struct forwarder *forwarder, const Native__Demand *demand, struct error *err)
{
    int rc = upstreams_follow(forwarder, demand, err);
    if (rc != 0)
        return rc;
    bool has_trouble = err->text[0] != '\0';
    /* Whether a far side that had no room has some now shows only when it has answered what is sent again. */
    if (forwarder->is_flowing || forwarder->report->state != BRIDGE_BLOCKED) {
        report_state(forwarder->report, has_trouble ? BRIDGE_IMPAIRED : BRIDGE_RUNNING,
                     has_trouble ? err->text : NULL);
        forwarder->pause_ms = 0;
    }
    forwarder->is_flowing = true;
    outboxes_resume(forwarder);
    timer_start(forwarder->timer, PROBE_PERIOD_MS);
    return 0;
}

static int on_refuse(struct forwarder *forwarder, const Native__Refuse *refuse, struct error *err)
{
    if (refuse->code == NATIVE__CODE__INVALID || refuse->code == NATIVE__CODE__DENIED) {
        forwarder->pause_ms = 0; /* many refusals end a connection, but they are progress */
        return outboxes_settle(forwarder, refuse->sequence, refuse->text, err);
    }
    fail(forwarder, BRIDGE_BLOCKED, refuse->text);
    return 0;
}

static int on_close(struct forwarder *forwarder, const Native__Close *close)
{
    fail(forwarder, BRIDGE_DOWN, close->text);
    if (close->code == NATIVE__CODE__DENIED)
        timer_start(forwarder->timer, LOGIN_PAUSE_MS);
    return 0;
}

static int on_frame(struct client *client, const struct frame *frame, struct error *err)
{
    struct forwarder *forwarder = client->server;
    if (frame->type == NATIVE__TYPE__CLOSE)
        return on_close(forwarder, frame->header);
    if (frame->type == NATIVE__TYPE__PING)
        return 0;
    if (frame->type == NATIVE__TYPE__WELCOME && !forwarder->is_welcome)
        return on_welcome(forwarder, frame->header, err);
    loop_defer(forwarder->host->loop, &forwarder->advance);
    if (frame->type == NATIVE__TYPE__DEMAND)
        return on_demand(forwarder, frame->header, err);
    if (frame->type == NATIVE__TYPE__CONFIRM)
        return outboxes_settle(forwarder, ((const Native__Confirm *)frame->header)->sequence, NULL, err);
    if (frame->type == NATIVE__TYPE__REFUSE)
        return on_refuse(forwarder, frame->header, err);
    return error_set(err, ERR_INVALID, "a frame of type %u is out of place", frame->type);
}

static int take(struct client *client, struct bytes data, size_t *size, struct error *err)
{
    return native_take_frame(client, &((struct forwarder *)client->server)->framing, data, size, on_frame,
                             err);
}

static void on_room(struct client *client)
{
    outboxes_resume(client->server);
}

static void hang_up(struct client *client)
{
    struct forwarder *forwarder = client->server;
    struct error err;
    upstreams_close(forwarder);
    outboxes_recall(forwarder);
    task_cancel(&forwarder->advance);
    forwarder->client = NULL;
    forwarder->is_welcome = forwarder->is_flowing = false;
    error_format(&err, "broker %s: %s", socket_peer(client_socket(client)), client->reason);
    if (client->parting != PARTING_BLAMELESS)
        try_later(forwarder, forwarder->failure, err.text);
}

/* The id is the same for each of our masters, so the far side drops what an earlier connection still has. */
static void say_hello(struct client *client)
{
    struct forwarder *forwarder = client->server;
    const struct bridge_settings *settings = forwarder->settings;
    uint8_t id[2 * sizeof(uint64_t)];
    put_u64(put_u64(id, forwarder->host->site), group_of(bytes_of_text(settings->name)));
    Native__Hello hello = NATIVE__HELLO__INIT;
    hello.client_id = (ProtobufCBinaryData){sizeof id, id};
    hello.heartbeat_ms = HEARTBEAT_MS;
    hello.group = (char *)settings->group;
    hello.may_be_passed_on = settings->nameservers.count == 0 && settings->brokers.count == 1;
    hello.user = (char *)settings->user;
    hello.password = (char *)settings->password;
    forwarder->client = client;
    forwarder->framing = (struct native_framing){0};
    forwarder->failure = BRIDGE_DOWN;
    client->timeout_ms = TIMEOUT_MS;
    client_act_as(client, user_new_almighty(settings->name, NULL));
    native_write_preamble(client);
    /* The fence keeps a deposed master that does not know it yet from pushing its successor out. */
    if (!client->is_surplus && session_admit(&client->session))
        frame_append(client_output(client), NATIVE__TYPE__HELLO, &hello, NULL);
}

static void on_found(void *arg, const struct address *address, const char *why)
{
    static const struct client_ops ops = {
        .protocol = "bridge",
        .size = sizeof(struct client),
        .open = say_hello,
        .take = take,
        .release = hang_up,
        .heartbeat = native_write_ping,
        .on_room = on_room,
    };
    struct forwarder *forwarder = arg;
    if (address == NULL)
        try_later(forwarder, BRIDGE_DOWN, why);
    else
        client_open(forwarder->host, socket_connect(forwarder->host->loop, address), &ops, forwarder);
}

static void on_timer(void *arg)
{
    struct forwarder *forwarder = arg;
    struct error err;
    if (forwarder->client != NULL)
        upstreams_probe(forwarder);
    else if (outboxes_open(forwarder, &err) != 0)
        try_later(forwarder, BRIDGE_DOWN, err.text);
    else
        finder_start(&forwarder->finder);
}

static void advance(void *forwarder)
{
    outboxes_settle_unsent(forwarder);
    outboxes_resume(forwarder);
    upstreams_advance(forwarder);
}

static void on_start(void *arg)
{
    struct forwarder *forwarder = arg;
    snprintf(forwarder->own_site, sizeof forwarder->own_site, "%016" PRIx64 ",", forwarder->host->site);
    forwarder->pause_ms = 0;
    session_admit_unfenced(&forwarder->session);
    report_state(forwarder->report, BRIDGE_CONNECTING, NULL);
    on_timer(forwarder);
}

static void on_stop(void *arg)
{
    struct forwarder *forwarder = arg;
    finder_cancel(&forwarder->finder);
    timer_stop(forwarder->timer);
    session_leave(&forwarder->session, ENDING_BLAMELESS);
    report_state(forwarder->report, BRIDGE_STANDBY, NULL);
}

static void release(void *arg)
{
    struct forwarder *forwarder = arg;
    timer_free(forwarder->timer);
    free(forwarder);
}

void forwarder_open(struct host *host, const struct bridge_settings *settings, struct bridge_report *report)
{
    static const struct service_ops ops = {.on_start = on_start, .on_stop = on_stop, .release = release};
    struct forwarder *forwarder = NEW(struct forwarder);
    forwarder->host = host;
    forwarder->settings = settings;
    forwarder->report = report;
    snprintf(forwarder->label, sizeof forwarder->label, "bridge %s", settings->name);
    forwarder->finder = (struct finder){host->loop, settings, on_found, .arg = forwarder};
    forwarder->timer = timer_new(host->loop, on_timer, forwarder);
    forwarder->advance = (struct task){.run = advance, .arg = forwarder};
    session_init(&forwarder->session, host);
    list_init(&forwarder->paused);
    service_add(&forwarder->service, host, NULL, &ops, forwarder);
}
