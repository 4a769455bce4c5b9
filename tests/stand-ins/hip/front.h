/* What the stand-in's HIP calls share. */
#ifndef STAND_IN_FRONT_H
#define STAND_IN_FRONT_H

#include "backend.h"
#include "common/rules.h"

enum { MOST_DEVICES = 8, MOST_THREADS = 1024, MOST_SHARED_BYTES = 64 << 10 };

/* Set by version.c, which is compiled for each release. */
extern const int front_rocm;

const backend_chip *front_chip(void);
const char *front_target(void);
int front_device(void);
/* The backend's stream. It must be of the current device, and not be captured. */
void *front_stream(hipStream_t stream);
/* Where a stream other than the null stream keeps the graph that is captured on it. */
hipGraph_t *front_capture(hipStream_t stream);

/* A copy, a launch or a callback: the work that a graph can hold. */
typedef struct front_step {
    hipError_t (*run)(const struct front_step *step, hipStream_t stream);
    void *target; /* or a callback's argument */
    const void *source;
    size_t bytes; /* of the copy, or of `args` */
    int to, from;
    hipFunction_t kernel;
    dp_launch shape;
    void *args;
    void (*function)(void *);
} front_step;

/* Runs the step, or adds it to the stream's capture. */
hipError_t front_queue(hipStream_t stream, front_step step);

/* Starts every call, and gives the error that ends it early. Releases go on after a loss. */
hipError_t front_enter(const char *function, bool is_release);
/* Ends every call, and keeps the error for hipGetLastError. */
hipError_t front_leave(hipError_t error);

/* A call's body: `work` is evaluated unless the call ends early. */
#define FRONT_RUN(is_release, work)                                                                \
    const hipError_t early = front_enter(__func__, is_release);                                    \
    return front_leave(early != hipSuccess ? early : (work))
#define FRONT_CALL(work) FRONT_RUN(false, work)
#define FRONT_RELEASE(work) FRONT_RUN(true, work)

hipError_t front_callback(hipStream_t stream, void (*function)(void *), void *user);

#endif
