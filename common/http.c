#include "common/http.h"

#include "common/memory.h"
#include "common/os/os.h"
#include "common/relay.h"
#include "common/text.h"

#include <fcntl.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <unistd.h>

struct http_server {
    struct loop *loop;
    struct MHD_Daemon *daemon;
    struct socket *events; /* the library's epoll descriptor */
    struct listener *listener;
    struct timer *timer;
    struct task run;
    struct relays relays;
    http_handler_fn *handler;
    void *arg;
};

struct http_request {
    struct http_server *server;
    struct MHD_Connection *connection;
    const char *method;
    const char *path;
    bool has_body;
    bool is_suspended;
    unsigned status;
    struct MHD_Response *response;
};

static void run(void *arg)
{
    struct http_server *server = arg;
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    MHD_run(server->daemon);
    if (MHD_get_timeout(server->daemon, &timeout_ms) == MHD_YES)
        timer_start(server->timer, timeout_ms);
}

static void on_events(void *arg, bool readable, bool writable)
{
    (void)readable;
    (void)writable;
    run(arg);
}

const char *http_method(const struct http_request *request)
{
    return request->method;
}

const char *http_path(const struct http_request *request)
{
    return request->path;
}

const char *http_header(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *http_parameter(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

struct stray_search {
    const struct http_request *request;
    const char *known;
    const char *found;
};

static enum MHD_Result check_parameter(void *arg, enum MHD_ValueKind kind, const char *name, size_t name_size,
                                       const char *value, size_t value_size)
{
    struct stray_search *search = arg;
    (void)kind;
    if (name_size > 0 && strlen(name) == name_size && text_list_has(search->known, name) && value != NULL &&
        strlen(value) == value_size && http_parameter(search->request, name) == value /* else a repeat */)
        return MHD_YES;
    search->found = name;
    return MHD_NO;
}

const char *http_stray_parameter(const struct http_request *request, const char *known)
{
    struct stray_search search = {request, known, NULL};
    MHD_get_connection_values_n(request->connection, MHD_GET_ARGUMENT_KIND, check_parameter, &search);
    return search.found;
}

void http_respond(struct http_request *request, unsigned status, const char *type, struct bytes body)
{
    static const char *const headers[][2] = {
        {"Cache-Control", "no-store"},
        {"Content-Security-Policy", "default-src 'self'; base-uri 'none'; frame-ancestors 'none'"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"X-Content-Type-Options", "nosniff"},
    };
    ASSERT(request->response == NULL);
    request->status = status;
    request->response = MHD_create_response_from_buffer(body.size, (void *)body.data, MHD_RESPMEM_MUST_COPY);
    ASSERT(request->response != NULL);
    MHD_add_response_header(request->response, "Content-Type", type);
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        MHD_add_response_header(request->response, headers[i][0], headers[i][1]);
    if (!request->is_suspended)
        return;
    request->is_suspended = false;
    MHD_resume_connection(request->connection);
    loop_defer(request->server->loop, &request->server->run);
}

/* Called for the headers, for each part of a body, at the end, and again after a resumption. */
static enum MHD_Result on_request(void *arg, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *body,
                                  size_t *body_size, void **slot)
{
    struct http_server *server = arg;
    struct http_request *request = *slot;
    (void)version;
    (void)body;
    if (request == NULL) {
        *slot = request = NEW(struct http_request);
        *request = (struct http_request){server, connection, method, path, .has_body = false};
        return MHD_YES;
    }
    if (*body_size > 0) {
        request->has_body = true;
        *body_size = 0;
        return MHD_YES;
    }
    if (request->response == NULL && request->has_body)
        http_respond(request, MHD_HTTP_BAD_REQUEST, "application/json",
                     bytes_of_text("{\"error\": \"parameters go in the URL; a request has no body\"}\n"));
    if (request->response == NULL)
        server->handler(server->arg, request);
    if (request->response != NULL)
        return MHD_queue_response(connection, request->status, request->response);
    request->is_suspended = true;
    MHD_suspend_connection(connection);
    return MHD_YES;
}

static void on_completed(void *arg, struct MHD_Connection *connection, void **slot,
                         enum MHD_RequestTerminationCode why)
{
    struct http_request *request = *slot;
    (void)arg;
    (void)connection;
    (void)why;
    if (request != NULL && request->response != NULL)
        MHD_destroy_response(request->response);
    free(request);
    *slot = NULL;
}

static void on_accept(void *arg, struct socket *socket)
{
    struct http_server *server = arg;
    struct sockaddr_in nowhere = {.sin_family = AF_INET};
    int ends[2];
    if (server->relays.count >= HTTP_CONNECTIONS_MAX ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0) {
        socket_close(socket);
        return;
    }
    relay_start(&server->relays, socket, socket_adopt(server->loop, ends[0]));
    MHD_add_connection(server->daemon, ends[1], (struct sockaddr *)&nowhere, sizeof nowhere); /* owns it */
    loop_defer(server->loop, &server->run);
}

int http_open(struct http_server **result, struct loop *loop, const struct address *address,
              http_handler_fn *handler, void *arg, struct error *err)
{
    struct http_server *server = NEW(struct http_server);
    *server = (struct http_server){.loop = loop, .handler = handler, .arg = arg};
    server->run = (struct task){.run = run, .arg = server};
    server->timer = timer_new(loop, run, server);
    relays_init(&server->relays, loop, HTTP_IDLE_MS);
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request,
        server, MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL, MHD_OPTION_CONNECTION_LIMIT,
        2U * HTTP_CONNECTIONS_MAX, MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)HTTP_REQUEST_SIZE_MAX,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)HTTP_IDLE_MS / 1000, MHD_OPTION_END);
    int events = server->daemon == NULL
                     ? -1
                     : fcntl(MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                             F_DUPFD_CLOEXEC, 0);
    int rc = events < 0 ? error_set(err, ERR_IO, "cannot start the HTTP server")
                        : listener_open(&server->listener, loop, address, on_accept, server, err);
    if (events >= 0) {
        server->events = socket_adopt(loop, events);
        socket_watch(server->events, on_events, server);
        socket_want(server->events, true, false);
    }
    if (rc != 0)
        http_close(server);
    else
        *result = server;
    return rc;
}

void http_close(struct http_server *server)
{
    if (server == NULL)
        return;
    listener_close(server->listener);
    if (server->daemon != NULL)
        MHD_stop_daemon(server->daemon);
    if (server->events != NULL)
        socket_close(server->events);
    relays_close(&server->relays);
    task_cancel(&server->run);
    timer_free(server->timer);
    free(server);
}
