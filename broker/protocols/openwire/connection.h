/* One OpenWire connection, shared by the protocol's files. */
#pragma once

#include "broker/model/events.h"
#include "broker/protocols/openwire/ack_rules.h"
#include "broker/protocols/openwire/codec.h"
#include "broker/protocols/openwire/openwire.h"
#include "broker/protocols/openwire/outgoing.h"
#include "broker/protocols/openwire/replay.h"
#include "broker/session/client.h"
#include "broker/session/consumer.h"
#include "broker/session/service.h"
#include "broker/session/transaction.h"
#include "common/text.h"

#define SCRATCH_KEPT_MAX MIB /* of the capacity of the server's buffers */

enum {
    CONNECTION_ID_MAX = 200,
    /* Of each on one connection: consumers, producers, temporary destinations and open transactions. */
    CONNECTION_OBJECTS_MAX = 16384,
    SERVER_URL_SIZE = sizeof "tcp://" + ADDRESS_TEXT_MAX,
    HEADERS_SIZE_MAX = 64 * 1024, /* what a message may have beside its body and properties */
};

struct openwire_server {
    struct service service;
    uint64_t inactivity_ms;
    bool is_encrypted;                                    /* as its connections show */
    char producer_name[sizeof "ID:tandemq-" + LABEL_MAX]; /* in the ids of messages that have none */
    uint64_t instance;                                    /* random: the broker's id */

    uint64_t last_tag; /* of a dispatch; those of different masters do not meet */
    struct jms_transaction *transactions;
    struct audience *audiences;
    struct core_observer observer;

    struct arena arena;    /* lives as long as one command */
    struct buffer encoded; /* a command on its way out */
    struct buffer payload; /* a message on its way in */
    struct ack_verdict verdict;
};

/* A connection, consumer or producer that advisories tell about. A zeroed one is not told about. */
struct presence {
    struct list node;
    struct audience *audience;
    struct blob *info;
};

/* What tells a connection's consumers, or its producers, apart. */
struct member_key {
    int64_t session;
    int64_t value;
};

enum member_kind {
    MEMBER_CONSUMER,
    MEMBER_PRODUCER,
    MEMBER_KINDS,
};

/* What a consumer and a producer both begin with. */
struct jms_member {
    UT_hash_handle by_key;
    struct member_key key;
    struct list in_session;
    struct presence presence;
};

struct jms_consumer {
    struct jms_member member;
    struct connection *connection;
    struct session_consumer base;
    uint32_t prefetch; /* 0: it pulls */
    uint32_t credit;   /* of a browser: how many more it may be shown */
    struct dispatched dispatched;
    uint64_t copies_since_ms;
    bool is_restored; /* the client had it over an earlier socket */
    bool may_be_held; /* it was restored with a prefetch of 0, and has neither pulled nor got another */
    uint32_t first_transaction; /* the `first_id` of the first that it has acknowledged in, or 0 */
    uint64_t excused_up_to;     /* the tags that were in a transaction which failed by no fault of theirs */
    struct timer *pull_timer;
    bool is_browser;
    bool is_browsed;
    bool is_pulling;
};

struct reset {
    struct timer *timer; /* NULL until one has begun */
    uint64_t calm_ms;    /* when the client has handed over again what it has rolled back */
    uint64_t latest_ms;
    const char *reason;
    struct timer *hold_timer; /* NULL unless there has been a hold */
    bool has_nudged;
};

struct connection {
    struct client client;
    size_t discarding; /* bytes of an oversized message */
    unsigned version;  /* 0 until its WireFormatInfo has come */
    bool is_leaving;
    bool has_met_full;
    bool sorts_in_transactions; /* as in struct dispatched */

    /* From ConnectionInfo to RemoveInfo. */
    bool is_fault_tolerant;
    bool is_reconnect;
    struct bytes id; /* no bytes: it has not said who it is */
    uint8_t id_space[CONNECTION_ID_MAX];
    uint64_t id_hash;
    struct presence presence;
    struct jms_session *sessions;
    struct jms_member *members[MEMBER_KINDS];
    struct list transactions;
    size_t transaction_count;
    struct blob *failed_xid; /* the latest branch that it could not prepare */
    bool has_consumed;       /* it has had a consumer of the application */
    struct reset reset;

