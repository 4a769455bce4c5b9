/* Reductions. Where rows are too few for the device, or come in separate runs, a first launch
 * reduces parts of them and a second joins those in order. */
#include "lines.h"
#include "operators.h"

#include <devplug/numeric.h>

#include <float.h>
#include <math.h>
#include <stdio.h>

/* All reductions have their arguments in these places; an arg-reduction has `axis` for `axes`. */
enum { X = DP_SUM_X, AXES = DP_SUM_AXES, KEEPDIMS = DP_SUM_KEEPDIMS, OUT = DP_SUM_OUT };
enum { LONGEST_PART = 1 << 30, SHORTEST_RUN_BYTES = 256, LINE_PACKS = 8, MOST_HELD = 32 };

static uint32_t reduced_axes(const dp_value *axes, int32_t rank)
{
    const int is_list = axes->kind == DP_VALUE_INTS;
    uint32_t reduced = 0;
    if (axes->kind == DP_VALUE_NONE)
        return (1U << rank) - 1;
    for (uint32_t i = 0; i < (is_list ? axes->count : 1); i++)
        reduced |= 1U << ((is_list ? axes->as.integers[i] : axes->as.integer) + rank) % rank;
    return reduced;
}

static gpu_lines lines_of(const gpu_plan *plan, int in_order)
{
    const dp_tensor *out = gpu_tensor(plan, OUT);
    gpu_lines lines = {.x = *gpu_tensor(plan, X), .out = *out, .x_source = X, .out_source = OUT};
    const uint32_t reduced = reduced_axes(&plan->call->args[AXES], lines.x.rank);
    for (int32_t axis = 0, own = 0; axis < lines.x.rank; axis++) {
        lines.out.strides[axis] = reduced >> axis & 1 ? 0 : out->strides[own];
        own += !(reduced >> axis & 1) || plan->call->args[KEEPDIMS].as.integer;
    }
    gpu_arrange_lines(&lines, reduced, in_order);
    return lines;
}

/* 8 bytes of elements that are all `value`. */
static uint64_t repeated(dp_dtype dtype, double value)
{
    uint64_t bits = 0, word = 0;
    dp_store(dtype, &bits, 0, value);
    for (int64_t shift = 0; shift < 64; shift += 8 * dp_dtype_bytes(dtype))
        word |= bits << shift;
    return word;
}

/* The kind in f32 that the operator is; of bools, max is any, and min and prod are all. */
static uint32_t kind_of(dp_op op, dp_dtype dtype)
{
    if (op == DP_OP_SUM || op == DP_OP_MEAN)
        return GPU_REDUCE_ADD;
    if (op == DP_OP_PROD && dtype == DP_BOOL)
        return GPU_REDUCE_TRUTH;
    if (op == DP_OP_PROD || op == DP_OP_LOGSUMEXP)
        return op == DP_OP_PROD ? GPU_REDUCE_MULTIPLY : GPU_REDUCE_LOGSUMEXP;
    if (op == DP_OP_ARGMAX || op == DP_OP_ARGMIN)
        return GPU_REDUCE_PLACE;
    return op == DP_OP_ANY || op == DP_OP_ALL || dtype == DP_BOOL ? GPU_REDUCE_TRUTH
                                                                  : GPU_REDUCE_EXTREME;
}

/* The fields that do not depend on the layout. */
static gpu_reduce_args describe(dp_op op, dp_dtype dtype)
{
    const int is_real = dp_dtype_is_float(dtype);
    gpu_reduce_args args = {.how = kind_of(op, dtype),
                            .dtype = gpu_dtype(dtype),
                            .bytes = (uint32_t)dp_dtype_bytes(dtype),
                            .significant = UINT64_MAX,
                            .width = 1,
                            .divisor = 1};
    uint64_t signs = 0;
    for (uint32_t top = 8 * args.bytes; top <= 64; top += 8 * args.bytes)
        signs |= UINT64_C(1) << (top - 1);
    const int is_truth = args.how == GPU_REDUCE_TRUTH, is_key = args.how > GPU_REDUCE_LOGSUMEXP;
    if (op == DP_OP_MIN || op == DP_OP_ARGMIN || op == DP_OP_ALL || (op == DP_OP_PROD && is_truth))
        args.flip = is_real ? signs : UINT64_MAX;
    const double neutral = op == DP_OP_PROD ? 1 : args.how == GPU_REDUCE_ADD ? 0 : -INFINITY;
    args.filler = repeated(dtype, neutral) ^ args.flip;
    const int is_signed = !is_truth && dtype != DP_BOOL && dtype != DP_U8;
    if (is_truth || (is_key && !is_real))
        args.filler = (is_signed ? signs : 0) ^ (args.flip ? UINT64_MAX : 0);
    if (is_truth && is_real)
        args.significant = ~signs;
    if (is_key)
        return args;
    const dp_dtype kept_in = !is_real ? DP_I64 : dtype == DP_F64 ? DP_F64 : DP_F32;
    dp_store(kept_in, &args.start, 0, fmax(neutral, dtype == DP_F64 ? -DBL_MAX : -FLT_MAX));
    if (kept_in != DP_F32)
        args.how += is_real ? GPU_REDUCE_ADD_F64 : GPU_REDUCE_ADD_INTEGERS;
    return args;
}

