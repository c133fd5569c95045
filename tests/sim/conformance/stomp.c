/* STOMP 1.2. A send's receipt id is its place among the client's sends. */
#include "broker/protocols/stomp/frames.h"
#include "tests/sim/conformance/driver.h"

#include <stdio.h>

#define QUEUE "/queue/" DESTINATION
#define CALL "call" /* the receipt id of all else */

#define HEADERS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* `headers` are names and values in turn. A NULL value leaves its header out. */
static void write_frame(struct sim_client *client, const char *command, const char *const *headers,
                        struct bytes body)
{
    struct buffer frame = {0};
    stomp_begin_head(&frame, command);
    for (; headers[0] != NULL; headers += 2)
        if (headers[1] != NULL)
            stomp_add_header(&frame, STOMP_1_2, headers[0], headers[1]);
    stomp_end_head(&frame);
    buffer_append(&frame, body.data, body.size);
    buffer_append(&frame, "", 1);
    sim_client_write(client, buffer_bytes(&frame));
    buffer_release(&frame);
}

static void call(struct sim_client *client, const char *command, const char *const *headers)
{
    write_frame(client, command, headers, bytes_of_text(""));
}

static const char *transaction_of(const struct sim_client *client)
{
    return client->is_transacted ? "t" : NULL;
}

static void greet(struct sim_client *client)
{
    call(client, "CONNECT", HEADERS("accept-version", "1.2"));
}

static void send_message(struct sim_client *client, struct bytes body)
{
    char receipt[24];
    snprintf(receipt, sizeof receipt, "%zu", client->send_count);
    write_frame(client, "SEND",
                HEADERS("destination", QUEUE, "persistent", "true", "receipt", receipt, "transaction",
                        transaction_of(client)),
                body);
}

static void subscribe(struct sim_client *client)
{
    call(client, "SUBSCRIBE",
         HEADERS("destination", QUEUE, "id", "s", "ack", "client-individual", "receipt", CALL));
}

static void acknowledge(struct sim_client *client, const struct sim_delivery *delivery)
{
    call(client, "ACK",
         HEADERS("id", (const char *)delivery->token.data, "receipt", CALL, "transaction",
                 transaction_of(client)));
}

static void commit(struct sim_client *client)
{
    call(client, "COMMIT", HEADERS("transaction", transaction_of(client), "receipt", CALL));
}

static void on_frame(struct sim_client *client, const struct stomp_frame *frame)
{
    const char *receipt = stomp_header(frame, "receipt-id");
    bool is_error = strcmp(frame->command, "ERROR") == 0;
    uint64_t send;
    if (strcmp(frame->command, "MESSAGE") == 0) {
        struct sim_delivery delivery = {.is_marked = stomp_header(frame, "redelivered") != NULL,
                                        .token = bytes_of_text(stomp_header(frame, "ack"))};
        sim_client_on_delivery(client, frame->body, delivery);
    } else if (strcmp(frame->command, "CONNECTED") == 0 && client->is_transacted) {
        call(client, "BEGIN", HEADERS("transaction", transaction_of(client), "receipt", CALL));
    } else if (receipt != NULL && stomp_parse_number(receipt, &send)) {
        sim_client_on_confirm(client, send, !is_error);
    } else if (receipt == NULL && is_error) {
        client->empty_frames++;
    } else {
        sim_client_on_answer(client, !is_error);
    }
}

static size_t read_frame(struct sim_client *client, struct bytes data)
{
    static struct stomp_frame frame;
    struct error err;
    if (data.data[0] == '\n') {
        client->empty_frames++;
        return 1;
    }
    int rc = stomp_frame_read(&frame, &(struct stomp_progress){0}, data, STOMP_1_2, KIB, &err);
    if (rc == ERR_BUSY)
        return 0;
    REQUIRE(rc == 0, "%s", err.text);
    on_frame(client, &frame);
    return frame.size;
}

const struct driver stomp_driver = {
    .name = "stomp",
    .port = 61613,
    .read = read_frame,
    .send = send_message,
    .greet = greet,
    .subscribe = subscribe,
    .acknowledge = acknowledge,
    .commit = commit,
};
