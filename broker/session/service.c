#include "broker/session/service.h"

#include "broker/session/client.h"

enum {
    LISTEN_RETRY_MS = 1000,
};

static void accept_client(void *arg, struct socket *socket)
{
    struct service *service = arg;
    client_open(service->host, socket, service->ops->client, service->arg);
}

static void listen_or_retry(void *arg)
{
    struct service *service = arg;
    struct error err;
    if (listener_open(&service->listener, service->host->loop, &service->address, accept_client, service,
                      &err) == 0)
        return;
    log_error("%s: %s", service->ops->option, err.text);
    timer_start(service->retry, LISTEN_RETRY_MS);
}

void service_add(struct service *service, struct host *host, const struct service_ops *ops, void *arg)
{
    *service = (struct service){.host = host, .ops = ops, .arg = arg};
    service->retry = timer_new(host->loop, listen_or_retry, service);
    list_append(&host->services, &service->node);
}

int service_open(struct service *service, struct host *host, const struct address *address,
                 const struct service_ops *ops, void *arg, struct error *err)
{
    struct listener *trial;
    service_add(service, host, ops, arg);
    service->address = *address;
    int rc = listener_open(&trial, host->loop, address, accept_client, service, err);
    if (rc != 0)
        return error_wrap(err, rc, "%s", ops->option);
    if (ops->is_always_open)
        service->listener = trial;
    else
        listener_close(trial);
    return 0;
}

void services_start(struct host *host)
{
    LIST_FOR_ITEMS (struct service, service, &host->services, node) {
        if (service->ops->on_start != NULL)
            service->ops->on_start(service->arg);
        if (service->ops->client != NULL && !service->ops->is_always_open)
            listen_or_retry(service);
    }
}

void services_stop(struct host *host)
{
    LIST_FOR_ITEMS (struct service, service, &host->services, node) {
        if (service->ops->on_stop != NULL && host->core != NULL)
            service->ops->on_stop(service->arg);
        if (service->ops->is_always_open)
            continue;
        timer_stop(service->retry);
        listener_close(service->listener);
        service->listener = NULL;
    }
}

void services_close(struct host *host)
{
    services_stop(host);
    for (struct service *service; (service = LIST_POP(struct service, &host->services, node)) != NULL;) {
        listener_close(service->listener);
        timer_free(service->retry);
        service->ops->release(service->arg);
    }
}
