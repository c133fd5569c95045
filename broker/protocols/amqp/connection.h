/* One AMQP connection and its channels, shared by the protocol's files.
 *
 * Handlers return 0, ERR_BUSY to be offered the frame again, or a reply code, with its text in `err`. */
#pragma once

#include "broker/protocols/amqp/amqp.h"
#include "broker/protocols/amqp/declarations.h"
#include "broker/session/client.h"
#include "broker/session/service.h"
#include "broker/session/transaction.h"
#include "broker/session/unsettled.h"

#define DIRECT_REPLY_NAME "amq.rabbitmq.reply-to"

enum {
    CHANNELS_MAX = 2047,
    FRAME_SIZE_MAX = 128 * 1024,
    FRAME_SIZE_LEAST = 4096,
};

struct amqp_server {
    struct service service;
    struct amqp_config config;
};

enum amqp_stage {
    AWAITING_GREETING,
    AWAITING_START_OK,
    AWAITING_TUNE_OK,
    AWAITING_OPEN,
    STAGE_OPEN,
    AWAITING_CLOSE_OK,
};

struct amqp_connection {
    struct client client;
    enum amqp_stage stage;

    char *vhost;
    size_t frame_max;
    uint64_t channel_max;
    uint64_t offered_heartbeat_s;
    bool hears_of_cancels;
    bool hears_of_blocks;
    bool qos_is_per_channel; /* whatever the global flag says */
    bool is_blocked;
    bool was_told_of_refusal;
    struct amqp_channel *channels;
    size_t partial_bytes;    /* of the messages that are being read */
    size_t return_bytes;     /* that wait for its channels' commits */
    struct list unconfirmed; /* channels whose confirms are yet to be written */
    struct list untidy;      /* consumers with work that their callbacks could not do */
    struct task tidy;
};

/* The message that a channel is reading. */
struct publication {
    enum {
        AWAITING_METHOD,
        AWAITING_HEADER,
        AWAITING_BODY
    } stage;
    short_text exchange;
    short_text key;
    bool is_mandatory;
    size_t properties_size;
    size_t size; /* that the payload will have */
    struct buffer payload;
};

struct amqp_channel {
    UT_hash_handle by_number;
    uint64_t number;
    struct amqp_connection *connection;
    char *last_queue;
    uint64_t purged;

    struct publication publication;
    uint64_t published;
    uint64_t answered; /* publications up to this one have their confirms */
    struct list unconfirmed;
    struct session_transaction transaction;
    struct chain returns; /* that wait for the commit */

    uint16_t consumer_prefetch;
    uint16_t channel_prefetch;
    struct list consumers;
    struct amqp_consumer *consumers_by_tag;
    struct delivery_order unsettled;
    uint64_t last_tag;
    char *reply_queue;

    bool is_closing; /* the broker has sent its close */
    bool is_purging;
    bool is_confirming;
    bool is_transacted;
    bool is_getting;
};

/* A subscription, or one basic.get. It outlives its end while it has unsettled deliveries. */
struct amqp_consumer {
    UT_hash_handle by_tag;
    struct list node;
    struct list untidy;
    struct amqp_channel *channel;
    struct session_consumer base;
    char *tag;           /* NULL for a get, and once it has ended */
    char *cancelled_tag; /* until its client has been told that its queue is gone */
    bool is_get;
    bool is_no_ack;
    bool is_for_replies;
    bool is_private; /* its queue is exclusive */
    bool counts_deliveries;
    bool has_ended;
    uint64_t waiting; /* in its queue, when a get began */
};

typedef int method_fn(struct amqp_channel *channel, const struct method *method, struct error *err);

static inline struct amqp_connection *connection_of(struct client *client)
{
    return CONTAINER_OF(client, struct amqp_connection, client);
}

static inline struct amqp_server *server_of(const struct amqp_connection *connection)
{
    return connection->client.server;
}

/* For what the core says to a declaration. */
static inline int amqp_reply_code(int rc)
{
    return rc == 0 ? 0 : rc == ERR_DENIED ? REPLY_ACCESS_REFUSED : REPLY_PRECONDITION_FAILED;
}

static inline struct session *amqp_session(const struct amqp_channel *channel)
{
    return &channel->connection->client.session;
}

static inline bool amqp_lingers(const struct amqp_channel *channel)
{
    return client_lingers(&channel->connection->client);
}

static inline bool amqp_fires_and_forgets(const struct amqp_channel *channel)
{
    return !channel->is_confirming && !channel->is_transacted;
}

/* NULL unless the channel is transacted. */
static inline struct session_transaction *amqp_transaction(struct amqp_channel *channel)
{
    return channel->is_transacted
               ? session_begin(&channel->transaction, amqp_session(channel), ROLLBACK_REQUEUE)
               : NULL;
}

