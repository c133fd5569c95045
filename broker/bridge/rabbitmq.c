/* RabbitMQ as a source, through librabbitmq. A message's properties are kept as the bytes that came.
 *
 * It asks for a single message with basic.get. For an order it starts a consumer with that prefetch, and
 * acknowledges nothing until the consumer is cancelled, so that no more can come. Two things make a consumer
 * dangerous: its end deletes an auto-delete queue with all that is left in it, and a quorum queue takes back,
 * and counts, a delivery that crosses the cancel. So it orders only from a queue that is proved not to be
 * auto-delete, and only what is there, so that the consumer has used up its prefetch when it is cancelled. */
#include "broker/bridge/source.h"
#include "broker/protocols/amqp/amqp.h"
#include "broker/protocols/amqp/fields.h"
#include "common/clock.h"
#include "common/library.h"
#include "common/memory.h"

#include <amqp.h>
#include <amqp_ssl_socket.h>
#include <amqp_tcp_socket.h>
#include <inttypes.h>
#include <sys/time.h>

enum {
    CHANNEL = 1,
    FRAME_SIZE_MAX = 128 * 1024,
    HEARTBEAT_SECONDS = 10,
    DELIVERY_PATIENCE_MS = 60000, /* for each frame, since to give up may return the message */
    READ_STEP_MS = 100,
    TAG_SIZE = 32,
    BACKLOG_MIN = 1000,   /* that is worth a proof, for which RabbitMQ logs an error */
    PROOF_LIFE_MS = 1000, /* after a longer pause between orders, another queue may have the name */
    ORDER_RETRY_MS = 10000,
    UNUSED_WAIT_MS = 250,
    UNUSED_POLL_NS = 200000,
};

/* clang-format off */
#define FUNCTIONS(X) \
    X(new_connection) X(destroy_connection) X(tcp_socket_new) X(ssl_socket_new) X(ssl_socket_set_cacert) \
    X(socket_open_noblock) X(set_handshake_timeout) X(set_rpc_timeout) X(login_with_properties) X(channel_open) \
    X(basic_qos) X(send_method) X(basic_ack) X(get_rpc_reply) X(simple_wait_frame_noblock) \
    X(maybe_release_buffers) X(error_string2) X(get_server_properties) X(send_frame) \
    X(queue_declare) X(connection_close)
/* clang-format on */

static struct library {
#define X(name) __typeof__(amqp_##name) *(name);
    FUNCTIONS(X)
#undef X
} library;

int rabbitmq_load(struct error *err)
{
#define X(name) {"amqp_" #name, offsetof(struct library, name)},
    static const struct library_symbol symbols[] = {FUNCTIONS(X)};
#undef X
    return library_load("librabbitmq.so.4", symbols, COUNT_OF(symbols), &library, err);
}

struct rabbitmq {
    amqp_connection_state_t connection;
    const struct source_call *call;
    bool must_consume; /* a quorum queue with a single active consumer refuses basic.get */
    uint64_t backlog;  /* as the source last told it, less what has been ordered since */
    uint64_t proved_until_ms;
    uint64_t next_order_ms;

    uint64_t consumers;   /* so far; the number is the tag of the last */
    uint64_t owed;        /* what is left of its prefetch; 0 once it has ended */
    uint64_t patience_ms; /* with its silence */
    uint64_t heard_ms;
    bool is_cancelling;

    size_t held;            /* messages that have come and are not acknowledged */
    struct buffer receipts; /* of those whose acknowledgement waits for a flush */
};

static struct timeval time_of(uint64_t ms)
{
    return (struct timeval){(time_t)(ms / 1000), (suseconds_t)(ms % 1000 * 1000)};
}

static amqp_bytes_t text_of(const char *text)
{
    return (amqp_bytes_t){strlen(text), (void *)text};
}

static int check_status(int status, const char *step, struct error *err)
{
    return status == AMQP_STATUS_OK ? 0
                                    : error_set(err, ERR_IO, "%s: %s", step, library.error_string2(status));
}

