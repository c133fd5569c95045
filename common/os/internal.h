/* Shared by the files of common/os. */
#pragma once

#include "common/clock.h"
#include "common/log.h"
#include "common/os/os.h"

#include <ev.h>
#include <pthread.h>

struct signal_watch {
    ev_signal watcher;
    callback_fn *run;
    void *arg;
};

struct loop {
    struct ev_loop *ev;
    struct loop *owner; /* of a loop that thread.h made; else NULL */
    char **argv;
    struct list tasks;
    struct list lines[TASK_LINES];
    struct list overdue; /* tasks of sockets that were ready in a turn that had run too long */
    ev_prepare before_sleep;
    ev_check after_sleep;
    uint64_t turn_began_ms;
    ev_idle stay_awake;
    struct signal_watch signals[3];
    size_t signal_count;
    struct loop_tls tls;
    struct log_limit complaints;
    struct worker *resolver; /* made at the first host name */
    size_t lookups;          /* that it has yet to finish */
};

/* A guest loop, on that one of libev's backends. */
struct loop *loop_new_on(unsigned backend);

/* A turn is bounded, so that timers and urgent sockets are served however much the clients ask for. */
bool loop_turn_is_over(const struct loop *loop);
