/* A connection's life. */
#include "broker/protocols/native/session.h"

#include "broker/core/producer/producer.h"
#include "broker/core/queue/queue.h"
#include "broker/core/transaction/transaction.h"

enum {
    HEARTBEAT_DEFAULT_MS = 1000,
    HEARTBEAT_LEAST_MS = 100,
    HEARTBEAT_MOST_MS = 60000,
    HEARTBEAT_CROWDED_MS = 5000,
    GREETING_SIZE_MAX = 8 * 1024 + FRAME_PREFIX_SIZE,
};

struct native_server {
    struct host *host;
    struct listener *listener;
    struct session *sessions; /* those that are served, by client id */
};

Native__Code code_of(int rc)
{
    switch (rc) {
    case 0:
        return NATIVE__CODE__OK;
    case ERR_NO_SPACE:
        return NATIVE__CODE__DISK_FULL;
    case ERR_LIMIT:
    case ERR_BUSY:
        return NATIVE__CODE__LIMIT;
    case ERR_NOT_FOUND:
        return NATIVE__CODE__NOT_FOUND;
    case ERR_IN_USE:
        return NATIVE__CODE__IN_USE;
    case ERR_DENIED:
        return NATIVE__CODE__DENIED;
    default:
        return NATIVE__CODE__INVALID;
    }
}

static struct session *session_of(struct client *client)
{
    return CONTAINER_OF(client, struct session, client);
}

static void flush_confirm(struct session *session)
{
    if (session->confirm == 0)
        return;
    Native__Confirm confirm = NATIVE__CONFIRM__INIT;
    confirm.sequence = session->confirm;
    frame_append(client_answer(&session->client, session->confirm_barrier), NATIVE__TYPE__CONFIRM, &confirm,
                 NULL);
    session->confirm = 0;
    session->confirm_barrier = 0;
}

static void answer(struct session *session, uint64_t barrier, Native__Type type, const void *header)
{
    flush_confirm(session);
    frame_append(client_answer(&session->client, barrier), type, header, NULL);
}

void session_answer(struct session *session, Native__Type type, const void *header)
{
    const struct client *client = &session->client;
    answer(session, client->is_served ? core_barrier(client->host->core) : 0, type, header);
}

static Native__Done make_done(uint64_t request, Native__Code code, const struct error *err)
{
    Native__Done done = NATIVE__DONE__INIT;
    done.request = request;
    done.code = code;
    if (code != NATIVE__CODE__OK)
        done.text = (char *)err->text;
    return done;
}

void session_done(struct session *session, uint64_t request, Native__Code code, const struct error *err)
{
    Native__Done done = make_done(request, code, err);
    if (request != 0)
        session_answer(session, NATIVE__TYPE__DONE, &done);
}

void session_done_patiently(struct session *session, uint64_t request, Native__Code code,
                            const struct error *err)
{
    Native__Done done = make_done(request, code, err);
    if (request != 0)
        answer(session, core_patient_barrier(session->client.host->core), NATIVE__TYPE__DONE, &done);
}

static void session_free(struct session *session, bool blameless)
{
    if (session->client.is_served) {
        client_loss_begin(session->client.host->core->queues,
                          (struct bytes){session->id, session->by_id.keylen});
        if (session->transaction != NULL)
            transaction_rollback(session->transaction, ROLLBACK_REQUEUE);
        session_close_subscriptions(session, blameless);
        client_loss_end(session->client.host->core->queues);
        producer_close(session->client.host->core->producers, session->producer, session->is_leaving);
        HASH_DELETE(by_id, session->server->sessions, session);
    }
    client_detach(&session->client);
    channel_close(session->channel);
    free(session);
}

static Native__Close close_frame(Native__Code code, const char *text)
{
    Native__Close close = NATIVE__CLOSE__INIT;
    close.code = code;
    close.text = (char *)text;
    return close;
}

void session_close(struct session *session, Native__Code code, const char *text, bool blameless)
{
    Native__Close close = close_frame(code, text);
    channel_send(session->channel, NATIVE__TYPE__CLOSE, &close, NULL);
    session_free(session, blameless);
}

static int check_available(const struct host *host, const Native__Hello *hello, struct error *err)
{
    if (hello->group[0] != '\0' && strcmp(hello->group, host->config.group) != 0)
        return error_set(err, ERR_NOT_FOUND, "broker %s is not of that group", host->config.broker_name);
    if (host->core != NULL && !host->is_draining)
        return 0;
    host->config.explain(host->config.arg, err);
    return ERR_NOT_FOUND;
}

