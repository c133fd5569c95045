#include "common/thread.h"

#include "common/conn.h"
#include "common/memory.h"
#include "common/os/internal.h"
#include "common/spawn.h"

/* Tasks on their way to a loop. */
struct mailbox {
    ev_async wake;
    struct loop *loop;
    pthread_mutex_t mutex; /* guards the tasks */
    struct list tasks;
};

struct thread {
    struct loop *loop;
    const char *name;
    pthread_t id;
    bool is_running;
    struct mailbox inward;
    struct mailbox outward;
    struct task stop;
};

static void mailbox_deliver(struct mailbox *mailbox)
{
    for (;;) {
        pthread_mutex_lock(&mailbox->mutex);
        struct list *node = list_pop(&mailbox->tasks);
        pthread_mutex_unlock(&mailbox->mutex);
        if (node == NULL)
            return;
        struct task *task = CONTAINER_OF(node, struct task, node);
        task->run(task->arg);
    }
}

static void on_wake(struct ev_loop *ev, ev_async *watcher, int events)
{
    (void)ev;
    (void)events;
    mailbox_deliver(CONTAINER_OF(watcher, struct mailbox, wake));
}

static void mailbox_open(struct mailbox *mailbox, struct loop *loop)
{
    mailbox->loop = loop;
    list_init(&mailbox->tasks);
    pthread_mutex_init(&mailbox->mutex, NULL);
    ev_async_init(&mailbox->wake, on_wake);
    ev_async_start(loop->ev, &mailbox->wake);
}

static void mailbox_put(struct mailbox *mailbox, struct task *task)
{
    pthread_mutex_lock(&mailbox->mutex);
    list_append(&mailbox->tasks, &task->node);
    pthread_mutex_unlock(&mailbox->mutex);
    ev_async_send(mailbox->loop->ev, &mailbox->wake);
}

static void mailbox_close(struct mailbox *mailbox)
{
    ASSERT(list_is_empty(&mailbox->tasks));
    ev_async_stop(mailbox->loop->ev, &mailbox->wake);
    pthread_mutex_destroy(&mailbox->mutex);
}

struct thread *thread_new(struct loop *owner, const char *name)
{
    struct thread *thread = NEW(struct thread);
    /* libev leaves a descriptor in an epoll set, and would touch it after socket_move has given it away. */
    thread->loop = loop_new_on(EVBACKEND_POLL);
    thread->loop->owner = owner;
    thread->name = name;
    thread->stop = (struct task){.run = loop_break, .arg = thread->loop};
    mailbox_open(&thread->inward, thread->loop);
    mailbox_open(&thread->outward, owner);
    return thread;
}

struct loop *thread_loop(struct thread *thread)
{
    return thread->loop;
}

static void *run(void *loop)
{
    loop_run(loop);
    conn_leave_thread();
    return NULL;
}

void thread_start(struct thread *thread)
{
    thread->is_running = true;
    ASSERT(spawn_thread(&thread->id, run, thread->loop) == 0);
    pthread_setname_np(thread->id, thread->name);
}

void thread_send(struct thread *thread, struct task *task)
{
    mailbox_put(&thread->inward, task);
}

void thread_reply(struct thread *thread, struct task *task)
{
    mailbox_put(&thread->outward, task);
}

void thread_stop(struct thread *thread)
{
    if (thread->is_running) {
        thread_send(thread, &thread->stop);
        pthread_join(thread->id, NULL);
    }
    thread->is_running = false;
    mailbox_deliver(&thread->inward);
    mailbox_deliver(&thread->outward);
}

void thread_free(struct thread *thread)
{
    ASSERT(!thread->is_running);
    mailbox_close(&thread->inward);
    mailbox_close(&thread->outward);
    loop_free(thread->loop);
    free(thread);
}
