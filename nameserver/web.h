/* What a name server says over HTTP: its routes, its metrics, and that it is alive. */
#pragma once

#include "nameserver/nameserver.h"

struct web;

int web_open(struct web **web, struct loop *loop, struct nameserver *server, struct error *err);
/* Before the name server is closed. Accepts NULL. */
void web_close(struct web *web);
