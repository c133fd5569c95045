/* A connection's methods: the handshake and the close. */
#include "broker/protocols/amqp/connection.h"

#include "common/text.h"

#include <inttypes.h>
#include <stdio.h>

/* The release whose behaviour we follow. Libraries read it to learn which features they may use. */
#define RABBITMQ_VERSION "4.2.0"

enum {
    SILENT_HEARTBEATS_MAX = 3,
    CROWD_MS_PER_CLIENT =
        2, /* by which a short heartbeat grows, or a crowd's alone would keep the broker busy */
};

void amqp_answer(struct amqp_connection *connection, uint64_t channel, const struct method *method)
{
    method_write(client_answer(&connection->client, 0), (uint16_t)channel, method);
}

struct method amqp_close_method(enum method_id id, int code, short_text text, const char *why,
                                enum method_id cause)
{
    struct error whole;
    error_format(&whole, "%s - %s", reply_name((enum reply_code)code), why);
    text_escape(text, sizeof(short_text), whole.text);
    return (struct method){id, {(uint64_t)code, cause >> 16, cause & 0xffff}, .texts = {text}};
}

const char *amqp_make_name(const struct amqp_connection *connection, short_text out, const char *prefix)
{
    struct loop *loop = connection->client.host->loop;
    snprintf(out, sizeof(short_text), "%s%016" PRIx64 "%06" PRIx64, prefix, loop_random(loop),
             loop_random(loop) & 0xffffff);
    return out;
}

void amqp_leave(struct amqp_connection *connection, enum ending ending)
{
    while (connection->channels != NULL)
        amqp_channel_free(connection->channels, ending);
    task_cancel(&connection->tidy);
    session_leave(&connection->client.session, ending);
    connection->client.patience_ms = connection->client.heartbeat_ms = 0;
}

void amqp_fail(struct amqp_connection *connection, int code, const char *why, enum method_id cause)
{
    short_text text;
    struct method close = amqp_close_method(CONNECTION_CLOSE, code, text, why, cause);
    if (connection->stage >= AWAITING_CLOSE_OK)
        return;
    client_complain(&connection->client, text);
    amqp_leave(connection, ENDING_LOST);
    amqp_answer(connection, 0, &close);
    connection->stage = AWAITING_CLOSE_OK;
}

static bool has_certificate(const struct amqp_connection *connection)
{
    char name[PEER_NAME_MAX + 1];
    return socket_peer_name(client_socket(&connection->client), name);
}

void amqp_greet(struct amqp_connection *connection)
{
    static const char *const capabilities[] = {
        "publisher_confirms",         "basic.nack",          "consumer_cancel_notify",
        "exchange_exchange_bindings", "connection.blocked",  "authentication_failure_close",
        "per_consumer_qos",           "consumer_priorities", "direct_reply_to",
    };
    const struct host_config *config = &connection->client.host->config;
    struct buffer table = {0};
    field_add_text(&table, "product", "TandemQ");
    field_add_text(&table, "version", RABBITMQ_VERSION);
    field_add_text(&table, "tandemq_version", TANDEMQ_VERSION);
    field_add_text(&table, "cluster_name", config->group[0] != '\0' ? config->group : config->broker_name);
    field_add_text(&table, SITE_PROPERTY,
                   host_format_site((char[SITE_TEXT_SIZE]){0}, connection->client.host));
    size_t opened = field_open(&table, "capabilities", 'F');
    for (size_t i = 0; i < COUNT_OF(capabilities); i++)
        field_add(&table, capabilities[i], (struct value){VALUE_FLAG, .flag = true});
    field_close(&table, opened);
    const char *mechanisms = has_certificate(connection) ? "PLAIN AMQPLAIN EXTERNAL" : "PLAIN AMQPLAIN";
    struct method start = {CONNECTION_START,
                           {0, 9},
                           .data = {buffer_bytes(&table), bytes_of_text(mechanisms), bytes_of_text("en_US")}};
    amqp_answer(connection, 0, &start);
    buffer_release(&table);
    connection->stage = AWAITING_START_OK;
}

