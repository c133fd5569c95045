/* Starting a real thread. */
#pragma once

#include <pthread.h>
#include <signal.h>

/* As pthread_create. The thread blocks all signals, so that they reach the main loop, or the application. */
static inline int spawn_thread(pthread_t *thread, void *(*run)(void *), void *arg)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int number = pthread_create(thread, NULL, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return number;
}
