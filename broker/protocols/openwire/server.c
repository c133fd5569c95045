#include "broker/protocols/openwire/connection.h"

#include <stdio.h>

enum {
    LISTEN_RETRY_MS = 1000,
};

static void listen_or_retry(void *arg)
{
    struct openwire_server *server = arg;
    struct error err;
    if (listener_open(&server->listener, server->host->loop, &server->address, connection_accept, server,
                      &err) == 0)
        return;
    log_error("OpenWire clients cannot connect: %s", err.text);
    timer_start(server->retry, LISTEN_RETRY_MS);
}

int openwire_open(struct openwire_server **result, struct host *host, const struct address *address,
                  uint64_t inactivity_ms, struct error *err)
{
    struct listener *trial;
    int rc = listener_open(&trial, host->loop, address, connection_accept, NULL, err);
    if (rc != 0)
        return error_wrap(err, rc, "--openwire-port");
    listener_close(trial);
    struct openwire_server *server = NEW(struct openwire_server);
    *server = (struct openwire_server){.host = host, .address = *address, .inactivity_ms = inactivity_ms};
    server->instance = loop_random(host->loop);
    snprintf(server->producer_name, sizeof server->producer_name, "ID:tandemq-%s",
             host->config.group[0] != '\0' ? host->config.group : host->config.broker_name);
    server->retry = timer_new(host->loop, listen_or_retry, server);
    *result = server;
    return 0;
}

void openwire_start(struct openwire_server *server)
{
    if (server == NULL)
        return;
    advisories_start(server);
    listen_or_retry(server);
}

void openwire_stop(struct openwire_server *server)
{
    if (server == NULL)
        return;
    if (server->host->core != NULL)
        core_observe(server->host->core, NULL);
    timer_stop(server->retry);
    listener_close(server->listener);
    server->listener = NULL;
}

void openwire_close(struct openwire_server *server)
{
    if (server == NULL)
        return;
    openwire_stop(server);
    timer_free(server->retry);
    buffer_release(&server->encoded);
    buffer_release(&server->payload);
    free(server);
}