static struct bytes text_field(struct bytes table, const char *name)
{
    struct value value = table_find(table, name).value;
    return value.type == VALUE_TEXT ? value.bytes : (struct bytes){0};
}

/* False if the response does not fit the mechanism. EXTERNAL names nobody, so the certificate does. */
static bool read_login(struct credentials *login, const char *mechanism, struct bytes response)
{
    if (strcmp(mechanism, "AMQPLAIN") == 0 && table_check(response, ERROR_IGNORED) == 0) {
        login->name = text_field(response, "LOGIN");
        login->password = text_field(response, "PASSWORD");
    } else if (strcmp(mechanism, "PLAIN") == 0 && response.size > 0) {
        const uint8_t *end = response.data + response.size;
        const uint8_t *before = memchr(response.data, 0, response.size);
        const uint8_t *after = before != NULL ? memchr(before + 1, 0, (size_t)(end - before - 1)) : NULL;
        if (after == NULL)
            return false;
        login->name = (struct bytes){before + 1, (size_t)(after - before - 1)};
        login->password = (struct bytes){after + 1, (size_t)(end - after - 1)};
    }
    return login->name.data != NULL && login->name.size <= SHORT_TEXT_MAX;
}

static int log_in(struct amqp_connection *connection, const char *mechanism, struct bytes response,
                  struct error *err)
{
    struct credentials login = {0};
    bool is_external = strcmp(mechanism, "EXTERNAL") == 0 && has_certificate(connection);
    int rc = is_external || read_login(&login, mechanism, response)
                 ? client_log_in(&connection->client, login, err)
                 : error_set(err, ERR_DENIED, "the mechanism is unknown, or the response malformed");
    if (rc == 0 || rc == ERR_BUSY)
        return rc;
    return error_wrap(err, REPLY_ACCESS_REFUSED, "Login was refused using authentication mechanism %s",
                      mechanism);
}

static bool is_capable(struct bytes client, const char *name)
{
    struct field capabilities = table_find(client, "capabilities");
    struct value value =
        capabilities.type == 'F' ? table_find(capabilities.value.bytes, name).value : (struct value){0};
    return value.type == VALUE_FLAG && value.flag;
}

static bool says(struct bytes client, const char *name, const char *value)
{
    return bytes_compare(text_field(client, name), bytes_of_text(value)) == 0;
}

/* These count missed heartbeats. Others, such as Celery's library, compare times, and would take a long pause
 * of their own for the broker's silence. */
static uint64_t choose_heartbeat_s(const struct amqp_connection *connection, struct bytes client)
{
    const struct amqp_config *config = &server_of(connection)->config;
    bool bears_short = (says(client, "product", "RabbitMQ") && says(client, "platform", "Java")) ||
                       says(client, "product", "amqplib") ||
                       says(client, "product", "Pika Python Client Library");
    uint64_t short_ms =
        config->short_heartbeat_ms + CROWD_MS_PER_CLIENT * connection->client.host->client_count;
    return (bears_short ? MINIMUM(short_ms, config->heartbeat_ms) : config->heartbeat_ms) / 1000;
}

static int on_start_ok(struct amqp_connection *connection, const struct method *method, struct error *err)
{
    struct bytes client = method->data[0];
    int rc = log_in(connection, method->texts[0], method->data[1], err);
    if (rc != 0)
        return rc;
    connection->hears_of_cancels = is_capable(client, "consumer_cancel_notify");
    connection->hears_of_blocks = is_capable(client, "connection.blocked");
    /* Celery's library gives the global flag RabbitMQ's meaning only if the broker calls itself that. */
    connection->qos_is_per_channel = says(client, "product", "py-amqp");
    uint64_t heartbeat_s = connection->offered_heartbeat_s = choose_heartbeat_s(connection, client);
    amqp_answer(connection, 0,
                &(struct method){CONNECTION_TUNE, .numbers = {CHANNELS_MAX, FRAME_SIZE_MAX, heartbeat_s}});
    return 0;
}

