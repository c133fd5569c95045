/* libtandemq: the C client of TandemQ. Link with `pkg-config --cflags --libs tandemq`.
 *
 * A client finds the master of each group that it needs, and after a failover reconnects, resubscribes and
 * resends by itself.
 * It has one background thread, so all that goes on while the application is busy.
 *
 * Threads: any number may use a client and its consumers at once, but closing one must be the last call
 * on it. Options and messages belong to one thread at a time. Nothing survives fork().
 * Ownership: arguments are borrowed for the call only, and are never NULL unless that is stated.
 * A handle that is returned through a pointer is NULL on failure. */
#ifndef TANDEMQ_H
#define TANDEMQ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define TQ_API __attribute__((visibility("default")))
#else
#define TQ_API
#endif

typedef struct tq_options tq_options;
typedef struct tq_client tq_client;
typedef struct tq_message tq_message;
typedef struct tq_consumer_options tq_consumer_options;
typedef struct tq_consumer tq_consumer;
typedef struct tq_listener_options tq_listener_options;
typedef struct tq_listener tq_listener;

/* In place of a time in milliseconds. */
#define TQ_FOREVER (-1)

/* ---- Results ---- */

/* A send or a commit that ends in anything but TQ_OK or TQ_UNKNOWN has certainly not taken effect.
 * That also holds for values that later versions add. */
typedef enum tq_status {
    TQ_OK = 0,
    TQ_UNKNOWN = 1,       /* it may or may not have taken effect */
    TQ_TIMEOUT = 2,       /* no message came in time */
    TQ_INVALID = 3,       /* a bad argument, or a call out of place */
    TQ_NO_MEMORY = 4,     /* or no thread, or no file descriptor */
    TQ_UNAVAILABLE = 5,   /* no master in time. With one group the client has given up; close it */
    TQ_TOO_LARGE = 6,     /* the message or its properties */
    TQ_DISK_FULL = 7,     /* on a broker */
    TQ_LIMIT = 8,         /* a stated limit is reached */
    TQ_AFTER_REFUSAL = 9, /* an earlier send was refused, and this one may not overtake it */
    TQ_ROLLED_BACK = 10,  /* the transaction; running it again may work */
    TQ_NOT_HELD = 11,     /* the message is settled already, or went to another consumer in a failover */
    TQ_NOT_FOUND = 12,    /* no such property, temporary destination or durable subscription */
    TQ_FAILED = 13,       /* anything else; the text says what */
    TQ_IN_USE = 14,       /* the durable subscription has a consumer */
    TQ_END = 15,          /* a browser has been given every message */
    TQ_INTERRUPTED = 16,  /* a lost connection has cut a browse short, or left a gap in a subscription */
    TQ_DENIED = 17        /* the user lacks a right; or the login has failed, and the client has given up */
} tq_status;

/* One printable line about this thread's latest call that did not return TQ_OK. It is valid until the
 * thread's next call. */
TQ_API const char *tq_last_error(void);

/* A few fixed words, such as "disk full". */
TQ_API const char *tq_status_text(tq_status status);

/* The library's version, such as "1.2.3". */
TQ_API const char *tq_version(void);

/* ---- Client options ---- */

TQ_API tq_status tq_options_new(tq_options **options);
TQ_API void tq_options_free(tq_options *options); /* accepts NULL */

/* Up to 7 of "host" or "host:port", separated by commas. Each of the two replaces the other.
 * The default is the name server on 127.0.0.1. A broker in this process is "vm://NAME", by itself. */
TQ_API tq_status tq_options_set_nameservers(tq_options *options, const char *addresses);
TQ_API tq_status tq_options_set_brokers(tq_options *options, const char *addresses);

/* Keeps the client to one group. Without it, a client that has name servers serves the whole cluster: it
 * spreads sends over the groups that hold a queue or stream, and receives from all of them. */
TQ_API tq_status tq_options_set_group(tq_options *options, const char *group);

/* Without them the user is the one that the client's certificate names, if it has one. */
TQ_API tq_status tq_options_set_credentials(tq_options *options, const char *user, const char *password);

/* Either makes the client speak TLS, to name servers and brokers, and check that each one's certificate has
 * the host that it is reached by. The files are PEM, and are read when a client is opened. Without `ca_file`,
 * which may be NULL, the system's authorities are trusted. */
TQ_API tq_status tq_options_set_tls(tq_options *options, const char *ca_file);
TQ_API tq_status tq_options_set_certificate(tq_options *options, const char *certificate_file,
                                            const char *key_file);

