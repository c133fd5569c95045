#include "common/memory.h"
#include "common/os/internal.h"
#include "common/spawn.h"

#include <sys/resource.h>

enum {
    BACKGROUND_NICENESS = 10 /* it gets a tenth of a core that another thread wants too */
};

struct worker {
    bool is_background;
    struct loop *loop;
    pthread_t thread;
    ev_async wake_loop;
    size_t unfinished; /* submitted, and `done` not yet called; the loop's thread only */

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t has_work;
    pthread_cond_t has_result;
    struct list waiting;
    struct list finished;
    uint64_t started_ms; /* of the running job, or 0 */
    bool stopping;
};

static void *work(void *arg)
{
    struct worker *worker = arg;
    if (worker->is_background) /* on Linux this means the calling thread alone */
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + BACKGROUND_NICENESS);
    pthread_mutex_lock(&worker->mutex);
    while (!worker->stopping) {
        struct list *node = list_pop(&worker->waiting);
        if (node == NULL) {
            pthread_cond_wait(&worker->has_work, &worker->mutex);
            continue;
        }
        struct job *job = CONTAINER_OF(node, struct job, node);
        worker->started_ms = clock_ms();
        pthread_mutex_unlock(&worker->mutex);
        job->run(job->arg);
        pthread_mutex_lock(&worker->mutex);
        worker->started_ms = 0;
        list_append(&worker->finished, node);
        pthread_mutex_unlock(&worker->mutex);
        pthread_cond_signal(&worker->has_result);
        ev_async_send(worker->loop->ev, &worker->wake_loop);
        pthread_mutex_lock(&worker->mutex);
    }
    pthread_mutex_unlock(&worker->mutex);
    return NULL;
}

static bool finish_one(struct worker *worker, bool wait)
{
    if (worker->unfinished == 0)
        return false;
    pthread_mutex_lock(&worker->mutex);
    while (wait && list_is_empty(&worker->finished))
        pthread_cond_wait(&worker->has_result, &worker->mutex);
    struct list *node = list_pop(&worker->finished);
    pthread_mutex_unlock(&worker->mutex);
    if (node == NULL)
        return false;
    struct job *job = CONTAINER_OF(node, struct job, node);
    worker->unfinished--;
    if (job->done != NULL)
        job->done(job->arg);
    return true;
}

static void on_wake(struct ev_loop *ev, ev_async *watcher, int events)
{
    struct worker *worker = CONTAINER_OF(watcher, struct worker, wake_loop);
    (void)ev;
    (void)events;
    /* A job that `done` submits wakes the loop anew, so a busy worker cannot keep the loop here. */
    for (size_t left = worker->unfinished; left > 0 && finish_one(worker, false); left--) {
    }
}

static struct worker *start(struct loop *loop, const char *name, bool is_background)
{
    struct worker *worker = NEW(struct worker);
    worker->is_background = is_background;
    worker->loop = loop;
    list_init(&worker->waiting);
    list_init(&worker->finished);
    pthread_mutex_init(&worker->mutex, NULL);
    pthread_cond_init(&worker->has_work, NULL);
    pthread_cond_init(&worker->has_result, NULL);
    ev_async_init(&worker->wake_loop, on_wake);
    ev_async_start(loop->ev, &worker->wake_loop);
    ASSERT(spawn_thread(&worker->thread, work, worker) == 0);
    pthread_setname_np(worker->thread, name);
    return worker;
}

struct worker *worker_new(struct loop *loop, const char *name)
{
    return start(loop, name, false);
}

struct worker *worker_new_background(struct loop *loop, const char *name)
{
    return start(loop, name, true);
}

void worker_submit(struct worker *worker, struct job *job)
{
    worker->unfinished++;
    pthread_mutex_lock(&worker->mutex);
    ASSERT(!list_is_linked(&job->node));
    list_append(&worker->waiting, &job->node);
    pthread_mutex_unlock(&worker->mutex);
    pthread_cond_signal(&worker->has_work);
}

void worker_drain(struct worker *worker)
{
    while (finish_one(worker, true)) {
    }
}

uint64_t worker_busy_ms(struct worker *worker)
{
    pthread_mutex_lock(&worker->mutex);
    uint64_t started_ms = worker->started_ms;
    pthread_mutex_unlock(&worker->mutex);
    return started_ms == 0 ? 0 : clock_ms() - started_ms;
}

void worker_free(struct worker *worker)
{
    if (worker == NULL)
        return;
    worker_drain(worker);
    pthread_mutex_lock(&worker->mutex);
    worker->stopping = true;
    pthread_mutex_unlock(&worker->mutex);
    pthread_cond_signal(&worker->has_work);
    pthread_join(worker->thread, NULL);
    ev_async_stop(worker->loop->ev, &worker->wake_loop);
    pthread_cond_destroy(&worker->has_work);
    pthread_cond_destroy(&worker->has_result);
    pthread_mutex_destroy(&worker->mutex);
    free(worker);
}