static int on_tune_ok(struct amqp_connection *connection, const struct method *method, struct error *err)
{
    uint64_t channel_max = method->numbers[0] != 0 ? method->numbers[0] : CHANNELS_MAX;
    uint64_t frame_max = method->numbers[1] != 0 ? method->numbers[1] : FRAME_SIZE_MAX;
    uint64_t heartbeat_ms = method->numbers[2] * 1000;
    if (channel_max > CHANNELS_MAX || frame_max > FRAME_SIZE_MAX || frame_max < FRAME_SIZE_LEAST)
        return error_set(err, REPLY_NOT_ALLOWED, "channel_max can be %d at most, and frame_max %d to %d",
                         CHANNELS_MAX, FRAME_SIZE_LEAST, FRAME_SIZE_MAX);
    connection->channel_max = channel_max;
    connection->frame_max = frame_max;
    connection->client.heartbeat_ms = heartbeat_ms / 2;
    connection->client.timeout_ms =
        MINIMUM(SILENT_HEARTBEATS_MAX * heartbeat_ms, connection->client.host->config.client_timeout_ms);
    /* A short offer is for noticing a silent broker. The client is still allowed its long handlers. */
    if (method->numbers[2] == connection->offered_heartbeat_s)
        heartbeat_ms = server_of(connection)->config.heartbeat_ms;
    connection->client.patience_ms = heartbeat_ms != 0 ? 2 * heartbeat_ms : YEAR_MS;
    return 0;
}

static int on_open(struct amqp_connection *connection, const struct method *method, struct error *err)
{
    const char *name = method->texts[0];
    if (vhost_check(name, server_of(connection)->config.virtual_hosts, err) != 0 ||
        user_check_vhost(connection->client.session.user, vhost_from_text(name), err) != 0)
        return REPLY_NOT_ALLOWED;
    connection->vhost = memory_copy_text(vhost_from_text(name));
    if (standard_exchanges_declare(connection->client.host, connection->vhost, err) != 0)
        return REPLY_NOT_ALLOWED;
    amqp_answer(connection, 0, &(struct method){.id = CONNECTION_OPEN_OK});
    return 0;
}

static int on_update_secret(struct amqp_connection *connection, const struct method *method,
                            struct error *err)
{
    int rc = client_check_password(&connection->client, method->data[0], err);
    if (rc == 0)
        amqp_answer(connection, 0, &(struct method){.id = CONNECTION_UPDATE_SECRET_OK});
    return rc == 0 || rc == ERR_BUSY ? rc : error_wrap(err, REPLY_NOT_ALLOWED, "the new secret was refused");
}

int amqp_on_connection_method(struct amqp_connection *connection, const struct method *method,
                              struct error *err)
{
    static const struct {
        enum method_id id;
        int (*handle)(struct amqp_connection *connection, const struct method *method, struct error *err);
    } steps[] = {
        [AWAITING_START_OK] = {CONNECTION_START_OK, on_start_ok},
        [AWAITING_TUNE_OK] = {CONNECTION_TUNE_OK, on_tune_ok},
        [AWAITING_OPEN] = {CONNECTION_OPEN, on_open},
    };
    enum amqp_stage stage = connection->stage;
    if (method->id == CONNECTION_CLOSE) {
        amqp_leave(connection, ENDING_IN_ORDER);
        amqp_answer(connection, 0, &(struct method){.id = CONNECTION_CLOSE_OK});
    }
    if (method->id == CONNECTION_CLOSE || (method->id == CONNECTION_CLOSE_OK && stage == AWAITING_CLOSE_OK)) {
        client_finish(&connection->client);
        return 0;
    }
    if (stage == STAGE_OPEN && method->id == CONNECTION_UPDATE_SECRET)
        return on_update_secret(connection, method, err);
    /* A client may tell us that it is blocked, which changes nothing. */
    if (stage == STAGE_OPEN && (method->id == CONNECTION_BLOCKED || method->id == CONNECTION_UNBLOCKED))
        return 0;
    if (stage >= COUNT_OF(steps) || steps[stage].handle == NULL || method->id != steps[stage].id)
        return error_set(err, REPLY_COMMAND_INVALID, "that method is out of place on channel 0");
    int rc = steps[stage].handle(connection, method, err);
    connection->stage += rc == 0;
    return rc;
}