/* The client gives up for good after this long without a master, or without any answer that it is owed.
 * Of several groups it gives up only on that one's requests, until it has a master again, unless all are
 * lost. The default is 60,000; TQ_FOREVER never gives up. */
TQ_API tq_status tq_options_set_timeout_ms(tq_options *options, int64_t timeout_ms);

/* A send waits while this many sends (default 8,192) or bytes (default 16 MiB) are unconfirmed in its group.
 */
TQ_API tq_status tq_options_set_window(tq_options *options, size_t messages);
TQ_API tq_status tq_options_set_window_bytes(tq_options *options, size_t bytes);

/* ---- Client ---- */

/* Waits until a master has accepted the client. NULL options mean the defaults. */
TQ_API tq_status tq_client_open(const tq_options *options, tq_client **client);

/* Rolls back an open transaction, flushes, closes the consumers that are still open and frees the client.
 * Returns what tq_flush would. Accepts NULL. */
TQ_API tq_status tq_client_close(tq_client *client);

/* Waits until every send and settlement made before the call has its outcome, and its
 * callback has run. Reports the gravest failure since the client's previous flush, apart from those that
 * tq_send returned: TQ_UNKNOWN, else the first refusal, else TQ_NOT_HELD. */
TQ_API tq_status tq_flush(tq_client *client);

/* The most bytes of properties and body that the latest master accepts. */
TQ_API size_t tq_client_max_message_size(tq_client *client);

/* How long a master has been heard from, in total. It rises in steps of up to a quarter of a second and
 * stands still in an outage, which tells an empty queue from a lost master. */
TQ_API uint64_t tq_client_connected_ms(tq_client *client);

/* ---- Messages ---- */

/* A new message is empty, persistent, of normal priority, due at once, and never expires. Any message, a
 * received one too, may be changed and sent any number of times. */
TQ_API tq_status tq_message_new(tq_message **message);
TQ_API void tq_message_free(tq_message *message); /* accepts NULL; does not settle it */

/* Copies the bytes. `data` may be NULL if `size` is 0. */
TQ_API tq_status tq_message_set_body(tq_message *message, const void *data, size_t size);

/* Never NULL, and followed by a zero byte. Valid until the body is set or the message freed. */
TQ_API const void *tq_message_body(const tq_message *message);
TQ_API size_t tq_message_body_size(const tq_message *message);

/* The kind of JMS message that the body is. A new message has bytes. */
typedef enum tq_body_type {
    TQ_BODY_BYTES = 0,
    TQ_BODY_TEXT = 1, /* UTF-8 */
    TQ_BODY_EMPTY = 2,
    TQ_BODY_MAP = 3, /* this and the next two are in OpenWire's encoding */
    TQ_BODY_STREAM = 4,
    TQ_BODY_OBJECT = 5,
    TQ_BODY_OTHER = 6 /* one that this version does not know; it cannot be set */
} tq_body_type;

TQ_API tq_status tq_message_set_body_type(tq_message *message, tq_body_type type);
TQ_API tq_body_type tq_message_body_type(const tq_message *message);

/* The broker inflates what a JMS sender has compressed, unless that would pass its limit on a message. */
TQ_API bool tq_message_is_compressed(const tq_message *message);

#define TQ_PRIORITY_NORMAL 4
#define TQ_PRIORITY_MAX 9

/* From 0. Of the messages that wait at the broker, those of a higher priority are delivered first. */
TQ_API tq_status tq_message_set_priority(tq_message *message, int priority);
TQ_API int tq_message_priority(const tq_message *message);

/* By the broker's clock, the message is due this long after it is stored, and expires this long after it is
 * due; a time to live of 0 means never. A received message has neither. */
TQ_API void tq_message_set_delay_ms(tq_message *message, uint64_t delay_ms);
TQ_API void tq_message_set_ttl_ms(tq_message *message, uint64_t ttl_ms);

/* A message that is not persistent is confirmed without waiting for disks, and a failover may lose it. */
TQ_API void tq_message_set_persistent(tq_message *message, bool persistent);
TQ_API bool tq_message_is_persistent(const tq_message *message);

/* Of a received message: its id, which is unique in the group and survives a failover; the broker's clock
 * when it was stored; whether a consumer may have seen it before; and how many earlier deliveries are known
 * to have ended without an acknowledgement. */
TQ_API uint64_t tq_message_id(const tq_message *message);
TQ_API uint64_t tq_message_timestamp_ms(const tq_message *message);
TQ_API bool tq_message_is_redelivered(const tq_message *message);
TQ_API uint32_t tq_message_deliveries(const tq_message *message);