/* For messages. */
static inline const char *vhost_on(const struct amqp_channel *channel)
{
    return vhost_to_text(channel->connection->vhost);
}

static inline struct destination exchange_on(const struct amqp_channel *channel, const char *name)
{
    return (struct destination){KIND_EXCHANGE, channel->connection->vhost, name};
}

static inline struct destination queue_on(const struct amqp_channel *channel, const char *name)
{
    return (struct destination){KIND_QUEUE, channel->connection->vhost, name};
}

/* connection.c */
void amqp_answer(struct amqp_connection *connection, uint64_t channel, const struct method *method);
struct method amqp_close_method(enum method_id id, int code, short_text text, const char *why,
                                enum method_id cause);
/* Ends its channels and its session. */
void amqp_leave(struct amqp_connection *connection, enum ending ending);
/* Closes it by the protocol. */
void amqp_fail(struct amqp_connection *connection, int code, const char *why, enum method_id cause);
void amqp_greet(struct amqp_connection *connection);
int amqp_on_connection_method(struct amqp_connection *connection, const struct method *method,
                              struct error *err);
/* The prefix, and 22 random characters. */
const char *amqp_make_name(const struct amqp_connection *connection, short_text out, const char *prefix);

/* channel.c */
/* 0 or ERR_BUSY; it deals with errors itself. */
int amqp_on_frame(struct amqp_connection *connection, enum amqp_frame_type type, uint16_t number,
                  struct bytes payload);
/* Sends nothing if the request has its no-wait bit. Returns 0. */
int amqp_reply(struct amqp_channel *channel, const struct method *method, bool no_wait);
/* The same for a request about a queue. `is_private`: that is exclusive, see client_private_answer. */
int amqp_reply_about(struct amqp_channel *channel, bool is_private, const struct method *method,
                     bool no_wait);
/* Keeps only its modes, and the message that it is reading. */
void amqp_channel_linger(struct amqp_channel *channel);
void amqp_channel_free(struct amqp_channel *channel, enum ending ending);

/* queues.c */
/* An empty name is the last queue that the channel declared. Refuses a missing queue, and another's. */
int amqp_find_queue(struct amqp_channel *channel, const char **name, struct queue_facts *facts,
                    struct error *err);
int amqp_report_missing(const struct amqp_channel *channel, const char *what, const char *name,
                        struct error *err);
int amqp_report_inequivalent(const struct amqp_channel *channel, const char *what, const char *name,
                             const char *argument, struct error *err);
method_fn amqp_on_queue_declare, amqp_on_queue_delete, amqp_on_queue_purge;

/* exchanges.c */
method_fn amqp_on_exchange_declare, amqp_on_exchange_delete, amqp_on_binding;

/* publishing.c */
method_fn amqp_on_publish, amqp_on_confirm_select, amqp_on_tx;
int amqp_on_header(struct amqp_channel *channel, struct bytes payload, struct error *err);
int amqp_on_body(struct amqp_channel *channel, struct bytes payload, struct error *err);
/* NULL unblocks. */
void amqp_set_blocked(struct client *client, const char *reason);
void amqp_flush_confirms(struct amqp_channel *channel);
void amqp_roll_back(struct amqp_channel *channel);
/* Writes the confirms that are due, and drops what is unfinished. */
void amqp_stop_publishing(struct amqp_channel *channel);

/* publication.c */
/* Sends the message that has been read. Beside a handler's results it returns the core's errors. */
int amqp_store(struct amqp_channel *channel, enum outcome *outcome, struct error *err);

/* consuming.c */
method_fn amqp_on_qos, amqp_on_consume, amqp_on_cancel, amqp_on_get;
/* Lets its consumers go on, as far as a prefetch of the whole channel allows. */
void amqp_note_settlements(struct amqp_channel *channel);
void amqp_tidy(void *connection);
void amqp_stop_consuming(struct amqp_channel *channel, enum ending ending);

/* content.c: a delivery of any format as content. A stored AMQP payload is the properties as they were sent,
 * from their flags on, and then the body. */
struct content {
    struct bytes properties;
    struct blob *owner; /* of the body */
    struct bytes body;
    struct buffer space; /* of properties that are not the stored ones */
};

/* With `counts_deliveries`, a repeat gets the header x-delivery-count. */
void content_make(struct content *content, struct host *host, const struct delivery *delivery,
                  bool counts_deliveries);
void content_release(struct content *content);

/* convert.c: the content of a delivery in another protocol's format. */
void content_convert(struct content *content, struct host *host, const struct delivery *delivery);

/* settling.c */
method_fn amqp_on_settle, amqp_on_recover;
void amqp_add_unsettled(struct amqp_consumer *consumer, uint64_t tag, uint64_t sequence);
