/* STOMP 1.2. A send's receipt id is its place among the client's sends. */
#include "tests/sim/conformance/driver.h"

#include <stdarg.h>
#include <stdio.h>

#define QUEUE "destination:/queue/" DESTINATION "\n"
#define TRANSACTION "transaction:t\n"
#define CALL "receipt:call\n" /* for all but sends */

PRINTF_LIKE(2, 3) static void write_frame(struct sim_client *client, const char *format, ...)
{
    char frame[256];
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(frame, sizeof frame, format, arguments);
    va_end(arguments);
    ASSERT(size < sizeof frame);
    sim_client_write(client, (struct bytes){(const uint8_t *)frame, size + 1});
}

static const char *transaction_of(const struct sim_client *client)
{
    return client->is_transacted ? TRANSACTION : "";
}

static void greet(struct sim_client *client)
{
    write_frame(client, "CONNECT\naccept-version:1.2\n\n");
}

static void send_message(struct sim_client *client, struct bytes body)
{
    write_frame(client, "SEND\n" QUEUE "persistent:true\nreceipt:%zu\n%s\n%.*s", client->send_count,
                transaction_of(client), (int)body.size, (const char *)body.data);
}

static void subscribe(struct sim_client *client)
{
    write_frame(client, "SUBSCRIBE\n" QUEUE "id:s\nack:client-individual\n" CALL "\n");
}

/* The token is still escaped. */
static void acknowledge(struct sim_client *client, const struct sim_delivery *delivery)
{
    write_frame(client, "ACK\nid:%s\n" CALL "%s\n", (const char *)delivery->token.data,
                transaction_of(client));
}

static void commit(struct sim_client *client)
{
    write_frame(client, "COMMIT\n" TRANSACTION CALL "\n");
}

/* `start` is like "\nname:". The value's `data` is NULL if the frame lacks the header. */
static struct bytes header(const char *frame, const char *start)
{
    const char *found = strstr(frame, start);
    if (found == NULL || found > strstr(frame, "\n\n"))
        return (struct bytes){0};
    found += strlen(start);
    return (struct bytes){(const uint8_t *)found, strcspn(found, "\n")};
}

static bool is_command(const char *frame, const char *line)
{
    return bytes_begin_with(bytes_of_text(frame), line);
}

static void on_frame(struct sim_client *client, const char *frame)
{
    const char *gap = strstr(frame, "\n\n");
    REQUIRE(gap != NULL, "a frame's headers have no end");
    const char *receipt = (const char *)header(frame, "\nreceipt-id:").data;
    uint64_t send = receipt != NULL ? strtoull(receipt, NULL, 10) : 0;
    bool is_error = is_command(frame, "ERROR\n");
    if (is_command(frame, "MESSAGE\n")) {
        struct sim_delivery delivery = {.is_marked =
                                            bytes_begin_with(header(frame, "\nredelivered:"), "true"),
                                        .token = header(frame, "\nack:")};
        sim_client_on_delivery(client, bytes_of_text(gap + 2), delivery);
    } else if (is_command(frame, "CONNECTED\n") && client->is_transacted) {
        write_frame(client, "BEGIN\n" TRANSACTION CALL "\n");
    } else if (send != 0) {
        sim_client_on_confirm(client, send, !is_error);
    } else if (receipt == NULL && is_error) {
        client->empty_frames++;
    } else {
        sim_client_on_answer(client, !is_error);
    }
}

/* No body of the suite has a zero byte. */
static size_t read_frame(struct sim_client *client, struct bytes data)
{
    if (data.data[0] == '\n') {
        client->empty_frames++;
        return 1;
    }
    const uint8_t *end = memchr(data.data, '\0', data.size);
    if (end == NULL)
        return 0;
    on_frame(client, (const char *)data.data);
    return (size_t)(end - data.data) + 1;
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
