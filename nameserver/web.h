/* What a name server says over HTTP: its routes, its metrics, and that it is alive. */
#pragma once

#include "common/http/server.h"
#include "nameserver/nameserver.h"

/* Call http_close before the name server is closed. */
int web_open(struct http_server **http, struct loop *loop, struct nameserver *server, struct error *err);
