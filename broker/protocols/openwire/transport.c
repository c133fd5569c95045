/* The port, and a connection's bytes: negotiation, frames and their limits, and keep-alives. */
#include "broker/protocols/openwire/connection.h"
#include "broker/protocols/openwire/primitives.h"
#include "broker/session/destinations.h"

#include <stdio.h>

#define MAGIC 0x4163746976654d51 /* "ActiveMQ" */

enum {
    SIZE_PREFIX = 4,
    GREETING_SIZE_MAX = 16 * 1024, /* of each command up to the ConnectionInfo */
    /* A client has one limit for what it sends and what it gets, and a delivery is larger than its send. */
    FRAME_ALLOWANCE = 4 * HEADERS_SIZE_MAX,
    /* A message up to this size is read, dropped and refused. A failover client would send it again for ever
     * if the connection were closed. */
    DISCARDED_SIZE_MAX = 1 << 30,
    KEEP_ALIVES_PER_PERIOD = 4,
    KEEP_ALIVE_LEAST_MS = 100,
    TAGS_PER_MS_BITS = 20,
};

static size_t max_frame_size(const struct connection *connection)
{
    return connection->client.host->config.max_message_size + FRAME_ALLOWANCE;
}

/* A client that offers no period sends no keep-alives. It still gets ours, so TCP notices if it is gone. */
static void agree_on_inactivity(struct connection *connection, struct bytes options)
{
    struct client *client = &connection->client;
    struct property option;
    bool has_period = primitives_find(options, bytes_of_text("MaxInactivityDuration"), &option) &&
                      option.value.type == VALUE_INTEGER && option.value.integer > 0;
    client->patience_ms = has_period ? MINIMUM((uint64_t)option.value.integer, YEAR_MS) : YEAR_MS;
    uint64_t period_ms = MINIMUM(client->patience_ms, server_of(connection)->inactivity_ms);
    client->heartbeat_ms = MAXIMUM(period_ms / KEEP_ALIVES_PER_PERIOD, KEEP_ALIVE_LEAST_MS);
}

/* It has named itself since 5.14. If it sorts by priority, it acknowledges singly in a transaction. */
static bool is_current_java_client(struct bytes options)
{
    struct property option;
    return primitives_find(options, bytes_of_text("ProviderName"), &option) &&
           option.value.type == VALUE_TEXT &&
           bytes_compare(option.value.bytes, bytes_of_text("ActiveMQ")) == 0;
}

static int negotiate(struct connection *connection, const struct wire_command *command, struct error *err)
{
    const struct wire_format_info *info = &command->format;
    if (command->type != TYPE_WIRE_FORMAT_INFO || info->magic != MAGIC)
        return error_set(err, ERR_INVALID, "it does not begin with an OpenWire greeting");
    if (info->version < OPENWIRE_OLDEST_VERSION)
        return error_set(err, ERR_INVALID, "it speaks OpenWire version %d, and the broker %d to %d",
                         info->version, OPENWIRE_OLDEST_VERSION, OPENWIRE_NEWEST_VERSION);
    /* A client says who it is only when the application first uses the connection, perhaps much later. */
    if (!client_lingers(&connection->client) && !session_admit(session_of(connection)))
        return error_set(err, ERR_INVALID, "the broker is no longer the master");
    connection->version = (unsigned)MINIMUM(info->version, OPENWIRE_NEWEST_VERSION);
    agree_on_inactivity(connection, info->options);
    connection->sorts_in_transactions = !is_current_java_client(info->options);
    connection_send_broker_info(connection);
    return 0;
}

static int take_command(struct connection *connection, struct bytes frame, struct error *err)
{
    struct wire_command command;
    int rc = codec_decode(&command, frame, connection->version, err);
    if (rc != 0)
        return rc;
    return connection->version == 0 ? negotiate(connection, &command, err)
                                    : connection_handle(connection, &command);
}

static void refuse_oversized(struct connection *connection, struct bytes head, size_t size)
{
    struct wire_command command;
    codec_decode(&command, head, connection->version, ERROR_IGNORED);
    connection_on_oversized_message(connection, &command, size);
    connection->discarding = SIZE_PREFIX + size;
}

