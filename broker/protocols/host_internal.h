/* What the host's files ask of each other. */
#pragma once

#include "broker/protocols/host.h"

enum {
    ANSWERS_MAX = 4096, /* that a client may leave unread */
};

/* rotation.c */
void rotation_init(struct host *host);
void rotation_release(struct host *host);
/* Lets paused clients try again. */
void rotation_advance(struct host *host);
void rotation_tick(struct client *client, uint64_t elapsed_ms);
void rotation_leave(struct client *client);
void client_resume(struct client *client);
