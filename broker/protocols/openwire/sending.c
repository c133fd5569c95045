/* Producers and their messages. */
#include "broker/session/sending.h"
#include "broker/protocols/openwire/connection.h"
#include "broker/protocols/openwire/primitives.h"
#include "broker/protocols/openwire/stored.h"
#include "broker/session/destinations.h"

#include <inttypes.h>
#include <stdio.h>

#define SCHEDULER_TOPIC "ActiveMQ.Scheduler.Management"

enum {
    WINDOW_OVERHEAD = 1024, /* what a client charges its window for a message, beside its bytes */
    IDENTITY_SIZE = CONNECTION_ID_MAX + 2 * sizeof ":-9223372036854775808",
};

struct jms_producer {
    struct jms_member member;
    struct producer *identity; /* NULL until a send needs it */
    bool has_window;
};

/* One message on its way into the core. */
struct incoming {
    struct connection *connection;
    const struct wire_command *command;
    struct jms_producer *producer; /* NULL unless it has been announced */
    struct jms_transaction *transaction;
    struct receipt receipt;
    struct send send;
    enum exception exception; /* for ERR_INVALID */
};

static void add_producer(struct connection *connection, const struct wire_command *command,
                         struct destination destination)
{
    const struct producer_info *info = &command->producer;
    struct jms_producer *producer = NEW(struct jms_producer);
    producer->has_window = info->window > 0;
    member_add(connection, MEMBER_PRODUCER, &producer->member, &info->id);
    if (destination.name[0] != '\0' && !destination_is_advisory(destination)) {
        if (destination.kind < KIND_TEMPORARY_QUEUE) /* each send is told what is wrong with it */
            session_create_destination(session_of(connection), destination, ERROR_IGNORED);
        presence_begin(server_of(connection), &producer->member.presence, command, &destination);
    }
    /* ProducerAcks that were lost with the old socket would shrink its window for good. */
    if (connection->may_be_replaying)
        flow_answer(connection, &(struct receipt){.producer = producer->member.key, .size = info->window});
}

int connection_on_producer_info(struct connection *connection, const struct wire_command *command)
{
    if (!member_is_new(connection, MEMBER_PRODUCER, command, &command->producer.id))
        return 0;
    struct destination destination = connection_destination(connection, &command->producer.destination);
    struct error err;
    if (destination.name[0] != '\0' &&
        session_check_right(session_of(connection), RIGHT_WRITE, destination, &err) == ERR_DENIED)
        return connection_conclude(connection, command, ERR_DENIED, &err);
    add_producer(connection, command, destination);
    return connection_confirm(connection, command);
}

/* The core goes on remembering them: a send with a callback, or a transaction, may be replayed after this. */
void connection_remove_producers(struct connection *connection, const struct wire_id *id, bool quietly)
{
    for (struct jms_producer *each; (each = member_next(connection, MEMBER_PRODUCER, id, NULL)) != NULL;) {
        session_close_producer(session_of(connection), each->identity, false);
        member_remove(connection, MEMBER_PRODUCER, &each->member, quietly);
    }
}

/* A non-persistent send that nobody awaits, outside a transaction, is not repeated after a failover. */
static bool needs_identity(const struct incoming *incoming)
{
    const struct wire_message *message = &incoming->command->message;
    return (message->is_persistent || incoming->command->wants_response || incoming->transaction != NULL) &&
           message->id.sequence > 0 && message->id.producer.connection.size > 0 &&
           message->id.producer.connection.size <= CONNECTION_ID_MAX;
}

static struct bytes name_identity(char text[IDENTITY_SIZE], const struct wire_id *id)
{
    snprintf(text, IDENTITY_SIZE, "%.*s:%" PRId64 ":%" PRId64, (int)id->connection.size,
             (const char *)id->connection.data, id->session, id->value);
    return bytes_of_text(text);
}

static struct producer *open_identity(struct connection *connection, const struct wire_id *id)
{
    char text[IDENTITY_SIZE];
    return session_open_producer(session_of(connection), name_identity(text, id), true);
}

