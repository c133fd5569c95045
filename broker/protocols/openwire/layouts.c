#include "broker/protocols/openwire/hot_layouts.h"

/* clang-format off */
static const struct field plain_id[] = {STRING(ID(connection)), END};
static const struct field bare_command[] = {HEAD, END};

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
    [TYPE_MESSAGE_DISPATCH] = message_dispatch_layout,
    [TYPE_MESSAGE_ACK] = message_ack_layout,
    [TYPE_MESSAGE] = message_layout,
    [TYPE_BYTES_MESSAGE] = message_layout,
    [TYPE_MAP_MESSAGE] = message_layout,
    [TYPE_OBJECT_MESSAGE] = message_layout,
    [TYPE_STREAM_MESSAGE] = message_layout,
    [TYPE_TEXT_MESSAGE] = message_layout,
    [TYPE_BLOB_MESSAGE] = COMMAND(
        MESSAGE_FIELDS, STRING(NONE), STRING(NONE), FLAG(NONE)), /* URL, type, delete */
    [TYPE_RESPONSE] = COMMAND(INT(AT(response.request))),
    [TYPE_EXCEPTION_RESPONSE] = COMMAND(INT(AT(response.request)), EXCEPTION(AT(response.exception))),
    [TYPE_DATA_ARRAY_RESPONSE] = COMMAND(
        INT(AT(response.request)), ARRAY(AT(response.array), TYPE_XA_TRANSACTION_ID)),
    [TYPE_INTEGER_RESPONSE] = COMMAND(INT(AT(response.request)), INT(AT(response.result))),
    [TYPE_QUEUE] = destination_layout,
    [TYPE_TOPIC] = destination_layout,
    [TYPE_TEMPORARY_QUEUE] = destination_layout,
    [TYPE_TEMPORARY_TOPIC] = destination_layout,
    [TYPE_MESSAGE_ID] = message_id_layout,
    [TYPE_LOCAL_TRANSACTION_ID] = FIELDS(LONG(XID(value)), OBJECT(XID(connection), TYPE_CONNECTION_ID)),
    [TYPE_XA_TRANSACTION_ID] = FIELDS(INT(XID(format)), BYTES(XID(global)), BYTES(XID(branch))),
    [TYPE_CONNECTION_ID] = plain_id,
    [TYPE_SESSION_ID] = FIELDS(STRING(ID(connection)), LONG(ID(session))),
    [TYPE_CONSUMER_ID] = consumer_id_layout,
    [TYPE_PRODUCER_ID] = producer_id_layout,
    [TYPE_BROKER_ID] = plain_id,
};
/* clang-format on */
