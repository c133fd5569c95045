/* The client's thread: it reads the master's frames, keeps the heartbeat, finds the next master, and runs
 * the callbacks. */
#pragma once

#include "client/library/search.h"

#include <pthread.h>

struct session {
    pthread_t thread;
    int wake;     /* an eventfd */
    bool alert;   /* the thread will look at the outbox within a millisecond, without being woken */
    bool closing; /* callbacks may add nothing more */
    bool stopping;
    bool abandoned; /* the thread is to give up at once */
    struct search search;
    uint64_t welcomes;
    uint64_t heartbeat_ms;
    uint64_t connected_ms;

    /* This clock skips time in which the process stood still, which is not the master's fault. */
    uint64_t now_ms;
    uint64_t real_ms;
    uint64_t heard_ms;  /* when the master last sent anything */
    uint64_t spoken_ms; /* when it was last sent anything */
    uint64_t served_ms; /* when it last answered, or was there and owed nothing */
    uint64_t bytes_read;
    uint64_t bytes_written;
};

/* Both need the lock. */
tq_status session_start(tq_client *client);

/* Sees to it that the outbox is written: at once if `urgent` or a batch is full, else within about a
 * millisecond, so that a run of calls shares one system call. */
void session_push(tq_client *client, bool urgent);

/* An urgent push, before waiting for settlements too, which the broker otherwise takes its time over. */
void session_hurry(tq_client *client);

/* Makes the client give up, which ends every call that waits on it. Call it without the lock. */
void session_abandon(tq_client *client);

/* Ends the thread and the connection. Call it without the lock, when the outbox is empty. */
void session_stop(tq_client *client);
