/* The routes, and which requests may take them. */
#include "broker/admin/call.h"
#include "broker/admin/cluster/routes.h"
#include "common/memory.h"

#include <arpa/inet.h>
#include <strings.h>

enum {
    SWITCHOVER_ANSWER_MS = 2000, /* which a master gives when it is one no longer */
};

/* Rights on destinations are the core's to check. */
enum audience {
    FOR_ANYBODY,
    FOR_USERS,
    FOR_MONITORS,
    FOR_ADMINISTRATORS,
};

enum {
    ANY_ROLE = 0,
    ON_MASTER = 1, /* it uses the core */
    ANY_NAME = 2,  /* it tells nothing of messages, and monitors know the broker by names of their own */
    WITH_BODY = 4,
    FOR_MASTER = 8, /* a broker that does not serve passes it on, as it does those that use the core */
};

struct admin_route {
    const char *method;
    const char *path;
    enum audience audience;
    unsigned settings;
    const char *parameters;
    void (*serve)(struct call *call);
};

/* openapi.json describes each. */
/* clang-format off */
static const struct admin_route routes[] = {
    {"GET",    "/healthz",              FOR_ANYBODY,        ANY_NAME,  "", serve_health},
    {"GET",    "/healthz/master",       FOR_ANYBODY,        ANY_NAME,  "", serve_master_check},
    {"GET",    "/healthz/ready",        FOR_ANYBODY,        ANY_NAME,  "", serve_readiness},
    {"GET",    "/metrics",              FOR_MONITORS,       ANY_NAME,  "", serve_metrics},
    {"GET",    "/api/v1/status",        FOR_USERS,          ANY_ROLE,  "", serve_status},
    {"POST",   "/api/v1/switchover",    FOR_ADMINISTRATORS, FOR_MASTER, "", serve_switchover},
    {"GET",    "/api/v1/connections",   FOR_MONITORS,       FOR_MASTER, "offset,limit", serve_connections},
    {"DELETE", "/api/v1/connections",   FOR_ADMINISTRATORS, FOR_MASTER, "id", serve_disconnect},
    {"GET",    "/api/v1/consumers",     FOR_MONITORS,       ON_MASTER, "offset,limit", serve_consumers},
    {"GET",    "/api/v1/destinations",  FOR_USERS,          ON_MASTER, "match,offset,limit", serve_destinations},
    {"PUT",    "/api/v1/destinations",  FOR_USERS,          ON_MASTER, "destination,existing,partitions,keep_ms,keep_bytes", serve_create},
    {"DELETE", "/api/v1/destinations",  FOR_USERS,          ON_MASTER, "destination,vhost", serve_delete},
    {"DELETE", "/api/v1/subscriptions", FOR_USERS,          ON_MASTER, "name,client_id", serve_unsubscribe},
    {"GET",    "/api/v1/messages",      FOR_USERS,          ON_MASTER, "destination,vhost,selector,limit", serve_browse},
    {"DELETE", "/api/v1/messages",      FOR_USERS,          ON_MASTER, "destination,vhost", serve_purge},
    {"POST",   "/api/v1/move",          FOR_USERS,          ON_MASTER, "destination,vhost,to,selector,limit", serve_move},
    {"POST",   "/api/v1/replay",        FOR_USERS,          ON_MASTER, "destination,vhost,selector,limit", serve_replay},
    {"GET",    "/api/v1/streams",       FOR_USERS,          ON_MASTER, "match,destination,offset,limit", serve_streams},
    {"GET",    "/api/v1/partitions",    FOR_USERS,          ON_MASTER, "destination", serve_partitions},
    {"GET",    "/api/v1/offsets",       FOR_USERS,          ON_MASTER, "destination,offset,limit", serve_consumer_groups},
    {"PUT",    "/api/v1/offsets",       FOR_USERS,          ON_MASTER, "destination,name,partition,to", serve_seek},
    {"DELETE", "/api/v1/offsets",       FOR_USERS,          ON_MASTER, "destination,name", serve_delete_consumer_group},
    {"GET",    "/api/v1/drain",         FOR_MONITORS,       ON_MASTER, "", serve_drain},
    {"PUT",    "/api/v1/drain",         FOR_ADMINISTRATORS, ON_MASTER, "", serve_change_drain},
    {"DELETE", "/api/v1/drain",         FOR_ADMINISTRATORS, ON_MASTER, "", serve_change_drain},
    {"POST",   "/api/v1/retire",        FOR_ADMINISTRATORS, ON_MASTER, "force", serve_retire},
    {"GET",    "/api/v1/users",         FOR_ADMINISTRATORS, ON_MASTER, "", serve_users},
    {"POST",   "/api/v1/users",         FOR_ADMINISTRATORS, ON_MASTER | WITH_BODY, "name", serve_put_user},
    {"PATCH",  "/api/v1/users",         FOR_ADMINISTRATORS, ON_MASTER | WITH_BODY, "name", serve_put_user},
    {"DELETE", "/api/v1/users",         FOR_ADMINISTRATORS, ON_MASTER, "name", serve_remove_user},
    {"GET",    "/api/v1/definitions",   FOR_ADMINISTRATORS, ON_MASTER, "", serve_export},
    {"POST",   "/api/v1/definitions",   FOR_ADMINISTRATORS, ON_MASTER | WITH_BODY, "vhost", serve_import},
    {"GET",    "/api/v1/backup",        FOR_ADMINISTRATORS, ON_MASTER, "", serve_backup},

    {"POST",   "/api/v1/admit",                FOR_ADMINISTRATORS, FOR_MASTER, "", serve_admit},
    {"POST",   "/api/v1/adopt",                FOR_ADMINISTRATORS, ANY_ROLE, "force", serve_adopt},
    {"POST",   "/api/v1/force-master",         FOR_ADMINISTRATORS, ANY_ROLE, "", serve_force_master},
    {"POST",   "/api/v1/raise-format",         FOR_ADMINISTRATORS, FOR_MASTER, "", serve_raise_format},
    {"GET",    "/api/v1/cluster",              FOR_MONITORS,       ANY_ROLE, "timeout_ms", serve_cluster},
    {"PUT",    "/api/v1/cluster/destinations", FOR_USERS,          ANY_ROLE, "destination,groups,partitions,keep_ms,keep_bytes,timeout_ms", serve_cluster_create},
    {"PUT",    "/api/v1/cluster/drain",        FOR_ADMINISTRATORS, ANY_ROLE, "group,timeout_ms", serve_cluster_begin_drain},
    {"DELETE", "/api/v1/cluster/drain",        FOR_ADMINISTRATORS, ANY_ROLE, "group,timeout_ms", serve_cluster_end_drain},
    {"POST",   "/api/v1/cluster/retire",       FOR_ADMINISTRATORS, ANY_ROLE, "group,force,timeout_ms", serve_cluster_retire},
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
           strcasecmp(host, config->advertise) == 0 ||
           (host[0] != '\0' && strcasecmp(host, config->group_address) == 0) ||
           text_list_has(config->http_names, host);
}

