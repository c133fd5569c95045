#include "common/http/server.h"

#include "common/http/relay.h"
#include "common/memory.h"
#include "common/os/os.h"
#include "common/text.h"
#include "common/units.h"

#include <fcntl.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <strings.h>
#include <unistd.h>

enum {
    STREAM_BLOCK_SIZE = 64 * 1024,
    STREAM_RETRY_MS = 1,
};

struct http_server {
    struct loop *loop;
    struct MHD_Daemon *daemon;
    struct socket *events; /* the library's epoll descriptor */
    struct timer *timer;
    struct task run;
    struct relays relays;
    size_t body_size_max;
    size_t body_bytes;
    struct list uploads; /* requests with a large body that is not yet whole, oldest first */
    struct list stalled; /* streams that had nothing to give */
    struct timer *retry;
    http_handler_fn *handler;
    void *arg;
};

struct http_request {
    struct http_server *server;
    struct MHD_Connection *connection;
    uint32_t relay;
    const char *method;
    const char *path;
    const char *version;
    char *target; /* as it was sent */
    bool has_begun;
    bool is_passed_on;
    struct buffer body;
    struct list upload;
    bool is_too_large;
    char *user; /* the library's, once they are asked for */
    char *password;
    const char *header[2];
    bool is_suspended;
    unsigned status;
    struct MHD_Response *response;
};

struct flow {
    struct list stalled;
    struct http_server *server;
    struct MHD_Connection *connection;
    struct http_stream stream;
    struct buffer made;
    size_t given;
    int rc; /* of the latest pull */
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
    return strcmp(request->method, "HEAD") == 0 ? "GET" : request->method;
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

bool http_body(const struct http_request *request, struct bytes *body)
{
    *body = buffer_bytes(&request->body);
    return !request->is_too_large;
}

void http_credentials(struct http_request *request, struct bytes *user, struct bytes *password)
{
    if (request->user == NULL)
        request->user = MHD_basic_auth_get_username_password(request->connection, &request->password);
    *user = bytes_of_text(request->user != NULL ? request->user : "");
    *password = bytes_of_text(request->user != NULL && request->password != NULL ? request->password : "");
}

const struct socket *http_socket(const struct http_request *request)
{
    return relay_client(&request->server->relays, request->relay);
}

void http_add_header(struct http_request *request, const char *name, const char *value)
{
    request->header[0] = name;
    request->header[1] = value;
}

static void add_texts(struct buffer *out, const char *const *texts)
{
    for (; *texts != NULL; texts++)
        buffer_append(out, *texts, strlen(*texts));
}

/* All but those about this connection, and how the body came over it. */
static enum MHD_Result add_header(void *out, enum MHD_ValueKind kind, const char *name, const char *value)
{
    static const char *const skipped[] = {"Connection", "Content-Length", "Expect", "Transfer-Encoding"};
    (void)kind;
    for (size_t i = 0; i < COUNT_OF(skipped); i++)
        if (strcasecmp(name, skipped[i]) == 0)
            return MHD_YES;
    add_texts(out, (const char *[]){name, ": ", value != NULL ? value : "", "\r\n", NULL});
    return MHD_YES;
}

void http_pass_on(struct http_request *request, void (*take)(void *arg, struct conn *conn), void *arg)
{
    struct buffer out = {0};
    char size[UNITS_TEXT_MAX];
    add_texts(&out,
              (const char *[]){request->method, " ", request->target, " ", request->version, "\r\n", NULL});
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, add_header, &out);
    add_texts(&out, (const char *[]){"Connection: close\r\nContent-Length: ",
                                     units_format_count(size, request->body.size), "\r\n\r\n", NULL});
    buffer_append(&out, request->body.data, request->body.size);
    relay_divert(&request->server->relays, request->relay, &out, take, arg);
    request->is_passed_on = true;
}

