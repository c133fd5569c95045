/* What only a real process does with its loop: make it, run it, and hear signals. */
#pragma once

#include "common/socket.h"

/* Also prepares the process: SIGPIPE is ignored and the descriptor limit raised. `argv` is kept for a
 * restart. Without it the loop is a guest, which leaves the process as it is and never restarts it. */
struct loop *loop_new(char **argv);
/* Calls `stop` on each SIGTERM or SIGINT. */
void loop_on_stop_signal(struct loop *loop, callback_fn *stop, void *arg);
/* The same for SIGHUP. */
void loop_on_reload_signal(struct loop *loop, callback_fn *reload, void *arg);

/* Contexts of tls.h. NULL: such sockets are plain. */
struct loop_tls {
    struct ssl_ctx_st *accepting;
    struct ssl_ctx_st *dialing;
    bool is_optional; /* plain connections are accepted too */
};

/* Takes the contexts over, for all sockets that open from now on. */
void loop_use_tls(struct loop *loop, const struct loop_tls *tls);
/* Of the certificate that it shows, in seconds since 1970; 0 without one. */
uint64_t loop_certificate_expiry(const struct loop *loop);

/* Returns after loop_break. */
void loop_run(struct loop *loop);
/* It takes a struct loop, and serves as a callback too. */
void loop_break(void *loop);
/* Runs the tasks that are still waiting. */
void loop_free(struct loop *loop);

/* How many descriptors the process may hold. */
uint64_t loop_descriptor_limit(void);

/* Owns a descriptor that is non-blocking and connected. */
struct socket *socket_adopt(struct loop *loop, int descriptor);
