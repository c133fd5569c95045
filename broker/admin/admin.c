/* The routes, and which requests may take them. */
#include "broker/admin/call.h"
#include "common/log.h"
#include "common/memory.h"

#include <arpa/inet.h>
#include <strings.h>

enum access {
    ANY_NAME, /* it tells nothing of messages, and monitors know the broker by names of their own */
    ANY_ROLE,
    ON_MASTER, /* it uses the core */
};

struct admin_route {
    const char *method;
    const char *path;
    enum access access;
    const char *parameters;
    void (*serve)(struct call *call);
};

/* openapi.json describes each. */
/* clang-format off */
static const struct admin_route routes[] = {
    {"GET",    "/healthz",              ANY_NAME,  "", serve_health},
    {"GET",    "/healthz/master",       ANY_NAME,  "", serve_master_check},
    {"GET",    "/metrics",              ANY_NAME,  "", serve_metrics},
    {"GET",    "/api/v1/status",        ANY_ROLE,  "", serve_status},
    {"POST",   "/api/v1/switchover",    ANY_ROLE,  "", serve_switchover},
    {"GET",    "/api/v1/connections",   ANY_ROLE,  "offset,limit", serve_connections},
    {"DELETE", "/api/v1/connections",   ANY_ROLE,  "id", serve_disconnect},
    {"GET",    "/api/v1/consumers",     ON_MASTER, "limit", serve_consumers},
    {"GET",    "/api/v1/destinations",  ON_MASTER, "match,offset,limit", serve_destinations},
    {"PUT",    "/api/v1/destinations",  ON_MASTER, "destination", serve_create},
    {"DELETE", "/api/v1/destinations",  ON_MASTER, "destination,vhost", serve_delete},
    {"DELETE", "/api/v1/subscriptions", ON_MASTER, "name,client_id", serve_unsubscribe},
    {"GET",    "/api/v1/messages",      ON_MASTER, "destination,vhost,selector,limit", serve_browse},
    {"DELETE", "/api/v1/messages",      ON_MASTER, "destination,vhost", serve_purge},
    {"POST",   "/api/v1/move",          ON_MASTER, "destination,vhost,to,selector,limit", serve_move},
    {"POST",   "/api/v1/replay",        ON_MASTER, "destination,vhost,selector,limit", serve_replay},
};
/* clang-format on */

/* A foreign page can point a name of its own at this broker, and a browser then takes the two for one site.
 */
static bool is_own_name(const struct broker_config *config, const char *authority)
{
    char host[HOST_MAX + 1];
    struct in6_addr ignored;
    bool is_bracketed = authority[0] == '[';
    text_copy(host, MINIMUM(strcspn(authority + is_bracketed, is_bracketed ? "]" : ":") + 1, sizeof host),
              authority + is_bracketed);
    return inet_pton(is_bracketed ? AF_INET6 : AF_INET, host, &ignored) == 1 ||
           strcasecmp(host, "localhost") == 0 || strcasecmp(host, config->common.host) == 0 ||
           strcasecmp(host, config->advertise) == 0 || text_list_has(config->http_names, host);
}

/* A browser names the page behind any request to another site that could change something or be read. */
static bool is_from_elsewhere(const char *origin, const char *authority)
{
    const char *start = origin != NULL ? strstr(origin, "://") : NULL;
    return origin != NULL && (start == NULL || authority == NULL || strcasecmp(start + 3, authority) != 0);
}

static void take_route(struct call *call, const struct admin_route *route)
{
    struct admin *admin = call->admin;
    const char *authority = http_header(call->request, "Host");
    const char *stray = http_stray_parameter(call->request, route->parameters);
    bool changes = strcmp(route->method, "GET") != 0;
    struct error why;
    if (route->access != ANY_NAME && authority != NULL && !is_own_name(admin->config, authority)) {
        call_fail(call, HTTP_FORBIDDEN, "%.100s is not among the broker's --http-names", authority);
    } else if (is_from_elsewhere(http_header(call->request, "Origin"), authority)) {
        call_fail(call, HTTP_FORBIDDEN, "pages of other sites may not use this port");
    } else if (stray != NULL) {
        call_fail(call, HTTP_BAD_REQUEST,
                  "the parameter '%.100s' is unknown, repeated or malformed; this route takes: %s", stray,
                  route->parameters[0] != '\0' ? route->parameters : "none");
    } else if (route->access == ON_MASTER && (admin->host->core == NULL || admin->host->is_draining)) {
        admin->host->config.explain(admin->host->config.arg, &why);
        call_fail(call, HTTP_UNAVAILABLE, "%s", why.text);
    } else {
        call->core = route->access == ON_MASTER ? admin->host->core : NULL;
        if (changes && call->core != NULL)
            core_fence(call->core);
        route->serve(call);
    }
}

static void on_request(void *arg, struct http_request *request)
{
    struct admin *admin = arg;
    struct call *call = NEW(struct call);
    const char *method = strcmp(http_method(request), "HEAD") == 0 ? "GET" : http_method(request);
    bool has_path = false;
    *call = (struct call){.admin = admin, .request = request};
    list_append(&admin->calls, &call->node);
    for (const struct admin_route *route = routes; route < routes + COUNT_OF(routes); route++) {
        if (strcmp(route->path, http_path(request)) != 0)
            continue;
        if (strcmp(route->method, method) == 0) {
            take_route(call, route);
            return;
        }
        has_path = true;
    }
    if (has_path)
        call_fail(call, HTTP_WRONG_METHOD, "%.20s is not a method of this path; see /openapi.json", method);
    else if (strcmp(method, "GET") != 0 || !serve_file(call))
        call_fail(call, HTTP_NOT_FOUND, "there is no such path; see /openapi.json");
}

static void on_stop(void *admin)
{
    calls_abort(admin, true, "the broker has stopped serving");
}

int admin_open(struct admin **result, struct broker *broker, const struct broker_config *config,
               struct error *err)
{
    struct admin *admin = NEW(struct admin);
    struct address address = {.port = config->http_port};
    TEXT_COPY(address.host, config->common.host);
    json_set_alloc_funcs(memory_allocate, free);
    *admin = (struct admin){.broker = broker, .config = config, .host = broker_host(broker)};
    list_init(&admin->calls);
    admin->poll = timer_new(admin->host->loop, calls_poll, admin);
    admin->watcher = (struct watcher){on_stop, finish_switchover, admin};
    admin->host->watcher = &admin->watcher;
    int rc = http_open(&admin->http, admin->host->loop, &address, on_request, admin, err);
    if (rc != 0) {
        admin_close(admin);
        return error_wrap(err, rc, "--http-port");
    }
    *result = admin;
    return 0;
}

void admin_close(struct admin *admin)
{
    if (admin == NULL)
        return;
    calls_abort(admin, false, "the broker is stopping");
    admin->host->watcher = NULL;
    http_close(admin->http);
    timer_free(admin->poll);
    free(admin);
}
