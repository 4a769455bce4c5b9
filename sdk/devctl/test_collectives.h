/* `devctl test --collectives`, as one rank of a job. */
#ifndef DEVCTL_TEST_COLLECTIVES_H
#define DEVCTL_TEST_COLLECTIVES_H

#include <stdbool.h>
#include <stdint.h>

typedef struct collective_test_options {
    const char *device;
    const char *glob;  /* or NULL */
    const char *junit; /* likewise */
    uint64_t seed;
    double seconds;
    bool quick;
    bool native;
    bool json;
} collective_test_options;

/* Returns an EXIT_* status, having reported any failure. */
int test_collectives(const collective_test_options *options);

#endif