/* Returns whether the caller must close it. */
static bool set_identity(struct incoming *incoming, uint8_t name_space[PRODUCER_NAME_MAX])
{
    const struct wire_message_id *id = &incoming->command->message.id;
    struct jms_producer *producer = incoming->producer;
    if (!needs_identity(incoming))
        return false;
    incoming->send.sequence = (uint64_t)id->sequence;
    if (client_lingers(&incoming->connection->client)) {
        char text[IDENTITY_SIZE];
        incoming->send.producer_name = session_own_name(session_of(incoming->connection),
                                                        name_identity(text, &id->producer), name_space);
        return false;
    }
    bool is_own = producer != NULL && producer->member.key.session == id->producer.session &&
                  producer->member.key.value == id->producer.value &&
                  bytes_compare(id->producer.connection, incoming->connection->id) == 0;
    if (is_own && producer->identity == NULL)
        producer->identity = open_identity(incoming->connection, &id->producer);
    incoming->send.producer =
        is_own ? producer->identity : open_identity(incoming->connection, &id->producer);
    return !is_own;
}

static int report_too_large(const struct connection *connection, struct error *err)
{
    return error_set(err, ERR_LIMIT, "the message is larger than the broker's limit of %" PRIu64 " bytes",
                     connection->client.host->config.max_message_size);
}

static struct envelope envelope_of(struct connection *connection, const struct wire_message *message)
{
    struct value group = stored_text(message->group, &server_of(connection)->arena);
    return (struct envelope){
        .timestamp_ms = (uint64_t)MAXIMUM(message->timestamp_ms, 0),
        .expires_ms = expiry_at((uint64_t)MAXIMUM(message->expires_ms, 0)),
        .group = group.type == VALUE_TEXT ? group_of(group.bytes) : 0,
        .format = FORMAT_OPENWIRE,
        .priority = (uint8_t)MINIMUM(MAXIMUM(message->priority, 0), PRIORITIES - 1),
        .non_persistent = !message->is_persistent,
        .ends_group = message->group_sequence < 0,
    };
}

/* An attachment is dropped: it could carry a class name to a client that would load it. */
static int make_payload(struct incoming *incoming, struct error *err)
{
    struct openwire_server *server = server_of(incoming->connection);
    struct wire_command stored = *incoming->command;
    struct buffer properties = {0};
    size_t size = stored.message.content.size + stored.message.properties.size;
    if (size > server->service.host->config.max_message_size)
        return report_too_large(incoming->connection, err);
    stored.message.attachment = (struct bytes){0};
    stored.message.broker_in_ms = (int64_t)client_wall_ms(&incoming->connection->client);
    int rc = scheduling_take(&incoming->send.schedule, &stored.message, &properties, &server->arena, err);
    if (rc != 0)
        return rc;
    stored_write(&server->payload, &stored);
    buffer_release(&properties);
    if (server->payload.size > size + HEADERS_SIZE_MAX)
        return error_set(err, ERR_LIMIT, "a message can have %d bytes of header fields", HEADERS_SIZE_MAX);
    incoming->send.payload = buffer_bytes(&server->payload);
    incoming->send.envelope = envelope_of(incoming->connection, &stored.message);
    return 0;
}

static bool is_stored_already(const struct incoming *incoming)
{
    const struct jms_transaction *transaction = incoming->transaction;
    const struct send *send = &incoming->send;
    return transaction != NULL && (transaction->was_prepared ||
                                   (transaction->was_committed && send->producer != NULL &&
                                    session_recall(send->producer, send->sequence) == SEQUENCE_FORGOTTEN));
}

