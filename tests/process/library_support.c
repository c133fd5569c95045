#include "library_support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fail_check(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: not true: %s (last error: %s)\n", file, line, condition, tq_last_error());
    _Exit(EXIT_FAILURE);
}

void pause_for_test(void)
{
    puts("paused");
    fflush(stdout);
    CHECK(getchar() == '\n');
}

tq_client *open_client(const tq_options *options)
{
    tq_client *client = NULL;
    OK(tq_client_open(options, &client));
    return client;
}

tq_consumer *subscribe(tq_client *client, const char *destination)
{
    tq_consumer *consumer = NULL;
    OK(tq_consumer_open(client, destination, NULL, &consumer));
    return consumer;
}

tq_message *message_of(const char *text)
{
    tq_message *message = NULL;
    OK(tq_message_new(&message));
    OK(tq_message_set_body(message, text, strlen(text)));
    return message;
}

tq_status send_text(tq_client *client, const char *destination, const char *text)
{
    tq_message *message = message_of(text);
    tq_status status = tq_send(client, destination, message);
    tq_message_free(message);
    return status;
}

tq_message *receive_text(tq_consumer *consumer, const char *text)
{
    tq_message *message = NULL;
    OK(tq_receive(consumer, PATIENCE_MS, &message));
    if (strcmp(tq_message_body(message), text) != 0)
        fprintf(stderr, "got '%s', not '%s'\n", (const char *)tq_message_body(message), text);
    CHECK(strcmp(tq_message_body(message), text) == 0);
    return message;
}

void consume_text(tq_consumer *consumer, const char *text)
{
    tq_message *message = receive_text(consumer, text);
    OK(tq_ack(consumer, message));
    tq_message_free(message);
}

void expect_nothing_more(tq_client *client, tq_consumer *consumer, const char *destination)
{
    OK(send_text(client, destination, "the end"));
    consume_text(consumer, "the end");
}
