/* Where connections go now. */
#include "broker/gateway/internal.h"

static bool has_hope(const struct gateway *gateway)
{
    return gateway->masterless_ms < HOLD_MS;
}

bool gateway_can_pass_on(const struct gateway *gateway, bool may_wait)
{
    return gateway->config.passes_clients_on && !gateway->is_stopping &&
           (may_wait ? has_hope(gateway) : watch_finds_master(gateway));
}

static bool watch_is_outdated(const struct gateway *gateway)
{
    const struct watch *watch = gateway->watch;
    return gateway->serves || (watch->epoch != 0 && watch->epoch < gateway->least_epoch) ||
           !address_equal(&watch->address, &gateway->master);
}

static void settle(void *arg)
{
    struct gateway *gateway = arg;
    bool served = gateway->serves;
    bool was_open = gateway->is_open;
    gateway->serves = gateway_serves(gateway);
    if (gateway->watch != NULL && watch_is_outdated(gateway))
        watch_close(gateway);
    if (gateway->watch == NULL && !gateway->serves && gateway->master.port != 0 &&
        gateway->watch_again_in_ms == 0)
        watch_open(gateway);
    if (gateway->serves || watch_finds_master(gateway))
        gateway->masterless_ms = 0;
    gateway->is_open = gateway->serves || gateway_can_pass_on(gateway, true);
    if (gateway->serves != served || gateway->is_open != was_open)
        ports_update(gateway, 0);
    if (gateway->serves && !served)
        floating_take_over(gateway);
    tunnels_release(gateway);
    if (watch_finds_master(gateway)) {
        gateway->watch->has_let_go = gateway->watch->has_let_go || floating_let_go(gateway);
        watch_offer_salvage(gateway->watch);
    }
    watchers_advance(gateway);
}

void gateway_advance(struct gateway *gateway, const struct address *master, uint64_t least_epoch)
{
    if (!gateway_serves(gateway)) {
        if (least_epoch != gateway->least_epoch || !address_equal(master, &gateway->master))
            gateway->watch_again_in_ms = 0;
        gateway->master = *master;
        gateway->least_epoch = least_epoch;
    }
    settle(gateway);
}

void gateway_tick(struct gateway *gateway, uint64_t elapsed_ms)
{
    gateway->masterless_ms += elapsed_ms;
    gateway->watch_again_in_ms -= MINIMUM(gateway->watch_again_in_ms, elapsed_ms);
    if (gateway->watch != NULL)
        watch_tick(gateway->watch, elapsed_ms);
    tunnels_tick(gateway, elapsed_ms);
    watchers_tick(gateway, elapsed_ms);
    ports_update(gateway, elapsed_ms);
    gateway_wake(gateway);
}

void gateway_pass_on(struct gateway *gateway, const char *port, struct conn *conn)
{
    tunnel_new(ports_find(gateway, port), conn, false);
}

void gateway_stop(struct gateway *gateway)
{
    if (!gateway->is_stopping)
        watch_close(gateway);
    gateway->is_stopping = true;
    gateway_wake(gateway);
}

bool gateway_is_done(const struct gateway *gateway)
{
    const struct host *host = gateway->config.host;
    bool has_salvage = host != NULL && host->salvage.waiting_count > 0;
    return !has_hope(gateway) || (!has_salvage && !tunnels_have_input(gateway));
}

size_t gateway_connections(const struct gateway *gateway)
{
    return gateway->tunnel_count;
}

struct gateway *gateway_new(struct loop *loop, const struct gateway_config *config)
{
    struct gateway *gateway = NEW(struct gateway);
    *gateway = (struct gateway){
        .loop = loop, .config = *config, .masterless_ms = HOLD_MS, .settle = {.run = settle, .arg = gateway}};
    list_init(&gateway->ports);
    list_init(&gateway->held);
    list_init(&gateway->tunnels);
    list_init(&gateway->strangers);
    list_init(&gateway->watchers);
    floating_init(gateway);
    return gateway;
}

void gateway_free(struct gateway *gateway)
{
    if (gateway == NULL)
        return;
    tunnels_close(gateway, NULL);
    watch_close(gateway);
    callers_close(gateway);
    LIST_FOR_ITEMS (struct port, each, &gateway->ports, node)
        gateway_close_port(gateway, each->spec.name);
    floating_release(gateway);
    task_cancel(&gateway->settle);
    free(gateway);
}
