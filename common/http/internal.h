/* Shared by the server's files. */
#pragma once

#include "common/http/relay.h"
#include "common/http/server.h"

#include <microhttpd.h>

struct http_server {
    struct loop *loop;
    struct MHD_Daemon *daemon;
    struct socket *events; /* the library's epoll descriptor */
    struct listener *listener;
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

/* Lets the streams that wait try again. */
void http_retry_streams(void *server);
