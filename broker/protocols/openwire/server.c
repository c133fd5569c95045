#include "broker/model/properties.h"
#include "broker/protocols/openwire/connection.h"

#include <stdio.h>

enum {
    TAGS_PER_MS_BITS = 20
};

/* Tags begin at the time, so that they rise from one master to the next, and a new cluster repeats none. */
static void start(void *arg)
{
    struct openwire_server *server = arg;
    uint64_t first_tag = (loop_wall_ms(server->host->loop) << TAGS_PER_MS_BITS) & (INT64_MAX >> 1);
    server->last_tag = MAXIMUM(server->last_tag, first_tag);
    base_matcher(server->host->core->base)->jms_id_prefix = server->producer_name;
    advisories_start(server);
}

static void stop(void *arg)
{
    const struct openwire_server *server = arg;
    core_observe(server->host->core, NULL);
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
    static const struct gate_ops ops = {"--openwire-port", connection_accept, start, stop, release};
    struct openwire_server *server = NEW(struct openwire_server);
    *server = (struct openwire_server){.host = host, .inactivity_ms = inactivity_ms};
    server->instance = loop_random(host->loop);
    snprintf(server->producer_name, sizeof server->producer_name, "ID:tandemq-%s",
             host->config.group[0] != '\0' ? host->config.group : host->config.broker_name);
    return gate_open(&server->gate, host, address, &ops, server, err);
}
