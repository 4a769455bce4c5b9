/* Mistakes that a vendor might make, to show that `devctl test` finds them. DISCRETE_FAULT names
 * one; faults.c has the names. */
#ifndef DISCRETE_FAULTS_H
#define DISCRETE_FAULTS_H

#include <devplug/plugin.h>

#include <stdbool.h>

typedef enum fault {
    FAULT_NONE,
    FAULT_NO_WAIT,
    FAULT_LYING_QUERY,
    FAULT_EARLY_EVENT_SYNCHRONIZE,
    FAULT_EARLY_STREAM_SYNCHRONIZE,
    FAULT_MILLISECONDS,
    FAULT_OUT_OF_ORDER,
    FAULT_EAGER_CALLBACK,
    FAULT_SHORT_COPY,
    FAULT_LONG_COPY,
    FAULT_ODD_OFFSET,
    FAULT_OVERLAP,
    FAULT_LEAK,
    FAULT_WRONG_STATUS,
    FAULT_PAST_THE_END,
    FAULT_UNWRITTEN_TAIL,
    FAULT_IGNORED_STRIDES,
    FAULT_TRUNCATION,
    FAULT_NARROW_SUM,
    FAULT_ONE_PASS_VARIANCE,
    FAULT_DROPPED_NAN,
    FAULT_CHANGED_INPUT,
    FAULT_UNREPORTED_INDEX,
    FAULT_FLUSHED_DENORMALS,
    FAULT_CRASH,
    FAULT_HANG,
    FAULT_COUNT
} fault;

/* faults.c */
fault chosen_fault(void);
/* Fails if DISCRETE_FAULT names no fault. */
dp_status check_fault(void);

/* faulty_runtime.c: replaces the function that the fault is in. */
void add_runtime_fault(dp_plugin *plugin);

/* faulty_kernels.c: runs a call on the card's side of its memory, wrongly if the fault is in it. */
dp_status compute(const dp_op_def *def, const dp_call *call);

#endif
