/* Answers brokers that ask to follow, and keeps the link to the one that is accepted. */
#pragma once

#include "replication/liveness.h"
#include "replication/mode.h"
#include "replication/sender.h"

struct replication_server;

/* Keeps `mode->sender`. */
struct replication_server *replication_server_open(struct mode *mode, struct liveness *liveness);
/* Owns a connection to the replication port. */
void replication_server_adopt(struct replication_server *server, struct conn *conn);
void replication_server_close(struct replication_server *server);

/* Brings the parts of the role's view that the link decides up to date. */
void replication_server_update_view(const struct replication_server *server);

void replication_server_pump(struct replication_server *server);
void replication_server_tick(struct replication_server *server, uint64_t elapsed_ms);

/* Tells the follower that this broker is no longer the master, and ends the link. */
void replication_server_step_down(struct replication_server *server);
