/* An HTTP server on the loop: libmicrohttpd behind connections of our own. */
#pragma once

#include "common/conn.h"
#include "common/http/status.h"

enum {
    HTTP_CONNECTIONS_MAX = 128, /* past it the one that has been idle longest is closed */
    HTTP_REQUEST_SIZE_MAX = 64 * 1024,
    HTTP_SMALL_BODY_MAX = 64 * 1024,
    HTTP_BODIES_SIZE_MAX =
        64 << 20, /* together; past it the oldest larger one that is not yet whole is dropped */
    HTTP_IDLE_MS = 30000,
};

struct http_server;
struct http_request;

/* It must see to one response, at once or later. The request is valid until then. */
typedef void http_handler_fn(void *arg, struct http_request *request);

/* A body over `body_size_max` is dropped as it comes. */
int http_open(struct http_server **server, struct loop *loop, size_t body_size_max, http_handler_fn *handler,
              void *arg, struct error *err);
/* Takes over a connection whose first bytes have been looked at, but not used. */
void http_adopt(struct http_server *server, struct conn *conn);
/* Every request must have been answered. Accepts NULL. */
void http_close(struct http_server *server);

/* HEAD counts as GET. */
const char *http_method(const struct http_request *request);
const char *http_path(const struct http_request *request);
/* Each is NULL if it is absent. */
const char *http_header(const struct http_request *request, const char *name);
const char *http_parameter(const struct http_request *request, const char *name);
/* The first parameter that is not among `known`, which has commas between them, or is repeated, or has a NUL
 * or no value. */
const char *http_stray_parameter(const struct http_request *request, const char *known);
/* False if it was dropped for its size. */
bool http_body(const struct http_request *request, struct bytes *body);
/* Of Basic authentication; empty without. */
void http_credentials(struct http_request *request, struct bytes *user, struct bytes *password);
/* NULL once the client has gone. */
const struct socket *http_socket(const struct http_request *request);

/* One further header for the response. Both are borrowed. */
void http_add_header(struct http_request *request, const char *name, const char *value);

/* Copies the body. Browsers are told to cache nothing, and to load nothing from elsewhere. */
void http_respond(struct http_request *request, unsigned status, const char *type, struct bytes body);

/* In place of a response, and only from inside the handler: `take` later gets the client's connection, whose
 * unused input is this request, as the last of that connection. */
void http_pass_on(struct http_request *request, void (*take)(void *arg, struct conn *conn), void *arg);

/* A body that is made while the client reads it. */
struct http_stream {
    /* Adds to `out`. ERR_BUSY: it is asked again in a moment. ERR_NOT_FOUND: that was all. Any other error
     * breaks the response off, in a way that the client can tell. */
    int (*pull)(void *arg, struct buffer *out);
    callback_fn *release;
    void *arg;
};

void http_respond_gradually(struct http_request *request, const char *type, const struct http_stream *stream);
