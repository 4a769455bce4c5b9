/* A call of an operator, however malformed, as text that stays valid when schemas grow:
 *
 *     gather
 *     x tensor dtype f32 shape 4 3 strides -3 1
 *     indices tensor dtype i32 shape 2 values 3 0
 *     axis int values 0
 *     out tensor memory 0 offset 4
 *
 * An output without a dtype is inferred. Strides that are left out are a contiguous tensor's, and
 * values repeat. A tensor with `memory` lies in that of the argument with that index, `offset`
 * bytes in. Unlike the text of an operator's cases, this holds every int64_t. */
#ifndef FUZZ_CALL_TEXT_H
#define FUZZ_CALL_TEXT_H

#include "target.h"

#include <devplug/devplug.h>

enum { MAX_NUMBERS = 48 };

typedef struct number_list {
    uint32_t count;
    int64_t at[MAX_NUMBERS];
} number_list;

enum { LIST_SHAPE, LIST_STRIDES, LIST_VALUES, LIST_MEMORY, LIST_OFFSET, LIST_LAYOUT, LISTS };

typedef struct written_argument {
    uint32_t kind; /* DP_VALUE_*, up to DP_VALUE_INTS */
    dp_dtype dtype;
    double real;
    number_list lists[LISTS];
} written_argument;

typedef struct written_call {
    const dp_op_def *def;
    written_argument args[DP_MAX_ARGS];
} written_call;

bool call_parse(fuzz_input text, written_call *out_call);

/* Gives the length of the text, or 0 if it does not fit. */
size_t call_print(const written_call *call, char *text, size_t room);

#endif
