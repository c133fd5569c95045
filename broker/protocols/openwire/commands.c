/* Which command goes where; who a connection is; its destinations. */
#include "broker/protocols/openwire/connection.h"
#include "broker/protocols/openwire/java_text.h"
#include "broker/session/destinations.h"

#include <inttypes.h>
#include <stdio.h>

const char *connection_text(struct connection *connection, struct bytes java_text)
{
    if (java_text.data == NULL)
        return NULL;
    char *text = arena_allocate(&server_of(connection)->arena, java_text.size + 1);
    ASSERT(text != NULL);
    size_t size = java_text.size;
    if (java_text_is_plain(java_text))
        memcpy(text, java_text.data, size);
    else
        size = java_text_to_utf8((uint8_t *)text, java_text);
    for (char *nul = text; (nul = memchr(nul, 0, (size_t)(text + size - nul))) != NULL;)
        *nul = '\x1a';
    text[size] = '\0';
    return text;
}

struct destination connection_destination(struct connection *connection, const struct wire_destination *wire)
{
    if (wire->name.data == NULL)
        return (struct destination){KIND_QUEUE, "", ""};
    return (struct destination){(enum destination_kind)(wire->type - TYPE_QUEUE), "",
                                connection_text(connection, wire->name)};
}

const char *server_url(const struct openwire_server *server, char out[SERVER_URL_SIZE])
{
    char address[ADDRESS_TEXT_MAX];
    snprintf(out, SERVER_URL_SIZE, "%s://%s", server->is_encrypted ? "ssl" : "tcp",
             address_format(address, &server->service.address));
    return out;
}

/* A transaction manager joins the XA work of connections that report the same broker id. Each failover client
 * replays only its own part of such a branch, so one could commit it without the other's. */
void connection_send_broker_info(struct connection *connection)
{
    struct openwire_server *server = server_of(connection);
    char id[sizeof "ID:tandemq-" + 16];
    char url[SERVER_URL_SIZE];
    snprintf(id, sizeof id, "ID:tandemq-%016" PRIx64,
             connection->is_fault_tolerant ? loop_random(server->service.host->loop) : server->instance);
    server->is_encrypted = socket_is_encrypted(client_socket(&connection->client));
    server_url(server, url);
    struct wire_command info = {
        .type = TYPE_BROKER_INFO,
        .broker = {{.type = TYPE_BROKER_ID, .connection = bytes_of_text(id)},
                   bytes_of_text(url),
                   bytes_of_text(server->service.host->config.broker_name)},
    };
    connection_write(connection, client_answer(&connection->client, 0), &info, NULL);
}

static void identify(struct connection *connection, const struct wire_command *command)
{
    const struct connection_info *info = &command->connection;
    put_bytes(connection->id_space, info->id.connection.data, info->id.connection.size);
    connection->id = (struct bytes){connection->id_space, info->id.connection.size};
    connection->id_hash = group_of(connection->id);
    connection->is_fault_tolerant = info->is_fault_tolerant || info->is_reconnect;
    connection->is_reconnect = connection->may_be_replaying = info->is_reconnect;
    session_of(connection)->may_return = connection->is_fault_tolerant;
    struct wire_command shown = *command;
    shown.connection.password = (struct bytes){0};
    presence_begin(server_of(connection), &connection->presence, &shown, NULL);
    if (connection->is_fault_tolerant)
        connection_send_broker_info(connection);
}

static int log_in(struct connection *connection, const struct connection_info *info, struct error *err)
{
    const char *user = connection_text(connection, info->user);
    const char *password = connection_text(connection, info->password);
    struct credentials credentials = {bytes_of_text(user != NULL ? user : ""),
                                      .password = bytes_of_text(password != NULL ? password : "")};
    return client_log_in(&connection->client, credentials, err);
}

