/* The listeners, and who gets what they accept. */
#include "broker/gateway/internal.h"

enum {
    LISTEN_RETRY_MS = 1000,
};

struct port *ports_find(const struct gateway *gateway, const char *name)
{
    LIST_FOR_ITEMS (struct port, each, &gateway->ports, node)
        if (strcmp(each->spec.name, name) == 0)
            return each;
    return NULL;
}

static void on_accept(void *arg, struct socket *socket)
{
    struct port *port = arg;
    struct gateway *gateway = port->gateway;
    struct buffer ends = {0};
    bool is_floating = floating_has(gateway, socket, &ends);
    struct conn *conn = conn_new(gateway->loop, socket, NULL, NULL);
    if (port->spec.needs_reset)
        socket_reset_on_close(socket);
    if (is_floating && gateway_serves(gateway))
        watchers_send_clients(gateway, buffer_bytes(&ends), false);
    buffer_release(&ends);
    /* The floating address is about to leave a broker that does not serve, and would break the tunnel. */
    if (port->spec.kind == PORT_FOR_CLIENTS && !gateway_serves(gateway))
        tunnel_new(port, conn, is_floating);
    else
        port->spec.adopt(port->spec.arg, conn, (struct arrival){0});
}

static int listen_at(struct port *port, struct listener **listener, const char *host, struct error *err)
{
    const struct gateway *gateway = port->gateway;
    struct address address = address_of(host, port->spec.number);
    struct listener_options options = {
        .is_floating = listener == &port->floating || (gateway->floating.exists && address_is_wildcard(host)),
        .proxies = port->spec.kind != PORT_FOR_BROKERS ? gateway->config.proxies : NULL,
    };
    int rc = listener_open_with(listener, gateway->loop, &address, options, on_accept, port, err);
    return rc != 0 ? error_wrap(err, rc, "%s", port->spec.option) : 0;
}

static void set_listener(struct port *port, struct listener **listener, const char *host, bool is_wanted)
{
    struct error err;
    if (!is_wanted) {
        listener_close(*listener);
        *listener = NULL;
    } else if (*listener == NULL && port->retry_in_ms == 0 && listen_at(port, listener, host, &err) != 0) {
        log_error("%s", err.text);
        port->retry_in_ms = LISTEN_RETRY_MS;
    }
}

static void update(struct port *port)
{
    const struct gateway *gateway = port->gateway;
    const struct gateway_config *config = &gateway->config;
    enum port_kind kind = port->spec.kind;
    bool is_wanted =
        kind == PORT_ALWAYS_OPEN || (kind == PORT_FOR_CLIENTS ? gateway->is_open : gateway->serves);
    bool floats =
        kind != PORT_FOR_BROKERS && gateway->floating.exists && !address_is_wildcard(config->listen);
    if (port->spec.number == 0)
        return;
    set_listener(port, &port->listener, config->listen, is_wanted);
    set_listener(port, &port->floating, config->floating, floats && gateway->serves);
}

void ports_update(struct gateway *gateway, uint64_t elapsed_ms)
{
    LIST_FOR_ITEMS (struct port, port, &gateway->ports, node) {
        port->retry_in_ms -= MINIMUM(port->retry_in_ms, elapsed_ms);
        update(port);
    }
}

int gateway_open_port(struct gateway *gateway, const struct port_spec *spec, struct error *err)
{
    struct port *port = NEW(struct port);
    *port = (struct port){.gateway = gateway, .spec = *spec};
    list_append(&gateway->ports, &port->node);
    /* Brokers that share a machine may have the same port for brokers, as only one of them serves. */
    int rc = spec->number != 0 && spec->kind != PORT_FOR_BROKERS
                 ? listen_at(port, &port->listener, gateway->config.listen, err)
                 : 0;
    if (rc == 0)
        update(port);
    return rc;
}

static void adopt_caller(void *gateway, struct conn *conn, struct arrival arrival)
{
    (void)arrival;
    gateway_adopt_caller(gateway, conn);
}

int gateway_open_broker_port(struct gateway *gateway, uint16_t number, struct error *err)
{
    struct port_spec spec = {"",           "--replication-port", number, PORT_FOR_BROKERS,
                             adopt_caller, .arg = gateway};
    return gateway_open_port(gateway, &spec, err);
}

void gateway_close_port(struct gateway *gateway, const char *name)
{
    struct port *port = ports_find(gateway, name);
    if (port == NULL)
        return;
    tunnels_close(gateway, port);
    listener_close(port->listener);
    listener_close(port->floating);
    list_remove(&port->node);
    free(port);
}