static int report_method(const amqp_method_t *method, struct error *err)
{
    amqp_bytes_t text = text_of("it sends a method that is out of place");
    bool is_refusal = true;
    if (method->id == AMQP_CONNECTION_CLOSE_METHOD) {
        const amqp_connection_close_t *close = method->decoded;
        text = close->reply_text;
        is_refusal = close->reply_code == AMQP_NOT_IMPLEMENTED; /* as for a stream */
    } else if (method->id == AMQP_CHANNEL_CLOSE_METHOD) {
        text = ((const amqp_channel_close_t *)method->decoded)->reply_text;
    } else if (method->id == AMQP_BASIC_CANCEL_METHOD) {
        text = text_of("the queue has been deleted");
    } else {
        is_refusal = false;
    }
    return error_set(err, is_refusal ? ERR_DENIED : ERR_IO, "%.*s", (int)text.len, (const char *)text.bytes);
}

static int check_reply(amqp_rpc_reply_t reply, const char *step, struct error *err)
{
    if (reply.reply_type == AMQP_RESPONSE_NORMAL)
        return 0;
    if (reply.reply_type == AMQP_RESPONSE_SERVER_EXCEPTION)
        return report_method(&reply.reply, err);
    return error_set(err, ERR_IO, "%s: %s", step, library.error_string2(reply.library_error));
}

static int dial(struct rabbitmq *source, struct error *err)
{
    const char *authority = source->call->settings->tls_ca;
    const struct address *address = source->call->address;
    struct timeval patience = time_of(SOURCE_PATIENCE_MS);
    amqp_socket_t *socket =
        (authority[0] != '\0' ? library.ssl_socket_new : library.tcp_socket_new)(source->connection);
    if (socket == NULL)
        return error_set(err, ERR_IO, "librabbitmq cannot make a socket");
    library.set_handshake_timeout(source->connection, &patience);
    library.set_rpc_timeout(source->connection, &patience);
    if (authority[0] != '\0' &&
        check_status(library.ssl_socket_set_cacert(socket, authority), "tls-ca", err) != 0)
        return ERR_IO;
    return check_status(library.socket_open_noblock(socket, address->host, address->port, &patience),
                        "connect", err);
}

static int log_in(struct rabbitmq *source, struct error *err)
{
    const struct bridge_settings *settings = source->call->settings;
    bool is_guest = settings->user[0] == '\0';
    amqp_table_entry_t wishes[] = {
        {text_of("consumer_cancel_notify"), {AMQP_FIELD_KIND_BOOLEAN, {.boolean = 1}}},
    };
    amqp_table_entry_t properties[] = {
        {text_of("capabilities"), {AMQP_FIELD_KIND_TABLE, {.table = {COUNT_OF(wishes), wishes}}}},
    };
    return check_reply(library.login_with_properties(
                           source->connection,
                           settings->virtual_host[0] != '\0' ? settings->virtual_host : "/", CHANNEL,
                           FRAME_SIZE_MAX, HEARTBEAT_SECONDS,
                           &(amqp_table_t){COUNT_OF(properties), properties}, AMQP_SASL_METHOD_PLAIN,
                           is_guest ? "guest" : settings->user, is_guest ? "guest" : settings->password),
                       "log in", err);
}

static int check_site(struct rabbitmq *source, struct error *err)
{
    const amqp_table_t *table = library.get_server_properties(source->connection);
    for (const amqp_table_entry_t *each = table->entries; each < table->entries + table->num_entries;
         each++) {
        const amqp_bytes_t *text = &each->value.value.bytes;
        if (each->value.kind == AMQP_FIELD_KIND_UTF8 &&
            bytes_compare((struct bytes){each->key.bytes, each->key.len}, bytes_of_text(SITE_PROPERTY)) == 0)
            return source_check_site(source->call, (struct bytes){text->bytes, text->len}, err);
    }
    return 0;
}

static int send_method(struct rabbitmq *source, amqp_method_number_t id, void *fields, struct error *err)
{
    return check_status(library.send_method(source->connection, CHANNEL, id, fields), "write", err);
}