static void respond(struct http_request *request, unsigned status, const char *type,
                    struct MHD_Response *response)
{
    static const char *const headers[][2] = {
        {"Cache-Control", "no-store"},
        {"Content-Security-Policy", "default-src 'self'; base-uri 'none'; frame-ancestors 'none'"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"X-Content-Type-Options", "nosniff"},
    };
    ASSERT(request->response == NULL && response != NULL);
    request->status = status;
    request->response = response;
    MHD_add_response_header(response, "Content-Type", type);
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        MHD_add_response_header(response, headers[i][0], headers[i][1]);
    if (request->header[0] != NULL)
        MHD_add_response_header(response, request->header[0], request->header[1]);
    if (!request->is_suspended)
        return;
    request->is_suspended = false;
    MHD_resume_connection(request->connection);
    loop_defer(request->server->loop, &request->server->run);
}

void http_respond(struct http_request *request, unsigned status, const char *type, struct bytes body)
{
    relay_set_busy(&request->server->relays, request->relay, false);
    respond(request, status, type,
            MHD_create_response_from_buffer(body.size, (void *)body.data, MHD_RESPMEM_MUST_COPY));
}

/* Lets the streams that wait try again. */
static void retry_streams(void *arg)
{
    struct http_server *server = arg;
    for (struct list *node; (node = list_pop(&server->stalled)) != NULL;)
        MHD_resume_connection(CONTAINER_OF(node, struct flow, stalled)->connection);
    loop_defer(server->loop, &server->run);
}

static ssize_t read_flow(void *arg, uint64_t offset, char *out, size_t capacity)
{
    struct flow *flow = arg;
    (void)offset;
    if (flow->given == flow->made.size && (flow->rc == 0 || flow->rc == ERR_BUSY)) {
        flow->given = flow->made.size = 0;
        flow->rc = flow->stream.pull(flow->stream.arg, &flow->made);
    }
    size_t size = MINIMUM(capacity, flow->made.size - flow->given);
    if (size > 0) {
        memcpy(out, flow->made.data + flow->given, size);
        flow->given += size;
        return (ssize_t)size;
    }
    if (flow->rc != 0 && flow->rc != ERR_BUSY)
        return flow->rc == ERR_NOT_FOUND ? MHD_CONTENT_READER_END_OF_STREAM
                                         : MHD_CONTENT_READER_END_WITH_ERROR;
    if (list_is_empty(&flow->server->stalled))
        timer_start(flow->server->retry, STREAM_RETRY_MS);
    list_append(&flow->server->stalled, &flow->stalled);
    MHD_suspend_connection(flow->connection);
    return 0;
}

static void free_flow(void *arg)
{
    struct flow *flow = arg;
    flow->stream.release(flow->stream.arg);
    list_remove(&flow->stalled);
    buffer_release(&flow->made);
    free(flow);
}

void http_respond_gradually(struct http_request *request, const char *type, const struct http_stream *stream)
{
    struct flow *flow = NEW(struct flow);
    *flow = (struct flow){.server = request->server, .connection = request->connection, .stream = *stream};
    respond(
        request, HTTP_OK, type,
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_SIZE, read_flow, flow, free_flow));
}

static void drop_body(struct http_request *request)
{
    request->server->body_bytes -= request->body.size;
    buffer_release(&request->body);
    list_remove(&request->upload);
}

/* Bodies come before logins are checked, so one that stalls must not keep others out. */
static bool make_room(struct http_server *server, size_t size)
{
    for (struct list *node;
         server->body_bytes + size > HTTP_BODIES_SIZE_MAX && (node = list_pop(&server->uploads)) != NULL;) {
        struct http_request *oldest = CONTAINER_OF(node, struct http_request, upload);
        oldest->is_too_large = true;
        drop_body(oldest);
    }
    return server->body_bytes + size <= HTTP_BODIES_SIZE_MAX;
}

static void add_to_body(struct http_request *request, const char *data, size_t size)
{
    struct http_server *server = request->server;
    size_t total = request->body.size + size;
    bool is_large = total > HTTP_SMALL_BODY_MAX;
    if (total > server->body_size_max || (is_large && !request->is_too_large && !make_room(server, size)))
        request->is_too_large = true;
    if (request->is_too_large) {
        drop_body(request);
        return;
    }
    buffer_append(&request->body, data, size);
    server->body_bytes += size;
    if (is_large)
        list_append(&server->uploads, &request->upload);
}

