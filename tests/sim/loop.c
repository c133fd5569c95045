/* loop.h on the simulated clock. A job runs in one piece, some time after it is submitted. */
#include "tests/sim/world.h"

#include <string.h>

enum {
    TASKS_MAX = 100000 /* in one turn; more means that they keep each other going */
};

struct timer {
    struct loop *loop;
    callback_fn *fire;
    void *arg;
    uint64_t due; /* 0: stopped */
};

struct worker {
    struct loop *loop;
    struct list waiting;
    struct list finished;
    uint64_t busy_since; /* 0: idle */
    uint64_t due;
};

void process_start(struct machine *machine, callback_fn *main, void *arg)
{
    ASSERT(machine->loop == NULL);
    machine->loop = WORLD_NEW(struct loop, NULL);
    machine->loop->machine = machine;
    machine->off_until = 0;
    list_init(&machine->loop->tasks);
    world_schedule(0, machine->loop, main, arg);
}

void process_kill(struct machine *machine, bool cut_power)
{
    bool was_running = machine->loop != NULL;
    world_trace("%s %s", machine->name, cut_power ? "loses power" : "ends");
    machine->loop = NULL;
    machine->crash_countdown = 0;
    machine->frozen_until = 0;
    machine->busy_until = 0;
    network_drop_process(machine, cut_power);
    if (cut_power) {
        disk_lose_power(machine->disk);
        machine->off_until = UINT64_MAX;
    }
    if (was_running && machine->on_exit != NULL)
        machine->on_exit(machine);
    if (world.current == machine && world.escape != NULL)
        _longjmp(*world.escape, 1);
}

void process_run_tasks(struct loop *loop)
{
    struct list *node;
    for (int count = 0; (node = list_pop(&loop->tasks)) != NULL; count++) {
        REQUIRE(count < TASKS_MAX, "the loop spins");
        struct task *task = CONTAINER_OF(node, struct task, node);
        task->run(task->arg);
    }
}

uint64_t loop_now_ms(struct loop *loop)
{
    return world.now / MS + loop->machine->clock_offset_ms;
}

uint64_t loop_now_us(struct loop *loop)
{
    return loop_now_ms(loop) * 1000;
}

uint64_t loop_wall_ms(struct loop *loop)
{
    return loop_now_ms(loop) ^ loop->machine->clock_offset_ms << 8;
}

uint64_t loop_random(struct loop *loop)
{
    (void)loop;
    return random_next() | 1;
}

void loop_abort(struct loop *loop, const struct error *err, bool restart)
{
    world_trace("aborts%s: %s", restart ? " to start over" : "", err->text);
    REQUIRE(strstr(err->text, "No space left") != NULL, "the process gave up: %s", err->text);
    process_kill(loop->machine, false);
    abort();
}

void loop_defer(struct loop *loop, struct task *task)
{
    list_append(&loop->tasks, &task->node);
}

void loop_defer_in(struct loop *loop, enum task_line line, struct task *task)
{
    (void)line;
    loop_defer(loop, task);
}

struct timer *timer_new(struct loop *loop, callback_fn *fire, void *arg)
{
    struct timer *timer = WORLD_NEW(struct timer, NULL);
    *timer = (struct timer){loop, fire, arg, 0};
    return timer;
}

static void on_timer(void *arg)
{
    struct timer *timer = arg;
    if (timer->due == 0 || timer->due > world.now)
        return;
    timer->due = 0;
    timer->fire(timer->arg);
}

void timer_start(struct timer *timer, uint64_t after_ms)
{
    uint64_t after = after_ms * MS * timer->loop->machine->timer_percent / 100 + random_between(1, 100);
    timer->due = world.now + after;
    world_schedule(after, timer->loop, on_timer, timer);
}

void timer_stop(struct timer *timer)
{
    timer->due = 0;
}

void timer_free(struct timer *timer)
{
    if (timer != NULL)
        timer_stop(timer);
}

struct worker *worker_new(struct loop *loop, const char *name)
{
    struct worker *worker = WORLD_NEW(struct worker, NULL);
    (void)name;
    worker->loop = loop;
    list_init(&worker->waiting);
    list_init(&worker->finished);
    return worker;
}

struct worker *worker_new_background(struct loop *loop, const char *name)
{
    return worker_new(loop, name);
}

static bool run_one(struct worker *worker)
{
    struct list *node = list_pop(&worker->waiting);
    worker->busy_since = 0;
    if (node == NULL)
        return false;
    struct job *job = CONTAINER_OF(node, struct job, node);
    job->run(job->arg);
    list_append(&worker->finished, node);
    return true;
}

static void finish_one(void *arg)
{
    struct worker *worker = arg;
    struct list *node = list_pop(&worker->finished);
    if (node != NULL) {
        struct job *job = CONTAINER_OF(node, struct job, node);
        if (job->done != NULL)
            job->done(job->arg);
    }
}

static void on_work_due(void *arg);

static void plan_work(struct worker *worker)
{
    if (worker->busy_since != 0 || list_is_empty(&worker->waiting))
        return;
    worker->busy_since = world.now;
    worker->due = world.now + random_delay(worker->loop->machine->disk_latency);
    world_schedule(worker->due - world.now, worker->loop, on_work_due, worker);
}

static void on_work_due(void *arg)
{
    struct worker *worker = arg;
    uint64_t hung_until = worker->loop->machine->disk_hung_until;
    if (worker->busy_since == 0 || worker->due > world.now)
        return;
    if (hung_until > world.now) {
        world_schedule(MINIMUM(hung_until - world.now, 200 * MS), worker->loop, on_work_due, worker);
        return;
    }
    run_one(worker);
    world_schedule(random_between(1, 100), worker->loop, finish_one, worker);
    plan_work(worker);
}

void worker_submit(struct worker *worker, struct job *job)
{
    ASSERT(!list_is_linked(&job->node));
    list_append(&worker->waiting, &job->node);
    plan_work(worker);
}

void worker_drain(struct worker *worker)
{
    while (!list_is_empty(&worker->finished) || run_one(worker))
        finish_one(worker);
}

uint64_t worker_busy_ms(struct worker *worker)
{
    return worker->busy_since == 0 ? 0 : (world.now - worker->busy_since) / MS;
}

void worker_free(struct worker *worker)
{
    if (worker != NULL)
        worker_drain(worker);
}