static int open_channel(struct rabbitmq *source, struct error *err)
{
    library.channel_open(source->connection, CHANNEL);
    return check_reply(library.get_rpc_reply(source->connection), "open a channel", err);
}

static int reopen_channel(struct rabbitmq *source, struct error *err)
{
    int rc = send_method(source, AMQP_CHANNEL_CLOSE_OK_METHOD, &(amqp_channel_close_ok_t){0}, err);
    return rc != 0 ? rc : open_channel(source, err);
}

static int inspect_queue(struct rabbitmq *source, bool *is_unused, struct error *err)
{
    const amqp_queue_declare_ok_t *queue = library.queue_declare(
        source->connection, CHANNEL, text_of(source->call->queue), 1, 0, 0, 0, (amqp_table_t){0});
    source->backlog = queue != NULL ? queue->message_count : 0;
    *is_unused = queue != NULL && queue->consumer_count == 0;
    return check_reply(library.get_rpc_reply(source->connection), "look for the queue", err);
}

/* Some releases do not let a user ask who may only read. */
static int check_queue(struct rabbitmq *source, struct error *err)
{
    bool ignored;
    int rc = inspect_queue(source, &ignored, err);
    return rc == ERR_DENIED && strstr(err->text, "ACCESS_REFUSED") == err->text ? reopen_channel(source, err)
                                                                                : rc;
}

/* A quorum queue counts us as a consumer until it has stored our last acknowledgement. */
static int await_no_consumer(struct rabbitmq *source, bool *is_unused, struct error *err)
{
    uint64_t deadline_ms = clock_ms() + UNUSED_WAIT_MS;
    int rc;
    while ((rc = inspect_queue(source, is_unused, err)) == 0 && !*is_unused && clock_ms() < deadline_ms)
        nanosleep(&(struct timespec){.tv_nsec = UNUSED_POLL_NS}, NULL);
    return rc;
}

/* Only the refusal of a declaration tells that a queue is not auto-delete. With an argument that no queue can
 * have, this one is always refused and creates nothing. That closes the channel, so nothing may be held. */
static int prove_not_auto_delete(struct rabbitmq *source, bool *is_proved, struct error *err)
{
    amqp_table_entry_t invalid = {text_of("x-expires"), {AMQP_FIELD_KIND_I32, {.i32 = -1}}};
    library.queue_declare(source->connection, CHANNEL, text_of(source->call->queue), 0, 1, 0, 1,
                          (amqp_table_t){1, &invalid});
    int rc = check_reply(library.get_rpc_reply(source->connection), "ask about the queue", err);
    *is_proved = rc == ERR_DENIED &&
                 strstr(err->text, "PRECONDITION_FAILED - inequivalent arg 'auto_delete'") == err->text;
    return rc == ERR_DENIED ? reopen_channel(source, err) : rc;
}

static int open_source(void **result, const struct source_call *call, struct error *err)
{
    struct rabbitmq *source = *result = NEW(struct rabbitmq);
    source->call = call;
    source->connection = library.new_connection();
    ASSERT(source->connection != NULL);
    int rc = dial(source, err);
    if (rc == 0)
        rc = log_in(source, err);
    if (rc == 0)
        rc = check_site(source, err);
    if (rc == 0)
        rc = open_channel(source, err);
    return rc != 0 ? rc : check_queue(source, err);
}

/* Frees the last frame. ERR_BUSY: none has come. */
static int poll_frame(struct rabbitmq *source, amqp_frame_t *frame, uint8_t type, uint64_t wait_ms,
                      struct error *err)
{
    struct timeval wait = time_of(wait_ms);
    library.maybe_release_buffers(source->connection);
    int status = library.simple_wait_frame_noblock(source->connection, frame, &wait);
    if (status != AMQP_STATUS_OK)
        return status == AMQP_STATUS_TIMEOUT ? ERR_BUSY : check_status(status, "read", err);
    return frame->frame_type == type ? 0
                                     : error_set(err, ERR_INVALID, "it sends a frame that is out of place");
}

