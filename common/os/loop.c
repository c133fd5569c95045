#include "common/memory.h"
#include "common/os/internal.h"

#include <errno.h>
#include <signal.h>
#include <sodium.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* Tasks may defer more tasks; past this many or this long, sockets and timers get a turn first. */
#define TASKS_PER_TURN 4096
#define TURN_MS 5

struct timer {
    ev_timer watcher;
    struct loop *loop;
    callback_fn *fire;
    void *arg;
};

static bool run_next(struct list *tasks)
{
    struct list *node = list_pop(tasks);
    if (node == NULL)
        return false;
    struct task *task = CONTAINER_OF(node, struct task, node);
    task->run(task->arg);
    return true;
}

bool loop_turn_is_over(const struct loop *loop)
{
    return clock_ms() - loop->turn_began_ms >= TURN_MS;
}

static void after_sleep(struct ev_loop *ev, ev_check *watcher, int events)
{
    struct loop *loop = watcher->data;
    (void)ev;
    (void)events;
    loop->turn_began_ms = clock_ms();
}

static void run_for_a_turn(struct loop *loop, struct list *tasks)
{
    if (list_is_empty(tasks))
        return;
    loop->turn_began_ms = clock_ms();
    for (int i = 0; i < TASKS_PER_TURN && run_next(tasks) && !loop_turn_is_over(loop); i++) {
    }
}

static void before_sleep(struct ev_loop *ev, ev_prepare *watcher, int events)
{
    struct loop *loop = watcher->data;
    (void)events;
    run_for_a_turn(loop, &loop->overdue);
    run_for_a_turn(loop, &loop->tasks);
    for (size_t i = 0; i < TASK_LINES; i++)
        run_for_a_turn(loop, &loop->lines[i]);
    bool is_done = list_is_empty(&loop->tasks) && list_is_empty(&loop->overdue);
    for (size_t i = 0; i < TASK_LINES; i++)
        is_done &= list_is_empty(&loop->lines[i]);
    if (is_done)
        ev_idle_stop(ev, &loop->stay_awake);
    else
        ev_idle_start(ev, &loop->stay_awake);
}

static void stay_awake(struct ev_loop *ev, ev_idle *watcher, int events)
{
    (void)ev;
    (void)watcher;
    (void)events;
}

