/* The plugin's threads. A process has one cpu device, and so one pool. */
#ifndef CPU_POOL_H
#define CPU_POOL_H

#include <stdint.h>

enum { CPU_MAX_THREADS = 1024 };

/* `thread` is below cpu_pool_threads(), and no two tasks of a job hold the same one at once. Which
 * thread gets a task varies, so use it only to choose scratch memory. */
typedef void cpu_task(const void *job, int64_t task, int thread);

/* `threads` counts the caller. The others start with the first job that can use them, and again in
 * a forked child. */
void cpu_pool_open(int threads);
void cpu_pool_close(void);
int cpu_pool_threads(void);

/* Runs tasks 0 to count - 1 and returns when all are done. Any thread may call it: one that finds
 * the pool taken does its tasks alone. */
void cpu_pool_run(cpu_task *function, const void *job, int64_t count);

/* Into how many tasks to cut `work`, so that none is much below `grain` and the threads finish
 * together. */
int64_t cpu_pool_split(int64_t work, int64_t grain);

/* Where part `part` of `parts` nearly equal ones begins. */
static inline int64_t cpu_share(int64_t total, int64_t parts, int64_t part)
{
    return total / parts * part + total % parts * part / parts;
}

#endif
