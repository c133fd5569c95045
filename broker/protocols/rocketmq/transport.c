/* The port, and a connection's frames: which handler gets a request, and how answers go out. */
#include "broker/protocols/rocketmq/session.h"

#define KEPT_CAPACITY (256 * KIB) /* of the server's payload buffer */

static const struct handler {
    request_fn *handle;
    enum request_code code;
    bool stores; /* a message, and so waits while the broker is congested */
} handlers[] = {
    {rocketmq_on_send, REQUEST_SEND_SHORT, true},
    {rocketmq_on_pull, REQUEST_PULL, false},
    {rocketmq_on_send, REQUEST_SEND_BATCH, true},
    {rocketmq_on_pull, REQUEST_LITE_PULL, false},
    {rocketmq_on_send, REQUEST_SEND, true},
    {rocketmq_on_send_back, REQUEST_SEND_BACK, true},
    {rocketmq_on_end_transaction, REQUEST_END_TRANSACTION, false},
    {rocketmq_on_query_offset, REQUEST_QUERY_OFFSET, false},
    {rocketmq_on_update_offset, REQUEST_UPDATE_OFFSET, false},
    {rocketmq_on_search_offset, REQUEST_SEARCH_OFFSET, false},
    {rocketmq_on_bound, REQUEST_MAX_OFFSET, false},
    {rocketmq_on_bound, REQUEST_MIN_OFFSET, false},
    {rocketmq_on_bound, REQUEST_EARLIEST_TIME, false},
    {rocketmq_on_view, REQUEST_VIEW, false},
    {rocketmq_on_heartbeat, REQUEST_HEARTBEAT, false},
    {rocketmq_on_unregister, REQUEST_UNREGISTER, false},
    {rocketmq_on_list_consumers, REQUEST_LIST_CONSUMERS, false},
    {rocketmq_on_lock, REQUEST_LOCK, false},
    {rocketmq_on_lock, REQUEST_UNLOCK, false},
    {rocketmq_on_check_filter, REQUEST_CHECK_FILTER, false},
};

static struct rocketmq_session *session_of(struct client *client)
{
    return CONTAINER_OF(client, struct rocketmq_session, client);
}

/* None of these is a result that a client takes for a stored message. */
enum rocketmq_result rocketmq_result_of(int rc)
{
    switch (rc) {
    case 0:
        return ROCKETMQ_OK;
    case ERR_DENIED:
        return ROCKETMQ_DENIED;
    case ERR_SYNTAX:
        return ROCKETMQ_BAD_FILTER;
    case ERR_NO_SPACE:
    case ERR_LIMIT:
        return ROCKETMQ_UNAVAILABLE;
    default:
        return ROCKETMQ_ERROR;
    }
}

static void write_out(struct rocketmq_session *session, const struct rocketmq_output *output)
{
    uint64_t barrier = core_barrier(rocketmq_core(session->server));
    size_t size = output->body != NULL ? output->body->size : 0;
    rocketmq_write(client_sized_answer(&session->client, barrier, size), output);
}

void rocketmq_answer(struct rocketmq_session *session, struct rocketmq_head request,
                     enum rocketmq_result result, struct rocketmq_output output)
{
    output.head = rocketmq_response_to(request, result);
    if (!(request.flags & ROCKETMQ_IS_ONE_WAY))
        write_out(session, &output);
    else if (output.body != NULL)
        chain_drop(output.body, output.body->size);
}

void rocketmq_tell(struct rocketmq_session *session, int32_t code, struct rocketmq_output output)
{
    output.head = (struct rocketmq_head){code, session->latest.version, 0, ROCKETMQ_IS_ONE_WAY,
                                         session->latest.is_binary};
    write_out(session, &output);
}

