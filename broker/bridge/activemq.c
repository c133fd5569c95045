/* ActiveMQ as a source, over STOMP 1.2. */
#include "broker/bridge/blocking_socket.h"
#include "broker/bridge/source.h"
#include "broker/protocols/openwire/java_text.h"
#include "broker/protocols/stomp/frames.h"
#include "broker/protocols/stomp/stomp.h"
#include "common/clock.h"
#include "common/memory.h"

#define HEART_BEAT "0,2000"

enum {
    SILENCE_MAX_MS = 15000,
    DISCONNECT_MS = 1000,
};

struct activemq {
    struct blocking_socket socket;
    const struct source_call *call;
    bool is_subscribed;
    struct buffer input;
    size_t used; /* of the input */
    uint64_t silence_ms;
    struct stomp_progress progress;
    struct stomp_frame frame;
    struct buffer head;
};

static int write_frame(struct activemq *source, struct error *err)
{
    stomp_end_head(&source->head);
    buffer_append(&source->head, "", 1);
    return blocking_socket_write(&source->socket, buffer_bytes(&source->head), err);
}

static int take_frame(struct activemq *source, enum stomp_version version, struct error *err)
{
    const struct buffer *input = &source->input;
    while (source->used < input->size &&
           (input->data[source->used] == '\n' || input->data[source->used] == '\r'))
        source->used++;
    if (source->used == input->size)
        return ERR_BUSY;
    int rc = stomp_frame_read(&source->frame, &source->progress,
                              (struct bytes){input->data + source->used, input->size - source->used}, version,
                              source->call->max_message_size, err);
    if (rc == 0)
        source->used += source->frame.size;
    return rc == 0 || rc == ERR_BUSY ? rc : error_wrap(err, rc, "what it sends cannot be read as STOMP");
}

static int read_more(struct activemq *source, uint64_t wait_ms, struct error *err)
{
    struct buffer *input = &source->input;
    if (source->used > 0)
        memmove(input->data, input->data + source->used, input->size - source->used);
    input->size -= source->used;
    source->used = 0;
    int rc = blocking_socket_read(&source->socket, input, wait_ms, err);
    source->silence_ms = rc == ERR_BUSY ? source->silence_ms + wait_ms : 0;
    return source->silence_ms >= SILENCE_MAX_MS ? error_set(err, ERR_IO, "it is silent") : rc;
}

/* Fails for any other frame than `command`. */
static int read_frame(struct activemq *source, const char *command, enum stomp_version version,
                      uint64_t wait_ms, struct error *err)
{
    uint64_t deadline_ms = clock_ms() + wait_ms;
    int rc = take_frame(source, version, err);
    for (bool has_time = true; rc == ERR_BUSY && has_time; has_time = clock_ms() < deadline_ms) {
        uint64_t now_ms = clock_ms();
        rc = read_more(source, deadline_ms - MINIMUM(now_ms, deadline_ms), err);
        if (rc == 0)
            rc = take_frame(source, version, err);
    }
    if (rc != 0 || strcmp(source->frame.command, command) == 0)
        return rc;
    const char *message = stomp_header(&source->frame, "message");
    return error_set(err, ERR_DENIED, "it answers %.20s: %s", source->frame.command,
                     message != NULL ? message : "");
}

static int log_in(struct activemq *source, const struct source_call *call, struct error *err)
{
    stomp_begin_head(&source->head, "CONNECT");
    stomp_add_header(&source->head, STOMP_1_0, "accept-version", "1.2");
    stomp_add_header(&source->head, STOMP_1_0, "host", call->address->host);
    stomp_add_header(&source->head, STOMP_1_0, "heart-beat", HEART_BEAT);
    if (call->settings->user[0] != '\0') {
        stomp_add_header(&source->head, STOMP_1_0, "login", call->settings->user);
        stomp_add_header(&source->head, STOMP_1_0, "passcode", call->settings->password);
    }
    int rc = write_frame(source, err);
    if (rc == 0)
        rc = read_frame(source, "CONNECTED", STOMP_1_0, SOURCE_PATIENCE_MS, err);
    if (rc != 0)
        return rc == ERR_BUSY ? error_set(err, ERR_IO, "it does not answer in STOMP") : rc;
    const char *site = stomp_header(&source->frame, SITE_PROPERTY);
    return site != NULL ? source_check_site(call, bytes_of_text(site), err) : 0;
}

