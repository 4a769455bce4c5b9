/* A function of this library that returns false or NULL has left its reason here. */
#ifndef DEVPLUG_SUPPORT_FAILURE_H
#define DEVPLUG_SUPPORT_FAILURE_H

#include <devplug/types.h>

#include <stdbool.h>

/* The calling thread's latest reason: one line, with no control character. */
const char *failure_message(void);

/* Sets the reason. An argument may be failure_message(), to put context before it. */
void failure_set(const char *format, ...) DP_PRINTF(1);

/* For `return FAIL(...)`. A macro, so that static analysis sees the result. */
#define FAIL(...) (failure_set(__VA_ARGS__), false)

/* calloc that sets the reason, and gives memory for a count of 0 too. */
void *allocate(size_t count, size_t size);

#endif
