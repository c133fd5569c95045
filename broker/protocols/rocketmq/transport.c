/* The port, and a connection's frames: which handler gets a request, and how answers go out. */
#include "broker/protocols/rocketmq/connection.h"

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

static void write_out(struct rocketmq_connection *connection, const struct rocketmq_output *output)
{
    size_t size = output->body != NULL ? output->body->size : 0;
    rocketmq_write(client_answer(&connection->client, size), output);
}

enum rocketmq_result rocketmq_answer(struct rocketmq_connection *connection, struct rocketmq_head request,
                                     enum rocketmq_result result, struct rocketmq_output output)
{
    output.head = rocketmq_response_to(request, result);
    if (!(request.flags & ROCKETMQ_IS_ONE_WAY))
        write_out(connection, &output);
    else if (output.body != NULL)
        chain_drop(output.body, output.body->size);
    return ROCKETMQ_ANSWERED;
}

void rocketmq_tell(struct rocketmq_connection *connection, int32_t code, struct rocketmq_output output)
{
    output.head = (struct rocketmq_head){code, connection->latest.version, 0, ROCKETMQ_IS_ONE_WAY,
                                         connection->latest.is_binary};
    write_out(connection, &output);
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
        value = value_of_integer(json_integer_value(json));
    else if (json_is_string(json))
        value = value_of_text(bytes_of_text(json_string_value(json)));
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

static enum rocketmq_result handle(struct rocketmq_connection *connection, const struct handler *handler,
                                   const struct rocketmq_frame *request, struct error *err)
{
    if (handler == NULL)
        return error_set(err, ROCKETMQ_UNKNOWN_REQUEST, "request type %d is not supported",
                         request->head.code);
    return check_numbers(request, err) != ROCKETMQ_OK ? ROCKETMQ_ERROR
                                                      : handler->handle(connection, request, err);
}

/* A PROXY header may come first, so it is known only with the first request. */
static void note_address(struct rocketmq_connection *connection)
{
    struct address peer = {0};
    address_parse(&peer, socket_peer(client_socket(&connection->client)), 0, ERROR_IGNORED);
    connection->address = rocketmq_host_of(&peer);
}

/* ERR_BUSY: it must be offered again. */
static int take_request(struct rocketmq_connection *connection, const struct rocketmq_frame *request)
{
    const struct handler *handler = find_handler(request->head.code);
    struct client *client = &connection->client;
    struct error err;
    if (request->head.flags & ROCKETMQ_IS_RESPONSE)
        return 0;
    if (client_lingers(client) && (handler == NULL || handler->handle != rocketmq_on_send ||
                                   !(request->head.flags & ROCKETMQ_IS_ONE_WAY)))
        return 0;
    if (connection->address.size == 0)
        note_address(connection);
    if (handler != NULL && handler->stores && client_check_send(client, true) != 0)
        return ERR_BUSY;
    connection->latest = request->head;
    int rc = signature_log_in(connection, request, &err);
    /* A 4.9 client takes any error here for "no offset", and would skip messages once it is let in. */
    if (rc == ERR_LIMIT && request->head.code == REQUEST_QUERY_OFFSET)
        return 0;
    enum rocketmq_result result = rc != 0 ? ROCKETMQ_DENIED : handle(connection, handler, request, &err);
    if (result != ROCKETMQ_ANSWERED)
        rocketmq_answer(connection, request->head, result,
                        (struct rocketmq_output){.remark = result != ROCKETMQ_OK ? err.text : NULL});
    return 0;
}

static int take(struct client *client, struct bytes data, size_t *size, struct error *err)
{
    struct rocketmq_connection *connection = connection_of(client);
    struct rocketmq_frame frame;
    int rc = rocketmq_read(&frame, data, ROCKETMQ_FRAME_MAX, err);
    *size = frame.size;
    rc = rc == 0 ? take_request(connection, &frame) : rc == ERR_BUSY ? ERR_UNFINISHED : rc;
    rocketmq_release(&frame);
    if (server_of(connection)->payload.capacity > KEPT_CAPACITY)
        buffer_release(&server_of(connection)->payload);
    return rc;
}

/* The protocol has no greeting, so a connection is admitted from the start. */
static void open_connection(struct client *client)
{
    struct rocketmq_connection *connection = connection_of(client);
    list_init(&connection->readings);
    client->timeout_ms = server_of(connection)->config.client_timeout_ms;
    if (!client->is_surplus)
        ASSERT(session_admit(&client->session));
}

static void release_connection(struct client *client)
{
    readings_abandon(client, NULL);
    groups_leave_all(connection_of(client));
}

static void release(void *arg)
{
    struct rocketmq_server *server = arg;
    buffer_release(&server->payload);
    buffer_release(&server->properties);
    free(server);
}

void rocketmq_open(struct host *host, const struct address *address, const struct rocketmq_config *config)
{
    static const struct client_ops client_ops = {
        .protocol = "rocketmq",
        .size = sizeof(struct rocketmq_connection),
        .open = open_connection,
        .take = take,
        .release = release_connection,
        .linger = release_connection,
        .farewell = readings_abandon,
        .on_room = readings_resume,
    };
    static const struct service_ops ops = {
        "--rocketmq-port", &client_ops,         halves_start,           halves_stop,
        release,           .needs_reset = true, .sends_ungreeted = true};
    struct rocketmq_server *server = NEW(struct rocketmq_server);
    json_set_alloc_funcs(memory_allocate, free);
    server->config = *config;
    server->address = rocketmq_host_of(&config->advertised);
    service_add(&server->service, host, address, &ops, server);
}
