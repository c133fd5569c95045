#include "broker/protocols/openwire/connection.h"
#include "broker/session/destinations.h"

#include <stdio.h>

enum {
    TAGS_PER_MS_BITS = 20
};

/* Tags begin at the time, so that they rise from one master to the next, and a new cluster repeats none. */
static void start(void *arg)
{
    struct openwire_server *server = arg;
    uint64_t first_tag = (loop_wall_ms(server->service.host->loop) << TAGS_PER_MS_BITS) & (INT64_MAX >> 1);
    server->last_tag = MAXIMUM(server->last_tag, first_tag);
    advisories_start(server);
}

static void stop(void *arg)
{
    const struct openwire_server *server = arg;
    host_observe(server->service.host, NULL, NULL);
}

static void release(void *arg)
{
    struct openwire_server *server = arg;
    buffer_release(&server->encoded);
    buffer_release(&server->payload);
    ack_verdict_release(&server->verdict);
    free(server);
}

int openwire_open(struct host *host, const struct address *address, uint64_t inactivity_ms, struct error *err)
{
    static const struct service_ops ops = {
        "--openwire-port", &openwire_client_ops, false, start, stop, release};
    struct openwire_server *server = NEW(struct openwire_server);
    server->inactivity_ms = inactivity_ms;
    server->instance = loop_random(host->loop);
    snprintf(server->producer_name, sizeof server->producer_name, "ID:tandemq-%s",
             host->config.group[0] != '\0' ? host->config.group : host->config.broker_name);
    return service_open(&server->service, host, address, &ops, server, err);
}