/* Of a received message: when it expires, or 0; and its queue, or the topic that it was sent to, in the form
 * that tq_send takes. That is empty for any other message, and valid until the message is freed. */
TQ_API uint64_t tq_message_expires_ms(const tq_message *message);
TQ_API const char *tq_message_destination(const tq_message *message);

/* Of a received message: the group that it came from, which is empty for a lone broker; and, from a stream,
 * its place there. Each group has its own partitions. The text is valid until the message is freed. */
TQ_API const char *tq_message_group(const tq_message *message);
TQ_API uint32_t tq_message_partition(const tq_message *message);
TQ_API uint64_t tq_message_offset(const tq_message *message);

/* Messages with one key go to one group, and to one partition of a stream, in order. It is the text property
 * JMSXGroupID; an empty one is none. The result is valid as a property's is. */
TQ_API tq_status tq_message_set_key(tq_message *message, const char *key);
TQ_API const char *tq_message_key(tq_message *message);

/* Why a received message is in a dead-letter queue. */
typedef enum tq_death {
    TQ_DEATH_NONE = 0,
    TQ_DEATH_REJECTED = 1,
    TQ_DEATH_EXPIRED = 2,
    TQ_DEATH_DELIVERY_LIMIT = 3,
    TQ_DEATH_LENGTH_LIMIT = 4,
    TQ_DEATH_OTHER = 255 /* a reason that this version does not know */
} tq_death;

/* With a death: the destination where it happened, and its cause in words. Without one they are empty. Both
 * are valid until the message is freed. */
TQ_API tq_death tq_message_death(const tq_message *message);
TQ_API const char *tq_message_death_origin(const tq_message *message);
TQ_API const char *tq_message_death_cause(const tq_message *message);

/* ---- Properties: up to 64 KiB in all. Names are 1 to 255 bytes of printable UTF-8. ---- */

typedef enum tq_type {
    TQ_TYPE_OTHER = 0, /* one that this version cannot read */
    TQ_TYPE_TEXT = 1,
    TQ_TYPE_INTEGER = 2,
    TQ_TYPE_REAL = 3,
    TQ_TYPE_FLAG = 4,
    TQ_TYPE_DATA = 5
} tq_type;

/* Each replaces any property of that name. Text should be UTF-8. */
TQ_API tq_status tq_message_set_text(tq_message *message, const char *name, const char *value);
TQ_API tq_status tq_message_set_integer(tq_message *message, const char *name, int64_t value);
TQ_API tq_status tq_message_set_real(tq_message *message, const char *name, double value);
TQ_API tq_status tq_message_set_flag(tq_message *message, const char *name, bool value);
TQ_API tq_status tq_message_set_data(tq_message *message, const char *name, const void *data, size_t size);
TQ_API void tq_message_clear_properties(tq_message *message);

/* TQ_NOT_FOUND: no such property. TQ_INVALID: it has another type, or the sender's bytes are malformed.
 * Pointers are valid until a property is changed or the message freed. */
TQ_API tq_status tq_message_get_text(tq_message *message, const char *name, const char **value);
TQ_API tq_status tq_message_get_integer(tq_message *message, const char *name, int64_t *value);
TQ_API tq_status tq_message_get_real(tq_message *message, const char *name, double *value);
TQ_API tq_status tq_message_get_flag(tq_message *message, const char *name, bool *value);
TQ_API tq_status tq_message_get_data(tq_message *message, const char *name, const void **data, size_t *size);

/* Lists the properties: count `index` up from 0 until TQ_NOT_FOUND. */
TQ_API tq_status tq_message_property_at(tq_message *message, size_t index, const char **name, tq_type *type);

/* ---- Sending ----
 * A destination is "queue:NAME", "topic:NAME" or "stream:NAME", and is created on first use. Several names
 * may have commas between them. "temp-queue:NAME" and "temp-topic:NAME" are a JMS client's, as its JMSReplyTo
 * gives them. */

/* Waits for the outcome. TQ_OK: the message is stored, exactly once. */
TQ_API tq_status tq_send(tq_client *client, const char *destination, const tq_message *message);

/* Runs on the client's thread, in the order of the sends to each group; tq_last_error describes a failure. It
 * should be brief. A call on the same client that would have to wait returns TQ_INVALID there. */
typedef void tq_outcome_fn(void *arg, tq_status status);

