/* What the core's tests share. Criterion runs each test in a process of its own. */
#ifndef TESTS_FIXTURE_H
#define TESTS_FIXTURE_H

#include "plugins/discrete/control.h"

#include <devplug/graph.h>
#include <devplug/ops.h>

#include <criterion/criterion.h>
#include <criterion/parameterized.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>

extern dp_device *device;
extern dp_stream *stream;
extern discrete_controls *card; /* the discrete plugin's counters */

/* Opens `device` and `stream`. `traits` is for the discrete plugin. */
void open_device(const char *name, const char *traits);
/* Releases them, and checks that nothing is left on the discrete plugin. */
void close_device(void);

#define SUITE(name) TestSuite(name, .timeout = 60)

/* A test that opens its device itself. close_device is no `.fini`, where Criterion would count a
 * failed check as a pass. */
#define ON_ONE_DEVICE(suite, test)                                                                 \
    static void suite##_##test##_body(void);                                                       \
    Test(suite, test)                                                                              \
    {                                                                                              \
        suite##_##test##_body();                                                                   \
        close_device();                                                                            \
    }                                                                                              \
    static void suite##_##test##_body(void)

typedef struct setup {
    char name[16];
    char traits[64];
} setup;

struct criterion_test_params every_setup(void);

/* A test that runs on cpu, and on the discrete plugin with and without its optional functions. */
#define ON_EVERY_DEVICE(suite, test)                                                               \
    static void suite##_##test##_body(void);                                                       \
    ParameterizedTestParameters(suite, test)                                                       \
    {                                                                                              \
        return every_setup();                                                                      \
    }                                                                                              \
    ParameterizedTest(const setup *chosen, suite, test)                                            \
    {                                                                                              \
        open_device(chosen->name, chosen->traits);                                                 \
        suite##_##test##_body();                                                                   \
        close_device();                                                                            \
    }                                                                                              \
    static void suite##_##test##_body(void)

void check_status(dp_status got, dp_status wanted, const char *text, const char *file, int line);
#define OK(call) check_status(call, DP_OK, "", __FILE__, __LINE__)
/* The call fails with that status, and its message contains `text`. */
#define FAILS(call, status, text) check_status(call, status, text, __FILE__, __LINE__)

#define SHAPE(...) DP_COUNT_OF(((int64_t[]){__VA_ARGS__})), ((int64_t[]){__VA_ARGS__})

dp_stream *new_stream(void);
dp_event *new_event(uint32_t flags);
void *new_memory(dp_stream *owner, uint64_t bytes);
dp_memory_stats memory_stats(void);

/* A tensor on `stream` with those values, or with whatever its memory held. */
dp_tensor new_tensor(dp_dtype dtype, int32_t rank, const int64_t *shape, const double *values);
#define VALUES(...) ((const double[]){__VA_ARGS__})
/* Synchronises, and compares a contiguous tensor. */
void expect_values(const dp_tensor *tensor, const double *values, double tolerance);

/* Ends the capture on `stream`. */
dp_graph *end_graph(uint32_t flags);
dp_graph_info graph_info(dp_graph *graph);

/* Queues an embedding with an index that is out of range. */
void queue_fault(dp_stream *target);

/* Stalls a stream that really runs later, until gate_open. */
void gate_close(dp_stream *target, sem_t *gate);
void gate_open(sem_t *gate);
/* Opens it from another thread, once the caller has had time to block. */
void gate_open_later(sem_t *gate);

/* Sends the log here, one line after the other. */
const char *capture_log(void);

#endif
