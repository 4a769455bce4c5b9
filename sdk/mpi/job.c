#include "job.h"

#include "core/thread.h"
#include "core/util.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Starting, stopping and making a communicator have no form that can be polled. One thread, the
 * keeper, does them, and is left behind if one takes too long. */
static struct {
    pthread_mutex_t turn; /* held through a whole errand; guards the last three fields */
    pthread_mutex_t lock; /* guards `errand` */
    pthread_cond_t changed;
    int (*errand)(void);
    int code;
    pid_t process; /* 0 until the keeper runs */
    bool started;
    double timeout; /* the latest that a communicator was made with */
} keeper = {.turn = PTHREAD_MUTEX_INITIALIZER,
            .lock = PTHREAD_MUTEX_INITIALIZER,
            .changed = PTHREAD_COND_INITIALIZER};

/* An errand's arguments and result outlive a caller who gives up. */
static MPI_Group wanted_group;
static MPI_Comm made_comm;

static char library[MPI_MAX_LIBRARY_VERSION_STRING];
static pthread_mutex_t failure_lock = PTHREAD_MUTEX_INITIALIZER;
static char failure_text[400];
static _Atomic bool failed;

enum { STOPPING = -1 };
static _Atomic int64_t holds;

dp_status job_fail(const char *format, ...)
{
    pthread_mutex_lock(&failure_lock);
    if (!failed) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(failure_text, sizeof failure_text, format, arguments);
        va_end(arguments);
        failed = true;
    }
    pthread_mutex_unlock(&failure_lock);
    dp_fail(DP_ERROR_COMMUNICATION, "%s", failure_text);
    return DP_ERROR_COMMUNICATION;
}

dp_status job_fail_with_code(int code, const char *function)
{
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    if (MPI_Error_string(code, text, &length) != MPI_SUCCESS)
        snprintf(text, sizeof text, "error %d", code);
    return job_fail("%s failed: %s", function, text);
}

const char *job_failure(void)
{
    return failed ? failure_text : NULL;
}

const char *job_library(void)
{
    return library;
}

bool job_hold(void)
{
    int64_t seen = holds;
    while (seen != STOPPING)
        if (atomic_compare_exchange_weak(&holds, &seen, seen + 1))
            return true;
    return false;
}

void job_release(void)
{
    holds--;
}

static void *keep(void *unused)
{
    pthread_mutex_lock(&keeper.lock);
    for (bool last = false; !last;) {
        while (!keeper.errand)
            pthread_cond_wait(&keeper.changed, &keeper.lock);
        int (*errand)(void) = keeper.errand;
        pthread_mutex_unlock(&keeper.lock);
        const int code = errand();
        pthread_mutex_lock(&keeper.lock);
        last = errand == MPI_Finalize;
        keeper.code = code;
        keeper.errand = NULL;
        pthread_cond_broadcast(&keeper.changed);
    }
    pthread_mutex_unlock(&keeper.lock);
    return unused;
}

/* The caller holds `turn`. */
static dp_status send_keeper(int (*errand)(void), const char *function)
{
    const struct timespec deadline = dpi_deadline(keeper.timeout);
    int late = 0;
    pthread_mutex_lock(&keeper.lock);
    keeper.errand = errand;
    pthread_cond_broadcast(&keeper.changed);
    while (keeper.errand && !late)
        late = pthread_cond_clockwait(&keeper.changed, &keeper.lock, CLOCK_MONOTONIC, &deadline);
    late = keeper.errand != NULL;
    const int code = keeper.code;
    pthread_mutex_unlock(&keeper.lock);
    if (late)
        return job_fail("not every rank came to %s within %g s; " DPI_LATE_REMEDY, function,
                        keeper.timeout);
    return code == MPI_SUCCESS ? DP_OK : job_fail_with_code(code, function);
}

/* MPI_Finalize would pull MPI from under the threads that run them. */
static dp_status outlast_calls(void)
{
    const double since = dpi_seconds();
    while (!failed && !atomic_compare_exchange_strong(&holds, &(int64_t){0}, STOPPING)) {
        if (dpi_seconds() - since > keeper.timeout)
            return job_fail("a call was still queued %g s after the process began to exit",
                            keeper.timeout);
        dpi_nap();
    }
    return failed ? DP_ERROR_COMMUNICATION : DP_OK;
}

/* MPI_Finalize waits for the other ranks, who may be waiting for this one. A process that fails
 * leaves without it, and mpirun then ends the job at once. */
