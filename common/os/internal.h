/* Shared by the files of common/os. */
#pragma once

#include "common/os/os.h"

#include <ev.h>

struct loop {
    struct ev_loop *ev;
    char **argv;
    struct list tasks;
    ev_prepare before_sleep;
    ev_idle stay_awake;
    ev_signal signals[2];
    callback_fn *stop;
    void *stop_arg;
    struct worker *resolver; /* made at the first host name */
    size_t lookups;          /* that it has yet to finish */
};

uint64_t monotonic_ms(void);
