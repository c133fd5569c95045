/* One RocketMQ connection, and what the protocol's files ask of each other. */
#pragma once

#include "broker/model/limits.h"
#include "broker/protocols/rocketmq/message.h"
#include "broker/protocols/rocketmq/rocketmq.h"
#include "broker/session/client.h"
#include "broker/session/service.h"
#include "broker/session/streams.h"
#include "proto/rocketmq.h"

#define RETRY_PREFIX "%RETRY%"
#define DEAD_LETTER_PREFIX "%DLQ%"

enum {
    READINGS_MAX = 4096,             /* pulls and look-ups of one connection */
    MEMBERSHIPS_MAX = 1024,          /* groups of one connection */
    MEMBERSHIP_BYTES_MAX = 64 << 20, /* of all memberships, with their subscriptions */
    JSON_BODY_MAX = 1 << 20,
    RETRIES_DEFAULT = 16,
};

enum request_code {
    REQUEST_SEND = 10,
    REQUEST_PULL = 11,
    REQUEST_QUERY_OFFSET = 14,
    REQUEST_UPDATE_OFFSET = 15,
    REQUEST_SEARCH_OFFSET = 29,
    REQUEST_MAX_OFFSET = 30,
    REQUEST_MIN_OFFSET = 31,
    REQUEST_EARLIEST_TIME = 32,
    REQUEST_VIEW = 33,
    REQUEST_HEARTBEAT = 34,
    REQUEST_UNREGISTER = 35,
    REQUEST_SEND_BACK = 36,
    REQUEST_END_TRANSACTION = 37,
    REQUEST_LIST_CONSUMERS = 38,
    REQUEST_CHECK_TRANSACTION = 39,
    REQUEST_CONSUMERS_CHANGED = 40,
    REQUEST_LOCK = 41,
    REQUEST_UNLOCK = 42,
    REQUEST_CHECK_FILTER = 46,
    REQUEST_SEND_SHORT = 310,
    REQUEST_SEND_BATCH = 320,
    REQUEST_LITE_PULL = 361,
};

typedef char topic_name[ROCKETMQ_TOPIC_MAX + 1];
typedef char group_name[SUBSCRIPTION_NAME_MAX + 1];

/* Half messages, each of which is a prepared branch in the core. */
struct halves {
    struct half *by_id;
    struct list fresh; /* each of these two in the order in which they fall due */
    struct list asked;
    struct timer *timer;
    uint64_t fetched; /* the id of the one whose payload is on its way, or 0 */
};

struct rocketmq_server {
    struct service service;
    struct rocketmq_config config;
    struct rocketmq_host address;
    struct client_group *groups;
    size_t membership_bytes;
    struct halves halves;
    struct buffer payload; /* these two: for one request */
    struct buffer properties;
};

struct rocketmq_connection {
    struct client client;
    struct rocketmq_host address;
    struct rocketmq_head latest; /* request: the broker's own use its version and encoding */
    struct membership *memberships;
    group_name departed; /* the last consumer group that it has unregistered from and not rejoined */
    struct list readings;
    size_t reading_count;
};

static inline struct rocketmq_connection *connection_of(struct client *client)
{
    return CONTAINER_OF(client, struct rocketmq_connection, client);
}

static inline struct rocketmq_server *server_of(const struct rocketmq_connection *connection)
{
    return connection->client.server;
}

/* For what the broker does by itself, and for stores whose rights have been checked. */
static inline struct session *own_session(const struct rocketmq_server *server)
{
    return &server->service.host->session;
}

/* From a handler that has answered, or will. Any other result is the answer, with `err` unless it is OK. */
#define ROCKETMQ_ANSWERED ((enum rocketmq_result)(-1))

typedef enum rocketmq_result request_fn(struct rocketmq_connection *connection,
                                        const struct rocketmq_frame *request, struct error *err);

/* transport.c */

/* Sets the output's head, and returns ROCKETMQ_ANSWERED. A one-way request gets no answer. */
enum rocketmq_result rocketmq_answer(struct rocketmq_connection *connection, struct rocketmq_head request,
                                     enum rocketmq_result result, struct rocketmq_output output);
/* A one-way request of the broker's own. */
void rocketmq_tell(struct rocketmq_connection *connection, int32_t code, struct rocketmq_output output);
enum rocketmq_result rocketmq_result_of(int rc);

/* Each of these fails with ROCKETMQ_ERROR if a field is missing or malformed. */
enum rocketmq_result request_text(const struct rocketmq_frame *request, const char *name, char *out,
                                  size_t capacity, struct error *err);
enum rocketmq_result request_number(const struct rocketmq_frame *request, const char *name, int64_t *number,
                                    struct error *err);
/* The caller releases the object. */
enum rocketmq_result request_json(const struct rocketmq_frame *request, json_t **object, struct error *err);
/* For a field that check_numbers lists, so that a malformed one has been refused. */
int64_t request_number_or(const struct rocketmq_frame *request, const char *name, int64_t fallback);
/* Reads a member of a body as value_to_integer does. */
bool request_json_number(const json_t *object, const char *key, int64_t *number);

