/* Shared by the files of common/os. */
#pragma once

#include "common/os/os.h"

#include <ev.h>

struct loop {
    struct ev_loop *ev;
    char **argv;
    struct list tasks;
    struct list overdue; /* tasks of sockets that were ready in a turn that had run too long */
    ev_prepare before_sleep;
    ev_check after_sleep;
    uint64_t turn_began_ms;
    ev_idle stay_awake;
    ev_signal signals[2];
    callback_fn *stop;
    void *stop_arg;
    struct worker *resolver; /* made at the first host name */
    size_t lookups;          /* that it has yet to finish */
};

uint64_t monotonic_ms(void);

/* A turn is bounded, so that timers and urgent sockets are served however much the clients ask for. */
bool loop_turn_is_over(const struct loop *loop);
