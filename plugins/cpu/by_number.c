#include "by_number.h"
#include "move.h"
#include "pool.h"

/* In elements: the least that is worth a task, and what starting on a number costs. */
enum { GRAIN = 16384, NUMBER_COST = 32 };

typedef struct {
    cpu_number_function *function;
    const void *job;
    int64_t count, tasks;
} number_walk;

static void walk_task(const void *data, int64_t task, int thread)
{
    const number_walk *walk = data;
    const int64_t end = cpu_share(walk->count, walk->tasks, task + 1);
    for (int64_t number = cpu_share(walk->count, walk->tasks, task); number < end; number++)
        walk->function(walk->job, number, thread);
    cpu_finish_streaming();
}

void cpu_walk_numbers(cpu_number_function *function, const void *job, int64_t count, int64_t weight)
{
    const int64_t tasks = cpu_min(count, cpu_pool_split(count * (weight + NUMBER_COST), GRAIN));
    cpu_pool_run(walk_task, &(number_walk){function, job, count, tasks}, tasks);
}

void cpu_zero_row(cpu_row row, int64_t length)
{
    uint64_t zero = 0;
    cpu_copy_row(&row, &(cpu_row){(char *)&zero, 0, row.dtype, false}, length);
}
