/* Gives tables and descriptors the sizes that other releases would. */
#ifndef COMPAT_RESHAPE_H
#define COMPAT_RESHAPE_H

#include "workload.h"

#include <devplug/devplug.h>
#include <devplug/plugin.h>

#include <criterion/criterion.h>
#include <criterion/parameterized.h>

#define END_OF(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))

/* Sizes run in steps of half a pointer, from 0 to two pointers beyond ours. */
enum { STEP = sizeof(void *) / 2, BEYOND = 2 * sizeof(void *) };

/* For what is read once in a process: a test for each of those sizes, which is `*size`. */
#define AT_EACH_SIZE(suite, test, type)                                                            \
    ParameterizedTestParameters(suite, test)                                                       \
    {                                                                                              \
        return sizes_around(sizeof(type));                                                         \
    }                                                                                              \
    ParameterizedTest(const uint32_t *size, suite, test)

struct criterion_test_params sizes_around(size_t ours);

enum { POISON = 0xa5 };

/* A copy of `count` structs of `ours` bytes as structs of `size`, which lasts for good. A page
 * that cannot be touched follows it as closely as `alignment` allows. Other bytes are POISON. */
void *guard_bytes(const void *items, size_t ours, size_t alignment, uint32_t count, uint32_t size);
#define GUARDED(type, items, count, size)                                                          \
    ((type *)guard_bytes(items, sizeof(type), _Alignof(type), count, size))

/* The table of the plugin "frozen" or "discrete", as the plugin gave it. */
extern dp_plugin original;

/* When that plugin loads, the core gets what `change` makes of a copy of its table. */
void reshape(const char *name, const dp_plugin *(*change)(dp_plugin *table));

/* The workload on the reshaped plugin gives exactly these DID_* bits. */
void expect_work(uint32_t wanted, const char *what, uint32_t size);
/* Its device does not open, and the message contains `reason`. */
void expect_refusal(const char *reason, uint32_t size);

#define OK(call) cr_assert_eq(call, DP_OK, "%s", dp_last_error())

#endif
