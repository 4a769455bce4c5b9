/* Makes calls for libFuzzer: an operator's own case, or an earlier call, with a few edits. Random
 * bytes would hardly ever get past the first line of a shape rule. */
#include "call_text.h"

#include "conformance/data.h"
#include "conformance/random.h"

#include <devplug/numeric.h>

#include <math.h>

/* Larger inputs of a case are not filled, and give no values. */
enum { MAX_FILLED_ELEMENTS = 4096 };

static uint64_t state;

static uint32_t below(size_t bound)
{
    return (uint32_t)dp_random_below(&state, (int64_t)bound);
}

static void set_list(number_list *list, const int64_t *numbers, int64_t count)
{
    for (list->count = 0; list->count < count && list->count < MAX_NUMBERS; list->count++)
        list->at[list->count] = numbers[list->count];
}

static void take_values(dp_tensor tensor, const dp_recipe *recipe, number_list *list)
{
    int64_t room[MAX_FILLED_ELEMENTS];
    const int64_t count = dp_tensor_count(&tensor);
    if (dp_dtype_is_float(tensor.dtype) || count > MAX_FILLED_ELEMENTS)
        return;
    tensor.data = room;
    dp_data_fill(&tensor, recipe, &state);
    for (list->count = 0; list->count < count && list->count < MAX_NUMBERS; list->count++)
        list->at[list->count] = dp_load_int(tensor.dtype, room, list->count);
}

static void take_argument(const dp_case *test, uint32_t index, written_argument *arg)
{
    const dp_value *value = &test->call.args[index];
    *arg = (written_argument){.kind = value->kind};
    if (dp_case_reads(test, index)) {
        arg->dtype = value->as.tensor->dtype;
        set_list(&arg->lists[LIST_SHAPE], value->as.tensor->shape, value->as.tensor->rank);
        take_values(*value->as.tensor, &test->recipes[index], &arg->lists[LIST_VALUES]);
    } else if (value->kind == DP_VALUE_INTS) {
        set_list(&arg->lists[LIST_VALUES], value->as.integers, value->count);
    } else if (value->kind == DP_VALUE_FLOAT) {
        arg->real = value->as.real;
    } else if (value->kind == DP_VALUE_DTYPE) {
        arg->dtype = (dp_dtype)value->as.integer;
    } else if (value->kind != DP_VALUE_TENSOR) {
        set_list(&arg->lists[LIST_VALUES], &value->as.integer, 1);
    }
}

static const dp_op_def *any_operator(void)
{
    static uint32_t count;
    while (dp_op_at(count))
        count++;
    return dp_op_at(below(count));
}

static dp_dtype any_dtype_of(const dp_op_def *def)
{
    size_t count = 0;
    while (def->dtypes[count])
        count++;
    return def->dtypes[below(count)];
}

static void take_case(written_call *call)
{
    static dp_case test;
    dp_report report;
    do {
        call->def = any_operator();
    } while (!dp_case_read(call->def, below(call->def->case_count), any_dtype_of(call->def), &test,
                           &report) ||
             test.excluded);
    for (uint32_t i = 0; i < call->def->arg_count; i++)
        take_argument(&test, i, &call->args[i]);
}

static int64_t any_integer(void)
{
    static const int edges[] = {7, 8, 15, 16, 30, 31, 31, 32, 56, 57, 58, 60, 62, 63, 63, 63};
    if (below(2))
        return (int64_t)below(below(2) ? 4 : 12) - (below(4) == 0 ? 3 : 0);
    const int bit = below(2) ? edges[below(DP_COUNT_OF(edges))] : (int)below(64);
    const uint64_t number = (UINT64_C(1) << bit) + below(3) - 1;
    return (int64_t)(below(6) ? number : -number);
}

static double any_real(void)
{
    static const double edges[] = {NAN, INFINITY, 0, 0.5, 1, 1e-320, 1e-40, 1e19, 1e39, 1e308};
    const double real = below(3) ? edges[below(DP_COUNT_OF(edges))] : (double)any_integer();
    return below(4) ? real : -real;
}

static dp_dtype any_dtype(void)
{
    size_t count = 0;
    while (dp_dtype_table()[count].dtype)
        count++;
    return below(16) ? dp_dtype_table()[below(count)].dtype : (dp_dtype)any_integer();
}

/* Changes one number, or inserts or removes one. */
static void edit_list(number_list *list)
{
    const uint32_t at = below(list->count + 1);
    const uint32_t edit = at == list->count ? 0 : below(6);
    int64_t *place = &list->at[at];
    if (edit == 0 && list->count < MAX_NUMBERS) {
        memmove(place + 1, place, (list->count++ - at) * sizeof *place);
        *place = below(2) ? 1 : any_integer();
    } else if (edit == 1) {
        memmove(place, place + 1, (--list->count - at) * sizeof *place);
    } else if (edit > 1) {
        *place = any_integer();
    }
}

/* Changes one length wherever it occurs, so that the shapes still agree. */
static void edit_length(written_call *call, const number_list *shape)
{
    const int64_t old = shape->count ? shape->at[below(shape->count)] : 1, new = any_integer();
    for (uint32_t i = 0; i < call->def->arg_count; i++) {
        number_list *list = &call->args[i].lists[LIST_SHAPE];
        for (uint32_t axis = 0; axis < list->count; axis++)
            list->at[axis] = list->at[axis] == old ? new : list->at[axis];
    }
}

static void edit_tensor(written_call *call, written_argument *arg)
{
    static const int lists[] = {LIST_SHAPE,  LIST_SHAPE,  LIST_STRIDES, LIST_STRIDES, LIST_VALUES,
                                LIST_VALUES, LIST_VALUES, LIST_OFFSET,  LIST_LAYOUT};
    const uint32_t edit = below(16);
    if (edit < 7)
        edit_length(call, &arg->lists[LIST_SHAPE]);
    else if (edit == 7)
        arg->dtype = any_dtype();
    else if (edit == 8)
        arg->lists[LIST_MEMORY] = (number_list){1, {below(call->def->arg_count)}};
    else
        edit_list(&arg->lists[lists[below(DP_COUNT_OF(lists))]]);
}

static void edit_argument(written_call *call)
{
    const uint32_t index = below(call->def->arg_count);
    written_argument *arg = &call->args[index];
    if (below(24) == 0)
        *arg = call->args[below(call->def->arg_count)];
    else if (below(24) == 0)
        arg->kind = below(DP_VALUE_INTS + 1);
    else if (arg->kind == DP_VALUE_NONE)
        arg->kind = dp_def_arg(call->def, index)->kind;
    else if (arg->kind == DP_VALUE_TENSOR)
        edit_tensor(call, arg);
    else if (arg->kind == DP_VALUE_FLOAT)
        arg->real = any_real();
    else if (arg->kind == DP_VALUE_DTYPE)
        arg->dtype = any_dtype();
    else if (arg->kind == DP_VALUE_INTS)
        edit_list(&arg->lists[LIST_VALUES]);
    else
        arg->lists[LIST_VALUES] = (number_list){1, {any_integer()}};
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    static written_call call;
    state = seed;
    if (below(8) == 0 || !call_parse((fuzz_input){(const char *)data, size}, &call))
        take_case(&call);
    for (uint32_t edits = 1 + below(3); edits > 0; edits--)
        edit_argument(&call);
    const size_t length = call_print(&call, (char *)data, room);
    return length ? length : size;
}
