/* The best that a device was measured to do, and which of these limits a call comes up against. */
#ifndef DEVCTL_BENCH_CEILINGS_H
#define DEVCTL_BENCH_CEILINGS_H

#include "bench_measure.h"

typedef enum ceiling_kind {
    CEILING_MEMORY,
    CEILING_TO_DEVICE,
    CEILING_TO_HOST,
    CEILING_CALL,
    CEILING_ARITHMETIC
} ceiling_kind;

typedef struct ceiling {
    ceiling_kind kind;
    dp_dtype dtype; /* of arithmetic */
    double rate;    /* bytes, calls or operations each second; 0 if unknown */
    bool failed;
    dp_report note; /* what was measured, or why the rate is unknown */
} ceiling;

/* In the order of ceiling_kind, with arithmetic once for each dtype. */
typedef struct ceilings {
    ceiling at[CEILING_ARITHMETIC + 3];
    size_t count;
} ceilings;

/* "memory" and so on, and "B", "call" or "FLOP". */
const char *ceiling_name(ceiling_kind kind);
const char *ceiling_unit(ceiling_kind kind);

/* Fills in the rest from `kind` and `dtype`. That of memory also sets the timer's cold_bytes. */
void ceiling_measure(bench_timer *timer, ceiling *self);

/* A result's rate in the unit of a ceiling of that kind. */
double ceiling_rate_of(ceiling_kind kind, const bench_result *result);

/* The ceiling that allows the call the least speed. NULL for the `host` route, and if a ceiling
 * that might be that one is unknown. */
const ceiling *ceilings_bound(const ceilings *self, const bench_result *result);

#endif
