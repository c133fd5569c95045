/* A connection's life, and its input. */
#include "broker/session/client.h"

#include "broker/session/internal.h"

#include <inttypes.h>

enum {
    UNSENT_PONGS_MAX = 8 << 20, /* far more than deliveries ever leave unsent, but for one message */
};

static size_t open_batch_bytes(const struct client *client)
{
    return client->host->core != NULL ? core_record_bytes(client->host->core) : 0;
}

/* Gives the bytes that it has used. */
static size_t take_requests(struct client *client, struct bytes data)
{
    struct client_input *input = &client->input;
    struct error err;
    size_t used = 0;
    int rc = 0;
    client->host->input_wall_ms = loop_wall_ms(client->host->loop);
    input->records_accounted = open_batch_bytes(client);
    while (rc == 0 && used < data.size && client->conn != NULL && !input->is_dropped) {
        struct bytes rest = {data.data + used, data.size - used};
        size_t size = 0;
        input->records_before = open_batch_bytes(client);
        rc = rest.size < input->needed || input->goes_on ? 0 : client_check_request(client);
        input->goes_on = false;
        rc = rc != 0 ? rc : client->ops->take(client, rest, &size, &err);
        input->needed = rc == ERR_UNFINISHED ? size : 0;
        used += rc == 0 ? size : 0;
    }
    if (open_batch_bytes(client) != input->records_accounted && client->host->core != NULL)
        input->own_barrier = core_patient_barrier(client->host->core);
    if (client->conn != NULL && rc != 0 && rc != ERR_BUSY && rc != ERR_UNFINISHED) {
        client_complain(client, err.text);
        client_close(client, PARTING_FAULT, err.text);
    }
    if (client->conn == NULL)
        return used;
    if (rc == ERR_BUSY)
        conn_pause(client->conn);
    conn_expect_input(client->conn, client->websocket == NULL ? input->needed : 0);
    client_expect_input(client, client->ops->on_lull != NULL ? client->ops->on_lull(client, input->needed)
                                                             : input->needed);
    return used;
}

static size_t take_messages(struct client *client, struct bytes data)
{
    struct client_input *input = &client->input;
    struct buffer *stream = &input->stream;
    struct bytes fresh = {data.data + input->has_spare_byte, data.size - input->has_spare_byte};
    bool is_open = websocket_read(client->websocket, fresh, stream, conn_output(client->conn));
    size_t used = take_requests(client, buffer_bytes(stream));
    if (client->conn == NULL)
        return data.size;
    stream->size -= used;
    if (stream->size == 0)
        buffer_release(stream);
    else if (used > 0)
        memmove(stream->data, stream->data + used, stream->size);
    input->has_spare_byte = conn_is_paused(client->conn);
    if ((!is_open && !input->has_spare_byte) ||
        conn_unsent(client->conn) > UNSENT_PONGS_MAX + client->host->config.max_message_size) {
        input->is_dropped = true;
        client_finish(client);
    }
    return data.size - input->has_spare_byte;
}

static size_t take_first_bytes(struct client *client, struct bytes data)
{
    const struct websocket_offer *offer = client->ops->websocket;
    struct error err;
    size_t used = 0;
    int rc = offer != NULL && data.data[0] == 'G'
                 ? websocket_accept(&client->websocket, data, &used, offer,
                                    client->host->config.websocket_origins, conn_output(client->conn), &err)
                 : 0;
    client->input.has_begun = rc != ERR_BUSY;
    if (rc != 0 && rc != ERR_BUSY) {
        client_complain(client, err.text);
        client_finish(client);
    }
    return used;
}

static size_t on_data(void *arg, struct bytes data)
{
    struct client *client = arg;
    size_t used = client->input.has_begun ? 0 : take_first_bytes(client, data);
    struct bytes rest = {data.data + used, data.size - used};
    if (client->input.has_begun && !client->input.is_dropped && rest.size > 0)
        used += client->websocket != NULL ? take_messages(client, rest) : take_requests(client, rest);
    return client->input.is_dropped ? data.size : used;
}

static void on_sent(void *arg)
{
    struct client *client = arg;
    consumers_acknowledge(&client->session);
    output_note_sent(client);
}

static void on_end(void *client, const char *reason)
{
    client_close(client, PARTING_HUNG_UP, reason);
}

/* Otherwise those without a password could keep out those with one. */
static void make_room(struct host *host)
{
    static const char reason[] = "it has not logged in, and another connection needs its place";
    if (host->client_count >= host->config.max_connections && !list_is_empty(&host->lingering))
        client_reset(LIST_FIRST(struct client, &host->lingering, linger.node));
    if (host->client_count < host->config.max_connections || list_is_empty(&host->strangers) ||
        !host_wants_logins(host))
        return;
    struct client *oldest = LIST_FIRST(struct client, &host->strangers, stranger);
    client_complain(oldest, reason);
    client_close(oldest, PARTING_DISMISSED, reason);
}

static void release(void *arg)
{
    struct client *client = arg;
    websocket_free(client->websocket);
    buffer_release(&client->input.stream);
    free(client);
}

