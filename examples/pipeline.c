/* Turns each order into exactly one invoice, whatever crashes, until its input ends.
 * Usage: example-pipeline NAMESERVERS */
#include <stdio.h>
#include <string.h>
#include <tandemq.h>

static tq_verdict invoice(void *arg, tq_client *client, tq_message *message)
{
    (void)arg;
    char text[128];
    const char *order = tq_message_body(message);
    if (strncmp(order, "order ", 6) != 0)
        return TQ_REJECT;
    snprintf(text, sizeof text, "invoice for %.100s", order);
    if (tq_message_set_body(message, text, strlen(text)) || tq_send(client, "queue:invoices", message))
        return TQ_REQUEUE;
    return TQ_ACK;
}

static void complain(void *arg, tq_status status, const char *text)
{
    (void)arg;
    fprintf(stderr, "%s: %s\n", tq_status_text(status), text);
}

int main(int argc, char **argv)
{
    tq_options *options = NULL;
    tq_listener_options *how = NULL;
    tq_listener *listener = NULL;
    if (argc != 2) {
        fputs("Usage: example-pipeline NAMESERVERS\n", stderr);
        return 2;
    }
    int failed = tq_options_new(&options) || tq_options_set_nameservers(options, argv[1]) ||
                 tq_listener_options_new(&how) || tq_listener_options_set_workers(how, 2) ||
                 tq_listener_options_set_batch(how, 100);
    if (!failed) {
        tq_listener_options_set_transacted(how, true);
        tq_listener_options_set_on_trouble(how, complain);
        failed = tq_listener_start(options, "queue:orders", NULL, how, invoice, NULL, &listener) != TQ_OK;
    }
    if (!failed) {
        while (getchar() != EOF) {
        }
        failed = tq_listener_stop(listener, 10000) != TQ_OK;
    }
    if (failed)
        fprintf(stderr, "%s\n", tq_last_error());
    tq_listener_options_free(how);
    tq_options_free(options);
    return failed;
}
