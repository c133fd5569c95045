#include "broker/protocols/openwire/layouts.h"

/* clang-format off */
#define AT(member) offsetof(struct wire_command, member)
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

#define OBJECT_LAYOUT(name, ...) static const struct field name[] = {__VA_ARGS__, END}
#define COMMAND_LAYOUT(name, ...) OBJECT_LAYOUT(name, INT(AT(id)), FLAG(AT(wants_response)), __VA_ARGS__)

#define ID(member) offsetof(struct wire_id, member)
OBJECT_LAYOUT(plain_id, STRING(ID(connection)));
OBJECT_LAYOUT(session_id, STRING(ID(connection)), LONG(ID(session)));
OBJECT_LAYOUT(consumer_id, STRING(ID(connection)), LONG(ID(session)), LONG(ID(value)));
OBJECT_LAYOUT(producer_id, STRING(ID(connection)), LONG(ID(value)), LONG(ID(session)));

OBJECT_LAYOUT(destination, STRING(offsetof(struct wire_destination, name)));

#define MESSAGE_ID(member) offsetof(struct wire_message_id, member)
OBJECT_LAYOUT(message_id,
    SINCE(10, FIELD_STRING, MESSAGE_ID(text)), OBJECT(MESSAGE_ID(producer), TYPE_PRODUCER_ID),
    LONG(MESSAGE_ID(sequence)), LONG(MESSAGE_ID(broker_sequence)));

#define XID(member) offsetof(struct wire_transaction_id, member)
OBJECT_LAYOUT(local_transaction_id, LONG(XID(value)), OBJECT(XID(connection), TYPE_CONNECTION_ID));
OBJECT_LAYOUT(xa_transaction_id, INT(XID(format)), BYTES(XID(global)), BYTES(XID(branch)));

OBJECT_LAYOUT(wire_format_info, LONG(AT(format.magic)), INT(AT(format.version)), BYTES(AT(format.options)));
OBJECT_LAYOUT(bare_command, INT(AT(id)), FLAG(AT(wants_response)));

COMMAND_LAYOUT(broker_info,
    OBJECT(AT(broker.id), TYPE_BROKER_ID), STRING(AT(broker.url)), ARRAY(NONE, TYPE_BROKER_INFO),
    STRING(AT(broker.name)),
    FLAG(NONE), FLAG(NONE), FLAG(NONE), /* slave, master, fault tolerant */
    FLAG(NONE), FLAG(NONE), LONG(NONE), STRING(NONE), STRING(NONE)); /* for networks of brokers */

COMMAND_LAYOUT(connection_info,
    OBJECT(AT(connection.id), TYPE_CONNECTION_ID), STRING(AT(connection.client_id)),
    STRING(AT(connection.password)),
    STRING(AT(connection.user)), BROKER_PATH,
    FLAG(NONE), FLAG(NONE), FLAG(NONE), /* master connector, manageable, client master */
    FLAG(AT(connection.is_fault_tolerant)), FLAG(AT(connection.is_reconnect)),
    STRING(NONE)); /* client address */

COMMAND_LAYOUT(session_info, OBJECT(NONE, TYPE_SESSION_ID));

COMMAND_LAYOUT(consumer_info,
    OBJECT(AT(consumer.id), TYPE_CONSUMER_ID), FLAG(AT(consumer.is_browser)),
    DESTINATION(AT(consumer.destination)), INT(AT(consumer.prefetch)),
    INT(NONE), FLAG(NONE), /* pending limit, asynchronous dispatch */
    STRING(AT(consumer.selector)), SINCE(10, FIELD_STRING, AT(consumer.client_id)),
    STRING(AT(consumer.subscription)), FLAG(AT(consumer.no_local)), FLAG(AT(consumer.is_exclusive)),
    FLAG(AT(consumer.is_retroactive)), BYTE(AT(consumer.priority)), BROKER_PATH,
    OBJECT(NONE, TYPE_NULL), /* a predicate, which only brokers send */
    FLAG(NONE), FLAG(NONE), FLAG(NONE), /* network subscription, optimized acks, no range acks */
    ARRAY(NONE, TYPE_CONSUMER_ID));

COMMAND_LAYOUT(producer_info,
    OBJECT(AT(producer.id), TYPE_PRODUCER_ID), DESTINATION(AT(producer.destination)), BROKER_PATH,
    FLAG(NONE), /* asynchronous dispatch */
    INT(AT(producer.window)));

COMMAND_LAYOUT(transaction_info,
    OBJECT(NONE, TYPE_CONNECTION_ID), TRANSACTION(AT(transaction.id)), BYTE(AT(transaction.step)));

COMMAND_LAYOUT(destination_info,
    OBJECT(NONE, TYPE_CONNECTION_ID), DESTINATION(AT(destination.destination)), BYTE(AT(destination.removes)),
    LONG(NONE), /* time-out */
    BROKER_PATH);

COMMAND_LAYOUT(remove_subscription_info,
    OBJECT(NONE, TYPE_CONNECTION_ID), STRING(AT(unsubscribe.name)), STRING(AT(unsubscribe.client_id)));

COMMAND_LAYOUT(remove_info,
    {FIELD_OBJECT, AT(remove.id), TYPE_CONNECTION_ID, TYPE_PRODUCER_ID, 0}, LONG(AT(remove.last_delivered)));

COMMAND_LAYOUT(control_command, STRING(NONE));
COMMAND_LAYOUT(connection_error, EXCEPTION(AT(response.exception)), OBJECT(NONE, TYPE_CONNECTION_ID));