struct client *client_open(struct host *host, struct socket *socket, const struct client_ops *ops,
                           void *server)
{
    return client_adopt(host, conn_new(host->loop, socket, NULL, NULL), ops, server);
}

struct client *client_adopt(struct host *host, struct conn *conn, const struct client_ops *ops, void *server)
{
    static const struct conn_handler handler = {on_data, on_sent, on_end};
    struct client *client = memory_zeroed(ops->size);
    struct error err;
    make_room(host);
    *client = (struct client){.host = host,
                              .ops = ops,
                              .server = server,
                              .id = ++host->last_client_id,
                              .conn = conn,
                              .login = {.wake = client_resume, .arg = client},
                              .output.held.tally = &host->large_output_bytes,
                              .release = {.run = release, .arg = client}};
    session_init(&client->session, host);
    client->session.client = client;
    list_append(&host->clients, &client->node);
    list_append(&host->strangers, &client->stranger);
    conn_hand_over(conn, &handler, client);
    conn_make_patient(client->conn);
    conn_count_output_in(client->conn, &host->large_output_bytes);
    client->is_surplus = ++host->client_count > host->config.max_connections;
    if (ops->open != NULL)
        ops->open(client);
    if (client->is_surplus) {
        error_format(&err, "the broker has %" PRIu64 " connections, which is the limit",
                     host->config.max_connections);
        client_complain(client, err.text);
        client_close(client, PARTING_DISMISSED, err.text);
    }
    return client;
}

/* Returns the connection, which is still open. */
static struct conn *detach(struct client *client, enum parting parting, const char *reason)
{
    struct conn *conn = client->conn;
    struct host *host = client->host;
    struct list *places[] = {&client->node, &client->stranger, &client->awaiting_room,
                             &client->output.holding, &client->linger.node};
    client->parting = parting;
    client->reason = reason;
    if (client->ops->farewell != NULL && !client->output.is_ending)
        client->ops->farewell(client, conn_output(client->conn));
    client->output.is_ending = true;
    session_leave(&client->session, parting == PARTING_BLAMELESS ? ENDING_BLAMELESS : ENDING_LOST);
    client->ops->release(client);
    host->commander = host->commander == client ? NULL : host->commander;
    host->client_count--;
    host->consuming_count -= client->output.is_consuming;
    host->output_bytes -= client->output.bytes;
    rotation_leave(client);
    login_abandon(host->logins, &client->login);
    user_unref(client->session.user);
    for (size_t i = 0; i < COUNT_OF(places); i++)
        list_remove(places[i]);
    chain_drop(&client->output.held, client->output.held.size);
    free(client->output.holds);
    client->conn = NULL;
    loop_defer(host->loop, &client->release);
    return conn;
}

void client_close(struct client *client, enum parting parting, const char *reason)
{
    conn_close(detach(client, parting, reason));
}

bool client_pass_on(struct client *client, bool may_wait)
{
    const struct host_config *config = &client->host->config;
    if (host_takes_clients(client->host) || socket_is_passed_on(client_socket(client)) ||
        !config->can_pass_on(config->arg, may_wait))
        return false;
    client->output.is_ending = true;
    config->pass_on(config->arg, client->ops->protocol, detach(client, PARTING_HUNG_UP, ""));
    return true;
}

void client_finish(struct client *client)
{
    session_leave(&client->session, ENDING_LOST);
    if (client->websocket != NULL && !client->input.is_dropped)
        websocket_write_close(client_output(client));
    client->input.is_dropped = true;
    client->patience_ms = client->heartbeat_ms = 0;
    client_end_output(client);
}

void client_complain(struct client *client, const char *reason)
{
    if (log_limit_allows(&client->host->complaints, loop_now_ms(client->host->loop)))
        log_warning("closing the connection from %s: %s", conn_peer(client->conn), reason);
}

const struct socket *client_socket(const struct client *client)
{
    return conn_socket(client->conn);
}

uint64_t client_wall_ms(const struct client *client)
{
    return client->host->input_wall_ms;
}

bool client_is_paused(const struct client *client)
{
    return conn_is_paused(client->conn);
}

void client_act_as(struct client *client, struct user *user)
{
    user_unref(client->session.user);
    client->session.user = user;
    client->credentials = user_credentials_mark(user);
    list_remove(&client->stranger);
}

static int try_login(struct client *client, struct credentials credentials, struct user **user,
                     struct error *err)
{
    struct host *host = client->host;
    credentials.socket = conn_socket(client->conn);
    return login_try(host->logins, &client->login, host->config.state(host->config.arg), &credentials, user,
                     err);
}

int client_log_in(struct client *client, struct credentials credentials, struct error *err)
{
    struct user *user;
    int rc = try_login(client, credentials, &user, err);
    if (rc == 0)
        client_act_as(client, user);
    return rc;
}

int client_check_password(struct client *client, struct bytes password, struct error *err)
{
    struct user *user;
    struct bytes name = bytes_of_text(client->session.user->spec.name);
    int rc = try_login(client, (struct credentials){name, .password = password}, &user, err);
    if (rc == 0)
        user_unref(user);
    return rc;
}