static int subscribe(struct activemq *source, uint64_t prefetch, struct error *err)
{
    char destination[sizeof "/queue/" + DESTINATION_NAME_MAX];
    snprintf(destination, sizeof destination, "/queue/%s", source->call->queue);
    stomp_begin_head(&source->head, "SUBSCRIBE");
    stomp_add_number(&source->head, "id", 0);
    stomp_add_header(&source->head, STOMP_1_2, "destination", destination);
    stomp_add_header(&source->head, STOMP_1_2, "ack", "client-individual");
    stomp_add_number(&source->head, "activemq.prefetchSize", prefetch);
    source->is_subscribed = true;
    return write_frame(source, err);
}

static int open_source(void **result, const struct source_call *call, struct error *err)
{
    struct activemq *source = *result = NEW(struct activemq);
    source->call = call;
    int rc =
        blocking_socket_open(&source->socket, call->address, call->settings->tls_ca, SOURCE_PATIENCE_MS, err);
    return rc != 0 ? rc : log_in(source, call, err);
}

/* ActiveMQ gives a length only to a BytesMessage, and a body only to that and a TextMessage. It sends the
 * text as it has stored it, in Java's own kind of UTF-8. */
static int convert(struct stomp_frame *frame, struct source_message *message, struct error *err)
{
    bool is_bytes = stomp_header(frame, "content-length") != NULL;
    struct buffer text = {0};
    if (!is_bytes && frame->body.size == 0)
        return error_set(
            err, ERR_INVALID,
            "it has come without a body, as STOMP sends any ObjectMessage, MapMessage or StreamMessage");
    if (!is_bytes && !bytes_are_utf8(frame->body) && java_text_is_valid(frame->body)) {
        text.size = java_text_to_utf8(buffer_reserve(&text, frame->body.size), frame->body);
        frame->body = buffer_bytes(&text);
    }
    int rc = stomp_convert_message(frame, &message->envelope, &message->payload, err);
    buffer_release(&text);
    return rc;
}

static int fetch(void *arg, struct source_message *message, uint64_t room, uint64_t wait_ms,
                 struct error *err)
{
    struct activemq *source = arg;
    struct destination queue;
    int rc = source->is_subscribed ? 0 : subscribe(source, MINIMUM(room, SOURCE_HELD_MAX), err);
    if (rc == 0)
        rc = read_frame(source, "MESSAGE", STOMP_1_2, wait_ms, err);
    if (rc != 0)
        return rc;
    const char *destination = stomp_header(&source->frame, "destination");
    const char *receipt = stomp_header(&source->frame, "ack");
    if (receipt == NULL || destination == NULL || !stomp_parse_destination(destination, &queue))
        return error_set(err, ERR_INVALID, "a MESSAGE lacks its ack or its destination");
    const char *redelivered = stomp_header(&source->frame, "redelivered");
    message->is_redelivered = redelivered != NULL && strcmp(redelivered, "true") == 0;
    TEXT_COPY(message->queue, queue.name);
    buffer_append(&message->receipt, receipt, strlen(receipt) + 1);
    if (strlen(queue.name) > DESTINATION_NAME_MAX)
        message->defect = memory_copy_text("the queue's name is too long");
    else if (convert(&source->frame, message, err) != 0)
        message->defect = memory_copy_text(err->text);
    return 0;
}

static int acknowledge(void *arg, struct bytes receipt, struct error *err)
{
    struct activemq *source = arg;
    stomp_begin_head(&source->head, "ACK");
    stomp_add_header(&source->head, STOMP_1_2, "id", (const char *)receipt.data);
    return write_frame(source, err);
}

/* To close with input unread would reset the connection. */
static void disconnect(void *arg)
{
    struct activemq *source = arg;
    stomp_begin_head(&source->head, "DISCONNECT");
    int rc = write_frame(source, ERROR_IGNORED);
    for (uint64_t end_ms = clock_ms() + DISCONNECT_MS; rc == 0 && clock_ms() < end_ms;) {
        source->input.size = source->used = 0;
        rc = blocking_socket_read(&source->socket, &source->input, DISCONNECT_MS, ERROR_IGNORED);
    }
}

static void close_source(void *arg)
{
    struct activemq *source = arg;
    blocking_socket_close(&source->socket);
    buffer_release(&source->input);
    buffer_release(&source->head);
    free(source);
}

const struct source_ops activemq_source = {
    .name = "ActiveMQ",
    .open = open_source,
    .fetch = fetch,
    .acknowledge = acknowledge,
    .disconnect = disconnect,
    .close = close_source,
};