/* signature.c */
/* Sets the client's user, by this request's signature. Fails as login_try does, but never waits. */
int signature_log_in(struct rocketmq_connection *connection, const struct rocketmq_frame *request,
                     struct error *err);

/* filter.c */
/* `type` may be empty, which means tags. The caller frees the text. ERR_SYNTAX: the type is unknown, or the
 * expression is not text. */
int filter_translate(char **text, struct bytes type, struct bytes expression, struct error *err);
/* One that takes all gives NULL. */
int filter_compile(struct selector **selector, const char *text, struct error *err);

/* sending.c */
request_fn rocketmq_on_send;
/* Stores a message whose rights have been checked. ERR_INVALID if it is too large. */
int rocketmq_store(struct rocketmq_server *server, const struct rocketmq_message *message, struct send send,
                   struct error *err);

/* retrying.c */
request_fn rocketmq_on_send_back;
uint64_t delay_of_level(int64_t level);
/* A consumer group's retry or dead-letter topic. False if the name would be too long. */
bool topic_of_group(topic_name out, const char *prefix, const char *group);
/* The right to read a group's retry topic covers all that the group does with that and its dead letters. */
int check_retry_right(const struct rocketmq_connection *connection, const char *group, struct error *err);

/* halves.c */
request_fn rocketmq_on_end_transaction;
/* Stores it unseen, and gives the number by which its producer ends it. */
int half_store(struct rocketmq_connection *connection, const struct rocketmq_message *message,
               struct send send, uint64_t *id, struct error *err);
callback_fn halves_start, halves_stop; /* of the server */

/* groups.c: who is in which producer or consumer group. */
struct topic_subscription {
    char *topic;
    char *filter; /* from filter_translate */
    int64_t version;
    bool is_broadcast;
};

request_fn rocketmq_on_heartbeat, rocketmq_on_unregister, rocketmq_on_list_consumers,
    rocketmq_on_check_filter;
/* As this connection's heartbeats have it, or NULL. */
const struct topic_subscription *groups_subscription(const struct rocketmq_connection *connection,
                                                     const char *group, const char *topic);
int groups_add_producer(struct rocketmq_connection *connection, const char *group, struct error *err);
/* The next in turn that may end the branch, or NULL. */
struct rocketmq_connection *groups_pick_producer(struct rocketmq_server *server, const char *group,
                                                 struct bytes xid);
void groups_leave_all(struct rocketmq_connection *connection);

/* reading.c: requests that wait for a reader. */
struct reading {
    struct list node;
    struct rocketmq_connection *connection;
    struct rocketmq_head request;
    struct session_reader reader;
    void (*release)(struct reading *reading); /* frees it */
};

/* Finds the partition that the fields topic and queueId name, if the user may read it. */
enum rocketmq_result request_partition(const struct rocketmq_connection *connection,
                                       const struct rocketmq_frame *request, struct stream_place *place,
                                       struct error *err);
/* Needs `release` and the reader's `wanted`. It reads once the client has room, or fails and is released. */
enum rocketmq_result reading_begin(struct reading *reading, struct rocketmq_connection *connection,
                                   const struct rocketmq_frame *request, const struct reader_spec *spec,
                                   struct error *err);
/* Answers, and releases it. */
void reading_end(struct reading *reading, enum rocketmq_result result, struct rocketmq_output output);
void readings_resume(struct client *client);
/* Answers each with the reason for the close, which old clients do not notice. `out` may be NULL. */
void readings_abandon(struct client *client, struct chain *out);

/* A request for one message. */
struct search {
    struct reading reading;
    struct stream_place place;
    bool is_exact;
    bool wants_earlier; /* the offset before the one that it finds */
    struct item item;   /* its owner is NULL if there is none */
    /* Must call reading_end. The place's stream is NULL if that has been deleted. */
    void (*finish)(struct search *search);
};

/* Takes over a zeroed allocation that begins with a search, in which `finish` is set. The first finds the
 * message whose handle is in the field offset. */
enum rocketmq_result search_by_handle(struct search *search, struct rocketmq_connection *connection,
                                      const struct rocketmq_frame *request, struct error *err);
enum rocketmq_result search_by_time(struct search *search, struct rocketmq_connection *connection,
                                    const struct rocketmq_frame *request, uint64_t time_ms,
                                    struct error *err);

/* pulling.c */
request_fn rocketmq_on_pull, rocketmq_on_view;

/* offsets.c */
request_fn rocketmq_on_query_offset, rocketmq_on_update_offset, rocketmq_on_bound, rocketmq_on_search_offset,
    rocketmq_on_lock;
int offset_store(struct stream_place place, const char *group, int64_t offset, struct error *err);
void unlock_topic(const struct rocketmq_connection *connection, const char *topic, const char *group,
                  const char *client_id);