/* With logins a foreign page gains nothing: the browser has no credentials for its name. */
bool admin_answers_to(const struct broker_config *config, const char *authority)
{
    return authority == NULL || config->admin_password[0] != '\0' || is_own_name(config, authority);
}

static const struct admin_route *find_route(const struct http_request *request)
{
    for (const struct admin_route *route = routes; route < routes + COUNT_OF(routes); route++)
        if (strcmp(route->path, http_path(request)) == 0 && strcmp(route->method, http_method(request)) == 0)
            return route;
    return NULL;
}

static bool is_path(const char *path)
{
    for (const struct admin_route *route = routes; route < routes + COUNT_OF(routes); route++)
        if (strcmp(route->path, path) == 0)
            return true;
    return false;
}

static bool is_masters(const struct admin_route *route)
{
    return route != NULL && (route->settings & (ON_MASTER | FOR_MASTER));
}

bool admin_route_is_masters(const struct http_request *request)
{
    return is_masters(find_route(request));
}

/* A browser names the page behind any request to another site that could change something or be read. */
static bool is_from_elsewhere(const char *origin, const char *authority)
{
    const char *start = origin != NULL ? strstr(origin, "://") : NULL;
    return origin != NULL && (start == NULL || authority == NULL || strcasecmp(start + 3, authority) != 0);
}

