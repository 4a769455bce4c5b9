/* The process in which `devctl test` runs a plugin's code, and what is said to it. */
#ifndef DEVCTL_WORKER_H
#define DEVCTL_WORKER_H

#include <suite.h>
#include <sys/types.h>

/* devctl becomes a worker when this is its only argument. */
#define WORKER_ARGUMENT "--test-worker"

/* The worker's end of the socket, far from those that a plugin may write to by mistake. */
enum { WORKER_DESCRIPTOR = 63 };

enum { WORKER_MOST = 64 };

typedef enum worker_task {
    TASK_OPEN,  /* the reply's name is the device's id */
    TASK_LIST,  /* one reply for each trial that the glob selects, then one with no name */
    TASK_RUN,   /* a runtime case or a trial, by name */
    TASK_CLOSE, /* the worker ends after its reply */
} worker_task;

typedef struct worker_request {
    worker_task task;
    uint64_t seed;
    bool large;
    bool quick;
    dp_report device;
    dp_report name; /* or the glob */
} worker_request;

typedef struct worker_reply {
    dp_outcome outcome;
    dp_report name;
    bool large;   /* the listed trial has tensors of gigabytes */
    bool spoiled; /* later cases could not be trusted in this process */
} worker_reply;

/* Starts as all zeros, which stands for no process. */
typedef struct worker {
    pid_t process;
    int socket;
    bool busy;     /* it owes a reply */
    double waited; /* seconds, for that reply */
} worker;

typedef enum worker_fate { WORKER_WELL, WORKER_BUSY, WORKER_DIED, WORKER_HUNG } worker_fate;

/* Starts a process if there is none. Returns an EXIT_* status, having reported any failure. */
int worker_send(worker *self, const worker_request *request);

/* Sleeps a moment, or until a busy worker has news. False at once if none is busy. */
bool workers_wait(worker *workers, size_t count);

/* Takes the reply if there is one. If the worker has died or hung, the process is gone and the
 * reply is a failure that says how. */
worker_fate worker_check(worker *self, double seconds, worker_reply *out_reply);

/* The same, but waits while the worker is busy. */
worker_fate worker_receive(worker *self, double seconds, worker_reply *out_reply);

/* Waits for the process to end after TASK_CLOSE. False, with the reason, unless it ends well. */
bool worker_finish(worker *self, double seconds, dp_report *out_reason);

/* Does nothing if there is no process. */
void worker_kill(worker *self);

/* The worker's own side. Returns an EXIT_* status. */
int worker_serve(void);

#endif