/* Answers it, now or later, if it returns 0. */
static int store(struct incoming *incoming, struct error *err)
{
    struct connection *connection = incoming->connection;
    struct send *send = &incoming->send;
    uint8_t name_space[PRODUCER_NAME_MAX];
    bool must_close = set_identity(incoming, name_space);
    bool is_repeat = is_stored_already(incoming);
    send->may_overfill = !is_repeat && flow_may_withhold(connection, &incoming->receipt);
    int rc = is_repeat ? 0 : client_send(&connection->client, send, err);
    session_close_producer(session_of(connection), must_close ? send->producer : NULL, false);
    if (rc != 0)
        return rc;
    if (send->may_overfill)
        flow_withhold(connection, &incoming->receipt, send->destination, send->payload.size);
    else
        flow_answer(connection, &incoming->receipt);
    return 0;
}

/* In a transaction the commit tells of a send that nobody awaits. */
static void refuse(const struct incoming *incoming, int rc, const struct error *err)
{
    struct connection *connection = incoming->connection;
    if (incoming->transaction != NULL)
        session_doom(&incoming->transaction->base, rc, err);
    if (!incoming->receipt.is_response)
        flow_answer(connection, &incoming->receipt);
    if (incoming->transaction != NULL && !incoming->receipt.is_response)
        return;
    if (rc == ERR_INVALID)
        connection_refuse(connection, incoming->command, incoming->exception, "%s", err->text);
    else
        connection_conclude(connection, incoming->command, rc, err);
}

static void begin_incoming(struct incoming *incoming, struct connection *connection,
                           const struct wire_command *command, size_t size)
{
    const struct wire_message *message = &command->message;
    *incoming = (struct incoming){
        .connection = connection,
        .command = command,
        .producer = member_find(connection, MEMBER_PRODUCER, &message->producer),
        .transaction = connection_find_transaction(connection, &message->transaction),
        .receipt = {command->wants_response, command->id, member_key_of(&message->producer), 0},
        .send = {.destination = connection_destination(connection, &message->destination),
                 .connection = connection->id_hash,
                 .is_unconfirmed = !command->wants_response,
                 .is_fire_and_forget = command_fires_and_forgets(command)},
    };
    if (incoming->producer != NULL && incoming->producer->has_window)
        incoming->receipt.size = (int32_t)(WINDOW_OVERHEAD + size);
    if (incoming->transaction != NULL)
        incoming->send.transaction = session_enlist(&incoming->transaction->base);
}

static int take_in(struct incoming *incoming, struct error *err)
{
    if (incoming->command->message.transaction.type != TYPE_NULL && incoming->transaction == NULL)
        return error_set(err, ERR_INVALID, "the message's transaction has not been started, or has ended");
    const struct destination *destination = &incoming->send.destination;
    if (destination->kind == KIND_TOPIC && strcmp(destination->name, SCHEDULER_TOPIC) == 0)
        return error_set(err, ERR_INVALID, SCHEDULER_TOPIC " is not supported");
    int rc = stored_check_message(incoming->command, err);
    if (rc == 0)
        rc = make_payload(incoming, err);
    if (rc != 0)
        return rc;
    /* What the core finds invalid is the destination or a schedule. */
    if (incoming->send.schedule.cron == NULL && incoming->send.schedule.delay_ms == 0)
        incoming->exception = EXCEPTION_DESTINATION;
    return store(incoming, err);
}

int connection_on_message(struct connection *connection, const struct wire_command *command)
{
    struct incoming incoming;
    struct error err;
    int rc = client_check_send(&connection->client, false);
    if (rc != 0)
        return rc;
    begin_incoming(&incoming, connection, command,
                   command->message.content.size + command->message.properties.size);
    rc = take_in(&incoming, &err);
    if (server_of(connection)->payload.capacity > SCRATCH_KEPT_MAX)
        buffer_release(&server_of(connection)->payload);
    if (rc != 0 && rc != ERR_BUSY)
        refuse(&incoming, rc, &err);
    return rc == ERR_BUSY ? rc : 0;
}

void connection_on_oversized_message(struct connection *connection, const struct wire_command *command,
                                     size_t size)
{
    struct incoming incoming;
    struct error err;
    begin_incoming(&incoming, connection, command, size);
    refuse(&incoming, report_too_large(connection, &err), &err);
}
