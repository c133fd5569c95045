/* An HTTP server on the loop: libmicrohttpd behind connections of our own. Requests have no bodies. */
#pragma once

#include "common/address.h"
#include "common/bytes.h"
#include "common/loop.h"

enum {
    HTTP_CONNECTIONS_MAX = 128,
    HTTP_REQUEST_SIZE_MAX = 64 * 1024,
    HTTP_IDLE_MS = 30000,
};

struct http_server;
struct http_request;

/* It must see to one http_respond, at once or later. The request is valid until then. */
typedef void http_handler_fn(void *arg, struct http_request *request);

int http_open(struct http_server **server, struct loop *loop, const struct address *address,
              http_handler_fn *handler, void *arg, struct error *err);
/* Every request must have been answered. Accepts NULL. */
void http_close(struct http_server *server);

const char *http_method(const struct http_request *request);
const char *http_path(const struct http_request *request);
/* Each is NULL if it is absent. */
const char *http_header(const struct http_request *request, const char *name);
const char *http_parameter(const struct http_request *request, const char *name);
/* The first parameter that is not among `known`, which has commas between them, or is repeated, or has a NUL
 * or no value. */
const char *http_stray_parameter(const struct http_request *request, const char *known);

/* Copies the body. Browsers are told to cache nothing, and to load nothing from elsewhere. */
void http_respond(struct http_request *request, unsigned status, const char *type, struct bytes body);
