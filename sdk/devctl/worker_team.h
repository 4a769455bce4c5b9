/* Sharing the listed cases among workers, and replacing a worker that crashes or hangs. */
#ifndef DEVCTL_WORKER_TEAM_H
#define DEVCTL_WORKER_TEAM_H

#include "results.h"
#include "worker.h"

/* Starts as all zeros, but for the settings. */
typedef struct team {
    size_t size;    /* 1 to WORKER_MOST */
    double seconds; /* for one ordinary case */
    bool native;    /* whether other routes fail */
    worker_request request;
    worker workers[WORKER_MOST];
    results results;
} team;

/* A large case has this many times as long. */
enum { TEAM_LARGE_FACTOR = 20 };

/* These two return an EXIT_* status, having reported any failure other than a case's. */
int team_ask(team *self, size_t member, worker_task task, const char *name);
/* Gives every listed case its verdict, then closes the device in each worker. */
int team_run(team *self);

/* A step around the cases becomes a case itself only by failing. */
void team_fail_step(team *self, const char *name, const dp_report *reason);

/* Kills the workers that are left, and frees the results. */
void team_free(team *self);

#endif