/* Copies the message and returns; it waits only for room in the window and, with several groups, for a new
 * destination's route or for the sends that its key has left behind in another group. After TQ_OK, and only
 * then, `on_outcome` (which may be NULL) runs exactly once. Once such a send is refused, all later sends fail
 * with TQ_AFTER_REFUSAL until tq_flush has reported it, so that none overtakes it unnoticed. */
TQ_API tq_status tq_send_async(tq_client *client, const char *destination, const tq_message *message,
                               tq_outcome_fn *on_outcome, void *arg);

/* ---- Receiving ---- */

TQ_API tq_status tq_consumer_options_new(tq_consumer_options **options);
TQ_API void tq_consumer_options_free(tq_consumer_options *options); /* accepts NULL */

/* The broker delivers no more while the consumer has this many messages (1 to 65,535; default 1,024) or
 * bytes (default 16 MiB) unsettled, whether or not the application has received them yet. */
TQ_API tq_status tq_consumer_options_set_prefetch(tq_consumer_options *options, size_t messages);
TQ_API tq_status tq_consumer_options_set_prefetch_bytes(tq_consumer_options *options, size_t bytes);

/* The consumer gets only messages for which this JMS selector is true. Up to 32 KiB, or NULL for none.
 * tq_consumer_open reports bad syntax as TQ_INVALID. */
TQ_API tq_status tq_consumer_options_set_selector(tq_consumer_options *options, const char *selector);

/* For a topic: the subscription has this name, and collects messages until tq_unsubscribe, with or without
 * a consumer. Opening it with another topic or selector empties it. `client_id` is the JMS client id that the
 * name belongs to, or NULL. Each is up to 255 bytes of printable UTF-8. A NULL name undoes the call.
 * For a stream: the consumer group, whose members share the partitions and whose offsets the brokers keep. */
TQ_API tq_status tq_consumer_options_set_durable(tq_consumer_options *options, const char *name,
                                                 const char *client_id);

typedef enum tq_start {
    TQ_START_FIRST = 0, /* the oldest message that is kept; the default */
    TQ_START_END = 1,
    TQ_START_OFFSET = 2, /* `at`, in each partition that is read */
    TQ_START_TIME = 3    /* the first message stored at `at` or later, in milliseconds since 1970 */
} tq_start;

#define TQ_ALL_PARTITIONS (-1)

/* For a stream: where to begin. A consumer group that exists goes on from its stored offsets instead. */
TQ_API tq_status tq_consumer_options_set_start(tq_consumer_options *options, tq_start start, uint64_t at);

/* For a stream, without a consumer group: read only this partition, of each group. */
TQ_API tq_status tq_consumer_options_set_partition(tq_consumer_options *options, int32_t partition);

/* For a queue: while it has exclusive consumers, only the oldest of them gets messages. After a failover,
 * that is the first to reach the new master. */
TQ_API void tq_consumer_options_set_exclusive(tq_consumer_options *options, bool exclusive);

/* For a queue: tq_receive gives copies of its messages, which cannot be settled, and then TQ_END.
 * If the connection is lost before the broker has sent them all, it gives TQ_INTERRUPTED instead. */
TQ_API void tq_consumer_options_set_browse(tq_consumer_options *options, bool browse);

/* Waits until the broker has accepted the subscription. NULL options mean the defaults. In a name, the word
 * "*" between dots matches any word, and ">" all further words. A topic's subscription that is not durable
 * ends with its consumer; it is kept through a reconnect of up to 30 s. After a longer one it begins anew,
 * and tq_receive gives TQ_INTERRUPTED once. The same holds for reading a stream without a consumer group. */
TQ_API tq_status tq_consumer_open(tq_client *client, const char *destination,
                                  const tq_consumer_options *options, tq_consumer **consumer);

/* Waits for its acknowledgements, returns its unsettled messages to the queue and frees it. Only those that
 * tq_receive gave out count as delivered. Accepts NULL. From a callback it does nothing but fail. */
TQ_API tq_status tq_consumer_close(tq_consumer *consumer);

/* Deletes a durable subscription with its messages, and waits for that. `client_id` may be NULL.
 * TQ_NOT_FOUND, or TQ_IN_USE while it has a consumer. */
TQ_API tq_status tq_unsubscribe(tq_client *client, const char *name, const char *client_id);

/* The caller frees the message, which may outlive the client. A time-out of 0 does not wait. */
TQ_API tq_status tq_receive(tq_consumer *consumer, int64_t timeout_ms, tq_message **message);

/* These settle a message without waiting; tq_flush tells when that is durable. tq_ack_through also
 * acknowledges every unsettled message received before it. tq_requeue puts it back in its place in the
 * queue, and is never part of a transaction. */