static void serve(struct call *call)
{
    const struct admin_route *route = call->route;
    struct host *host = call->admin->host;
    const char *stray = http_stray_parameter(call->request, route->parameters);
    bool is_whole = http_body(call->request, &call->body);
    struct error why;
    if (stray != NULL) {
        call_fail(call, HTTP_BAD_REQUEST,
                  "the parameter '%.100s' is unknown, repeated or malformed; this route takes: %s", stray,
                  route->parameters[0] != '\0' ? route->parameters : "none");
    } else if (!(route->settings & WITH_BODY) && (!is_whole || call->body.size > 0)) {
        call_fail(call, HTTP_BAD_REQUEST, "parameters go in the URL; this route takes no body");
    } else if (!is_whole) {
        call_fail(call, HTTP_TOO_LARGE, "a body can have %d MiB, and all that are under way %d MiB",
                  (int)(ADMIN_BODY_MAX / MIB), HTTP_BODIES_SIZE_MAX >> 20);
    } else if ((route->settings & ON_MASTER) && !host_takes_clients(host)) {
        host->config.explain(host->config.arg, &why);
        call_fail(call, HTTP_UNAVAILABLE, "%s", why.text);
    } else {
        call->core = (route->settings & ON_MASTER) ? host->core : NULL;
        if (call->core != NULL)
            (strcmp(route->method, "GET") == 0 ? session_admit_unfenced : session_admit)(&call->session);
        route->serve(call);
    }
}

static void refuse_login(struct call *call, int rc, const struct error *err)
{
    /* The console has a form of its own, in place of the browser's dialogue. */
    if (rc == ERR_DENIED && http_header(call->request, "X-Requested-With") == NULL)
        http_add_header(call->request, "WWW-Authenticate", "Basic realm=\"TandemQ\", charset=\"UTF-8\"");
    call_fail(call, rc == ERR_DENIED ? HTTP_UNAUTHORIZED : HTTP_TOO_MANY, "%s", err->text);
}

static void log_in(struct call *call)
{
    const struct host *host = call->admin->host;
    enum audience audience = call->route->audience;
    struct credentials credentials = {.socket = http_socket(call->request)};
    struct error err;
    call->step = NULL;
    http_credentials(call->request, &credentials.name, &credentials.password);
    credentials.is_vouched_for = voucher_is_valid(call->admin, &credentials);
    int rc = credentials.socket == NULL
                 ? error_set(&err, ERR_DENIED, "the client has gone")
                 : login_try(host->logins, &call->login, host->config.state(host->config.arg), &credentials,
                             &call->session.user, &err);
    if (rc == ERR_BUSY)
        return;
    if (rc != 0)
        refuse_login(call, rc, &err);
    else if ((audience == FOR_ADMINISTRATORS && !user_is_administrator(call->session.user)) ||
             (audience == FOR_MONITORS && !user_is_monitor(call->session.user)))
        call_fail(call, HTTP_FORBIDDEN, "user %s is not %s", call->session.user->spec.name,
                  audience == FOR_MONITORS ? "a monitor" : "an administrator");
    else
        serve(call);
}

static void on_login_wake(void *call)
{
    call_go_on(call, log_in);
}

static void pass_on(void *admin, struct conn *conn)
{
    gateway_pass_on(broker_gateway(((struct admin *)admin)->broker), HTTP_PORT_NAME, conn);
}