static int on_connection_info(struct connection *connection, const struct wire_command *command)
{
    struct bytes id = command->connection.id.connection;
    const char *client_id = connection_text(connection, command->connection.client_id);
    struct error err;
    if (id.size == 0 || id.size > CONNECTION_ID_MAX)
        return connection_refuse(connection, command, EXCEPTION_GENERAL,
                                 "a connection id must be 1 to %d bytes", CONNECTION_ID_MAX);
    if (bytes_compare(id, connection->id) == 0)
        return connection_confirm(connection, command);
    if (connection->id.size > 0)
        return connection_refuse(connection, command, EXCEPTION_ILLEGAL_STATE,
                                 "a socket carries one connection");
    int rc = log_in(connection, &command->connection, &err);
    if (rc == ERR_BUSY)
        return rc;
    if (rc != 0 || client_identify(&connection->client, id, command->connection.is_reconnect, &err) != 0)
        return connection_refuse(connection, command, EXCEPTION_SECURITY, "%s", err.text);
    if (session_claim_client_id(session_of(connection), client_id != NULL ? client_id : "", &err) != 0) {
        session_leave(session_of(connection), ENDING_IN_ORDER);
        return connection_refuse(connection, command, EXCEPTION_CLIENT_ID, "%s", err.text);
    }
    identify(connection, command);
    return connection_confirm(connection, command);
}

static bool is_named_after(const struct connection *connection, struct bytes name)
{
    return name.size > connection->id.size &&
           memcmp(name.data, connection->id.data, connection->id.size) == 0 &&
           name.data[connection->id.size] == ':';
}

static int on_destination_info(struct connection *connection, const struct wire_command *command)
{
    const struct destination_info *info = &command->destination;
    struct destination destination = connection_destination(connection, &info->destination);
    struct session *session = session_of(connection);
    bool is_temporary = destination.kind >= KIND_TEMPORARY_QUEUE;
    struct error err;
    int rc;
    if (is_temporary && !is_named_after(connection, info->destination.name))
        rc = error_set(&err, ERR_INVALID, "the temporary destination is named after another connection");
    else if (info->removes != 0)
        rc = session_delete_destination(session, destination, &err);
    else if (is_temporary && !session_owns(session, destination) &&
             session_count_temporaries(session) >= CONNECTION_OBJECTS_MAX)
        rc = error_set(&err, ERR_LIMIT, "a connection can have %d temporary destinations",
                       CONNECTION_OBJECTS_MAX);
    else
        rc = session_create_destination(session, destination, &err);
    /* A client that reconnects makes its temporary destinations again, but repeats no deletion. */
    return (is_temporary && info->removes == 0 ? connection_conclude_privately : connection_conclude)(
        connection, command, rc != ERR_NOT_FOUND ? rc : 0, &err);
}

void connection_leave(struct connection *connection, int64_t last_delivered, bool quietly)
{
    struct remove_info everything = {{.type = TYPE_CONNECTION_ID}, last_delivered};
    if (connection->id.size == 0)
        return;
    connection_roll_back_all(connection);
    connection_remove_consumers(connection, &everything, quietly);
    connection_remove_producers(connection, &everything.id, quietly);
    flow_drop_withheld(connection);
    session_leave(session_of(connection), ENDING_IN_ORDER);
    presence_end(server_of(connection), &connection->presence, quietly);
    replay_release(&connection->seen_ids);
    connection->id.size = 0;
    connection->may_be_replaying = connection->has_consumed = false;
}

static int on_remove_info(struct connection *connection, const struct wire_command *command)
{
    const struct remove_info *info = &command->remove;
    uint8_t type = info->id.type;
    if (type == TYPE_CONNECTION_ID)
        connection_leave(connection, info->last_delivered, false);
    if (type == TYPE_SESSION_ID || type == TYPE_CONSUMER_ID)
        connection_remove_consumers(connection, info, false);
    if (type == TYPE_SESSION_ID || type == TYPE_PRODUCER_ID)
        connection_remove_producers(connection, &info->id, false);
    return connection_confirm(connection, command);
}

static int on_unsubscribe(struct connection *connection, const struct wire_command *command)
{
    const char *name = connection_text(connection, command->unsubscribe.name);
    struct error err;
    int rc = session_unsubscribe(session_of(connection), session_of(connection)->client_id,
                                 name != NULL ? name : "", &err);
    return connection_conclude(connection, command, rc, &err);
}