TQ_API tq_status tq_ack(tq_consumer *consumer, const tq_message *message);
TQ_API tq_status tq_ack_through(tq_consumer *consumer, const tq_message *message);
TQ_API tq_status tq_requeue(tq_consumer *consumer, const tq_message *message);

/* Settles it likewise, and never in a transaction: it moves to its dead-letter queue. The cause is up to 512
 * bytes of printable UTF-8, or NULL. A stream's messages cannot be rejected. */
TQ_API tq_status tq_reject(tq_consumer *consumer, const tq_message *message, const char *cause);

/* ---- Transactions ---- */

/* Until the commit or rollback, all sends and acknowledgements of this client, from any thread, take effect
 * together or not at all. The sends do not wait and take no callback: the commit is their outcome.
 * The first of them ties the transaction to a group. One that belongs in another group, or acknowledges a
 * stream's message, fails with TQ_INVALID, and the transaction can then only be rolled back. */
TQ_API tq_status tq_begin(tq_client *client);

/* Ends the transaction, whatever the result. TQ_ROLLED_BACK follows a reconnect, or a send or an
 * acknowledgement that failed. After a rollback, the messages that it acknowledged are delivered again. */
TQ_API tq_status tq_commit(tq_client *client);
TQ_API tq_status tq_rollback(tq_client *client);

/* ---- Listeners ----
 * A listener calls a handler for each message of a destination, on worker threads of its own. Each worker has
 * its own client and consumer, and opens new ones whenever those fail. */

typedef enum tq_verdict {
    TQ_ACK = 0,     /* done */
    TQ_REQUEUE = 1, /* deliver it again, until the queue's delivery limit dead-letters it */
    TQ_REJECT = 2   /* dead-letter it now. Any other value counts as TQ_REQUEUE */
} tq_verdict;

/* Workers run it at the same time. The message and the client are the worker's, and valid until it returns.
 * It may send through the client: the message is acknowledged only after those sends are confirmed, and is
 * requeued if a pipelined one fails. It must not flush or close the client, or begin or end a transaction. */
typedef tq_verdict tq_handler_fn(void *arg, tq_client *client, tq_message *message);

/* Tells of a failure that a worker goes on from by itself, on that worker's thread. */
typedef void tq_trouble_fn(void *arg, tq_status status, const char *text);

TQ_API tq_status tq_listener_options_new(tq_listener_options **options);
TQ_API void tq_listener_options_free(tq_listener_options *options); /* accepts NULL */

/* From 1, the default, to 256. A topic takes only one, since each worker would get every message. */
TQ_API tq_status tq_listener_options_set_workers(tq_listener_options *options, size_t workers);

/* A worker acknowledges, or commits, after this many messages (1, the default, to 4,096), and sooner when it
 * has no more at hand. */
TQ_API tq_status tq_listener_options_set_batch(tq_listener_options *options, size_t messages);

/* A batch is one transaction, with the handler's sends. Any verdict but TQ_ACK rolls it back, and the batch's
 * earlier messages are delivered again. A message that has failed before gets a transaction to itself. */
TQ_API void tq_listener_options_set_transacted(tq_listener_options *options, bool transacted);

/* After TQ_REQUEUE or any other failure a worker pauses, and four times as long after each further one in a
 * row, up to this (default 5,000). So an outage of the handler's database does not dead-letter a backlog. */
TQ_API void tq_listener_options_set_longest_pause_ms(tq_listener_options *options, uint32_t pause_ms);

/* `on_trouble` gets the handler's `arg`. It may be NULL, which is the default. */
TQ_API void tq_listener_options_set_on_trouble(tq_listener_options *options, tq_trouble_fn *on_trouble);

/* Waits until every worker is subscribed; after a failure the handler has not run. Each of the three options
 * may be NULL. Unless one is set, a worker's prefetch is two batches, and at least 32. */
TQ_API tq_status tq_listener_start(const tq_options *options, const char *destination,
                                   const tq_consumer_options *consumer_options,
                                   const tq_listener_options *listener_options, tq_handler_fn *handler,
                                   void *arg, tq_listener **listener);

/* Lets running handlers finish, settles their batches, returns the prefetched messages and frees the
 * listener. After `timeout_ms` it stops waiting for the broker, but never for a handler. Any result but TQ_OK
 * means that handled messages may come again. Accepts NULL. From its own callbacks it does nothing but fail.
 */
TQ_API tq_status tq_listener_stop(tq_listener *listener, int64_t timeout_ms);

#ifdef __cplusplus
}
#endif

#endif
