/* Prints invoices on four threads until it is interrupted. After a crash it may print one again.
 * Usage: example-worker NAMESERVERS */
#include <signal.h>
#include <stdio.h>
#include <tandemq.h>

static tq_verdict print(void *arg, tq_client *client, tq_message *message)
{
    (void)client;
    FILE *output = arg;
    if (fprintf(output, "%s\n", (const char *)tq_message_body(message)) < 0 || fflush(output) != 0)
        return TQ_REQUEUE;
    return TQ_ACK;
}

int main(int argc, char **argv)
{
    tq_options *options = NULL;
    tq_listener_options *how = NULL;
    tq_listener *listener = NULL;
    if (argc != 2) {
        fputs("Usage: example-worker NAMESERVERS\n", stderr);
        return 2;
    }
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    int failed = tq_options_new(&options) || tq_options_set_nameservers(options, argv[1]) ||
                 tq_listener_options_new(&how) || tq_listener_options_set_workers(how, 4) ||
                 tq_listener_start(options, "queue:invoices", NULL, how, print, stdout, &listener);
    if (!failed) {
        sigwait(&signals, &(int){0});
        failed = tq_listener_stop(listener, 10000) != TQ_OK;
    }
    if (failed)
        fprintf(stderr, "%s\n", tq_last_error());
    tq_listener_options_free(how);
    tq_options_free(options);
    return failed;
}