static int on_keep_alive(struct connection *connection, const struct wire_command *command)
{
    if (command->wants_response)
        connection_write(connection, client_answer(&connection->client, 0),
                         &(struct wire_command){.type = TYPE_KEEP_ALIVE_INFO}, NULL);
    return 0;
}

/* The client hangs up itself. If we did so first, it would report a failure. */
static int on_shutdown(struct connection *connection, const struct wire_command *command)
{
    connection_leave(connection, LAST_DELIVERED_UNKNOWN, false);
    connection->is_leaving = true;
    connection->client.patience_ms = 0;
    return connection_confirm(connection, command);
}

/* Whether a failover client sends this only after it has replayed its transactions. */
static bool ends_replay(const struct wire_command *command)
{
    if (type_is_message(command->type))
        return command->message.transaction.type == TYPE_NULL;
    return command->type == TYPE_MESSAGE_ACK || command->type == TYPE_MESSAGE_PULL ||
           command->type == TYPE_CONSUMER_CONTROL ||
           (command->type == TYPE_TRANSACTION_INFO && command->transaction.step == STEP_COMMIT_ONE_PHASE &&
            command->transaction.id.type == TYPE_LOCAL_TRANSACTION_ID);
}

static int handle_lingering(struct connection *connection, const struct wire_command *command)
{
    bool is_logged_in = session_of(connection)->user != NULL;
    if (command->type == TYPE_CONNECTION_INFO && !is_logged_in)
        return log_in(connection, &command->connection, ERROR_IGNORED) == ERR_BUSY ? ERR_BUSY : 0;
    return is_logged_in && type_is_message(command->type) && command_fires_and_forgets(command)
               ? connection_on_message(connection, command)
               : 0;
}

int connection_handle(struct connection *connection, const struct wire_command *command)
{
    static const struct {
        command_fn *handle;
        bool is_for_anyone; /* it may come before the ConnectionInfo */
    } commands[TYPE_INTEGER_RESPONSE + 1] = {
        [TYPE_CONNECTION_INFO] = {on_connection_info, true},
        [TYPE_CONNECTION_CONTROL] = {connection_confirm, true},
        [TYPE_KEEP_ALIVE_INFO] = {on_keep_alive, true},
        [TYPE_SHUTDOWN_INFO] = {on_shutdown, true},
        [TYPE_REMOVE_INFO] = {on_remove_info, true},
        [TYPE_FLUSH_COMMAND] = {connection_confirm, true},
        [TYPE_RESPONSE] = {connection_confirm, true}, /* a replay has stray ones */
        [TYPE_SESSION_INFO] = {connection_confirm, false},
        [TYPE_CONSUMER_INFO] = {connection_on_consumer_info, false},
        [TYPE_PRODUCER_INFO] = {connection_on_producer_info, false},
        [TYPE_TRANSACTION_INFO] = {connection_on_transaction_info, false},
        [TYPE_DESTINATION_INFO] = {on_destination_info, false},
        [TYPE_REMOVE_SUBSCRIPTION_INFO] = {on_unsubscribe, false},
        [TYPE_CONSUMER_CONTROL] = {connection_on_consumer_control, false},
        [TYPE_MESSAGE_PULL] = {connection_on_pull, false},
        [TYPE_MESSAGE_ACK] = {connection_on_ack, false},
        [TYPE_MESSAGE] = {connection_on_message, false},
    };
    if (client_lingers(&connection->client))
        return handle_lingering(connection, command);
    unsigned type = type_is_message(command->type) ? TYPE_MESSAGE : command->type;
    if (commands[type].handle == NULL)
        return connection_refuse(connection, command, EXCEPTION_GENERAL,
                                 "OpenWire commands of type %u are not supported", type);
    if (connection->id.size == 0 && !commands[type].is_for_anyone)
        return connection_refuse(connection, command, EXCEPTION_ILLEGAL_STATE,
                                 "the connection is not registered");
    if (connection->may_be_replaying || connection->replayed_count > 0)
        replay_note(&connection->seen_ids, (uint32_t)command->id);
    connection->may_be_replaying &= !ends_replay(command);
    return commands[type].handle(connection, command);
}