enum rocketmq_result request_text(const struct rocketmq_frame *request, const char *name, char *out,
                                  size_t capacity, struct error *err)
{
    return rocketmq_text(request, name, out, capacity)
               ? ROCKETMQ_OK
               : error_set(err, ROCKETMQ_ERROR, "the field %s must be 1 to %zu bytes of printable text", name,
                           capacity - 1);
}

enum rocketmq_result request_number(const struct rocketmq_frame *request, const char *name, int64_t *number,
                                    struct error *err)
{
    return rocketmq_parse_number(rocketmq_field(request, name), number)
               ? ROCKETMQ_OK
               : error_set(err, ROCKETMQ_ERROR, "the field %s must be a whole number", name);
}

int64_t request_number_or(const struct rocketmq_frame *request, const char *name, int64_t fallback)
{
    rocketmq_parse_number(rocketmq_field(request, name), &fallback);
    return fallback;
}

/* The fields that handlers read with request_number_or. The letters are a short send's. */
static enum rocketmq_result check_numbers(const struct rocketmq_frame *request, struct error *err)
{
    /* clang-format off */
    static const char *const names[] = {
        "d", "e", "f", "g", "h", "j", "l", "bornTimestamp", "commitLogOffset", "commitOffset", "commitOrRollback",
        "defaultTopicQueueNums", "delayLevel", "flag", "maxMsgBytes", "maxMsgNums", "maxReconsumeTimes", "offset",
        "queueId", "reconsumeTimes", "subVersion", "suspendTimeoutMillis", "sysFlag",
    };
    /* clang-format on */
    int64_t ignored;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (rocketmq_field(request, names[i]).size > 0 &&
            request_number(request, names[i], &ignored, err) != ROCKETMQ_OK)
            return ROCKETMQ_ERROR;
    return ROCKETMQ_OK;
}

bool request_json_number(const json_t *object, const char *key, int64_t *number)
{
    const json_t *json = json_object_get(object, key);
    struct value value = {VALUE_REAL, .real = json_real_value(json)};
    if (json_is_integer(json))
        value = (struct value){VALUE_INTEGER, .integer = json_integer_value(json)};
    else if (json_is_string(json))
        value = (struct value){VALUE_TEXT, .bytes = bytes_of_text(json_string_value(json))};
    else if (!json_is_real(json))
        return json == NULL || json_is_null(json);
    return value_to_integer(value, number);
}

enum rocketmq_result request_json(const struct rocketmq_frame *request, json_t **object, struct error *err)
{
    struct bytes body = request->body;
    *object = body.size <= JSON_BODY_MAX ? json_loadb((const char *)body.data, body.size, 0, NULL) : NULL;
    if (json_is_object(*object))
        return ROCKETMQ_OK;
    json_decref(*object);
    *object = NULL;
    return error_set(err, ROCKETMQ_ERROR, "the body must be a JSON object of up to %d bytes", JSON_BODY_MAX);
}

static const struct handler *find_handler(int32_t code)
{
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if ((int32_t)handlers[i].code == code)
            return &handlers[i];
    return NULL;
}

/* ERR_BUSY: it must be offered again. */
static int take_request(struct rocketmq_session *session, const struct rocketmq_frame *request)
{
    const struct handler *handler = find_handler(request->head.code);
    struct client *client = &session->client;
    struct error err;
    if (request->head.flags & ROCKETMQ_IS_RESPONSE)
        return 0;
    if (client_check_request(client) != 0 ||
        (handler != NULL && handler->stores && client_check_stream_send(client) != 0))
        return ERR_BUSY;
    session->latest = request->head;
    int rc = signature_log_in(session, request, &err);
    /* A 4.9 client takes any error here for "no offset", and would skip messages once it is let in. */
    if (rc == ERR_LIMIT && request->head.code == REQUEST_QUERY_OFFSET)
        return 0;
    enum rocketmq_result result = rc != 0 ? ROCKETMQ_DENIED : ROCKETMQ_OK;
    if (result == ROCKETMQ_OK && handler == NULL)
        result =
            error_set(&err, ROCKETMQ_UNKNOWN_REQUEST, "request type %d is not supported", request->head.code);
    if (result == ROCKETMQ_OK)
        result = check_numbers(request, &err);
    if (result == ROCKETMQ_OK)
        result = handler->handle(session, request, &err);
    if (result != ROCKETMQ_OK)
        rocketmq_answer(session, request->head, result, (struct rocketmq_output){.remark = err.text});
    return 0;
}

