/* Threads claim tasks from one counter, and a job ends when its tasks are done, not when every
 * worker has reported: a worker that is asleep or has lost its core delays nobody. Waiting uses
 * futexes, which leave nothing locked in a forked child. */
#include "pool.h"

#include <devplug/plugin.h>

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

/* A waiter spins through the gap between two operators, then offers its core, then sleeps. */
enum { SPIN_NANOSECONDS = 30000, YIELD_NANOSECONDS = 400000 };
enum { TASKS_PER_THREAD = 8, MANY_THREADS = 16 };

typedef struct {
    atomic_uint rings;
    atomic_int sleepers;
} doorbell;

static struct {
    _Alignas(128) atomic_llong unclaimed; /* falls below 0 when more threads ask than get one */
    _Alignas(128) atomic_llong unfinished;

    /* The job is read only by a thread that holds one of its tasks, so it cannot change then. */
    _Alignas(128) cpu_task *function;
    const void *job;
    int64_t count;
    unsigned float_mode;

    _Alignas(128) atomic_bool closing;
    int threads;
    doorbell work, done;

    _Alignas(128) atomic_bool taken;
    bool started;
    int worker_count;
    pthread_t workers[CPU_MAX_THREADS];
} pool;

#ifdef __x86_64__
static void relax(void)
{
    _mm_pause();
}

/* Rounding and flushing of subnormals, without the exception flags. */
static unsigned get_float_mode(void)
{
    return _mm_getcsr() & ~(unsigned)_MM_EXCEPT_MASK;
}

static void set_float_mode(unsigned mode)
{
    if (mode != get_float_mode())
        _mm_setcsr(mode);
}
#else
static void relax(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}

static unsigned get_float_mode(void)
{
    return 0;
}

static void set_float_mode(unsigned mode)
{
    (void)mode;
}
#endif

static int64_t nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static bool spin_until(bool (*ready)(void))
{
    for (int turn = 0; turn < 32; turn++) {
        if (ready())
            return true;
        relax();
    }
    return false;
}

static void wait_until(bool (*ready)(void), doorbell *bell)
{
    if (spin_until(ready))
        return;
    const int64_t start = nanoseconds();
    while (!spin_until(ready)) {
        const int64_t waited = nanoseconds() - start;
        if (waited > YIELD_NANOSECONDS) {
            const unsigned rings = bell->rings;
            bell->sleepers++;
            if (!ready())
                syscall(SYS_futex, &bell->rings, FUTEX_WAIT_PRIVATE, rings, NULL, NULL, 0);
            bell->sleepers--;
            return;
        }
        if (waited > SPIN_NANOSECONDS)
            sched_yield();
    }
}

static void ring(doorbell *bell, int64_t wanted)
{
    if (bell->sleepers == 0)
        return;
    bell->rings++;
    syscall(SYS_futex, &bell->rings, FUTEX_WAKE_PRIVATE, wanted < INT_MAX ? (int)wanted : INT_MAX,
            NULL, NULL, 0);
}

static bool has_work(void)
{
    return pool.unclaimed > 0 || pool.closing;
}

static bool is_finished(void)
{
    return pool.unfinished == 0;
}

/* Both counters are fought over, so each is touched as seldom as can be. */
static void take_tasks(int thread)
{
    int64_t done = 0;
    for (int64_t left = pool.unclaimed--; left > 0; left = left > 1 ? pool.unclaimed-- : 0) {
        set_float_mode(pool.float_mode);
        pool.function(pool.job, pool.count - left, thread);
        done++;
    }
    if (done > 0 && atomic_fetch_sub(&pool.unfinished, done) == done)
        ring(&pool.done, 1);
}

static void *work(void *handle)
{
    const int thread = (int)((pthread_t *)handle - pool.workers) + 1;
    pthread_setname_np(pthread_self(), "devplug-cpu");
    while (!pool.closing) {
        wait_until(has_work, &pool.work);
        take_tasks(thread);
    }
    return NULL;
}

/* Workers inherit a full mask, so the host program's signals never land on them. */
static void start_workers(void)
{
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    int error = 0;
    while (error == 0 && pool.worker_count < pool.threads - 1) {
        pthread_t *handle = &pool.workers[pool.worker_count];
        pthread_t worker;
        error = pthread_create(&worker, NULL, work, handle);
        if (error == 0)
            pool.workers[pool.worker_count++] = worker;
    }
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (error != 0)
        dp_log(DP_LOG_WARN, "cpu: running on %d of %d threads: %s", pool.worker_count + 1,
               pool.threads, strerror(error));
    pool.started = true;
}

static void forget_workers(void)
{
    pool.unclaimed = 0;
    pool.unfinished = 0;
    pool.work.sleepers = 0;
    pool.done.sleepers = 0;
    pool.worker_count = 0;
    pool.started = false;
    pool.closing = false;
    pool.taken = false;
}

static void watch_forks(void)
{
    const int error = pthread_atfork(NULL, NULL, forget_workers);
    if (error != 0)
        dp_log(DP_LOG_WARN, "cpu: a forked child will have no threads: %s", strerror(error));
}

void cpu_pool_open(int threads)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pool.threads = threads;
}

void cpu_pool_close(void)
{
    pool.closing = true;
    ring(&pool.work, pool.worker_count);
    for (int worker = 0; worker < pool.worker_count; worker++)
        pthread_join(pool.workers[worker], NULL);
    forget_workers();
}

int cpu_pool_threads(void)
{
    return pool.threads;
}

void cpu_pool_run(cpu_task *function, const void *job, int64_t count)
{
    if (count <= 1 || pool.threads == 1 || atomic_exchange(&pool.taken, true)) {
        for (int64_t task = 0; task < count; task++)
            function(job, task, 0);
        return;
    }
    if (!pool.started)
        start_workers();
    pool.unfinished = count;
    pool.function = function;
    pool.job = job;
    pool.count = count;
    pool.float_mode = get_float_mode();
    pool.unclaimed = count;
    ring(&pool.work, count - 1);
    take_tasks(0);
    while (!is_finished())
        wait_until(is_finished, &pool.done);
    atomic_store_explicit(&pool.taken, false, memory_order_release);
}

int64_t cpu_pool_split(int64_t work, int64_t grain)
{
    const int64_t grains = work / grain;
    if (grains <= 1 || pool.threads == 1)
        return 1;
    if (grains <= pool.threads)
        return grains;
    /* More tasks even out slow threads, but each starts its streams from memory anew. The more
     * threads there are, the likelier a slow one is, and the shorter a task may be. */
    const int64_t least = pool.threads < MANY_THREADS ? 2 * MANY_THREADS / pool.threads : 2;
    const int64_t rounds = grains / pool.threads / least;
    return pool.threads * (rounds < 1 ? 1 : rounds < TASKS_PER_THREAD ? rounds : TASKS_PER_THREAD);
}
