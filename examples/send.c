/* Sends numbered orders without waiting for each, and then waits for all their confirms.
 * Usage: example-send NAMESERVERS COUNT */
#include <stdio.h>
#include <stdlib.h>
#include <tandemq.h>

static tq_status send_orders(tq_client *client, long count)
{
    tq_message *message = NULL;
    tq_status status = tq_message_new(&message);
    for (long number = 0; number < count && status == TQ_OK; number++) {
        char text[32];
        int size = snprintf(text, sizeof text, "order %ld", number);
        status = tq_message_set_body(message, text, (size_t)size);
        if (status == TQ_OK)
            status = tq_send_async(client, "queue:orders", message, NULL, NULL);
    }
    tq_message_free(message);
    return status == TQ_OK ? tq_flush(client) : status;
}

int main(int argc, char **argv)
{
    tq_options *options = NULL;
    tq_client *client = NULL;
    if (argc != 3) {
        fputs("Usage: example-send NAMESERVERS COUNT\n", stderr);
        return 2;
    }
    int failed = tq_options_new(&options) || tq_options_set_nameservers(options, argv[1]) ||
                 tq_client_open(options, &client) || send_orders(client, strtol(argv[2], NULL, 10));
    if (failed)
        fprintf(stderr, "%s\n", tq_last_error());
    tq_client_close(client);
    tq_options_free(options);
    return failed;
}
