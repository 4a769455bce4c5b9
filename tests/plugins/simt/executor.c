#include "executor.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_WORKERS = 8, BLOCKS_PER_WORKER = 256 };

typedef struct worker {
    simt_executor *executor;
    simt_block *block; /* made at its first use */
    const char *complaint;
    pthread_t thread;
} worker;

struct simt_executor {
    pthread_mutex_t lock;
    uint32_t worker_count;
    const simt_launch *launch;
    atomic_uint_fast64_t next_step;
    worker workers[MOST_WORKERS];
};

simt_executor *simt_executor_create(void)
{
    const long cores = sysconf(_SC_NPROCESSORS_ONLN);
    simt_executor *executor = calloc(1, sizeof *executor);
    if (!executor)
        return NULL;
    pthread_mutex_init(&executor->lock, NULL);
    executor->worker_count = cores < 1 ? 1 : cores < MOST_WORKERS ? (uint32_t)cores : MOST_WORKERS;
    for (uint32_t i = 0; i < MOST_WORKERS; i++)
        executor->workers[i].executor = executor;
    return executor;
}

void simt_executor_destroy(simt_executor *executor)
{
    if (!executor)
        return;
    for (uint32_t i = 0; i < MOST_WORKERS; i++)
        simt_block_destroy(executor->workers[i].block);
    pthread_mutex_destroy(&executor->lock);
    free(executor);
}

/* Steps count to the next power of two, so that an exclusive or permutes them. */
static void *work(void *user)
{
    worker *self = user;
    const simt_launch *launch = self->executor->launch;
    uint64_t steps = 1;
    while (steps < launch->blocks)
        steps *= 2;
    const uint64_t order = simt_mix(~launch->seed) % steps;
    if (!self->block)
        self->block = simt_block_create();
    self->complaint = self->block ? NULL : "no host memory for the threads' stacks";
    while (!self->complaint) {
        const uint64_t step = atomic_fetch_add(&self->executor->next_step, 1);
        if (step >= steps)
            break;
        if ((step ^ order) < launch->blocks)
            self->complaint = simt_block_run(self->block, launch, (uint32_t)(step ^ order));
    }
    return NULL;
}

int simt_executor_run(simt_executor *executor, const simt_launch *launch,
                      char complaint[SIMT_COMPLAINT_BYTES])
{
    worker *workers = executor->workers;
    pthread_mutex_lock(&executor->lock);
    executor->launch = launch;
    executor->next_step = 0;
    uint32_t count = 1;
    while (count < executor->worker_count && count * BLOCKS_PER_WORKER < launch->blocks &&
           pthread_create(&workers[count].thread, NULL, work, &workers[count]) == 0)
        count++;
    work(&workers[0]);
    complaint[0] = '\0';
    for (uint32_t i = 0; i < count; i++) {
        if (i > 0)
            pthread_join(workers[i].thread, NULL);
        if (workers[i].complaint)
            snprintf(complaint, SIMT_COMPLAINT_BYTES, "%s", workers[i].complaint);
    }
    pthread_mutex_unlock(&executor->lock);
    return complaint[0] == '\0';
}