static void hang_up(struct rocketmq_session *session, const char *reason)
{
    struct conn *conn = session->client.conn;
    readings_abandon(session, reason);
    roster_leave_all(session);
    client_detach(&session->client);
    conn_close(conn);
    free(session);
}

static size_t on_data(void *arg, struct bytes data)
{
    struct rocketmq_session *session = arg;
    struct client *client = &session->client;
    struct rocketmq_frame frame;
    struct error err;
    size_t used = 0;
    int rc;
    do {
        rc = rocketmq_read(&frame, (struct bytes){data.data + used, data.size - used}, ROCKETMQ_FRAME_MAX,
                           &err);
        if (rc == 0 && (rc = take_request(session, &frame)) != 0)
            conn_pause(client->conn);
        used += rc == 0 ? frame.size : 0;
        rocketmq_release(&frame);
    } while (rc == 0);
    if (session->server->payload.capacity > KEPT_CAPACITY)
        buffer_release(&session->server->payload);
    if (rc == ERR_BUSY) {
        client_expect_input(client, frame.size);
    } else {
        client_complain(client, err.text);
        hang_up(session, err.text);
    }
    return used;
}

static void on_sent(void *session)
{
    client_note_sent(&((struct rocketmq_session *)session)->client);
}

static void on_end(void *session, bool orderly, const char *reason)
{
    (void)orderly;
    hang_up(session, reason);
}

static void on_room(struct client *client)
{
    readings_resume(session_of(client));
}

static void dismiss(struct client *client, const char *reason, bool blameless)
{
    (void)blameless;
    hang_up(session_of(client), reason);
}

/* The protocol has no greeting, so a connection counts as served from the start. */
static void accept_connection(void *arg, struct socket *socket)
{
    static const struct conn_handler handler = {on_data, on_sent, on_end};
    static const struct client_ops ops = {"rocketmq", on_room, NULL, dismiss, NULL};
    struct rocketmq_session *session = NEW(struct rocketmq_session);
    struct rocketmq_server *server = arg;
    struct host *host = server->gate.host;
    struct address peer = {0};
    struct error err;
    session->server = server;
    list_init(&session->readings);
    address_parse(&peer, socket_peer(socket), 0, &err);
    session->address = letter_host_of(&peer);
    int rc =
        client_attach(&session->client, host, conn_new(host->loop, socket, &handler, session), &ops, &err);
    if (rc != 0)
        client_complain(&session->client, err.text);
    if (rc != 0 || host->is_draining) {
        hang_up(session, "");
        return;
    }
    session->client.is_served = true;
    session->client.timeout_ms = server->config.client_timeout_ms;
    core_fence(host->core);
}

static void start(void *server)
{
    halves_start(server);
}

static void stop(void *server)
{
    halves_stop(server);
}

static void release(void *arg)
{
    struct rocketmq_server *server = arg;
    buffer_release(&server->payload);
    buffer_release(&server->properties);
    free(server);
}

int rocketmq_open(struct host *host, const struct address *address, const struct rocketmq_config *config,
                  struct error *err)
{
    static const struct gate_ops ops = {"--rocketmq-port", accept_connection, start, stop, release};
    struct rocketmq_server *server = NEW(struct rocketmq_server);
    json_set_alloc_funcs(memory_allocate, free);
    server->config = *config;
    server->address = letter_host_of(&config->advertised);
    return gate_open(&server->gate, host, address, &ops, server, err);
}