    bool may_be_replaying;  /* it has sent nothing yet that a failover client never repeats */
    size_t replayed_count;  /* open transactions that began meanwhile */
    struct replay seen_ids; /* kept while either is true */

    struct list withheld; /* answers to sends that went to a full destination */
    size_t withheld_count;
    size_t withheld_bytes;
};

static inline struct connection *connection_of(struct client *client)
{
    return CONTAINER_OF(client, struct connection, client);
}

static inline struct openwire_server *server_of(const struct connection *connection)
{
    return connection->client.server;
}

/* Of a message. */
static inline bool command_fires_and_forgets(const struct wire_command *command)
{
    return !command->wants_response && command->message.transaction.type == TYPE_NULL;
}

static inline struct session *session_of(struct connection *connection)
{
    return &connection->client.session;
}

static inline struct member_key member_key_of(const struct wire_id *id)
{
    return (struct member_key){id->session, id->value};
}

/* Each answers its command, and returns 0 or, to be offered the command again, ERR_BUSY. */
typedef int command_fn(struct connection *connection, const struct wire_command *command);

/* answers.c */

/* The only class names that a client is ever sent. */
enum exception {
    EXCEPTION_GENERAL,
    EXCEPTION_ILLEGAL_STATE,
    EXCEPTION_CLIENT_ID,
    EXCEPTION_SECURITY,
    EXCEPTION_DESTINATION,
    EXCEPTION_SELECTOR,
    EXCEPTION_RESOURCE,
    EXCEPTION_ROLLED_BACK,
    EXCEPTION_XA_ROLLED_BACK,
    EXCEPTION_XA_UNKNOWN,
    EXCEPTION_XA_PROTOCOL,
    EXCEPTION_XA_INVALID,
};

/* Appends a command. `outgoing` is the message of a MessageDispatch, or NULL. */
void connection_write(struct connection *connection, struct chain *out, const struct wire_command *command,
                      const struct outgoing *outgoing);
/* If the request wants one. Returns 0, as do the next. */
int connection_respond(struct connection *connection, const struct wire_command *request,
                       struct wire_command response);
int connection_confirm(struct connection *connection, const struct wire_command *request);
/* A request that wants no response is reported by a ConnectionError. */
int connection_refuse(struct connection *connection, const struct wire_command *request,
                      enum exception exception, const char *format, ...) PRINTF_LIKE(4, 5);
/* As the next, for a request about a temporary destination or its consumer; see client_private_answer. */
int connection_conclude_privately(struct connection *connection, const struct wire_command *request, int rc,
                                  const struct error *err);
/* Confirms, or refuses with the exception that fits an error of the core. */
int connection_conclude(struct connection *connection, const struct wire_command *request, int rc,
                        const struct error *err);
void connection_say_farewell(struct client *client, struct chain *out);

/* commands.c */

command_fn connection_handle;
void connection_send_broker_info(struct connection *connection);
/* Returns `out`. */
const char *server_url(const struct openwire_server *server, char out[SERVER_URL_SIZE]);
/* Ends all that it has. With `quietly`, no advisory tells of that. */
void connection_leave(struct connection *connection, int64_t last_delivered, bool quietly);

/* As UTF-8 in the server's arena, with a NUL character made a control character; NULL for a null. */
const char *connection_text(struct connection *connection, struct bytes java_text);
/* A null has an empty name, which the core refuses. */
struct destination connection_destination(struct connection *connection, const struct wire_destination *wire);

/* sessions.c. A session exists while it has members. Each is given as its consumer or producer, or NULL. */

void *member_find(const struct connection *connection, enum member_kind kind, const struct wire_id *id);
/* Of those that the id of a member, a session or the connection covers: the next, or for NULL the first. */
void *member_next(const struct connection *connection, enum member_kind kind, const struct wire_id *id,
                  const struct jms_member *member);
