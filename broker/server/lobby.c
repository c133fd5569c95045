#include "broker/server/lobby.h"

#include "common/folder.h"
#include "common/http.h"
#include "common/log.h"
#include "common/memory.h"

enum {
    TICK_MS = 20,
};

struct lobby {
    const struct broker_config *config;
    callback_fn *on_free;
    void *arg;
    struct timer *ticker;
    struct http_server *http;
    struct directory *directory;
    struct roster *roster;
    struct census census;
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

bool lobby_sees_store(const struct broker_config *config)
{
    char path[DISK_PATH_MAX];
    struct file *mark = NULL;
    struct error ignored;
    int rc = file_open(&mark, disk_path(path, config->common.data, FOLDER_SHARED_MARK), FILE_READ, &ignored);
    file_close(mark);
    return rc == 0;
}

static void look_for_store(struct lobby *lobby)
{
    const char *detail = lobby_sees_store(lobby->config) ? locked : missing;
    if (detail == lobby->detail)
        return;
    lobby->detail = detail;
    if (lobby->directory != NULL)
        directory_announce(lobby->directory);
    if (detail == missing)
        log_warning("waiting for %s: %s", lobby->config->common.data, detail);
    else
        log_info("waiting for the lock of shared store %s", lobby->config->common.data);
}

static Cluster__Broker *describe(void *arg)
{
    struct lobby *lobby = arg;
    Cluster__Broker *broker = &lobby->registration;
    replica_describe_config(&lobby->identity, broker, lobby->address);
    broker->store_id = lobby->id;
    broker->in_sync = lobby->detail == locked;
    broker->role = broker->in_sync ? CLUSTER__ROLE__SLAVE : broker->role;
    broker->state = broker->in_sync ? "in-sync" : "waiting";
    broker->detail = (char *)lobby->detail;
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
    const struct lobby *lobby = arg;
    http_respond(request, is_health_check ? HTTP_OK : HTTP_UNAVAILABLE, "text/plain",
                 bytes_of_text(is_health_check ? "alive\n" : lobby->detail));
}

static void tick(void *arg)
{
    struct lobby *lobby = arg;
    struct file *lock = NULL;
    struct error err;
    timer_start(lobby->ticker, TICK_MS);
    if (lobby->directory != NULL)
        directory_tick(lobby->directory, TICK_MS);
    look_for_store(lobby);
    if (lobby->detail == missing)
        return;
    int rc = folder_lock(lobby->config->common.data, FILE_WRITE, &lock, &err);
    file_close(lock);
    /* Opening the store reports any other trouble. */
    if (rc != ERR_BUSY)
        lobby->on_free(lobby->arg);
}

static void open_directory(struct lobby *lobby, struct loop *loop)
{
    const struct broker_config *config = lobby->config;
    lobby->roster = roster_new();
    struct directory_setup setup = {
        .loop = loop,
        .servers = &config->nameservers,
        .secrets = &config->common.secrets,
        .group = config->group,
        .roster = lobby->roster,
        .census = &lobby->census,
        .peer_formats = &lobby->peer_formats,
        .store_id = lobby->id,
        .register_interval_ms = config->register_interval_ms,
        .describe = describe,
        .on_version_hint = ignore_version,
        .arg = lobby,
    };
    lobby->directory = directory_open(&setup);
}

int lobby_open(struct lobby **result, struct loop *loop, const struct broker_config *config,
               callback_fn *on_free, void *arg, struct error *err)
{
    struct lobby *lobby = NEW(struct lobby);
    *lobby = (struct lobby){config,
                            on_free,
                            arg,
                            timer_new(loop, tick, lobby),
                            .identity = broker_replica_config(config),
                            .id = loop_random(loop)};
    look_for_store(lobby);
    struct address address = address_of(config->common.host, config->http_port);
    int rc = address.port != 0 ? http_open(&lobby->http, loop, 0, serve, lobby, err) : 0;
    if (lobby->http != NULL)
        rc = http_listen(lobby->http, &address, err);
    if (rc != 0) {
        lobby_close(lobby);
        return rc;
    }
    if (config->nameservers.count > 0)
        open_directory(lobby, loop);
    timer_start(lobby->ticker, TICK_MS);
    *result = lobby;
    return 0;
}

const struct peer_formats *lobby_peers(const struct lobby *lobby)
{
    return &lobby->peer_formats;
}

void lobby_close(struct lobby *lobby)
{
    if (lobby == NULL)
        return;
    directory_close(lobby->directory);
    roster_free(lobby->roster);
    http_close(lobby->http);
    timer_free(lobby->ticker);
    free(lobby);
}
