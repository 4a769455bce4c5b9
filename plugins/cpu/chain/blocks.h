/* Runs a chain's passes on one block of elements after another, in the cache of one thread. */
#ifndef CPU_CHAIN_BLOCKS_H
#define CPU_CHAIN_BLOCKS_H

#include "chain/plan.h"
#include "map/runs.h"

enum { CHAIN_ROOM = CHAIN_BLOCK * sizeof(float) };

/* Rooms are whole pages apart: a load waits for a recent store whose address ends alike. */
typedef struct {
    const dp_call *call;
    map_operand values[CHAIN_ALL_VALUES];
    /* For a period, a block and what spills, or for the copies of a number. */
    _Alignas(64) char copies[CHAIN_OPERANDS][3 * CHAIN_ROOM];
    char rooms[CHAIN_STEPS + 1][CHAIN_ROOM];
} cpu_chain_worker;

void cpu_chain_start(cpu_chain_worker *worker, const dp_call *call);

/* Writes the last pass's results for `count` elements from `first` on, without gaps. `target` has
 * room up to the next multiple of MAP_STEP. */
void cpu_chain_evaluate(cpu_chain_worker *worker, int64_t first, int64_t count, char *target);

/* A call that does not reduce, on all threads. */
void cpu_chain_map(const dp_call *call);

/* Into how many tasks to cut a call. */
int64_t cpu_chain_tasks(const cpu_chain_plan *plan);

#endif