static int take_frame(struct connection *connection, struct bytes data, size_t *size, struct error *err)
{
    struct cursor cursor = cursor_over(data.data, data.size);
    size_t claimed = cursor_u32(&cursor);
    bool is_known =
        client_lingers(&connection->client) ? session_of(connection)->user != NULL : connection->id.size > 0;
    size_t limit = is_known ? max_frame_size(connection) : GREETING_SIZE_MAX;
    struct cursor type = cursor;
    bool may_be_message = is_known && (type_is_message(cursor_u8(&type)) || type.overrun);
    if (connection->version == 0 && !openwire_may_be_greeting(data))
        return error_set(err, ERR_INVALID, "it does not speak OpenWire; is the port right?");
    if (claimed > limit && (claimed > DISCARDED_SIZE_MAX || !may_be_message))
        return error_set(err, ERR_LIMIT, "a command claims %zu bytes, and the limit is %zu", claimed, limit);
    struct bytes frame = {cursor.data, claimed > limit ? FRAME_ALLOWANCE : claimed};
    *size = SIZE_PREFIX + frame.size;
    if (data.size < *size)
        return ERR_UNFINISHED;
    if (claimed <= limit)
        return take_command(connection, frame, err);
    refuse_oversized(connection, frame, claimed);
    *size = 0;
    return 0;
}

static int take(struct client *client, struct bytes data, size_t *size, struct error *err)
{
    struct connection *connection = connection_of(client);
    *size = MINIMUM(connection->is_leaving ? SIZE_MAX : connection->discarding, data.size);
    connection->discarding -= MINIMUM(connection->discarding, *size);
    int rc = *size == 0 ? take_frame(connection, data, size, err) : 0;
    arena_reset(&server_of(connection)->arena);
    return rc;
}

/* A client that has said goodbye and not hung up is not kept alive; its own check then ends it. */
static void write_keep_alive(struct client *client, struct chain *out)
{
    if (!connection_of(client)->is_leaving)
        connection_write(connection_of(client), out, &(struct wire_command){.type = TYPE_KEEP_ALIVE_INFO},
                         NULL);
}

static void greet(struct client *client)
{
    struct connection *connection = connection_of(client);
    list_init(&connection->transactions);
    list_init(&connection->withheld);
    if (!client->is_surplus)
        openwire_write_greeting(client_output(client), server_of(connection)->inactivity_ms,
                                max_frame_size(connection));
}

static void release_connection(struct client *client)
{
    struct connection *connection = connection_of(client);
    connection_leave(connection, LAST_DELIVERED_UNKNOWN, client->parting == PARTING_BLAMELESS);
    timer_free(connection->reset.timer);
    timer_free(connection->reset.hold_timer);
    connection->reset.timer = connection->reset.hold_timer = NULL;
}

/* Tags begin at the time, so that they rise from one master to the next, and a new cluster repeats none. */
static void start(void *arg)
{
    struct openwire_server *server = arg;
    uint64_t first_tag = (loop_wall_ms(server->service.host->loop) << TAGS_PER_MS_BITS) & (INT64_MAX >> 1);
    server->last_tag = MAXIMUM(server->last_tag, first_tag);
    advisories_start(server);
}

static void stop(void *arg)
{
    const struct openwire_server *server = arg;
    host_observe(server->service.host, NULL, NULL);
}

static void release(void *arg)
{
    struct openwire_server *server = arg;
    buffer_release(&server->encoded);
    buffer_release(&server->payload);
    ack_verdict_release(&server->verdict);
    free(server);
}

void openwire_open(struct host *host, const struct address *address, uint64_t inactivity_ms)
{
    static const struct client_ops client_ops = {
        .protocol = "openwire",
        .size = sizeof(struct connection),
        .open = greet,
        .take = take,
        .release = release_connection,
        .linger = release_connection,
        .heartbeat = write_keep_alive,
        .farewell = connection_say_farewell,
        .waits_for_full_queue = true,
        .on_wait = flow_note_full,
        .on_queue_room = flow_note_room,
    };
    static const struct service_ops ops = {"--openwire-port", &client_ops, start, stop, .release = release};
    struct openwire_server *server = NEW(struct openwire_server);
    server->inactivity_ms = inactivity_ms;
    server->instance = loop_random(host->loop);
    snprintf(server->producer_name, sizeof server->producer_name, "ID:tandemq-%s",
             host->config.group[0] != '\0' ? host->config.group : host->config.broker_name);
    service_add(&server->service, host, address, &ops, server);
}
