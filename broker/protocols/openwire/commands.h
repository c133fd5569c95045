/* OpenWire's objects, with the fields that the broker reads or writes. Every object begins with its type,
 * which is TYPE_NULL for a null. Strings are Java's modified UTF-8. They and byte arrays are borrowed, and
 * their `data` is NULL for a null. */
#pragma once

#include "common/bytes.h"

enum object_type {
    TYPE_NULL = 0,
    TYPE_WIRE_FORMAT_INFO = 1,
    TYPE_BROKER_INFO = 2,
    TYPE_CONNECTION_INFO = 3,
    TYPE_SESSION_INFO = 4,
    TYPE_CONSUMER_INFO = 5,
    TYPE_PRODUCER_INFO = 6,
    TYPE_TRANSACTION_INFO = 7,
    TYPE_DESTINATION_INFO = 8,
    TYPE_REMOVE_SUBSCRIPTION_INFO = 9,
    TYPE_KEEP_ALIVE_INFO = 10,
    TYPE_SHUTDOWN_INFO = 11,
    TYPE_REMOVE_INFO = 12,
    TYPE_CONTROL_COMMAND = 14,
    TYPE_FLUSH_COMMAND = 15,
    TYPE_CONNECTION_ERROR = 16,
    TYPE_CONSUMER_CONTROL = 17,
    TYPE_CONNECTION_CONTROL = 18,
    TYPE_PRODUCER_ACK = 19,
    TYPE_MESSAGE_PULL = 20,
    TYPE_MESSAGE_DISPATCH = 21,
    TYPE_MESSAGE_ACK = 22,
    TYPE_MESSAGE = 23,
    TYPE_BYTES_MESSAGE = 24,
    TYPE_MAP_MESSAGE = 25,
    TYPE_OBJECT_MESSAGE = 26,
    TYPE_STREAM_MESSAGE = 27,
    TYPE_TEXT_MESSAGE = 28,
    TYPE_BLOB_MESSAGE = 29,
    TYPE_RESPONSE = 30,
    TYPE_EXCEPTION_RESPONSE = 31,
    TYPE_DATA_ARRAY_RESPONSE = 33,
    TYPE_INTEGER_RESPONSE = 34,
    TYPE_QUEUE = 100, /* and the three after it, in the order of enum destination_kind */
    TYPE_TOPIC = 101,
    TYPE_TEMPORARY_QUEUE = 102,
    TYPE_TEMPORARY_TOPIC = 103,
    TYPE_MESSAGE_ID = 110,
    TYPE_LOCAL_TRANSACTION_ID = 111,
    TYPE_XA_TRANSACTION_ID = 112,
    TYPE_CONNECTION_ID = 120,
    TYPE_SESSION_ID = 121,
    TYPE_CONSUMER_ID = 122,
    TYPE_PRODUCER_ID = 123,
    TYPE_BROKER_ID = 124,
};

/* Of a connection, session, consumer, producer or broker. */
struct wire_id {
    uint8_t type;
    struct bytes connection;
    int64_t session;
    int64_t value;
};

struct wire_destination {
    uint8_t type;
    struct bytes name;
};

struct wire_message_id {
    uint8_t type;
    struct bytes text; /* from version 10: what the application sees in place of the rest */
    struct wire_id producer;
    int64_t sequence;
    int64_t broker_sequence;
};

struct wire_transaction_id {
    uint8_t type;
    int64_t value; /* local */
    struct wire_id connection;
    int32_t format; /* XA */
    struct bytes global;
    struct bytes branch;
};

/* A class name that a client has sent is never written as one. */
struct wire_exception {
    const char *class_name;
    struct bytes text;
    struct bytes sent_class_name;
};

/* Objects, already encoded. */
struct wire_array {
    uint16_t count;
    struct bytes items;
};

struct wire_format_info {
    int64_t magic;
    int32_t version;
    struct bytes options;
};

struct broker_info {
    struct wire_id id;
    struct bytes url;
    struct bytes name;
};

