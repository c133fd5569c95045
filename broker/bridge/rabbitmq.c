/* RabbitMQ as a source, through librabbitmq. A message's properties are kept as the bytes that came.
 *
 * It asks for each message with basic.get. A consumer would be sent messages that may not fit here, and its
 * end would delete an auto-delete queue with all that is left in it. */
#include "broker/bridge/line.h"
#include "broker/bridge/sources.h"
#include "broker/protocols/amqp/amqp.h"
#include "broker/protocols/amqp/fields.h"
#include "common/library.h"
#include "common/memory.h"

#include <amqp.h>
#include <amqp_ssl_socket.h>
#include <amqp_tcp_socket.h>
#include <sys/time.h>

enum {
    CHANNEL = 1,
    FRAME_SIZE_MAX = 128 * 1024,
    HEARTBEAT_SECONDS = 10,
    DELIVERY_PATIENCE_MS = 60000, /* for each frame, since to give up may return the message */
    READ_STEP_MS = 100,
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
    int rc = authority[0] != '\0'
                 ? check_status(library.ssl_socket_set_cacert(socket, authority), "tls-ca", err)
                 : 0;
    return rc != 0
               ? rc
               : check_status(library.socket_open_noblock(socket, address->host, address->port, &patience),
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
    if (library.channel_open(source->connection, CHANNEL) != NULL)
        library.basic_qos(source->connection, CHANNEL, 0, 1, 0);
    return check_reply(library.get_rpc_reply(source->connection), "open a channel", err);
}

static int reopen_channel(struct rabbitmq *source, struct error *err)
{
    int rc = send_method(source, AMQP_CHANNEL_CLOSE_OK_METHOD, &(amqp_channel_close_ok_t){0}, err);
    return rc != 0 ? rc : open_channel(source, err);
}

/* Some releases do not let a user ask who may only read. */
static int check_queue(struct rabbitmq *source, struct error *err)
{
    library.queue_declare(source->connection, CHANNEL, text_of(source->call->queue), 1, 0, 0, 0,
                          (amqp_table_t){0});
    int rc = check_reply(library.get_rpc_reply(source->connection), "look for the queue", err);
    return rc == ERR_DENIED && strstr(err->text, "ACCESS_REFUSED") == err->text ? reopen_channel(source, err)
                                                                                : rc;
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

static int read_content(struct rabbitmq *source, struct parcel *parcel, struct error *err)
{
    amqp_frame_t frame;
    int rc = read_frame(source, &frame, AMQP_FRAME_HEADER, err);
    if (rc != 0)
        return rc;
    uint64_t size = frame.payload.properties.body_size;
    buffer_append(&parcel->payload, frame.payload.properties.raw.bytes, frame.payload.properties.raw.len);
    parcel->envelope.properties_size = (uint32_t)parcel->payload.size;
    if (size > source->call->max_message_size && parcel->flaw == NULL)
        parcel->flaw = memory_copy_text("it is over --max-message-size");
    for (uint64_t read = 0; read < size; read += frame.payload.body_fragment.len) {
        rc = read_frame(source, &frame, AMQP_FRAME_BODY, err);
        if (rc != 0)
            return rc;
        if (parcel->flaw == NULL)
            buffer_append(&parcel->payload, frame.payload.body_fragment.bytes,
                          frame.payload.body_fragment.len);
    }
    return 0;
}

static void add_to_route(struct parcel *parcel, struct bytes name)
{
    bool fits =
        name.size == 0 || (name.size <= DESTINATION_NAME_MAX && memchr(name.data, 0, name.size) == NULL);
    if (!fits && parcel->flaw == NULL)
        parcel->flaw = memory_copy_text("one of its routing keys is too long, or has a NUL");
    buffer_append(&parcel->route, name.data, name.size);
    buffer_append(&parcel->route, "", 1);
}

/* RabbitMQ has taken the header BCC out. */
static int add_copied_keys(struct parcel *parcel, struct error *err)
{
    struct basic_properties properties;
    ASSERT(basic_properties_read(&properties,
                                 (struct bytes){parcel->payload.data, parcel->envelope.properties_size}));
    struct field copies = table_find(properties.at[BASIC_HEADERS], "CC");
    if (copies.type != 'A')
        return 0;
    struct cursor cursor = cursor_over(copies.value.bytes.data, copies.value.bytes.size);
    size_t count = 1;
    for (struct field key; array_next(&cursor, &key);) {
        if (key.type == 'S' && count++ == ROUTE_KEYS_MAX)
            return error_set(err, ERR_INVALID, "it has over %d routing keys", ROUTE_KEYS_MAX);
        if (key.type == 'S')
            add_to_route(parcel, key.value.bytes);
    }
    return 0;
}

static int read_message(struct rabbitmq *source, const amqp_basic_deliver_t *delivery, struct parcel *parcel,
                        struct error *err)
{
    TEXT_COPY(parcel->queue, source->call->queue);
    put_u64(buffer_extend(&parcel->receipt, sizeof(uint64_t)), delivery->delivery_tag);
    parcel->is_redelivered = delivery->redelivered;
    add_to_route(parcel, (struct bytes){delivery->exchange.bytes, delivery->exchange.len});
    add_to_route(parcel, (struct bytes){delivery->routing_key.bytes, delivery->routing_key.len});
    int rc = read_content(source, parcel, err);
    if (rc != 0 || parcel->flaw != NULL)
        return rc;
    rc = amqp_describe(&parcel->envelope, buffer_bytes(&parcel->payload), line_wall_ms(), err);
    if (rc == 0)
        rc = add_copied_keys(parcel, err);
    if (rc != 0 && parcel->flaw == NULL)
        parcel->flaw = memory_copy_text(err->text);
    return 0;
}

static int get_one(struct rabbitmq *source, struct parcel *parcel, struct error *err)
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
    amqp_basic_deliver_t delivery = {.delivery_tag = got->delivery_tag,
                                     .redelivered = got->redelivered,
                                     .exchange = got->exchange,
                                     .routing_key = got->routing_key};
    return read_message(source, &delivery, parcel, err);
}

static int take_delivery(struct rabbitmq *source, const amqp_method_t *method, struct parcel *parcel,
                         struct error *err)
{
    return method->id == AMQP_BASIC_DELIVER_METHOD && parcel->receipt.size == 0
               ? read_message(source, method->decoded, parcel, err)
               : report_method(method, err);
}

/* With a prefetch of one, and cancelled before the acknowledgement, a consumer gets one message at most. */
static int consume_one(struct rabbitmq *source, struct parcel *parcel, uint64_t wait_ms, struct error *err)
{
    amqp_bytes_t queue = text_of(source->call->queue);
    amqp_frame_t frame;
    int rc = send_method(source, AMQP_BASIC_CONSUME_METHOD,
                         &(amqp_basic_consume_t){.queue = queue, .consumer_tag = queue, .nowait = 1}, err);
    if (rc == 0 && (rc = poll_frame(source, &frame, AMQP_FRAME_METHOD, wait_ms, err)) == 0)
        rc = take_delivery(source, &frame.payload.method, parcel, err);
    if (rc == 0 || rc == ERR_BUSY)
        rc =
            send_method(source, AMQP_BASIC_CANCEL_METHOD, &(amqp_basic_cancel_t){.consumer_tag = queue}, err);
    while (rc == 0 && (rc = read_frame(source, &frame, AMQP_FRAME_METHOD, err)) == 0 &&
           frame.payload.method.id != AMQP_BASIC_CANCEL_OK_METHOD)
        rc = take_delivery(source, &frame.payload.method, parcel, err);
    if (rc == ERR_DENIED && parcel->receipt.size > 0)
        return ERR_IO;
    return rc == 0 && parcel->receipt.size == 0 ? ERR_BUSY : rc;
}

static int fetch(void *arg, struct parcel *parcel, uint64_t room, uint64_t wait_ms, struct error *err)
{
    struct rabbitmq *source = arg;
    (void)room;
    if (!source->must_consume) {
        int rc = get_one(source, parcel, err);
        source->must_consume = rc == ERR_DENIED && strstr(err->text, "single active consumer") != NULL;
        if (!source->must_consume)
            return rc;
        if (reopen_channel(source, err) != 0)
            return ERR_DENIED;
    }
    /* The next consumer becomes active only once the last one's message is acknowledged. */
    return wait_ms > 0 ? consume_one(source, parcel, wait_ms, err) : ERR_BUSY;
}

static int acknowledge(void *arg, struct bytes receipt, struct error *err)
{
    struct rabbitmq *source = arg;
    struct cursor cursor = cursor_over(receipt.data, receipt.size);
    return check_status(library.basic_ack(source->connection, CHANNEL, cursor_u64(&cursor), 0), "acknowledge",
                        err);
}

static int keep_alive(void *arg, struct error *err)
{
    struct rabbitmq *source = arg;
    return check_status(
        library.send_frame(source->connection, &(amqp_frame_t){.frame_type = AMQP_FRAME_HEARTBEAT}),
        "send a heartbeat", err);
}

static void take_leave(void *arg)
{
    struct rabbitmq *source = arg;
    library.connection_close(source->connection, AMQP_REPLY_SUCCESS);
}

static void close_source(void *arg)
{
    struct rabbitmq *source = arg;
    library.destroy_connection(source->connection);
    free(source);
}

const struct source_ops rabbitmq_source = {"RabbitMQ",  line_now_ms, open_source, fetch,
                                           acknowledge, keep_alive,  take_leave,  close_source};
