/* A connection's life. */
#include "broker/protocols/native/connection.h"

#include "broker/session/sending.h"
#include "broker/session/service.h"

enum {
    HEARTBEAT_DEFAULT_MS = 1000,
    HEARTBEAT_LEAST_MS = 100,
    HEARTBEAT_MOST_MS = 60000,
    HEARTBEAT_CROWDED_MS = 5000,
    GREETING_SIZE_MAX = 8 * 1024 + FRAME_PREFIX_SIZE,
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

static struct native_connection *connection_of(struct client *client)
{
    return CONTAINER_OF(client, struct native_connection, client);
}

static void flush_confirm(struct native_connection *connection)
{
    if (connection->confirm == 0)
        return;
    Native__Confirm confirm = NATIVE__CONFIRM__INIT;
    confirm.sequence = connection->confirm;
    frame_append(client_confirm(&connection->client), NATIVE__TYPE__CONFIRM, &confirm, NULL);
    connection->confirm = 0;
}

void native_answer(struct native_connection *connection, Native__Type type, const void *header)
{
    flush_confirm(connection);
    frame_append(client_answer(&connection->client, 0), type, header, NULL);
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

int native_done(struct native_connection *connection, uint64_t request, Native__Code code,
                const struct error *err)
{
    Native__Done done = make_done(request, code, err);
    if (request != 0)
        native_answer(connection, NATIVE__TYPE__DONE, &done);
    return 0;
}

int native_done_patiently(struct native_connection *connection, uint64_t request, Native__Code code,
                          const struct error *err)
{
    Native__Done done = make_done(request, code, err);
    if (request == 0)
        return 0;
    flush_confirm(connection);
    frame_append(client_patient_answer(&connection->client), NATIVE__TYPE__DONE, &done, NULL);
    return 0;
}

static void write_close(struct chain *out, Native__Code code, const char *text)
{
    Native__Close close = NATIVE__CLOSE__INIT;
    close.code = code;
    close.text = (char *)text;
    frame_append(out, NATIVE__TYPE__CLOSE, &close, NULL);
}

static int check_available(const struct host *host, const Native__Hello *hello, struct error *err)
{
    if (hello->group[0] != '\0' && strcmp(hello->group, host->config.group) != 0)
        return error_set(err, ERR_NOT_FOUND, "broker %s is not of that group", host->config.broker_name);
    if (host_takes_clients(host))
        return 0;
    host->config.explain(host->config.arg, err);
    return ERR_NOT_FOUND;
}

static Native__Code identify(struct native_connection *connection, const Native__Hello *hello,
                             struct error *err)
{
    struct session *session = &connection->client.session;
    struct bytes given = {hello->client_id.data, hello->client_id.len};
    struct bytes id = session_own_name(session, given, (uint8_t[PRODUCER_NAME_MAX]){0});
    connection->id_size = id.size;
    put_bytes(connection->id, id.data, id.size);
    int rc = client_identify(&connection->client, id, hello->resume, err);
    if (rc != 0)
        return code_of(rc);
    session->may_return = true;
    connection->producer = session_open_producer(session, given, !hello->resume);
    return connection->producer != NULL
               ? NATIVE__CODE__OK
               : error_set(err, NATIVE__CODE__FORGOTTEN, "the broker no longer knows this client");
}

static void send_welcome(struct native_connection *connection, Native__Welcome *welcome, bool with_status)
{
    const struct host_config *host = &connection->client.host->config;
    struct blob *status =
        with_status ? host->describe(host->arg, user_is_monitor(connection->client.session.user)) : NULL;
    if (status != NULL)
        welcome->status = (ProtobufCBinaryData){status->size, status->data};
    native_answer(connection, NATIVE__TYPE__WELCOME, welcome);
    blob_unref(status);
}

static int log_in(struct native_connection *connection, const char *user, const char *password,
                  struct error *err)
{
    struct credentials credentials = {bytes_of_text(user), .password = bytes_of_text(password)};
    return client_log_in(&connection->client, credentials, err);
}

static int on_hello(struct native_connection *connection, const struct frame *frame, struct error *err)
{
    const Native__Hello *hello = frame->header;
    struct client *client = &connection->client;
    const struct host *host = client->host;
    if (hello->client_id.len == 0 || hello->client_id.len > CLIENT_ID_MAX)
        return error_set(err, ERR_INVALID, "a client id must be 1 to %d bytes", CLIENT_ID_MAX);
    if (hello->may_be_passed_on && client_pass_on(client, !hello->wants_status))
        return ERR_BUSY;
    if (check_available(host, hello, err) != 0) {
        client_close(client, PARTING_DISMISSED, err->text);
        return 0;
    }
    int rc = log_in(connection, hello->user, hello->password, err);
    if (rc == ERR_BUSY)
        return rc;
    session_admit(&client->session);
    Native__Code code = rc != 0 ? code_of(rc) : identify(connection, hello, err);
    if (code != NATIVE__CODE__OK) {
        write_close(client_answer(client, 0), code, err->text);
        client_finish(client);
        return 0;
    }
    uint32_t heartbeat_ms = hello->heartbeat_ms == 0 ? HEARTBEAT_DEFAULT_MS : hello->heartbeat_ms;
    Native__Welcome welcome = NATIVE__WELCOME__INIT;
    welcome.broker = (char *)host->config.broker_name;
    welcome.group = (char *)host->config.group;
    welcome.epoch = host->epoch;
    welcome.site = host->site;
    welcome.passed_on = client->gateway != 0;
    welcome.max_message_size = host->config.max_message_size;
    /* A crowd gets slower ones, or its pings alone would keep the broker busy. */
    uint32_t least_ms = (uint32_t)MINIMUM(HEARTBEAT_LEAST_MS + host->client_count / 2, HEARTBEAT_CROWDED_MS);
    welcome.heartbeat_ms = MINIMUM(MAXIMUM(heartbeat_ms, least_ms), HEARTBEAT_MOST_MS);
    client->heartbeat_ms = welcome.heartbeat_ms;
    connection->framing.max_body_size = host->config.max_message_size;
    send_welcome(connection, &welcome, hello->wants_status);
    return 0;
}

static int on_goodbye(struct native_connection *connection, const struct frame *frame, struct error *err)
{
    (void)frame;
    (void)err;
    session_leave(&connection->client.session, ENDING_IN_ORDER);
    session_close_producer(&connection->client.session, connection->producer, true);
    connection->producer = NULL;
    client_close(&connection->client, PARTING_HUNG_UP, "");
    return 0;
}

static void on_command_done(struct client *client, int rc, const char *text)
{
    struct native_connection *connection = connection_of(client);
    Native__Done done = NATIVE__DONE__INIT;
    done.request = connection->command_request;
    done.code = rc == 0 || rc == ERR_DENIED ? code_of(rc) : NATIVE__CODE__FAILED;
    done.text = (char *)text;
    native_answer(connection, NATIVE__TYPE__DONE, &done);
    client_close(client, PARTING_HUNG_UP, "");
}

static int on_command(struct native_connection *connection, const struct frame *frame, struct error *err)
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
    if (request->may_be_passed_on && client_pass_on(&connection->client, false))
        return ERR_BUSY;
    int rc = log_in(connection, request->user, request->password, err);
    if (rc == ERR_BUSY)
        return rc;
    connection->takes_no_more = true;
    connection->command_request = request->request;
    if (rc == 0 && (action == 0 || action >= COUNT_OF(commands)))
        rc = error_set(err, ERR_INVALID, "this broker does not know that command");
    if (rc == 0)
        rc = client_command(&connection->client, commands[action], err);
    if (rc != 0)
        on_command_done(&connection->client, rc, err->text);
    return 0;
}

static int on_frame(struct client *client, const struct frame *frame, struct error *err)
{
    static const struct {
        native_handler *handle;
        bool comes_first;
    } requests[] = {
        [NATIVE__TYPE__HELLO] = {on_hello, true},
        [NATIVE__TYPE__COMMAND] = {on_command, true},
        [NATIVE__TYPE__SEND] = {native_on_send, false},
        [NATIVE__TYPE__SUBSCRIBE] = {native_on_subscribe, false},
        [NATIVE__TYPE__UNSUBSCRIBE] = {native_on_unsubscribe, false},
        [NATIVE__TYPE__SETTLE] = {native_on_settle, false},
        [NATIVE__TYPE__COMMIT] = {native_on_commit, false},
        [NATIVE__TYPE__ROLLBACK] = {native_on_rollback, false},
        [NATIVE__TYPE__RESOLVE] = {native_on_resolve, false},
        [NATIVE__TYPE__GOODBYE] = {on_goodbye, false},
        [NATIVE__TYPE__FORGET] = {native_on_forget, false},
        [NATIVE__TYPE__FORWARD] = {native_on_forward, false},
        [NATIVE__TYPE__PROBE] = {native_on_probe, false},
    };
    struct native_connection *connection = connection_of(client);
    if (frame->type == NATIVE__TYPE__PING) {
        client_hurry(client);
        return 0;
    }
    if (frame->type >= COUNT_OF(requests) || requests[frame->type].handle == NULL ||
        connection->takes_no_more || requests[frame->type].comes_first == client->session.is_admitted)
        return error_set(err, ERR_INVALID, "a frame of type %u is out of place", frame->type);
    return requests[frame->type].handle(connection, frame, err);
}

static int take(struct client *client, struct bytes data, size_t *size, struct error *err)
{
    struct native_connection *connection = connection_of(client);
    int rc = native_take_frame(client, &connection->framing, data, size, on_frame, err);
    if (rc == ERR_LIMIT && client->session.is_admitted)
        connection->close_code = NATIVE__CODE__TOO_LARGE;
    if (rc == ERR_UNFINISHED && !client->session.is_admitted && *size > GREETING_SIZE_MAX)
        return error_set(err, ERR_INVALID, "the first frame is too large to be a Hello");
    return rc;
}

static size_t on_lull(struct client *client, size_t incomplete_size)
{
    flush_confirm(connection_of(client));
    return incomplete_size;
}

static void say_farewell(struct client *client, struct chain *out)
{
    Native__Code usual =
        client->parting == PARTING_FAULT ? NATIVE__CODE__PROTOCOL_ERROR : NATIVE__CODE__UNAVAILABLE;
    Native__Code code = connection_of(client)->close_code;
    if (client->parting != PARTING_HUNG_UP)
        write_close(out, code != NATIVE__CODE__OK ? code : usual, client->reason);
}

/* A connection that has had output is passed on, and its preambles were exchanged before that. */
static void open_connection(struct client *client)
{
    if (client_output_end(client) > 0)
        connection_of(client)->framing.version = native_protocol.newest_version;
    else
        native_write_preamble(client);
}

static void release(struct client *client)
{
    native_free_subscriptions(connection_of(client));
    session_close_producer(&client->session, connection_of(client)->producer, false);
}

static const struct client_ops ops = {
    .protocol = "native",
    .size = sizeof(struct native_connection),
    .open = open_connection,
    .take = take,
    .on_lull = on_lull,
    .release = release,
    .heartbeat = native_write_ping,
    .farewell = say_farewell,
    .on_command_done = on_command_done,
};

void native_open(struct host *host, const struct address *address)
{
    static const struct service_ops service_ops = {"--port", &ops, .is_always_open = true, .release = free};
    struct service *service = NEW(struct service);
    service_add(service, host, address, &service_ops, service);
}

void native_adopt(struct host *host, struct socket *socket)
{
    client_open(host, socket, &ops, NULL);
}