/* Whether a ConsumerInfo or ProducerInfo is to add one. If not, it has been answered. */
bool member_is_new(struct connection *connection, enum member_kind kind, const struct wire_command *command,
                   const struct wire_id *id);
void member_add(struct connection *connection, enum member_kind kind, struct jms_member *member,
                const struct wire_id *id);
/* Frees it. */
void member_remove(struct connection *connection, enum member_kind kind, struct jms_member *member,
                   bool quietly);

/* sending.c, and flow.c */

command_fn connection_on_producer_info, connection_on_message;
/* For a message of which only the fields before the content are known. */
void connection_on_oversized_message(struct connection *connection, const struct wire_command *command,
                                     size_t size);
/* `id` is a producer's, a session's or the connection's. */
void connection_remove_producers(struct connection *connection, const struct wire_id *id, bool quietly);

/* What a producer waits for after a send. */
struct receipt {
    bool is_response; /* else a ProducerAck, if it has a size */
    int32_t request;
    struct member_key producer;
    int32_t size;
};

void flow_answer(struct connection *connection, const struct receipt *receipt);
/* Logs the first time that the connection meets a full destination: OpenWire cannot tell it why it waits. */
void flow_note_full(struct client *client, const char *why);
/* Whether the connection may put one more message into a full destination. */
bool flow_may_withhold(const struct connection *connection, const struct receipt *receipt);
/* Answers once the destination has room. */
void flow_withhold(struct connection *connection, const struct receipt *receipt,
                   struct destination destination, size_t size);
void flow_note_room(struct client *client);
void flow_drop_withheld(struct connection *connection);

/* consuming.c, and acks.c */

command_fn connection_on_consumer_info, connection_on_consumer_control, connection_on_pull, connection_on_ack;
/* Lets it run if the client wants a message, and else pauses it. */
void jms_consumer_update(struct jms_consumer *consumer);
void connection_remove_consumers(struct connection *connection, const struct remove_info *remove,
                                 bool quietly);
struct outgoing_context server_outgoing_context(const struct openwire_server *server, unsigned version);

/* scheduling.c */

/* Fills in the schedule, whose cron entry lives in the arena. If the message has one, its properties are
 * rewritten into `properties`: without those, so that passing it on does not schedule it again, and with a
 * job id. ERR_INVALID: a value is not a number, or is out of range. */
int scheduling_take(struct schedule *schedule, struct wire_message *message, struct buffer *properties,
                    struct arena *arena, struct error *err);

/* transactions.c */

struct jms_transaction {
    UT_hash_handle by_key;
    struct list node;
    struct connection *owner;
    struct session_transaction base;
    struct blob *key; /* of an XA branch: its xid */
    uint32_t first_id;
    uint32_t end_id; /* 0 unless its latest command is an END */
    bool may_be_replayed;
    bool has_stale_ack;
    bool is_blameless;  /* a reconnect makes the client roll it back, whatever its messages are */
    bool was_prepared;  /* it is a replay of a prepared branch, so its sends are stored already */
    bool was_committed; /* the same for a committed one, unless the application uses its xid again */
};

command_fn connection_on_transaction_info;
/* NULL if it is not open. */
struct jms_transaction *connection_find_transaction(struct connection *connection,
                                                    const struct wire_transaction_id *id);
void connection_roll_back_all(struct connection *connection);

/* reset.c */

/* Ends the connection's output, now or soon. */
void reset_begin(struct connection *connection, const char *reason);
/* The client has restored its own consumer with a prefetch of 0, which it does only in a hold. */
void reset_note_hold(struct connection *connection);
void reset_note_rollback(struct connection *connection);

/* advisories.c */

void advisories_start(struct openwire_server *server);
bool destination_is_advisory(struct destination destination);
/* Tells a new consumer of advisory topics what exists already. */
void advisories_catch_up(struct openwire_server *server, struct consumer *consumer,
                         struct destination pattern);
/* `info` is a ConnectionInfo, which has no destination, a ConsumerInfo or a ProducerInfo. */
void presence_begin(struct openwire_server *server, struct presence *presence,
                    const struct wire_command *info, const struct destination *destination);
void presence_end(struct openwire_server *server, struct presence *presence, bool quietly);
