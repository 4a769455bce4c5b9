/* One run of a program on the discrete plugin, in a child process, with one failure planted. */
#ifndef LIFETIME_TRIAL_H
#define LIFETIME_TRIAL_H

#include "plugins/discrete/control.h"

#include <stdbool.h>
#include <sys/types.h>

typedef enum failure {
    FAIL_ALLOCATION, /* of the host */
    EXHAUST_MEMORY,  /* at an allocation, and for all later ones */
    FAIL_CALL,       /* of the plugin */
    LOSE_DEVICE      /* at a call, and for all later ones */
} failure;

typedef struct program {
    int (*main)(int, char **, char **);
    int argc;
    char **argv;
    discrete_controls *card;
} program;

enum { MOST_LEFT = 64 };

/* Lies in memory that the child shares. */
typedef struct trial {
    failure kind;
    long point; /* which one fails, from 1; 0 for none */
    pid_t child;
    int output_file, error_file;

    _Atomic long points;  /* that the child came to */
    const void *caller;   /* of the allocation that failed */
    const char *function; /* of the plugin, that failed */
    bool returned;        /* from main, after which the next four are known */
    int card_objects, descriptors;
    size_t block_count;
    const void *blocks[MOST_LEFT]; /* their callers */

    int ending; /* as waitpid gives it */
    char output[1024], errors[8192];
} trial;

/* Both end the process if the system refuses. */
trial *trial_start(const program *subject, failure kind, long point);
void trial_wait(trial *self);

void trial_destroy(trial *self);

#endif
