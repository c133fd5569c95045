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
    struct nameserver_client *nameservers;
    struct catalog_feed *feed;
    struct group_hints hints;
    struct peer_formats peer_formats;
    struct replica_config identity;
    uint64_t id; /* in the place of a store id */
    Cluster__Broker registration;
    char address[ADDRESS_TEXT_MAX];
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
    struct error ignored;
    int rc = file_open(&mark, disk_path(path, config->common.data, FOLDER_SHARED_MARK), FILE_READ, &ignored);
    file_close(mark);
    return rc == 0;
}

static void look_for_store(struct store_lock_wait *wait)
{
    const char *detail = shared_store_is_mounted(wait->config) ? locked : missing;
    if (detail == wait->detail)
        return;
    wait->detail = detail;
    if (wait->nameservers != NULL)
        nameserver_client_announce(wait->nameservers);
    if (detail == missing)
        log_warning("waiting for %s: %s", wait->config->common.data, detail);
    else
        log_info("waiting for the lock of shared store %s", wait->config->common.data);
}

static Cluster__Broker *describe(void *arg)
{
    struct store_lock_wait *wait = arg;
    Cluster__Broker *broker = &wait->registration;
    replica_describe_config(&wait->identity, broker, wait->address);
    broker->store_id = wait->id;
    broker->in_sync = wait->detail == locked;
    broker->role = broker->in_sync ? CLUSTER__ROLE__SLAVE : broker->role;
    broker->state = broker->in_sync ? "in-sync" : "waiting";
    broker->detail = (char *)wait->detail;
    return broker;
}

static void ignore_version(void *arg, uint64_t version)
{
    (void)arg;
    (void)version;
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
    if (wait->nameservers != NULL)
        nameserver_client_tick(wait->nameservers, TICK_MS);
    look_for_store(wait);
    if (wait->detail == missing)
        return;
    int rc = folder_lock(wait->config->common.data, FILE_WRITE, &lock, &err);
    file_close(lock);
    /* Opening the store reports any other trouble. */
    if (rc != ERR_BUSY)
        wait->on_free(wait->arg);
}

static void open_nameservers(struct store_lock_wait *wait, struct loop *loop)
{
    const struct broker_config *config = wait->config;
    wait->feed = catalog_feed_new();
    struct nameserver_client_setup setup = {
        .loop = loop,
        .servers = &config->nameservers,
        .secrets = &config->common.secrets,
        .group = config->group,
        .feed = wait->feed,
        .hints = &wait->hints,
        .peer_formats = &wait->peer_formats,
        .store_id = wait->id,
        .register_interval_ms = config->register_interval_ms,
        .describe = describe,
        .on_version_hint = ignore_version,
        .arg = wait,
    };
    wait->nameservers = nameserver_client_open(&setup);
}

int store_lock_wait_open(struct store_lock_wait **result, struct loop *loop,
                         const struct broker_config *config, callback_fn *on_free, void *arg,
                         struct error *err)
{
    struct store_lock_wait *wait = NEW(struct store_lock_wait);
    *wait = (struct store_lock_wait){config,
                                     on_free,
                                     arg,
                                     timer_new(loop, tick, wait),
                                     .identity = broker_replica_config(config),
                                     .id = loop_random(loop)};
    look_for_store(wait);
    struct address address = address_of(config->common.host, config->http_port);
    int rc = address.port != 0 ? http_open(&wait->http, loop, 0, serve, wait, err) : 0;
    if (wait->http != NULL)
        rc = http_listen(wait->http, &address, err);
    if (rc != 0) {
        store_lock_wait_close(wait);
        return rc;
    }
    if (config->nameservers.count > 0)
        open_nameservers(wait, loop);
    timer_start(wait->ticker, TICK_MS);
    *result = wait;
    return 0;
}

const struct peer_formats *store_lock_wait_peers(const struct store_lock_wait *wait)
{
    return &wait->peer_formats;
}

void store_lock_wait_close(struct store_lock_wait *wait)
{
    if (wait == NULL)
        return;
    nameserver_client_close(wait->nameservers);
    catalog_feed_free(wait->feed);
    http_close(wait->http);
    timer_free(wait->ticker);
    free(wait);
}
