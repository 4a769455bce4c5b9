/* What every stand-in driver does at a call: settings, injected errors, handles and misuse. */
#ifndef STAND_IN_RULES_H
#define STAND_IN_RULES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STAND_IN_API __attribute__((visibility("default")))

/* Ends the process, for a call that the vendor forbids and a real driver might let pass. */
_Noreturn void stand_in_forbid(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The variable STAND_IN_name. */
int64_t stand_in_number(const char *name, int64_t fallback);

/* The error that STAND_IN_FAIL sets for this call of `function`, or 0. */
uint32_t stand_in_injected(const char *function);

/* A kernel that goes wrong loses the device, and so does the one that STAND_IN_LOSE counts. */
void stand_in_lose(const char *reason);
void stand_in_count_kernel(void);
bool stand_in_is_lost(void);

/* A handle is a cleared object of a `kind`, whose name tells it from others. The last two end the
 * process if it is of another kind, or destroyed. */
void *stand_in_create(const char *kind, size_t bytes);
void *stand_in_check(const char *kind, const void *handle);
void stand_in_destroy(const char *kind, void *handle);
bool stand_in_is(const char *kind, const void *handle);

/* Cleared, and never NULL. */
void *stand_in_allocate(size_t bytes);

double stand_in_seconds(void);

#endif
