/* The threads that devplug starts for itself. */
#ifndef DP_CORE_THREAD_H
#define DP_CORE_THREAD_H

#include <pthread.h>
#include <signal.h>

/* pthread_create, except that the thread takes none of the host program's signals. */
static inline int dpi_thread_start(pthread_t *out_thread, void *(*function)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(out_thread, NULL, function, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

#endif
