/* The name server: takes brokers' registrations, answers route queries, and votes on group records.
 * It never talks to another name server. */
#pragma once

#include "common/conn.h"
#include "common/secret.h"

struct nameserver;

/* Borrows the secrets. With any, only those who prove one may register or ask for votes. */
int nameserver_open(struct nameserver **server, struct loop *loop, const struct address *address,
                    const char *folder, const struct cluster_secrets *secrets, struct error *err);
/* An empty name chooses the oldest group. Watchers get only half of the descriptors, so that brokers can
 * always connect. */
void nameserver_configure(struct nameserver *server, const char *default_group, uint64_t descriptor_limit);
/* `adopt` takes over each connection that begins as HTTP does. */
void nameserver_pass_on_http(struct nameserver *server, void (*adopt)(void *arg, struct conn *conn),
                             void *arg);

const struct groups *nameserver_groups(const struct nameserver *server);
/* Without those of HTTP and RocketMQ clients. */
size_t nameserver_connections(const struct nameserver *server);

void nameserver_close(struct nameserver *server);
