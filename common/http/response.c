#include "common/http/internal.h"
#include "common/memory.h"

enum {
    STREAM_BLOCK_SIZE = 64 * 1024,
    STREAM_RETRY_MS = 1,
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

void http_add_header(struct http_request *request, const char *name, const char *value)
{
    request->header[0] = name;
    request->header[1] = value;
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

void http_retry_streams(void *arg)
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
