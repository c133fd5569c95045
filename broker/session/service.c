#include "broker/session/service.h"

#include "broker/session/client.h"

void service_add(struct service *service, struct host *host, const struct address *address,
                 const struct service_ops *ops, void *arg)
{
    *service = (struct service){.host = host, .ops = ops, .arg = arg};
    if (address != NULL)
        service->address = *address;
    list_append(&host->services, &service->node);
}

void service_adopt(void *arg, struct conn *conn, struct arrival arrival)
{
    struct service *service = arg;
    struct client *client = client_adopt(service->host, conn, service->ops->client, service->arg);
    client->gateway = arrival.watch;
    if (arrival.is_abandoned && client->conn != NULL)
        client_send_away(client, PARTING_DISMISSED, "");
}

void services_start(struct host *host)
{
    LIST_FOR_ITEMS (struct service, service, &host->services, node)
        if (service->ops->on_start != NULL)
            service->ops->on_start(service->arg);
}

void services_stop(struct host *host)
{
    LIST_FOR_ITEMS (struct service, service, &host->services, node)
        if (service->ops->on_stop != NULL && host->core != NULL)
            service->ops->on_stop(service->arg);
}

void services_close(struct host *host)
{
    for (struct service *service; (service = LIST_POP(struct service, &host->services, node)) != NULL;)
        service->ops->release(service->arg);
}
