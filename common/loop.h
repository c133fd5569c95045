/* The event loop: time, randomness, timers and worker threads. With socket.h and disk.h it is all that the
 * servers know of the outside; common/os implements it on libev, and the simulator on its own clock.
 * Call everything from the loop's thread. */
#pragma once

#include "common/error.h"
#include "common/list.h"

#include <stdint.h>

struct loop;
typedef void callback_fn(void *arg);

/* Monotonic. */
uint64_t loop_now_ms(struct loop *loop);
uint64_t loop_now_us(struct loop *loop);
/* Since 1970; it may jump. */
uint64_t loop_wall_ms(struct loop *loop);
/* Never 0. */
uint64_t loop_random(struct loop *loop);

/* Logs the error and ends the process at once, as a crash would. With `restart` it starts over instead.
 * A job may call it too. */
_Noreturn void loop_abort(struct loop *loop, const struct error *err, bool restart);

/* A call that is put off until the loop has handled the events at hand. It lives inside its owner. */
struct task {
    struct list node;
    callback_fn *run;
    void *arg;
};

/* Tasks run in order, before the loop sleeps. A task that is already waiting keeps its place. */
void loop_defer(struct loop *loop, struct task *task);

/* For tasks that come by the thousand. */
enum task_line {
    LINE_SHORT_TASKS,
    LINE_LONG_TASKS,
    TASK_LINES,
};

/* As loop_defer, in a line that holds up no other however long it is. */
void loop_defer_in(struct loop *loop, enum task_line line, struct task *task);

static inline void task_cancel(struct task *task)
{
    list_remove(&task->node);
}

struct timer;
struct timer *timer_new(struct loop *loop, callback_fn *fire, void *arg);
/* Fires once. Starting a running timer moves it. */
void timer_start(struct timer *timer, uint64_t after_ms);
void timer_stop(struct timer *timer);
/* Accepts NULL. */
void timer_free(struct timer *timer);

/* Blocking work. It lives inside its owner, which leaves it alone from worker_submit until `done`. */
struct job {
    struct list node;
    callback_fn *run;  /* on the worker's thread */
    callback_fn *done; /* then on the loop's, unless NULL; it may free or resubmit the job */
    void *arg;
};

/* One thread, which runs jobs in order. */
struct worker;
struct worker *worker_new(struct loop *loop, const char *name);
/* The same at a lower priority, for work that no client waits for. */
struct worker *worker_new_background(struct loop *loop, const char *name);
void worker_submit(struct worker *worker, struct job *job);
/* Blocks until no job is left, calling each `done` meanwhile. */
void worker_drain(struct worker *worker);
/* How long the oldest unfinished job has been running; 0 when idle. */
uint64_t worker_busy_ms(struct worker *worker);
/* Drains first. Accepts NULL. */
void worker_free(struct worker *worker);