static Native__Code admit(struct session *session, const Native__Hello *hello, struct error *err)
{
    struct host *host = session->client.host;
    uint8_t space[PRODUCER_NAME_MAX];
    struct bytes id = client_producer_name(
        &session->client, (struct bytes){hello->client_id.data, hello->client_id.len}, space);
    /* Whatever the old connection still has in its buffers must not be taken after the resends. */
    struct session *predecessor;
    TABLE_FIND(by_id, session->server->sessions, id.data, id.size, predecessor);
    if (predecessor != NULL)
        session_close(predecessor, NATIVE__CODE__UNAVAILABLE, "another connection has the same client id",
                      false);
    session->producer = producer_find(host->core->producers, id);
    if (session->producer == NULL && hello->resume)
        return error_set(err, NATIVE__CODE__FORGOTTEN, "the broker no longer knows this client");
    if (session->producer == NULL)
        session->producer = producer_add(host->core->producers, id);
    if (hello->resume)
        client_pardon(host->core->queues, id);
    put_bytes(session->id, id.data, id.size);
    TABLE_ADD(by_id, session->server->sessions, session->id, id.size, session);
    session->client.is_served = true;
    return NATIVE__CODE__OK;
}

static void send_welcome(struct session *session, Native__Welcome *welcome, bool with_status)
{
    const struct host_config *host = &session->client.host->config;
    struct blob *status =
        with_status ? host->describe(host->arg, user_is_monitor(session->client.user)) : NULL;
    if (status != NULL)
        welcome->status = (ProtobufCBinaryData){status->size, status->data};
    session_answer(session, NATIVE__TYPE__WELCOME, welcome);
    blob_unref(status);
}

static int on_hello(struct session *session, const struct frame *frame, struct error *err)
{
    const Native__Hello *hello = frame->header;
    const struct host *host = session->client.host;
    if (hello->client_id.len == 0 || hello->client_id.len > CLIENT_ID_MAX)
        return error_set(err, ERR_INVALID, "a client id must be 1 to %d bytes", CLIENT_ID_MAX);
    if (check_available(host, hello, err) != 0) {
        session_close(session, NATIVE__CODE__UNAVAILABLE, err->text, false);
        return 0;
    }
    int rc = client_log_in(&session->client, bytes_of_text(hello->user), bytes_of_text(hello->password), err);
    if (rc == ERR_BUSY)
        return rc;
    core_fence(host->core);
    Native__Code code = rc != 0 ? code_of(rc) : admit(session, hello, err);
    if (code != NATIVE__CODE__OK) {
        /* This speaks of the state, so it waits for the fence. The client hangs up. */
        Native__Close close = close_frame(code, err->text);
        frame_append(client_answer(&session->client, core_barrier(host->core)), NATIVE__TYPE__CLOSE, &close,
                     NULL);
        session->takes_no_more = true;
        return 0;
    }
    uint32_t heartbeat_ms = hello->heartbeat_ms == 0 ? HEARTBEAT_DEFAULT_MS : hello->heartbeat_ms;
    Native__Welcome welcome = NATIVE__WELCOME__INIT;
    welcome.broker = (char *)host->config.broker_name;
    welcome.group = (char *)host->config.group;
    welcome.epoch = host->epoch;
    welcome.site = host->site;
    welcome.max_message_size = host->config.max_message_size;
    /* A crowd gets slower ones, or its pings alone would keep the broker busy. */
    uint32_t least_ms =
        (uint32_t)MINIMUM(HEARTBEAT_LEAST_MS + session->client.host->client_count / 2, HEARTBEAT_CROWDED_MS);
    welcome.heartbeat_ms = MINIMUM(MAXIMUM(heartbeat_ms, least_ms), HEARTBEAT_MOST_MS);
    session->client.heartbeat_ms = welcome.heartbeat_ms;
    channel_allow_body(session->channel, host->config.max_message_size);
    send_welcome(session, &welcome, hello->wants_status);
    return 0;
}

static int on_goodbye(struct session *session, const struct frame *frame, struct error *err)
{
    (void)frame;
    (void)err;
    session->is_leaving = true;
    session_free(session, false);
    return 0;
}

static void on_command_done(struct client *client, int rc, const char *text)
{
    struct session *session = session_of(client);
    Native__Done done = NATIVE__DONE__INIT;
    done.request = session->command_request;
    done.code = rc == 0 || rc == ERR_DENIED ? code_of(rc) : NATIVE__CODE__FAILED;
    done.text = (char *)text;
    channel_send(session->channel, NATIVE__TYPE__DONE, &done, NULL);
    session_free(session, false);
}

static int on_command(struct session *session, const struct frame *frame, struct error *err)
{
    static const enum command commands[] = {
        [NATIVE__COMMAND__ACTION__SWITCHOVER] = COMMAND_SWITCHOVER,
        [NATIVE__COMMAND__ACTION__ADMIT] = COMMAND_ADMIT,
        [NATIVE__COMMAND__ACTION__ADOPT] = COMMAND_ADOPT,
        [NATIVE__COMMAND__ACTION__FORCE_MASTER] = COMMAND_FORCE_MASTER,
        [NATIVE__COMMAND__ACTION__RAISE_FORMAT] = COMMAND_RAISE_FORMAT,
        [NATIVE__COMMAND__ACTION__FORCE_ADOPT] = COMMAND_FORCE_ADOPT,
    };
    const Native__Command *request = frame->header;
    size_t action = (size_t)request->action;
    int rc =
        client_log_in(&session->client, bytes_of_text(request->user), bytes_of_text(request->password), err);
    if (rc == ERR_BUSY)
        return rc;
    session->takes_no_more = true;
    session->command_request = request->request;
    if (rc == 0 && (action == 0 || action >= COUNT_OF(commands)))
        rc = error_set(err, ERR_INVALID, "this broker does not know that command");
    if (rc == 0)
        rc = client_command(&session->client, commands[action], err);
    if (rc != 0)
        on_command_done(&session->client, rc, err->text);
    return 0;
}

