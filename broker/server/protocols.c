/* The protocols that a broker speaks, and their ports. */
#include "broker/protocols/amqp/amqp.h"
#include "broker/protocols/native/native.h"
#include "broker/protocols/openwire/openwire.h"
#include "broker/protocols/rocketmq/rocketmq.h"
#include "broker/protocols/stomp/stomp.h"
#include "broker/server/broker_internal.h"
#include "broker/session/client.h"

static void add_services(struct broker *broker)
{
    const struct broker_config *config = broker->config;
    struct host *host = &broker->host;
    struct address native = address_of(config->common.host, config->port);
    struct address openwire = address_of(config->common.host, config->openwire_port);
    struct address amqp = address_of(config->common.host, config->amqp_port);
    struct address stomp = address_of(config->common.host, config->stomp_port);
    struct address rocketmq = address_of(config->common.host, config->rocketmq_port);
    const char *advertised = config->group_address[0] != '\0' ? config->group_address : config->advertise;
    struct rocketmq_config rocketmq_config = {address_of(advertised, config->advertise_rocketmq_port),
                                              config->rocketmq_client_timeout_ms,
                                              config->rocketmq_check_interval_ms};
    native_open(host, &native);
    if (openwire.port != 0)
        openwire_open(host, &openwire, config->openwire_inactivity_ms);
    if (amqp.port != 0)
        amqp_open(host, &amqp,
                  &(struct amqp_config){config->amqp_virtual_hosts, config->amqp_heartbeat_ms,
                                        config->amqp_short_heartbeat_ms});
    if (stomp.port != 0)
        stomp_open(host, &stomp);
    if (rocketmq.port != 0)
        rocketmq_open(host, &rocketmq, &rocketmq_config);
}

int protocols_open(struct broker *broker, struct error *err)
{
    const struct broker_config *config = broker->config;
    add_services(broker);
    LIST_FOR_ITEMS (struct service, service, &broker->host.services, node) {
        const struct service_ops *ops = service->ops;
        struct port_spec spec = {ops->client->protocol,
                                 ops->option,
                                 service->address.port,
                                 ops->is_always_open ? PORT_ALWAYS_OPEN : PORT_FOR_CLIENTS,
                                 service_adopt,
                                 service,
                                 .needs_reset = ops->needs_reset,
                                 .sends_ungreeted = ops->sends_ungreeted};
        int rc = gateway_open_port(broker->gateway, &spec, err);
        if (rc != 0)
            return rc;
    }
    return mode_uses_storage(&config->mode) && config->nameservers.count > 0
               ? gateway_open_broker_port(broker->gateway, config->replication_port, err)
               : 0;
}