static int read_frame(struct rabbitmq *source, amqp_frame_t *frame, uint8_t type, struct error *err)
{
    int rc = ERR_BUSY;
    for (uint64_t ms = 0; rc == ERR_BUSY && ms < DELIVERY_PATIENCE_MS && !source->call->is_abandoned;
         ms += READ_STEP_MS)
        rc = poll_frame(source, frame, type, READ_STEP_MS, err);
    return rc == ERR_BUSY ? error_set(err, ERR_IO, "it does not answer") : rc;
}

static int read_content(struct rabbitmq *source, struct source_message *message, struct error *err)
{
    amqp_frame_t frame;
    int rc = read_frame(source, &frame, AMQP_FRAME_HEADER, err);
    if (rc != 0)
        return rc;
    uint64_t size = frame.payload.properties.body_size;
    buffer_append(&message->payload, frame.payload.properties.raw.bytes, frame.payload.properties.raw.len);
    message->envelope.properties_size = (uint32_t)message->payload.size;
    if (size > source->call->max_message_size && message->defect == NULL)
        message->defect = memory_copy_text("it is over --max-message-size");
    for (uint64_t read = 0; read < size; read += frame.payload.body_fragment.len) {
        rc = read_frame(source, &frame, AMQP_FRAME_BODY, err);
        if (rc != 0)
            return rc;
        if (message->defect == NULL)
            buffer_append(&message->payload, frame.payload.body_fragment.bytes,
                          frame.payload.body_fragment.len);
    }
    return 0;
}

static void add_to_route(struct source_message *message, struct bytes name)
{
    bool fits =
        name.size == 0 || (name.size <= DESTINATION_NAME_MAX && memchr(name.data, 0, name.size) == NULL);
    if (!fits && message->defect == NULL)
        message->defect = memory_copy_text("one of its routing keys is too long, or has a NUL");
    buffer_append(&message->route, name.data, name.size);
    buffer_append(&message->route, "", 1);
}

/* RabbitMQ has taken the header BCC out. */
static int add_copied_keys(struct source_message *message, struct error *err)
{
    struct basic_properties properties;
    ASSERT(basic_properties_read(&properties,
                                 (struct bytes){message->payload.data, message->envelope.properties_size}));
    struct field copies = table_find(properties.at[BASIC_HEADERS], "CC");
    if (copies.type != 'A')
        return 0;
    struct cursor cursor = cursor_over(copies.value.bytes.data, copies.value.bytes.size);
    size_t count = 1;
    for (struct field key; array_next(&cursor, &key);) {
        if (key.type == 'S' && count++ == ROUTE_KEYS_MAX)
            return error_set(err, ERR_INVALID, "it has over %d routing keys", ROUTE_KEYS_MAX);
        if (key.type == 'S')
            add_to_route(message, key.value.bytes);
    }
    return 0;
}