struct connection_info {
    struct wire_id id;
    struct bytes client_id;
    struct bytes user;
    struct bytes password;
    bool is_fault_tolerant;
    bool is_reconnect;
};

struct consumer_info {
    struct wire_id id;
    bool is_browser;
    struct wire_destination destination;
    int32_t prefetch;
    struct bytes selector;
    struct bytes client_id;
    struct bytes subscription;
    bool no_local;
    bool is_exclusive;
    bool is_retroactive;
    int8_t priority;
};

struct producer_info {
    struct wire_id id;
    struct wire_destination destination;
    int32_t window; /* in a ProducerAck: the bytes that it frees */
};

enum transaction_step {
    STEP_BEGIN,
    STEP_PREPARE,
    STEP_COMMIT_ONE_PHASE,
    STEP_COMMIT_TWO_PHASE,
    STEP_ROLLBACK,
    STEP_RECOVER,
    STEP_FORGET,
    STEP_END,
};

struct transaction_info {
    struct wire_transaction_id id;
    int8_t step;
};

struct destination_info {
    struct wire_destination destination;
    int8_t removes;
};

struct remove_subscription_info {
    struct bytes name;
    struct bytes client_id;
};

enum {
    LAST_DELIVERED_NONE = -1,
    LAST_DELIVERED_UNKNOWN = -2,
};

struct remove_info {
    struct wire_id id;
    int64_t last_delivered;
};

struct consumer_control {
    struct wire_id consumer;
    int32_t prefetch;
};

struct message_pull {
    struct wire_id consumer;
    int64_t timeout_ms; /* 0: for ever; negative: answer now */
};

enum ack_kind {
    ACK_DELIVERED,
    ACK_POISON,
    ACK_STANDARD,
    ACK_REDELIVERED,
    ACK_INDIVIDUAL,
    ACK_UNMATCHED,
    ACK_EXPIRED,
};

struct message_ack {
    struct wire_transaction_id transaction;
    struct wire_id consumer;
    int8_t kind;
    struct wire_message_id first;
    struct wire_message_id last;
    int32_t count;
    struct wire_exception cause;
};

struct wire_message {
    struct wire_id producer;
    struct wire_destination destination;
    struct wire_transaction_id transaction;
    struct wire_destination original_destination;
    struct wire_message_id id;
    struct bytes group;
    int32_t group_sequence;
    struct bytes correlation_id;
    bool is_persistent;
    int64_t expires_ms;
    int8_t priority;
    struct wire_destination reply_to;
    int64_t timestamp_ms;
    struct bytes jms_type;
    struct bytes content;
    struct bytes properties;
    struct bytes attachment; /* the dataStructure of an advisory: a command, encoded */
    bool is_compressed;
    int32_t redeliveries;
    struct bytes user;
    int64_t broker_in_ms;
    int64_t broker_out_ms;
    bool opens_group;
};

struct wire_command;

/* Only the broker writes these. */
struct message_dispatch {
    struct wire_id consumer;
    struct wire_destination destination;
    const struct wire_command *message; /* NULL ends a pull or a browse */
    int32_t redeliveries;
};

/* Of every kind, and a ConnectionError. */
struct wire_response {
    int32_t request;
    struct wire_exception exception;
    int32_t result;
    struct wire_array array;
};

struct wire_command {
    uint8_t type;
    int32_t id;
    bool wants_response;
    union {
        struct wire_message message;
        struct wire_format_info format;
        struct broker_info broker;
        struct connection_info connection;
        struct consumer_info consumer;
        struct producer_info producer;
        struct transaction_info transaction;
        struct destination_info destination;
        struct remove_subscription_info unsubscribe;
        struct remove_info remove;
        struct consumer_control control;
        struct message_pull pull;
        struct message_ack ack;
        struct message_dispatch dispatch;
        struct wire_response response;
    };
};

static inline bool type_is_message(unsigned type)
{
    return type >= TYPE_MESSAGE && type <= TYPE_BLOB_MESSAGE;
}
