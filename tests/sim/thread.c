/* thread.h: a second loop in the same simulated process. Its events interleave with the first one's. */
#include "common/thread.h"

#include "tests/sim/world.h"

struct thread {
    struct loop loop;
    struct list inward;
    struct list outward;
};

struct thread *thread_new(struct loop *owner, const char *name)
{
    struct thread *thread = WORLD_NEW(struct thread, NULL);
    (void)name;
    thread->loop = (struct loop){.machine = owner->machine, .owner = owner};
    list_init(&thread->loop.tasks);
    list_init(&thread->inward);
    list_init(&thread->outward);
    return thread;
}

struct loop *thread_loop(struct thread *thread)
{
    return &thread->loop;
}

/* No event can come between thread_new and this. */
void thread_start(struct thread *thread)
{
    (void)thread;
}

static void deliver(void *tasks)
{
    for (struct task *task; (task = LIST_POP(struct task, tasks, node)) != NULL;)
        task->run(task->arg);
}

void thread_send(struct thread *thread, struct task *task)
{
    list_append(&thread->inward, &task->node);
    world_schedule(random_between(1, 100), &thread->loop, deliver, &thread->inward);
}

void thread_reply(struct thread *thread, struct task *task)
{
    list_append(&thread->outward, &task->node);
    world_schedule(random_between(1, 100), thread->loop.owner, deliver, &thread->outward);
}

void thread_stop(struct thread *thread)
{
    thread->loop.has_stopped = true;
    deliver(&thread->inward);
    deliver(&thread->outward);
}

void thread_free(struct thread *thread)
{
    process_run_tasks(&thread->loop);
}