static int is_packed_as_floats(const gpu_reduce_args *args)
{
    return args->dtype <= GPU_BF16 && args->how != GPU_REDUCE_TRUTH;
}

/* The cost is in halves of the time that a full device takes for one group of each thread. A block
 * adds one to its groups, and a second launch six. */
static int64_t choose_parts(const gpu_plan *plan, int64_t blocks, int64_t rounds, int64_t fewest)
{
    const int64_t wave = gpu_divide_up(gpu_wave_threads(plan), GPU_BLOCK);
    int64_t best = fewest, least = INT64_MAX;
    for (int64_t parts = fewest; parts <= rounds && parts <= wave && blocks * parts <= 8 * wave;
         parts++) {
        const int64_t cost =
            gpu_divide_up(blocks * parts, wave) * (2 * gpu_divide_up(rounds, parts) + 1) +
            (parts > 1 ? 6 : 0);
        if (cost < least) {
            least = cost;
            best = parts;
        }
    }
    return best;
}

/* Enough neighbours to read 256 bytes together, or 32 elements, stay in different teams. */
static uint32_t shift_across(const gpu_plan *plan, const gpu_space *space, int64_t width)
{
    const int64_t teams = space->rows / width, neighbours = width == 1 ? 32 : 16;
    const int64_t largest = GPU_BLOCK >> gpu_team_shift(teams < neighbours ? teams : neighbours);
    uint32_t shift = 0;
    while (1 << shift < largest && teams << shift < 2 * gpu_wave_threads(plan) &&
           space->columns >> shift > 2 * GPU_GROUP)
        shift++;
    return shift;
}

/* A team reads a whole cache line at once, if that leaves each thread a group, or two where the
 * end of a row costs as much as one. It is wider only for long rows, since nothing is in flight
 * while it joins. */
static int64_t packs_to_hold(const gpu_reduce_args *args, int64_t packs)
{
    const int64_t held = gpu_divide_up(packs, LINE_PACKS);
    const int64_t least = GPU_GROUP << (args->how == GPU_REDUCE_PLACE && args->bytes <= 2);
    return held < least ? least : held < MOST_HELD ? held : MOST_HELD;
}

/* Sizes teams and parts, and returns the number of parts. */
static int64_t share_out(const gpu_plan *plan, gpu_reduce_args *args, int may_split)
{
    gpu_space *space = &args->space;
    const int64_t width = args->reads_packs ? GPU_PACK_BYTES / args->bytes : 1;
    const int64_t items = gpu_divide_up(space->columns, width);
    const int64_t held = may_split ? packs_to_hold(args, items) : GPU_GROUP;
    space->team_shift = args->across ? shift_across(plan, space, args->width)
                                     : gpu_shift_along(plan, space->rows, items, held);
    args->groups = gpu_divide_up(space->rows / args->width, GPU_BLOCK >> space->team_shift);
    args->by_groups = gpu_divider_of(args->groups);
    const int64_t round = width * GPU_GROUP << space->team_shift;
    const int64_t rounds = space->columns ? gpu_divide_up(space->columns, round) : 1;
    const int is_narrow = may_split && args->bytes <= 2 && !is_packed_as_floats(args);
    const int64_t longest = is_narrow ? GPU_NARROW_TERMS << space->team_shift : LONGEST_PART;
    const int64_t fewest = gpu_divide_up(rounds, longest / round);
    const int64_t part_rounds = gpu_divide_up(
        rounds, may_split ? choose_parts(plan, args->groups, rounds, fewest) : fewest);
    args->part_length = part_rounds * round;
    return gpu_divide_up(rounds, part_rounds);
}

static gpu_reduce_args *begin(gpu_plan *plan, const gpu_reduce_args *common, const gpu_lines *lines)
{
    gpu_reduce_args *args = GPU_BEGIN(plan, reduce, &lines->x, lines->row_rank);
    const gpu_space space = args->space;
    *args = *common;
    args->space = space;
    gpu_bind_view(plan, &args->x, lines->x_source, &lines->x);
    return args;
}

/* Ends a launch whose rows have `parts` parts each. If the results have `kept` axes of those rows,
 * and more than one part, the launch writes partials, which *lines then describes. */