static void stop(int exit_status, void *unused)
{
    (void)unused;
    int stopped = 0;
    if (exit_status != 0 || failed || keeper.process != getpid() ||
        MPI_Finalized(&stopped) != MPI_SUCCESS || stopped ||
        pthread_mutex_trylock(&keeper.turn) != 0)
        return;
    /* The host program's log handler may be gone by now. */
    if (outlast_calls() != DP_OK || send_keeper(MPI_Finalize, "MPI_Finalize") != DP_OK)
        fprintf(stderr, "devplug: %s\n", failure_text);
    job_fail("MPI has stopped, since the process is ending");
    pthread_mutex_unlock(&keeper.turn);
}

static int initialise(void)
{
    int level = 0;
    const int code = MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    return code == MPI_SUCCESS ? MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN) : code;
}

static dp_status check_world(const dp_job_info *job)
{
    int level = 0;
    int rank = 0;
    int ranks = 0;
    int length = 0;
    if (MPI_Query_thread(&level) || MPI_Comm_rank(MPI_COMM_WORLD, &rank) ||
        MPI_Comm_size(MPI_COMM_WORLD, &ranks) || MPI_Get_library_version(library, &length))
        return job_fail("MPI cannot describe this job");
    library[strcspn(library, ",\n")] = '\0';
    if (level < MPI_THREAD_MULTIPLE)
        return dp_fail(DP_ERROR_UNSUPPORTED, "MPI runs without MPI_THREAD_MULTIPLE; ask "
                                             "MPI_Init_thread for it, or let devplug start MPI");
    if (rank != job->rank || ranks != job->ranks)
        return job_fail("mpirun calls this rank %d of %d, and MPI %d of %d; use the mpirun of %s",
                        job->rank, job->ranks, rank, ranks, library);
    return DP_OK;
}

static dp_status start(const dp_job_info *job)
{
    pthread_t thread;
    if (!keeper.process) {
        errno = dpi_thread_start(&thread, keep, NULL);
        if (errno != 0)
            return dp_fail(DP_ERROR_SYSTEM, "cannot start a thread for MPI: %m");
        pthread_detach(thread);
        keeper.process = getpid();
    }
    int running = 0;
    MPI_Initialized(&running);
    dp_status status = running ? DP_OK : send_keeper(initialise, "MPI_Init");
    if (status == DP_OK && !running && on_exit(stop, NULL) != 0)
        status = job_fail("out of host memory");
    if (status == DP_OK)
        status = check_world(job);
    keeper.started = status == DP_OK;
    return status;
}

static int make_comm(void)
{
    /* Against the standard, Open MPI 4 takes the host program's messages of this tag for its own.
     */
    enum { RARE_TAG = 32749 };
    const int code = MPI_Comm_create_group(MPI_COMM_WORLD, wanted_group, RARE_TAG, &made_comm);
    MPI_Group_free(&wanted_group);
    return code == MPI_SUCCESS ? MPI_Comm_set_errhandler(made_comm, MPI_ERRORS_RETURN) : code;
}

static dp_status join(const dpi_mpi_setup *setup)
{
    MPI_Group world = MPI_GROUP_NULL;
    int code = MPI_Comm_group(MPI_COMM_WORLD, &world);
    if (code == MPI_SUCCESS) {
        code = MPI_Group_incl(world, setup->ranks, setup->members, &wanted_group);
        MPI_Group_free(&world);
    }
    return code == MPI_SUCCESS ? send_keeper(make_comm, "dp_comm_create")
                               : job_fail_with_code(code, "MPI_Group_incl");
}

static bool is_running(void)
{
    int stopped = 0;
    return !failed && MPI_Finalized(&stopped) == MPI_SUCCESS && !stopped;
}

dp_status job_join(const dpi_mpi_setup *setup, MPI_Comm *out_comm)
{
    if (keeper.process && keeper.process != getpid())
        return dp_fail(DP_ERROR_UNSUPPORTED, "a forked child cannot use its parent's MPI job");
    pthread_mutex_lock(&keeper.turn);
    keeper.timeout = *setup->timeout;
    dp_status status = is_running() ? DP_OK : job_fail("the host program has called MPI_Finalize");
    if (status == DP_OK && !keeper.started)
        status = start(&setup->job);
    if (status == DP_OK)
        status = join(setup);
    if (status == DP_OK)
        *out_comm = made_comm;
    pthread_mutex_unlock(&keeper.turn);
    return status;
}

void job_leave(MPI_Comm comm)
{
    if (!job_hold())
        return;
    if (is_running() && MPI_Comm_free(&comm) != MPI_SUCCESS)
        dp_log(DP_LOG_ERROR, "MPI_Comm_free failed");
    job_release();
}
