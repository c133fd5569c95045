#include "client/net/frame_socket.h"

#include "common/spawn.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    LOOKUP_THREADS_MAX = 64 /* in the process; a resolver that hangs cannot be cancelled */
};

struct job {
    struct address address;
    int descriptor;
};

struct answer {
    int failure; /* getaddrinfo's */
    struct tcp_targets targets;
};

static atomic_int thread_count;

/* The answer travels through a socket, so the thread shares nothing with a caller that may be gone. */
static void *run_job(void *arg)
{
    struct job *job = arg;
    struct answer answer;
    memset(&answer, 0, sizeof answer); /* its padding is sent too */
    answer.failure = tcp_find_targets(&job->address, 0, &answer.targets);
    send(job->descriptor, &answer, sizeof answer, MSG_NOSIGNAL);
    close(job->descriptor);
    free(job);
    atomic_fetch_sub(&thread_count, 1);
    return NULL;
}

int host_lookup_start(const struct address *address, int *descriptor, struct error *err)
{
    int ends[2];
    pthread_t thread;
    struct job *job = malloc(sizeof *job);
    if (atomic_fetch_add(&thread_count, 1) >= LOOKUP_THREADS_MAX) {
        errno = EAGAIN;
        goto fail;
    }
    if (job == NULL || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0)
        goto fail;
    *job = (struct job){*address, ends[1]};
    errno = spawn_thread(&thread, run_job, job);
    if (errno != 0)
        goto fail_close;
    pthread_detach(thread);
    *descriptor = ends[0];
    return 0;
fail_close:
    close(ends[0]);
    close(ends[1]);
fail:
    atomic_fetch_sub(&thread_count, 1);
    free(job);
    return error_from_errno(err, "cannot look the host up");
}

int host_lookup_finish(struct tcp_targets *targets, int descriptor, struct error *err)
{
    struct answer answer;
    if (recv(descriptor, &answer, sizeof answer, 0) != (ssize_t)sizeof answer)
        return error_from_errno(err, "cannot look the host up");
    if (answer.failure != 0)
        return error_set(err, ERR_IO, "cannot find the host: %s", gai_strerror(answer.failure));
    *targets = answer.targets;
    return 0;
}