static bool is_passed_on(const struct call *call)
{
    const struct socket *socket = http_socket(call->request);
    return socket != NULL && socket_is_passed_on(socket);
}

static bool should_pass_on(struct call *call)
{
    const struct admin *admin = call->admin;
    return !host_takes_clients(admin->host) && is_masters(call->route) && !is_passed_on(call) &&
           gateway_can_pass_on(broker_gateway(admin->broker), true) && http_body(call->request, &call->body);
}

static void take_route(struct call *call, const struct admin_route *route)
{
    const struct admin *admin = call->admin;
    const char *authority = http_header(call->request, "Host");
    /* A broker that passes a call on has checked the name. */
    bool is_any_name = (route->settings & ANY_NAME) || is_passed_on(call);
    call->route = route;
    call->login = (struct login){.wake = on_login_wake, .arg = call};
    if (!is_any_name && !admin_answers_to(admin->config, authority))
        call_fail(call, HTTP_FORBIDDEN, "%.100s is not among the broker's --http-names", authority);
    else if (is_from_elsewhere(http_header(call->request, "Origin"), authority))
        call_fail(call, HTTP_FORBIDDEN, "pages of other sites may not use this port");
    else if (route->audience == FOR_ANYBODY)
        serve(call);
    else if (should_pass_on(call))
        call_pass_on(call, pass_on);
    else
        call_take_turn(call, log_in);
}

static void on_request(void *arg, struct http_request *request)
{
    struct admin *admin = arg;
    struct call *call = NEW(struct call);
    const char *method = http_method(request);
    const struct admin_route *route = find_route(request);
    *call = (struct call){.admin = admin, .request = request};
    session_init(&call->session, admin->host);
    list_append(&admin->calls, &call->node);
    if (route != NULL)
        take_route(call, route);
    else if (is_path(http_path(request)))
        call_fail(call, HTTP_WRONG_METHOD, "%.20s is not a method of this path; see /openapi.json", method);
    else if (strcmp(method, "GET") != 0 || !serve_file(call))
        call_fail(call, HTTP_NOT_FOUND, "there is no such path; see /openapi.json");
}

static void on_stop(void *admin)
{
    calls_abort(admin, true, "the broker has stopped serving");
}

static void adopt(void *http, struct conn *conn, struct arrival arrival)
{
    (void)arrival;
    http_adopt(http, conn);
}

int admin_open_port(struct gateway *gateway, const struct broker_config *config, struct http_server *http,
                    struct error *err)
{
    static const char refusal[] = "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\n"
                                  "Connection: close\r\n\r\n"
                                  "{\"error\":\"this broker does not serve, and cannot reach a master\"}\n";
    struct port_spec spec = {
        HTTP_PORT_NAME, "--http-port", config->http_port,  PORT_ALWAYS_OPEN,
        adopt,          http,          .refusal = refusal, .answer_ms = SWITCHOVER_ANSWER_MS};
    return gateway_open_port(gateway, &spec, err);
}

int admin_open(struct admin **result, struct broker *broker, const struct broker_config *config,
               struct error *err)
{
    struct admin *admin = NEW(struct admin);
    json_set_alloc_funcs(memory_allocate, free);
    *admin = (struct admin){.broker = broker, .config = config, .host = broker_host(broker)};
    list_init(&admin->calls);
    admin->poll = timer_new(admin->host->loop, calls_poll, admin);
    admin->watcher = (struct watcher){on_stop, finish_command, admin};
    admin->host->watcher = &admin->watcher;
    int rc = http_open(&admin->http, admin->host->loop, ADMIN_BODY_MAX, on_request, admin, err);
    if (rc == 0)
        rc = admin_open_port(broker_gateway(broker), config, admin->http, err);
    if (rc != 0) {
        admin_close(admin);
        return rc;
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
    gateway_close_port(broker_gateway(admin->broker), HTTP_PORT_NAME);
    http_close(admin->http);
    worker_free(admin->parser);
    timer_free(admin->poll);
    free(admin);
}
