/* What the columns of list.h mean, for host and device code alike. */
#ifndef FORMULAS_FORMS_H
#define FORMULAS_FORMS_H

/* A form is a number of inputs, and what is special about the operands. */
enum {
    FORM_INPUTS = 3,
    FORM_GIVES_BOOL = 4,
    FORM_TAKES_BOOL = 8, /* as x */
    FORM_DIVIDES = 16,   /* an integer y of 0 is a fault */

    FORM_UNARY = 1,
    FORM_TEST = 1 | FORM_GIVES_BOOL,
    FORM_BINARY = 2,
    FORM_COMPARISON = 2 | FORM_GIVES_BOOL,
    FORM_DIVISION = 2 | FORM_DIVIDES,
    FORM_SELECTION = 3 | FORM_TAKES_BOOL,
    FORM_INTERVAL = 3 /* y and z may be left out, and are then the lowest and the highest value */
};

/* Each keeps its other arguments if a row's dtypes include that kind: IF_REAL(NUMBERS, ...). */
#define IF_REAL(dtypes, ...) REAL_IN_##dtypes(__VA_ARGS__)
#define REAL_IN_REALS(...) __VA_ARGS__
#define REAL_IN_NUMBERS(...) __VA_ARGS__
#define REAL_IN_PLAIN(...) __VA_ARGS__
#define REAL_IN_BITS(...)
#define REAL_IN_BOOLS(...)

#define IF_INTEGER(dtypes, ...) INTEGER_IN_##dtypes(__VA_ARGS__)
#define INTEGER_IN_REALS(...)
#define INTEGER_IN_NUMBERS(...) __VA_ARGS__
#define INTEGER_IN_PLAIN(...) __VA_ARGS__
#define INTEGER_IN_BITS(...) __VA_ARGS__
#define INTEGER_IN_BOOLS(...)

#define IF_BOOL(dtypes, ...) BOOL_IN_##dtypes(__VA_ARGS__)
#define BOOL_IN_REALS(...)
#define BOOL_IN_NUMBERS(...)
#define BOOL_IN_PLAIN(...) __VA_ARGS__
#define BOOL_IN_BITS(...) __VA_ARGS__
#define BOOL_IN_BOOLS(...) __VA_ARGS__

enum {
#define FORMULA(name, ...) ROW_##name,
#include "list.h"
    ROW_COUNT
};

#endif