/* The library is given a relay's id as its client's address. */
static uint32_t relay_of(struct MHD_Connection *connection)
{
    struct sockaddr_in address;
    memcpy(&address, MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr,
           sizeof address);
    return address.sin_addr.s_addr;
}

static void *begin_request(void *server, const char *target, struct MHD_Connection *connection)
{
    struct http_request *request = NEW(struct http_request);
    *request = (struct http_request){server, connection, relay_of(connection),
                                     .target = memory_copy_text(target != NULL ? target : "")};
    return request;
}

/* Called for the headers, for each part of a body, at the end, and again after a resumption. */
static enum MHD_Result on_request(void *arg, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *body,
                                  size_t *body_size, void **slot)
{
    struct http_server *server = arg;
    struct http_request *request = *slot;
    if (!request->has_begun) {
        request->has_begun = true;
        request->method = method;
        request->path = path;
        request->version = version;
        return MHD_YES;
    }
    if (*body_size > 0) {
        add_to_body(request, body, *body_size);
        *body_size = 0;
        return MHD_YES;
    }
    if (request->response == NULL) {
        list_remove(&request->upload);
        relay_set_busy(&server->relays, request->relay, true);
        server->handler(server->arg, request);
    }
    if (request->is_passed_on)
        return MHD_NO;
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
    if (request == NULL)
        return;
    relay_set_busy(&request->server->relays, request->relay, false);
    if (request->response != NULL)
        MHD_destroy_response(request->response);
    drop_body(request);
    MHD_free(request->user);
    MHD_free(request->password);
    free(request->target);
    free(request);
    *slot = NULL;
}

void http_adopt(struct http_server *server, struct conn *conn)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    int ends[2];
    if ((server->relays.count >= HTTP_CONNECTIONS_MAX && !relays_make_room(&server->relays)) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0) {
        conn_close(conn);
        return;
    }
    address.sin_addr.s_addr = relay_start(&server->relays, conn, socket_adopt(server->loop, ends[0]));
    MHD_add_connection(server->daemon, ends[1], (struct sockaddr *)&address, sizeof address); /* owns it */
    loop_defer(server->loop, &server->run);
}

int http_open(struct http_server **result, struct loop *loop, size_t body_size_max, http_handler_fn *handler,
              void *arg, struct error *err)
{
    struct http_server *server = NEW(struct http_server);
    *server =
        (struct http_server){.loop = loop, .body_size_max = body_size_max, .handler = handler, .arg = arg};
    list_init(&server->stalled);
    list_init(&server->uploads);
    server->retry = timer_new(loop, retry_streams, server);
    server->run = (struct task){.run = run, .arg = server};
    server->timer = timer_new(loop, run, server);
    relays_init(&server->relays, loop, HTTP_IDLE_MS);
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request,
        server, MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL, MHD_OPTION_URI_LOG_CALLBACK, begin_request,
        server, MHD_OPTION_CONNECTION_LIMIT, 3U * HTTP_CONNECTIONS_MAX, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        (size_t)HTTP_REQUEST_SIZE_MAX, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)HTTP_IDLE_MS / 1000,
        MHD_OPTION_END);
    int events = server->daemon == NULL
                     ? -1
                     : fcntl(MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                             F_DUPFD_CLOEXEC, 0);
    if (events < 0) {
        http_close(server);
        return error_set(err, ERR_IO, "cannot start the HTTP server");
    }
    server->events = socket_adopt(loop, events);
    socket_watch(server->events, on_events, server);
    socket_want(server->events, true, false);
    *result = server;
    return 0;
}

void http_close(struct http_server *server)
{
    if (server == NULL)
        return;
    retry_streams(server);
    if (server->daemon != NULL)
        MHD_stop_daemon(server->daemon);
    if (server->events != NULL)
        socket_close(server->events);
    relays_close(&server->relays);
    task_cancel(&server->run);
    timer_free(server->timer);
    timer_free(server->retry);
    free(server);
}
