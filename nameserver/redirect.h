/* Discovery for ActiveMQ's failover transport: a client that greets the name server in OpenWire is told where
 * the default group's master is, and is then sent away. Its requests are never answered, so it repeats them
 * to the master. */
#pragma once

#include "common/conn.h"
#include "common/log.h"
#include "nameserver/groups.h"

struct redirects {
    struct loop *loop;
    struct groups *groups;
    struct list waiting; /* for a master to be known */
    struct list leaving;
    size_t count;
    uint64_t masterless_ms;
    struct log_limit complaints;
};

void redirects_init(struct redirects *redirects, struct loop *loop, struct groups *groups);
/* Closes all their connections. */
void redirects_close(struct redirects *redirects);

/* Takes over the connection. */
void redirects_add(struct redirects *redirects, struct conn *conn);
/* Call it when a broker has registered. */
void redirects_retry(struct redirects *redirects);
void redirects_tick(struct redirects *redirects, uint64_t elapsed_ms);
