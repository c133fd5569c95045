#include "broker/server/store_lock_wait.h"

#include "common/folder.h"
#include "common/http/server.h"
#include "common/log.h"
#include "common/memory.h"

enum {
    TICK_MS = 20,
};

struct store_lock_wait {
    const struct broker_config *config;
    callback_fn *on_free;
    void *arg;
    struct timer *ticker;
    struct http_server *http;
    struct replica_config identity;
    struct nameserver_client *nameservers;
    const char *detail;
};

static const char locked[] = "another broker holds the lock of the shared store";
static const char missing[] =
    "the shared store is not there: mount it or, for a new one, create the file " FOLDER_SHARED_MARK
    " in its folder";

bool shared_store_is_mounted(const struct broker_config *config)
{
    char path[DISK_PATH_MAX];
    struct file *mark = NULL;
    int rc =
        file_open(&mark, disk_path(path, config->common.data, FOLDER_SHARED_MARK), FILE_READ, ERROR_IGNORED);
    file_close(mark);
    return rc == 0;
}

static void check_mount(struct store_lock_wait *wait)
{
    const char *detail = shared_store_is_mounted(wait->config) ? locked : missing;
    if (detail == wait->detail)
        return;
    wait->detail = detail;
    nameserver_client_note_change(wait->nameservers);
    if (detail == missing)
        log_warning("waiting for %s: %s", wait->config->common.data, detail);
    else
        log_info("waiting for the lock of shared store %s", wait->config->common.data);
}

static void describe(void *arg, Cluster__Broker *broker)
{
    const struct store_lock_wait *wait = arg;
    broker->in_sync = wait->detail == locked;
    broker->role = broker->in_sync ? CLUSTER__ROLE__SLAVE : broker->role;
    broker->state = broker->in_sync ? "in-sync" : "waiting";
    broker->detail = (char *)wait->detail;
}

static void serve(void *arg, struct http_request *request)
{
    bool is_health_check = strcmp(http_path(request), "/healthz") == 0;
    const struct store_lock_wait *wait = arg;
    http_respond(request, is_health_check ? HTTP_OK : HTTP_UNAVAILABLE, "text/plain",
                 bytes_of_text(is_health_check ? "alive\n" : wait->detail));
}

static void tick(void *arg)
{
    struct store_lock_wait *wait = arg;
    struct file *lock = NULL;
    struct error err;
    timer_start(wait->ticker, TICK_MS);
    nameserver_client_tick(wait->nameservers, TICK_MS);
    check_mount(wait);
    nameserver_client_flush(wait->nameservers);
    if (wait->detail == missing)
        return;
    int rc = folder_lock(wait->config->common.data, FILE_WRITE, &lock, &err);
    file_close(lock);
    /* Opening the store reports any other trouble. */
    if (rc != ERR_BUSY)
        wait->on_free(wait->arg);
}

int store_lock_wait_open(struct store_lock_wait **result, struct loop *loop,
                         const struct broker_config *config, callback_fn *on_free, void *arg,
                         struct error *err)
{
    struct store_lock_wait *wait = NEW(struct store_lock_wait);
    *wait = (struct store_lock_wait){config, on_free, arg, timer_new(loop, tick, wait),
                                     .identity = broker_replica_config(config)};
    /* It has no store id yet, so a random one stands in. */
    wait->nameservers = nameserver_client_new(
        &(struct nameserver_client_setup){loop, &wait->identity, loop_random(loop), describe, NULL, wait});
    check_mount(wait);
    struct address address = address_of(config->common.host, config->http_port);
    int rc = address.port != 0 ? http_open(&wait->http, loop, 0, serve, wait, err) : 0;
    if (wait->http != NULL)
        rc = http_listen(wait->http, &address, err);
    if (rc != 0) {
        store_lock_wait_close(wait);
        return rc;
    }
    nameserver_client_connect(wait->nameservers);
    timer_start(wait->ticker, TICK_MS);
    *result = wait;
    return 0;
}

const struct peer_formats *store_lock_wait_peers(const struct store_lock_wait *wait)
{
    return nameserver_client_peer_formats(wait->nameservers);
}

void store_lock_wait_close(struct store_lock_wait *wait)
{
    if (wait == NULL)
        return;
    nameserver_client_free(wait->nameservers);
    http_close(wait->http);
    timer_free(wait->ticker);
    free(wait);
}
