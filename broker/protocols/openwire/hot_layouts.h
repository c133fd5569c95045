/* How a layout is written down, and the layouts of what comes with every message. The codec sees those, so
 * that the compiler turns its loop over each into straight code. */
#pragma once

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

static const struct field destination_layout[] = {STRING(offsetof(struct wire_destination, name)), END};
static const struct field message_layout[] = {HEAD, MESSAGE_FIELDS, END};
static const struct field message_dispatch_layout[] = {HEAD,
        OBJECT(AT(dispatch.consumer), TYPE_CONSUMER_ID), DESTINATION(AT(dispatch.destination)),
        {FIELD_POINTER, AT(dispatch.message), TYPE_MESSAGE, TYPE_BLOB_MESSAGE, 0}, INT(AT(dispatch.redeliveries)), END};
static const struct field message_ack_layout[] = {HEAD,
        DESTINATION(NONE), TRANSACTION(AT(ack.transaction)), OBJECT(AT(ack.consumer), TYPE_CONSUMER_ID),
        BYTE(AT(ack.kind)), OBJECT(AT(ack.first), TYPE_MESSAGE_ID), OBJECT(AT(ack.last), TYPE_MESSAGE_ID),
        INT(AT(ack.count)), EXCEPTION(AT(ack.cause)), END};
static const struct field message_id_layout[] = {
        SINCE(10, FIELD_STRING, MESSAGE_ID(text)), OBJECT(MESSAGE_ID(producer), TYPE_PRODUCER_ID),
        LONG(MESSAGE_ID(sequence)), LONG(MESSAGE_ID(broker_sequence)), END};
static const struct field consumer_id_layout[] = {STRING(ID(connection)), LONG(ID(session)), LONG(ID(value)), END};
static const struct field producer_id_layout[] = {STRING(ID(connection)), LONG(ID(value)), LONG(ID(session)), END};

/* With the first and the last type that has each. */
#define HOT_LAYOUTS(EACH)                                                      \
    EACH(destination_layout, TYPE_QUEUE, TYPE_TEMPORARY_TOPIC)                 \
    EACH(producer_id_layout, TYPE_PRODUCER_ID, TYPE_PRODUCER_ID)               \
    EACH(message_id_layout, TYPE_MESSAGE_ID, TYPE_MESSAGE_ID)                  \
    EACH(message_layout, TYPE_MESSAGE, TYPE_TEXT_MESSAGE)                      \
    EACH(consumer_id_layout, TYPE_CONSUMER_ID, TYPE_CONSUMER_ID)               \
    EACH(message_dispatch_layout, TYPE_MESSAGE_DISPATCH, TYPE_MESSAGE_DISPATCH) \
    EACH(message_ack_layout, TYPE_MESSAGE_ACK, TYPE_MESSAGE_ACK)
/* clang-format on */
