#include "broker/protocols/openwire/layouts.h"

/* clang-format off */
#define AT(member) offsetof(struct wire_command, member)
#define ID(member) offsetof(struct wire_id, member)
#define MESSAGE_ID(member) offsetof(struct wire_message_id, member)
#define XID(member) offsetof(struct wire_transaction_id, member)
#define NONE FIELD_UNUSED

#define FLAG(at) {FIELD_FLAG, at, 0, 0, 0}
#define BYTE(at) {FIELD_BYTE, at, 0, 0, 0}
#define INT(at) {FIELD_INT, at, 0, 0, 0}
#define LONG(at) {FIELD_LONG, at, 0, 0, 0}
#define STRING(at) {FIELD_STRING, at, 0, 0, 0}
#define BYTES(at) {FIELD_BYTES, at, 0, 0, 0}
#define EXCEPTION(at) {FIELD_EXCEPTION, at, 0, 0, 0}
#define OBJECT(at, type) {FIELD_OBJECT, at, type, type, 0}
#define ARRAY(at, type) {FIELD_ARRAY, at, type, type, 0}
#define DESTINATION(at) {FIELD_OBJECT, at, TYPE_QUEUE, TYPE_TEMPORARY_TOPIC, 0}
#define TRANSACTION(at) {FIELD_OBJECT, at, TYPE_LOCAL_TRANSACTION_ID, TYPE_XA_TRANSACTION_ID, 0}
#define SINCE(version, kind, at) {kind, at, 0, 0, version}
#define BROKER_PATH ARRAY(NONE, TYPE_BROKER_ID)
#define END {FIELD_END, 0, 0, 0, 0}

#define HEAD INT(AT(id)), FLAG(AT(wants_response))
#define FIELDS(...) (const struct field[]){__VA_ARGS__, END}
#define COMMAND(...) FIELDS(HEAD, __VA_ARGS__)

#define MESSAGE_FIELDS                                                                                     \
    OBJECT(AT(message.producer), TYPE_PRODUCER_ID), DESTINATION(AT(message.destination)),                  \
    TRANSACTION(AT(message.transaction)), DESTINATION(AT(message.original_destination)),                   \
    OBJECT(AT(message.id), TYPE_MESSAGE_ID),                                                               \
    TRANSACTION(NONE), /* the original one */                                                              \
    STRING(AT(message.group)), INT(AT(message.group_sequence)), STRING(AT(message.correlation_id)),        \
    FLAG(AT(message.is_persistent)), LONG(AT(message.expires_ms)), BYTE(AT(message.priority)),             \
    DESTINATION(AT(message.reply_to)), LONG(AT(message.timestamp_ms)), STRING(AT(message.jms_type)),       \
    BYTES(AT(message.content)), BYTES(AT(message.properties)),                                             \
    {FIELD_ENCODED, AT(message.attachment), TYPE_BROKER_INFO, TYPE_BROKER_ID, 0},                          \
    OBJECT(NONE, TYPE_CONSUMER_ID), /* a target */                                                         \
    FLAG(AT(message.is_compressed)), INT(AT(message.redeliveries)), BROKER_PATH,                           \
    LONG(NONE), /* arrival */                                                                              \
    STRING(AT(message.user)),                                                                              \
    FLAG(NONE), FLAG(NONE), BROKER_PATH, /* bridged, droppable, cluster */                                 \
    LONG(AT(message.broker_in_ms)), LONG(AT(message.broker_out_ms)),                                       \
    SINCE(10, FIELD_FLAG, AT(message.opens_group))

static const struct field plain_id[] = {STRING(ID(connection)), END};
static const struct field destination[] = {STRING(offsetof(struct wire_destination, name)), END};
static const struct field bare_command[] = {HEAD, END};
static const struct field message[] = {HEAD, MESSAGE_FIELDS, END};