COMMAND_LAYOUT(consumer_control,
    DESTINATION(NONE), FLAG(NONE), /* close */
    OBJECT(AT(control.consumer), TYPE_CONSUMER_ID), INT(AT(control.prefetch)),
    FLAG(NONE), FLAG(NONE), FLAG(NONE)); /* flush, start, stop */

COMMAND_LAYOUT(connection_control,
    FLAG(NONE), FLAG(NONE), FLAG(NONE), FLAG(NONE), FLAG(NONE), /* close, exit, tolerant, resume, suspend */
    STRING(NONE), STRING(NONE), FLAG(NONE), BYTES(NONE)); /* brokers, reconnect to, rebalance, token */

COMMAND_LAYOUT(producer_ack, OBJECT(AT(producer.id), TYPE_PRODUCER_ID), INT(AT(producer.window)));

COMMAND_LAYOUT(message_pull,
    OBJECT(AT(pull.consumer), TYPE_CONSUMER_ID), DESTINATION(NONE), LONG(AT(pull.timeout_ms)),
    STRING(NONE), OBJECT(NONE, TYPE_MESSAGE_ID)); /* a correlation id, and a message id */

COMMAND_LAYOUT(message_dispatch,
    OBJECT(AT(dispatch.consumer), TYPE_CONSUMER_ID), DESTINATION(AT(dispatch.destination)),
    {FIELD_POINTER, AT(dispatch.message), TYPE_MESSAGE, TYPE_BLOB_MESSAGE, 0}, INT(AT(dispatch.redeliveries)));

COMMAND_LAYOUT(message_ack,
    DESTINATION(NONE), TRANSACTION(AT(ack.transaction)), OBJECT(AT(ack.consumer), TYPE_CONSUMER_ID),
    BYTE(AT(ack.kind)), OBJECT(AT(ack.first), TYPE_MESSAGE_ID), OBJECT(AT(ack.last), TYPE_MESSAGE_ID),
    INT(AT(ack.count)), EXCEPTION(AT(ack.cause)));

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

COMMAND_LAYOUT(message, MESSAGE_FIELDS);
COMMAND_LAYOUT(blob_message, MESSAGE_FIELDS, STRING(NONE), STRING(NONE), FLAG(NONE)); /* URL, type, delete */

COMMAND_LAYOUT(response, INT(AT(response.request)));
COMMAND_LAYOUT(exception_response, INT(AT(response.request)), EXCEPTION(AT(response.exception)));
COMMAND_LAYOUT(integer_response, INT(AT(response.request)), INT(AT(response.result)));
COMMAND_LAYOUT(data_array_response,
    INT(AT(response.request)), ARRAY(AT(response.array), TYPE_XA_TRANSACTION_ID));
/* clang-format on */

static const struct field *const layouts[UINT8_MAX + 1] = {
    [TYPE_WIRE_FORMAT_INFO] = wire_format_info,
    [TYPE_BROKER_INFO] = broker_info,
    [TYPE_CONNECTION_INFO] = connection_info,
    [TYPE_SESSION_INFO] = session_info,
    [TYPE_CONSUMER_INFO] = consumer_info,
    [TYPE_PRODUCER_INFO] = producer_info,
    [TYPE_TRANSACTION_INFO] = transaction_info,
    [TYPE_DESTINATION_INFO] = destination_info,
    [TYPE_REMOVE_SUBSCRIPTION_INFO] = remove_subscription_info,
    [TYPE_KEEP_ALIVE_INFO] = bare_command,
    [TYPE_SHUTDOWN_INFO] = bare_command,
    [TYPE_REMOVE_INFO] = remove_info,
    [TYPE_CONTROL_COMMAND] = control_command,
    [TYPE_FLUSH_COMMAND] = bare_command,
    [TYPE_CONNECTION_ERROR] = connection_error,
    [TYPE_CONSUMER_CONTROL] = consumer_control,
    [TYPE_CONNECTION_CONTROL] = connection_control,
    [TYPE_PRODUCER_ACK] = producer_ack,
    [TYPE_MESSAGE_PULL] = message_pull,
    [TYPE_MESSAGE_DISPATCH] = message_dispatch,
    [TYPE_MESSAGE_ACK] = message_ack,
    [TYPE_MESSAGE] = message,
    [TYPE_BYTES_MESSAGE] = message,
    [TYPE_MAP_MESSAGE] = message,
    [TYPE_OBJECT_MESSAGE] = message,
    [TYPE_STREAM_MESSAGE] = message,
    [TYPE_TEXT_MESSAGE] = message,
    [TYPE_BLOB_MESSAGE] = blob_message,
    [TYPE_RESPONSE] = response,
    [TYPE_EXCEPTION_RESPONSE] = exception_response,
    [TYPE_DATA_ARRAY_RESPONSE] = data_array_response,
    [TYPE_INTEGER_RESPONSE] = integer_response,
    [TYPE_QUEUE] = destination,
    [TYPE_TOPIC] = destination,
    [TYPE_TEMPORARY_QUEUE] = destination,
    [TYPE_TEMPORARY_TOPIC] = destination,
    [TYPE_MESSAGE_ID] = message_id,
    [TYPE_LOCAL_TRANSACTION_ID] = local_transaction_id,
    [TYPE_XA_TRANSACTION_ID] = xa_transaction_id,
    [TYPE_CONNECTION_ID] = plain_id,
    [TYPE_SESSION_ID] = session_id,
    [TYPE_CONSUMER_ID] = consumer_id,
    [TYPE_PRODUCER_ID] = producer_id,
    [TYPE_BROKER_ID] = plain_id,
};

const struct field *layout_of(uint8_t type)
{
    return layouts[type];
}