static int read_message(struct rabbitmq *source, const amqp_basic_deliver_t *delivery,
                        struct source_message *message, struct error *err)
{
    TEXT_COPY(message->queue, source->call->queue);
    put_u64(buffer_extend(&message->receipt, sizeof(uint64_t)), delivery->delivery_tag);
    message->is_redelivered = delivery->redelivered;
    source->held++;
    add_to_route(message, (struct bytes){delivery->exchange.bytes, delivery->exchange.len});
    add_to_route(message, (struct bytes){delivery->routing_key.bytes, delivery->routing_key.len});
    int rc = read_content(source, message, err);
    if (rc != 0 || message->defect != NULL)
        return rc;
    struct timeval now;
    gettimeofday(&now, NULL);
    rc = amqp_describe(&message->envelope, buffer_bytes(&message->payload),
                       (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_usec / 1000, err);
    if (rc == 0)
        rc = add_copied_keys(message, err);
    if (rc != 0 && message->defect == NULL)
        message->defect = memory_copy_text(err->text);
    return 0;
}

static int get_one(struct rabbitmq *source, struct source_message *message, struct error *err)
{
    amqp_frame_t frame;
    const amqp_method_t *answer = &frame.payload.method;
    int rc = send_method(source, AMQP_BASIC_GET_METHOD,
                         &(amqp_basic_get_t){.queue = text_of(source->call->queue)}, err);
    if (rc == 0)
        rc = read_frame(source, &frame, AMQP_FRAME_METHOD, err);
    if (rc != 0)
        return rc;
    if (answer->id != AMQP_BASIC_GET_OK_METHOD)
        return answer->id == AMQP_BASIC_GET_EMPTY_METHOD ? ERR_BUSY : report_method(answer, err);
    const amqp_basic_get_ok_t *got = answer->decoded;
    source->backlog = got->message_count;
    amqp_basic_deliver_t delivery = {.delivery_tag = got->delivery_tag,
                                     .redelivered = got->redelivered,
                                     .exchange = got->exchange,
                                     .routing_key = got->routing_key};
    return read_message(source, &delivery, message, err);
}

static amqp_bytes_t format_tag(char text[TAG_SIZE], const struct rabbitmq *source)
{
    snprintf(text, TAG_SIZE, "tandemq-%" PRIu64, source->consumers);
    return text_of(text);
}

static int start_consumer(struct rabbitmq *source, uint16_t prefetch, uint64_t patience_ms, struct error *err)
{
    char tag[TAG_SIZE];
    amqp_frame_t frame;
    source->consumers++;
    amqp_basic_consume_t consume = {.queue = text_of(source->call->queue),
                                    .consumer_tag = format_tag(tag, source)};
    library.basic_qos(source->connection, CHANNEL, 0, prefetch, 0);
    int rc = check_reply(library.get_rpc_reply(source->connection), "set the prefetch", err);
    if (rc == 0)
        rc = send_method(source, AMQP_BASIC_CONSUME_METHOD, &consume, err);
    if (rc == 0)
        rc = read_frame(source, &frame, AMQP_FRAME_METHOD, err);
    if (rc != 0)
        return rc;
    if (frame.payload.method.id != AMQP_BASIC_CONSUME_OK_METHOD)
        return report_method(&frame.payload.method, err);
    source->owed = prefetch;
    source->patience_ms = patience_ms;
    source->heard_ms = clock_ms();
    source->is_cancelling = false;
    return 0;
}

/* The answer matters only if a message can still come before it. A failure shows at the next call. */
static void cancel_consumer(struct rabbitmq *source)
{
    char tag[TAG_SIZE];
    source->is_cancelling = source->owed > 0;
    send_method(source, AMQP_BASIC_CANCEL_METHOD,
                &(amqp_basic_cancel_t){format_tag(tag, source), !source->is_cancelling}, ERROR_IGNORED);
}

static int await_consumer(struct rabbitmq *source, amqp_frame_t *frame, struct error *err)
{
    if (!source->is_cancelling) {
        int rc = poll_frame(source, frame, AMQP_FRAME_METHOD, READ_STEP_MS, err);
        if (rc != ERR_BUSY || clock_ms() - source->heard_ms < source->patience_ms)
            return rc;
        source->next_order_ms = clock_ms() + ORDER_RETRY_MS;
        cancel_consumer(source);
    }
    return read_frame(source, frame, AMQP_FRAME_METHOD, err);
}

static int take_delivery(struct rabbitmq *source, struct source_message *message, struct error *err)
{
    amqp_frame_t frame;
    const amqp_method_t *method = &frame.payload.method;
    int rc = await_consumer(source, &frame, err);
    if (rc != 0)
        return rc;
    if (method->id == AMQP_BASIC_CANCEL_OK_METHOD) {
        source->owed = 0;
        return ERR_BUSY;
    }
    if (method->id != AMQP_BASIC_DELIVER_METHOD)
        return report_method(method, err);
    rc = read_message(source, method->decoded, message, err);
    source->heard_ms = clock_ms();
    if (rc == 0 && !source->is_cancelling && --source->owed == 0)
        cancel_consumer(source);
    return rc;
}

/* Half of the backlog at most, since some of it may expire or be taken meanwhile. */
static int order(void *arg, uint16_t count, struct error *err)
{
    struct rabbitmq *source = arg;
    uint64_t now_ms = clock_ms();
    bool is_proved = now_ms < source->proved_until_ms;
    if (source->must_consume || source->held > 0 || now_ms < source->next_order_ms ||
        source->backlog < (is_proved ? 2 * SOURCE_ORDER_MIN : BACKLOG_MIN))
        return 0;
    bool is_unused;
    int rc = await_no_consumer(source, &is_unused, err);
    if (rc == 0 && is_unused && !is_proved)
        rc = prove_not_auto_delete(source, &is_proved, err);
    if (rc != 0 || !is_unused || !is_proved) {
        source->next_order_ms = now_ms + ORDER_RETRY_MS;
        return rc;
    }
    source->proved_until_ms = now_ms + PROOF_LIFE_MS;
    count = (uint16_t)MINIMUM(count, source->backlog / 2);
    source->backlog -= count;
    return count < SOURCE_ORDER_MIN ? 0 : start_consumer(source, count, SOURCE_PATIENCE_MS, err);
}

static bool is_owing(const void *arg)
{
    return ((const struct rabbitmq *)arg)->owed > 0;
}

static int fetch(void *arg, struct source_message *message, uint64_t room, uint64_t wait_ms,
                 struct error *err)
{
    struct rabbitmq *source = arg;
    (void)room;
    if (is_owing(source))
        return take_delivery(source, message, err);
    if (!source->must_consume) {
        int rc = get_one(source, message, err);
        source->must_consume = rc == ERR_DENIED && strstr(err->text, "single active consumer") != NULL;
        if (!source->must_consume)
            return rc;
        if (reopen_channel(source, err) != 0)
            return ERR_DENIED;
    }
    /* The next consumer becomes active only once the last one's message is acknowledged. */
    int rc = wait_ms > 0 ? start_consumer(source, 1, 0, err) : ERR_BUSY;
    return rc != 0 ? rc : take_delivery(source, message, err);
}

static int acknowledge(void *arg, struct bytes receipt, struct error *err)
{
    struct rabbitmq *source = arg;
    (void)err;
    buffer_append(&source->receipts, receipt.data, receipt.size);
    return 0;
}

/* One acknowledgement does for all, unless a message among them must stay. */
static int flush(void *arg, struct error *err)
{
    struct rabbitmq *source = arg;
    if (is_owing(source))
        return 0;
    struct cursor cursor = cursor_over(source->receipts.data, source->receipts.size);
    size_t count = source->receipts.size / sizeof(uint64_t);
    bool is_all = count == source->held;
    int status = AMQP_STATUS_OK;
    for (size_t i = 1; i <= count && status == AMQP_STATUS_OK; i++) {
        uint64_t tag = cursor_u64(&cursor);
        if (!is_all || i == count)
            status = library.basic_ack(source->connection, CHANNEL, tag, is_all);
    }
    source->held -= count;
    source->receipts.size = 0;
    return check_status(status, "acknowledge", err);
}

static int keep_alive(void *arg, struct error *err)
{
    struct rabbitmq *source = arg;
    return check_status(
        library.send_frame(source->connection, &(amqp_frame_t){.frame_type = AMQP_FRAME_HEARTBEAT}),
        "send a heartbeat", err);
}

/* While it waits for the answer, librabbitmq would keep all that is still owed in memory. */
static void disconnect(void *arg)
{
    struct rabbitmq *source = arg;
    if (!is_owing(source))
        library.connection_close(source->connection, AMQP_REPLY_SUCCESS);
}

static void close_source(void *arg)
{
    struct rabbitmq *source = arg;
    library.destroy_connection(source->connection);
    buffer_release(&source->receipts);
    free(source);
}

const struct source_ops rabbitmq_source = {
    .name = "RabbitMQ",
    .open = open_source,
    .order = order,
    .is_owing = is_owing,
    .fetch = fetch,
    .acknowledge = acknowledge,
    .flush = flush,
    .keep_alive = keep_alive,
    .disconnect = disconnect,
    .close = close_source,
};
