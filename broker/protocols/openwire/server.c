#include "broker/protocols/openwire/openwire.h"
#include "common/memory.h"

enum {
    LISTEN_RETRY_MS = 1000,
};

struct openwire_server {
    struct host *host;
    struct address address;
    uint64_t inactivity_ms;
    struct listener *listener;
    struct timer *retry;
};

static void on_connection(void *arg, struct socket *socket)
{
    (void)arg;
    socket_close(socket);
}

static void listen_or_retry(void *arg)
{
    struct openwire_server *server = arg;
    struct error err;
    if (listener_open(&server->listener, server->host->loop, &server->address, on_connection, server, &err) ==
        0)
        return;
    log_error("OpenWire clients cannot connect: %s", err.text);
    timer_start(server->retry, LISTEN_RETRY_MS);
}

int openwire_open(struct openwire_server **result, struct host *host, const struct address *address,
                  uint64_t inactivity_ms, struct error *err)
{
    struct listener *trial;
    int rc = listener_open(&trial, host->loop, address, on_connection, NULL, err);
    if (rc != 0)
        return error_wrap(err, rc, "--openwire-port");
    listener_close(trial);
    struct openwire_server *server = NEW(struct openwire_server);
    *server = (struct openwire_server){.host = host, .address = *address, .inactivity_ms = inactivity_ms};
    server->retry = timer_new(host->loop, listen_or_retry, server);
    *result = server;
    return 0;
}

void openwire_start(struct openwire_server *server)
{
    if (server == NULL)
        return;
    listen_or_retry(server);
}

void openwire_stop(struct openwire_server *server)
{
    if (server == NULL)
        return;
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
    free(server);
}