uint64_t loop_descriptor_limit(void)
{
    struct rlimit limit;
    ASSERT(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    return limit.rlim_cur;
}

static void prepare_process(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    /* After starting over it would be called "exe", and be missed by whatever looks for it by name. */
    prctl(PR_SET_NAME, program_invocation_short_name);
    signal(SIGPIPE, SIG_IGN);
    /* The mask outlives an exec, also a worker's in loop_abort, and libev leaves it as it is. */
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
}

struct loop *loop_new_on(unsigned backend)
{
    ASSERT(sodium_init() >= 0);
    struct loop *loop = NEW(struct loop);
    loop->ev = ev_loop_new(backend | EVFLAG_NOENV);
    ASSERT(loop->ev != NULL);
    list_init(&loop->tasks);
    for (size_t i = 0; i < TASK_LINES; i++)
        list_init(&loop->lines[i]);
    list_init(&loop->overdue);
    ev_check_init(&loop->after_sleep, after_sleep);
    ev_set_priority(&loop->after_sleep, EV_MAXPRI);
    loop->after_sleep.data = loop;
    ev_check_start(loop->ev, &loop->after_sleep);
    ev_idle_init(&loop->stay_awake, stay_awake);
    ev_prepare_init(&loop->before_sleep, before_sleep);
    loop->before_sleep.data = loop;
    ev_prepare_start(loop->ev, &loop->before_sleep);
    return loop;
}

struct loop *loop_new(char **argv)
{
    if (argv != NULL)
        prepare_process();
    struct loop *loop = loop_new_on(EVBACKEND_EPOLL);
    loop->argv = argv;
    return loop;
}

static void on_signal(struct ev_loop *ev, ev_signal *watcher, int events)
{
    const struct signal_watch *watch = CONTAINER_OF(watcher, struct signal_watch, watcher);
    (void)ev;
    (void)events;
    watch->run(watch->arg);
}

static void watch_signal(struct loop *loop, int number, callback_fn *run, void *arg)
{
    ASSERT(loop->signal_count < COUNT_OF(loop->signals));
    struct signal_watch *watch = &loop->signals[loop->signal_count++];
    *watch = (struct signal_watch){.run = run, .arg = arg};
    ev_signal_init(&watch->watcher, on_signal, number);
    ev_signal_start(loop->ev, &watch->watcher);
}

void loop_on_stop_signal(struct loop *loop, callback_fn *stop, void *arg)
{
    watch_signal(loop, SIGTERM, stop, arg);
    watch_signal(loop, SIGINT, stop, arg);
}

void loop_on_reload_signal(struct loop *loop, callback_fn *reload, void *arg)
{
    watch_signal(loop, SIGHUP, reload, arg);
}

void loop_run(struct loop *loop)
{
    ev_run(loop->ev, 0);
}

void loop_break(void *loop)
{
    ev_break(((struct loop *)loop)->ev, EVBREAK_ALL);
}

void loop_free(struct loop *loop)
{
    worker_free(loop->resolver);
    while (run_next(&loop->tasks)) {
    }
    /* From here on a second signal must not find a destroyed loop, nor turn a clean stop into a kill. */
    for (size_t i = 0; i < loop->signal_count; i++) {
        ev_signal_stop(loop->ev, &loop->signals[i].watcher);
        signal(loop->signals[i].watcher.signum, SIG_IGN);
    }
    loop_use_tls(loop, &(struct loop_tls){0});
    ev_loop_destroy(loop->ev);
    free(loop);
}

uint64_t loop_now_ms(struct loop *loop)
{
    (void)loop;
    return clock_ms();
}

uint64_t loop_now_us(struct loop *loop)
{
    (void)loop;
    return clock_us();
}

uint64_t loop_wall_ms(struct loop *loop)
{
    /* Not the time of the loop's turn, which can be before the request that a delay counts from. */
    (void)loop;
    return (uint64_t)(ev_time() * 1000);
}

uint64_t loop_random(struct loop *loop)
{
    uint64_t value = 0;
    (void)loop;
    while (value == 0)
        randombytes_buf(&value, sizeof value);
    return value;
}

void loop_abort(struct loop *loop, const struct error *err, bool restart)
{
    restart &= loop->argv != NULL;
    log_error("%s; %s", err->text, restart ? "starting over" : "stopping");
    if (restart) {
        /* Not every library opens its files close-on-exec, and a lock left open would shut us out. */
        close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC);
        execv("/proc/self/exe", loop->argv);
    }
    _exit(EXIT_FAILURE);
}

void loop_defer(struct loop *loop, struct task *task)
{
    list_append(&loop->tasks, &task->node);
}

void loop_defer_in(struct loop *loop, enum task_line line, struct task *task)
{
    list_append(&loop->lines[line], &task->node);
}

static void on_timer(struct ev_loop *ev, ev_timer *watcher, int events)
{
    struct timer *timer = CONTAINER_OF(watcher, struct timer, watcher);
    (void)ev;
    (void)events;
    timer->fire(timer->arg);
}

struct timer *timer_new(struct loop *loop, callback_fn *fire, void *arg)
{
    struct timer *timer = NEW(struct timer);
    *timer = (struct timer){.loop = loop, .fire = fire, .arg = arg};
    ev_init(&timer->watcher, on_timer);
    return timer;
}

void timer_start(struct timer *timer, uint64_t after_ms)
{
    timer_stop(timer);
    if (after_ms > 0) /* or it would count from the beginning of a long turn */
        ev_now_update(timer->loop->ev);
    ev_timer_set(&timer->watcher, (double)after_ms / 1000, 0);
    ev_timer_start(timer->loop->ev, &timer->watcher);
}

void timer_stop(struct timer *timer)
{
    ev_timer_stop(timer->loop->ev, &timer->watcher);
}

void timer_free(struct timer *timer)
{
    if (timer != NULL)
        timer_stop(timer);
    free(timer);
}
