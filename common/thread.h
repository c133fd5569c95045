/* A second loop on a thread of its own, for what must go on however busy the first one is. Its sockets use
 * the first loop's TLS. common/os implements it, and so does the simulator. */
#pragma once

#include "common/loop.h"

struct thread;

/* Until thread_start and after thread_stop, the owner's thread may use the new loop as its own. */
struct thread *thread_new(struct loop *owner, const char *name);
struct loop *thread_loop(struct thread *thread);
void thread_start(struct thread *thread);

/* From the owner's thread: the task runs on the new loop. Tasks run once each and in order; the sender leaves
 * them alone, and bounds their number. */
void thread_send(struct thread *thread, struct task *task);
/* The same in the other direction. */
void thread_reply(struct thread *thread, struct task *task);

/* Waits for the thread to end, if it was started, and then runs the tasks that are on their way. */
void thread_stop(struct thread *thread);
/* After thread_stop. Runs what has been deferred on its loop since. */
void thread_free(struct thread *thread);
