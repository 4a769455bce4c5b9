#include "data.h"
#include "random.h"

#include <devplug/numeric.h>

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

bool dp_data_allocate(dp_tensor *tensor, dp_report *report)
{
    tensor->data = calloc(dp_tensor_bytes(tensor) + 1, 1);
    return tensor->data ||
           dp_report_fail(report, "no host memory for %" PRIu64 " bytes", dp_tensor_bytes(tensor));
}

void dp_data_free(dp_operands *operands)
{
    for (uint32_t i = 0; i < operands->count; i++) {
        free(operands->tensors[i].data);
        operands->tensors[i].data = NULL;
    }
}

/* `count` runs of `bytes`, which lie `step` bytes apart in the view and together in `dense`. */
static inline void move_runs(char *view, int64_t step, char *dense, int64_t bytes, int64_t count,
                             bool to_view)
{
    for (int64_t i = 0; i < count; i++, dense += bytes)
        memcpy(to_view ? view + i * step : dense, to_view ? dense : view + i * step, (size_t)bytes);
}

/* Sizes that the compiler can see become single moves. */
static void move_line(char *view, int64_t step, char *dense, int64_t bytes, int64_t count,
                      bool to_view)
{
    if (bytes == 2)
        move_runs(view, step, dense, 2, count, to_view);
    else if (bytes == 4)
        move_runs(view, step, dense, 4, count, to_view);
    else
        move_runs(view, step, dense, bytes, count, to_view);
}

static void transfer(const dp_tensor *view, char *dense, bool to_view)
{
    const int64_t width = dp_dtype_bytes(view->dtype);
    const int64_t count = dp_tensor_count(view);
    int64_t position[DP_MAX_RANK] = {0};
    int64_t offset = 0;
    int64_t run = 1;
    int32_t outer = view->rank;
    while (outer > 0 && view->strides[outer - 1] == run)
        run *= view->shape[--outer];
    const int64_t runs = outer > 0 ? view->shape[outer - 1] : 1;
    const int64_t step = outer > 0 ? view->strides[outer - 1] : 0;
    for (int64_t done = 0; done < count; done += run * runs) {
        move_line((char *)view->data + offset * width, step * width, dense + done * width,
                  run * width, runs, to_view);
        for (int32_t axis = outer - 2; axis >= 0; axis--) {
            offset += view->strides[axis];
            if (++position[axis] < view->shape[axis])
                break;
            offset -= view->strides[axis] * view->shape[axis];
            position[axis] = 0;
        }
    }
}

void dp_data_scatter(const dp_tensor *view, const void *dense)
{
    transfer(view, (char *)dense, true);
}

void dp_data_gather(const dp_tensor *view, void *dense)
{
    transfer(view, dense, false);
}

/* Where strides make elements share an address, gives them one value. */
static bool settle(const dp_tensor *dense, dp_tensor view, dp_report *report)
{
    int64_t begin;
    int64_t end;
    dp_tensor_span(&view, &begin, &end);
    char *memory = malloc((size_t)(end - begin) + 1);
    if (!memory)
        return dp_report_fail(report, "no host memory for %" PRId64 " bytes", end - begin);
    view.data = memory - begin;
    dp_data_scatter(&view, dense->data);
    dp_data_gather(&view, dense->data);
    free(memory);
    return true;
}

/* Few, so that most results stay finite. The first input also gets one as its very last element,
 * which is where a kernel's code for tails runs. */
static void put_specials(const dp_tensor *tensor, dp_variant variant, bool first, uint64_t *random)
{
    const int64_t count = dp_tensor_count(tensor);
    const double special = variant == DP_VARIANT_NAN ? NAN : INFINITY;
    const double sign = dp_random_below(random, 2) ? 1 : -1;
    if (first || count > 16)
        dp_store(tensor->dtype, tensor->data, dp_random_below(random, count),
                 copysign(special, sign));
    if (first)
        dp_store(tensor->dtype, tensor->data, count - 1, copysign(special, -sign));
}

bool dp_data_create(const dp_case *test, dp_variant variant, uint64_t seed, dp_operands *out_inputs,
                    dp_report *report)
{
    bool first = true;
    dp_operands_copy(out_inputs, &test->call);
    for (uint32_t i = 0; i < out_inputs->count; i++) {
        dp_tensor *tensor = &out_inputs->tensors[i];
        dp_tensor view = *tensor;
        if (!dp_case_reads(test, i))
            continue;
        if (!dp_data_allocate(tensor, report))
            return false;
        uint64_t random = dp_random_branch(seed, dp_case_arg_name(test, i));
        dp_data_fill(tensor, &test->recipes[i], &random);
        if (variant != DP_VARIANT_BROADCAST && dp_variant_alters(test, variant, i)) {
            put_specials(tensor, variant, first, &random);
            first = false;
        }
        dp_variant_place(test, dp_variant_values(variant), seed, i, &view);
        if (!dp_tensor_is_contiguous(&view) && !settle(tensor, view, report))
            return false;
    }
    return true;
}
