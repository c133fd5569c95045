#include "broker/server/store_lock_wait.h"

#include "broker/admin/admin.h"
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
    struct loop *loop;
    struct gateway *gateway;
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

static void pass_on(void *gateway, struct conn *conn)
{
    gateway_pass_on(gateway, HTTP_PORT_NAME, conn);
}

/* It has no API of its own. The master takes the name that a call came by as checked, so that is done here.
 */
static void serve(void *arg, struct http_request *request)
{
    const struct store_lock_wait *wait = arg;
    const char *path = http_path(request);
    struct bytes body;
    if (strcmp(path, "/healthz") == 0)
        http_respond(request, HTTP_OK, "text/plain", bytes_of_text("alive\n"));
    else if (strcmp(path, "/healthz/ready") == 0 && wait->detail == locked)
        http_respond(request, HTTP_OK, "text/plain", bytes_of_text("ready\n"));
    else if (admin_route_is_masters(request) &&
             admin_answers_to(wait->config, http_header(request, "Host")) && http_body(request, &body) &&
             gateway_can_pass_on(wait->gateway, true))
        http_pass_on(request, pass_on, wait->gateway);
    else
        http_respond(request, HTTP_UNAVAILABLE, "text/plain", bytes_of_text(wait->detail));
}

/* It has no protocols, so it passes on only those whose bytes it need not read. */
static int open_ports(struct store_lock_wait *wait, struct error *err)
{
    const struct broker_config *config = wait->config;
    const struct port_spec specs[] = {
        {"openwire", "--openwire-port", .number = config->openwire_port},
        {"amqp", "--amqp-port", .number = config->amqp_port},
        {"stomp", "--stomp-port", .number = config->stomp_port, .sends_ungreeted = true},
        {"rocketmq", "--rocketmq-port", .number = config->rocketmq_port, .needs_reset = true,
         .sends_ungreeted = true},
    };
    struct gateway_config gateway_config = broker_gateway_config(config, NULL);
    int rc = 0;
    wait->gateway = gateway_new(wait->loop, &gateway_config);
    for (size_t i = 0; rc == 0 && gateway_config.passes_clients_on && i < COUNT_OF(specs); i++)
        rc = gateway_open_port(wait->gateway, &specs[i], err);
    if (rc == 0 && config->http_port != 0)
        rc = http_open(&wait->http, wait->loop, ADMIN_BODY_MAX, serve, wait, err);
    return rc == 0 && wait->http != NULL ? admin_open_port(wait->gateway, config, wait->http, err) : rc;
}

static void close_ports(struct store_lock_wait *wait)
{
    gateway_free(wait->gateway);
    http_close(wait->http);
    wait->gateway = NULL;
    wait->http = NULL;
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
    /* Another broker has been quicker to take the lock. */
    if (wait->gateway == NULL && open_ports(wait, &err) != 0)
        log_error("%s", err.text);
    struct master_hint master = nameserver_client_master(wait->nameservers);
    gateway_tick(wait->gateway, TICK_MS);
    gateway_advance(wait->gateway, master.address, master.least_epoch);
    if (wait->detail == missing)
        return;
    int rc = folder_lock(wait->config->common.data, FILE_WRITE, &lock, &err);
    file_close(lock);
    /* Opening the store reports any other trouble. */
    if (rc == ERR_BUSY)
        return;
    close_ports(wait);
    wait->on_free(wait->arg);
}

int store_lock_wait_open(struct store_lock_wait **result, struct loop *loop,
                         const struct broker_config *config, callback_fn *on_free, void *arg,
                         struct error *err)
{
    struct store_lock_wait *wait = NEW(struct store_lock_wait);
    *wait = (struct store_lock_wait){config,       on_free,
                                     arg,          timer_new(loop, tick, wait),
                                     .loop = loop, .identity = broker_replica_config(config)};
    /* It has no store id yet, so a random one stands in. */
    wait->nameservers = nameserver_client_new(
        &(struct nameserver_client_setup){loop, &wait->identity, loop_random(loop), describe, NULL, wait});
    check_mount(wait);
    int rc = open_ports(wait, err);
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
    close_ports(wait);
    timer_free(wait->ticker);
    free(wait);
}