static int on_frame(void *arg, const struct frame *frame, struct error *err)
{
    static const struct {
        int (*handle)(struct session *session, const struct frame *frame, struct error *err);
        bool comes_first;
    } requests[] = {
        [NATIVE__TYPE__HELLO] = {on_hello, true},
        [NATIVE__TYPE__COMMAND] = {on_command, true},
        [NATIVE__TYPE__SEND] = {session_on_send, false},
        [NATIVE__TYPE__SUBSCRIBE] = {session_on_subscribe, false},
        [NATIVE__TYPE__UNSUBSCRIBE] = {session_on_unsubscribe, false},
        [NATIVE__TYPE__SETTLE] = {session_on_settle, false},
        [NATIVE__TYPE__COMMIT] = {session_on_commit, false},
        [NATIVE__TYPE__ROLLBACK] = {session_on_rollback, false},
        [NATIVE__TYPE__RESOLVE] = {session_on_resolve, false},
        [NATIVE__TYPE__GOODBYE] = {on_goodbye, false},
        [NATIVE__TYPE__FORGET] = {session_on_forget, false},
        [NATIVE__TYPE__FORWARD] = {session_on_forward, false},
        [NATIVE__TYPE__PROBE] = {session_on_probe, false},
    };
    struct session *session = arg;
    if (frame->type == NATIVE__TYPE__PING) {
        if (session->client.is_served && session->client.hold_count > 0)
            core_barrier(session->client.host->core);
        return 0;
    }
    if (frame->type >= COUNT_OF(requests) || requests[frame->type].handle == NULL || session->takes_no_more ||
        requests[frame->type].comes_first == session->client.is_served)
        return error_set(err, ERR_INVALID, "a frame of type %u is out of place", frame->type);
    int rc = client_check_request(&session->client);
    return rc != 0 ? rc : requests[frame->type].handle(session, frame, err);
}

static void on_end(void *arg, enum channel_end end, const char *reason)
{
    struct session *session = arg;
    if (end < CHANNEL_MALFORMED) {
        session_free(session, false);
        return;
    }
    client_complain(&session->client, reason);
    bool is_too_large = end == CHANNEL_OVERSIZED && session->client.is_served;
    session_close(session, is_too_large ? NATIVE__CODE__TOO_LARGE : NATIVE__CODE__PROTOCOL_ERROR, reason,
                  false);
}

static void on_lull(void *arg, size_t needed)
{
    struct session *session = arg;
    flush_confirm(session);
    if (session->client.is_served)
        client_expect_input(&session->client, needed);
    else if (needed > GREETING_SIZE_MAX)
        on_end(session, CHANNEL_MALFORMED, "the first frame is too large to be a Hello");
}

static void on_sent(void *arg)
{
    struct session *session = arg;
    client_note_sent(&session->client);
}

static void on_room(struct client *client)
{
    session_resume_subscriptions(session_of(client));
}

static void on_idle(struct client *client)
{
    Native__Ping ping = NATIVE__PING__INIT;
    channel_send(session_of(client)->channel, NATIVE__TYPE__PING, &ping, NULL);
}

static void dismiss(struct client *client, const char *reason, bool blameless)
{
    session_close(session_of(client), NATIVE__CODE__UNAVAILABLE, reason, blameless);
}

static void on_connection(void *arg, struct socket *socket)
{
    static const struct channel_handler handler = {on_frame, on_lull, on_sent, on_end};
    static const struct client_ops ops = {"native", on_room, on_idle, dismiss, on_command_done};
    struct native_server *server = arg;
    struct session *session = NEW(struct session);
    struct error err;
    session->server = server;
    session->channel = channel_new(server->host->loop, socket, &native_protocol, &handler, session);
    if (client_attach(&session->client, server->host, channel_conn(session->channel), &ops, &err) != 0) {
        client_complain(&session->client, err.text);
        dismiss(&session->client, err.text, false);
    }
}

int native_open(struct native_server **result, struct host *host, const struct address *address,
                struct error *err)
{
    struct native_server *server = NEW(struct native_server);
    server->host = host;
    int rc = address->port != 0
                 ? listener_open(&server->listener, host->loop, address, on_connection, server, err)
                 : 0;
    if (rc != 0)
        free(server);
    else
        *result = server;
    return rc;
}

void native_adopt(struct native_server *server, struct socket *socket)
{
    on_connection(server, socket);
}

void native_close(struct native_server *server)
{
    if (server != NULL)
        listener_close(server->listener);
    free(server);
}