const struct field *const wire_layouts[UINT8_MAX + 1] = {
    [TYPE_WIRE_FORMAT_INFO] = FIELDS(
        LONG(AT(format.magic)), INT(AT(format.version)), BYTES(AT(format.options))),
    [TYPE_BROKER_INFO] = COMMAND(
        OBJECT(AT(broker.id), TYPE_BROKER_ID), STRING(AT(broker.url)), ARRAY(NONE, TYPE_BROKER_INFO),
        STRING(AT(broker.name)),
        FLAG(NONE), FLAG(NONE), FLAG(NONE), /* slave, master, fault tolerant */
        FLAG(NONE), FLAG(NONE), LONG(NONE), STRING(NONE), STRING(NONE)), /* for networks of brokers */
    [TYPE_CONNECTION_INFO] = COMMAND(
        OBJECT(AT(connection.id), TYPE_CONNECTION_ID), STRING(AT(connection.client_id)),
        STRING(AT(connection.password)),
        STRING(AT(connection.user)), BROKER_PATH,
        FLAG(NONE), FLAG(NONE), FLAG(NONE), /* master connector, manageable, client master */
        FLAG(AT(connection.is_fault_tolerant)), FLAG(AT(connection.is_reconnect)),
        STRING(NONE)), /* client address */
    [TYPE_SESSION_INFO] = COMMAND(OBJECT(NONE, TYPE_SESSION_ID)),
    [TYPE_CONSUMER_INFO] = COMMAND(
        OBJECT(AT(consumer.id), TYPE_CONSUMER_ID), FLAG(AT(consumer.is_browser)),
        DESTINATION(AT(consumer.destination)), INT(AT(consumer.prefetch)),
        INT(NONE), FLAG(NONE), /* pending limit, asynchronous dispatch */
        STRING(AT(consumer.selector)), SINCE(10, FIELD_STRING, AT(consumer.client_id)),
        STRING(AT(consumer.subscription)), FLAG(AT(consumer.no_local)), FLAG(AT(consumer.is_exclusive)),
        FLAG(AT(consumer.is_retroactive)), BYTE(AT(consumer.priority)), BROKER_PATH,
        OBJECT(NONE, TYPE_NULL), /* a predicate, which only brokers send */
        FLAG(NONE), FLAG(NONE), FLAG(NONE), /* network subscription, optimized acks, no range acks */
        ARRAY(NONE, TYPE_CONSUMER_ID)),
    [TYPE_PRODUCER_INFO] = COMMAND(
        OBJECT(AT(producer.id), TYPE_PRODUCER_ID), DESTINATION(AT(producer.destination)), BROKER_PATH,
        FLAG(NONE), /* asynchronous dispatch */
        INT(AT(producer.window))),
    [TYPE_TRANSACTION_INFO] = COMMAND(
        OBJECT(NONE, TYPE_CONNECTION_ID), TRANSACTION(AT(transaction.id)), BYTE(AT(transaction.step))),
    [TYPE_DESTINATION_INFO] = COMMAND(
        OBJECT(NONE, TYPE_CONNECTION_ID), DESTINATION(AT(destination.destination)), BYTE(AT(destination.removes)),
        LONG(NONE), /* time-out */
        BROKER_PATH),
    [TYPE_REMOVE_SUBSCRIPTION_INFO] = COMMAND(
        OBJECT(NONE, TYPE_CONNECTION_ID), STRING(AT(unsubscribe.name)), STRING(AT(unsubscribe.client_id))),
    [TYPE_KEEP_ALIVE_INFO] = bare_command,
    [TYPE_SHUTDOWN_INFO] = bare_command,
    [TYPE_REMOVE_INFO] = COMMAND(
        {FIELD_OBJECT, AT(remove.id), TYPE_CONNECTION_ID, TYPE_PRODUCER_ID, 0}, LONG(AT(remove.last_delivered))),
    [TYPE_CONTROL_COMMAND] = COMMAND(STRING(NONE)),
    [TYPE_FLUSH_COMMAND] = bare_command,
    [TYPE_CONNECTION_ERROR] = COMMAND(EXCEPTION(AT(response.exception)), OBJECT(NONE, TYPE_CONNECTION_ID)),
    [TYPE_CONSUMER_CONTROL] = COMMAND(
        DESTINATION(NONE), FLAG(NONE), /* close */
        OBJECT(AT(control.consumer), TYPE_CONSUMER_ID), INT(AT(control.prefetch)),
        FLAG(NONE), FLAG(NONE), FLAG(NONE)), /* flush, start, stop */
    [TYPE_CONNECTION_CONTROL] = COMMAND(
        FLAG(NONE), FLAG(NONE), FLAG(NONE), FLAG(NONE), FLAG(NONE), /* close, exit, tolerant, resume, suspend */
        STRING(NONE), STRING(NONE), FLAG(NONE), BYTES(NONE)), /* brokers, reconnect to, rebalance, token */
    [TYPE_PRODUCER_ACK] = COMMAND(OBJECT(AT(producer.id), TYPE_PRODUCER_ID), INT(AT(producer.window))),
    [TYPE_MESSAGE_PULL] = COMMAND(
        OBJECT(AT(pull.consumer), TYPE_CONSUMER_ID), DESTINATION(NONE), LONG(AT(pull.timeout_ms)),
        STRING(NONE), OBJECT(NONE, TYPE_MESSAGE_ID)), /* a correlation id, and a message id */
    [TYPE_MESSAGE_DISPATCH] = COMMAND(
        OBJECT(AT(dispatch.consumer), TYPE_CONSUMER_ID), DESTINATION(AT(dispatch.destination)),
        {FIELD_POINTER, AT(dispatch.message), TYPE_MESSAGE, TYPE_BLOB_MESSAGE, 0}, INT(AT(dispatch.redeliveries))),
    [TYPE_MESSAGE_ACK] = COMMAND(
        DESTINATION(NONE), TRANSACTION(AT(ack.transaction)), OBJECT(AT(ack.consumer), TYPE_CONSUMER_ID),
        BYTE(AT(ack.kind)), OBJECT(AT(ack.first), TYPE_MESSAGE_ID), OBJECT(AT(ack.last), TYPE_MESSAGE_ID),
        INT(AT(ack.count)), EXCEPTION(AT(ack.cause))),
    [TYPE_MESSAGE] = message,
    [TYPE_BYTES_MESSAGE] = message,
    [TYPE_MAP_MESSAGE] = message,
    [TYPE_OBJECT_MESSAGE] = message,
    [TYPE_STREAM_MESSAGE] = message,
    [TYPE_TEXT_MESSAGE] = message,
    [TYPE_BLOB_MESSAGE] = COMMAND(
        MESSAGE_FIELDS, STRING(NONE), STRING(NONE), FLAG(NONE)), /* URL, type, delete */
    [TYPE_RESPONSE] = COMMAND(INT(AT(response.request))),
    [TYPE_EXCEPTION_RESPONSE] = COMMAND(INT(AT(response.request)), EXCEPTION(AT(response.exception))),
    [TYPE_DATA_ARRAY_RESPONSE] = COMMAND(
        INT(AT(response.request)), ARRAY(AT(response.array), TYPE_XA_TRANSACTION_ID)),
    [TYPE_INTEGER_RESPONSE] = COMMAND(INT(AT(response.request)), INT(AT(response.result))),
    [TYPE_QUEUE] = destination,
    [TYPE_TOPIC] = destination,
    [TYPE_TEMPORARY_QUEUE] = destination,
    [TYPE_TEMPORARY_TOPIC] = destination,
    [TYPE_MESSAGE_ID] = FIELDS(
        SINCE(10, FIELD_STRING, MESSAGE_ID(text)), OBJECT(MESSAGE_ID(producer), TYPE_PRODUCER_ID),
        LONG(MESSAGE_ID(sequence)), LONG(MESSAGE_ID(broker_sequence))),
    [TYPE_LOCAL_TRANSACTION_ID] = FIELDS(LONG(XID(value)), OBJECT(XID(connection), TYPE_CONNECTION_ID)),
    [TYPE_XA_TRANSACTION_ID] = FIELDS(INT(XID(format)), BYTES(XID(global)), BYTES(XID(branch))),
    [TYPE_CONNECTION_ID] = plain_id,
    [TYPE_SESSION_ID] = FIELDS(STRING(ID(connection)), LONG(ID(session))),
    [TYPE_CONSUMER_ID] = FIELDS(STRING(ID(connection)), LONG(ID(session)), LONG(ID(value))),
    [TYPE_PRODUCER_ID] = FIELDS(STRING(ID(connection)), LONG(ID(value)), LONG(ID(session))),
    [TYPE_BROKER_ID] = plain_id,
};
/* clang-format on */