static dp_status end(gpu_plan *plan, const char *kernel, uint32_t form, int64_t parts, int32_t kept,
                     gpu_lines *lines)
{
    gpu_reduce_args *args = (gpu_reduce_args *)gpu_current(plan)->space;
    args->writes_partials = parts > 1 || lines->row_rank > kept;
    if (!args->writes_partials) {
        gpu_bind_rows_view(plan, &args->out, lines->out_source, &lines->out);
        return gpu_end(plan, kernel, form, args->groups);
    }
    dp_tensor partials = lines->x;
    partials.shape[lines->row_rank] = parts * GPU_PARTIAL_BYTES;
    partials = gpu_reserve_tensor(plan, DP_U8, lines->row_rank + 1, partials.shape);
    gpu_bind_rows_view(plan, &args->out, GPU_SCRATCH, &partials);
    for (int32_t axis = kept; axis < lines->row_rank; axis++)
        parts *= partials.shape[axis];
    const int64_t blocks = args->groups * (partials.shape[lines->row_rank] / GPU_PARTIAL_BYTES);
    partials.rank = kept + 1;
    partials.shape[kept] = parts;
    *lines = (gpu_lines){partials, lines->out, GPU_SCRATCH, lines->out_source, kept};
    return gpu_end(plan, kernel, form, blocks);
}

static int has_whole_packs(const dp_tensor *tensor, int32_t axis)
{
    return gpu_starts_at_packs(tensor, axis) &&
           tensor->shape[axis] * dp_dtype_bytes(tensor->dtype) % GPU_PACK_BYTES == 0;
}

/* The dtype as which reduce_words.cl reads the elements. */
static const char *word_name(const gpu_reduce_args *args)
{
    static const char *const by_bytes[] = {[1] = "u8", [2] = "i16", [4] = "i32", [8] = "i64"};
    if (args->dtype == GPU_F64 && args->how != GPU_REDUCE_TRUTH)
        return "f64";
    return args->dtype == GPU_I8 ? "i8" : by_bytes[args->bytes];
}

static dp_status plan_terms(gpu_plan *plan, const gpu_reduce_args *common, gpu_lines *lines)
{
    const dp_tensor *x = &lines->x;
    const int32_t kept = lines->row_rank, last = x->rank - 1;
    const int across = gpu_runs_across(lines), has_terms = last >= kept && dp_tensor_count(x) > 0;
    const int64_t run =
        has_terms && !across && x->strides[last] == 1 ? x->shape[last] * common->bytes : 0;
    if (run >= SHORTEST_RUN_BYTES && common->how != GPU_REDUCE_PLACE)
        lines->row_rank = last;
    gpu_reduce_args *args = begin(plan, common, lines);
    args->across = across;
    args->reads_packs = run >= GPU_PACK_BYTES && lines->row_rank == last;
    if (across && has_terms && kept == last && has_whole_packs(x, kept - 1))
        args->width = GPU_PACK_BYTES / args->bytes;
    const int64_t parts = share_out(plan, args, 1);
    if (!args->reads_packs && args->width == 1)
        return end(plan, "reduce_any/elements", GPU_ANY, parts, kept, lines);
    if (!is_packed_as_floats(args)) {
        char kernel[32];
        snprintf(kernel, sizeof kernel, "reduce_words/%s_%s", across ? "across" : "along",
                 word_name(args));
        return end(plan, kernel, GPU_ANY, parts, kept, lines);
    }
    args->writes_packs = across && parts == 1 && args->space.team_shift == 0 &&
                         args->how != GPU_REDUCE_PLACE && has_whole_packs(&lines->out, kept - 1);
    return end(plan, across ? "reduce/across" : "reduce/along", args->dtype, parts, kept, lines);
}

dp_status gpu_add_reduction(gpu_plan *plan, dp_op op, gpu_lines lines)
{
    gpu_reduce_args common = describe(op, lines.x.dtype);
    for (int32_t axis = lines.row_rank; op == DP_OP_MEAN && axis < lines.x.rank; axis++)
        common.divisor *= lines.x.shape[axis];
    dp_status status = plan_terms(plan, &common, &lines);
    while (status == DP_OK && ((gpu_reduce_args *)gpu_current(plan)->space)->writes_partials) {
        const int64_t parts = share_out(plan, begin(plan, &common, &lines), 0);
        status = end(plan, "reduce_any/partials", GPU_ANY, parts, lines.row_rank, &lines);
    }
    return status;
}

dp_status gpu_plan_reduction(gpu_plan *plan)
{
    const dp_op op = plan->call->op;
    return gpu_add_reduction(plan, op, lines_of(plan, op == DP_OP_ARGMAX || op == DP_OP_ARGMIN));
}
