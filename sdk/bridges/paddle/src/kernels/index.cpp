/* Gathering and scattering by indices, and their gradients. */
#include "index.h"

#include <paddle/phi/kernels/embedding_grad_kernel.h>
#include <paddle/phi/kernels/embedding_kernel.h>
#include <paddle/phi/kernels/gather_grad_kernel.h>
#include <paddle/phi/kernels/gather_kernel.h>
#include <paddle/phi/kernels/gather_nd_grad_kernel.h>
#include <paddle/phi/kernels/gather_nd_kernel.h>
#include <paddle/phi/kernels/index_add_grad_kernel.h>
#include <paddle/phi/kernels/index_add_kernel.h>
#include <paddle/phi/kernels/index_sample_grad_kernel.h>
#include <paddle/phi/kernels/index_sample_kernel.h>
#include <paddle/phi/kernels/index_select_grad_kernel.h>
#include <paddle/phi/kernels/index_select_kernel.h>
#include <paddle/phi/kernels/masked_select_grad_kernel.h>
#include <paddle/phi/kernels/masked_select_kernel.h>
#include <paddle/phi/kernels/nonzero_kernel.h>
#include <paddle/phi/kernels/put_along_axis_grad_kernel.h>
#include <paddle/phi/kernels/put_along_axis_kernel.h>
#include <paddle/phi/kernels/scatter_grad_kernel.h>
#include <paddle/phi/kernels/scatter_kernel.h>
#include <paddle/phi/kernels/scatter_nd_add_grad_kernel.h>
#include <paddle/phi/kernels/scatter_nd_add_kernel.h>
#include <paddle/phi/kernels/take_along_axis_grad_kernel.h>
#include <paddle/phi/kernels/take_along_axis_kernel.h>

namespace paddle_devplug::kernels
{
namespace
{

void embedding(In ids, In weight, int64_t padding, Out out)
{
    const Array wide = ids.dtype() == DP_I32 ? ids : ids.as(DP_I64);
    const Array rows = compute(DP_OP_EMBEDDING, {wide, weight});
    out.set(padding == -1 ? rows : where((wide == padding).unsqueeze(-1), 0, rows));
}

void embedding_grad(In ids, In weight, In dout, int64_t padding, Out dweight)
{
    dweight.set(DP_OP_EMBEDDING_BWD, {dout, ids.as(DP_I64), weight.size(0),
                                      padding == -1 ? dp_none() : dp_int(padding)});
}

void index_select(In x, In indices, int64_t axis, Out out)
{
    out.set(DP_OP_INDEX_SELECT, {x, indices.flat(), axis});
}

void index_select_grad(In x, In indices, In dout, int64_t axis, Out dx)
{
    Ints shape = x.shape();
    shape.at(axis_of(axis, x.rank())) = indices.count();
    const Array sums = zeros(x.shape(), dout.dtype());
    dx.set(compute(DP_OP_INDEX_ADD, {sums, indices.flat(), dout.reshape(shape), axis}, sums));
}

void index_add_grad(In indices, In /*source*/, In dout, int64_t axis, Out dx, Out dsource)
{
    index_select(dout, indices, axis, dsource);
    dx.set(dout);
}

/* Without `overwrite`, the rows that are named become the sums of their updates. */
void scatter(In x, In indices, In updates, bool overwrite, Out out)
{
    const Array rows = indices.reshape({indices.count(), 1});
    const Array values = indices.rank() ? updates.narrow(0, 0, indices.count()) : updates;
    const Array result = out.start_from(x);
    if (!overwrite)
        put_rows(result, rows, 0, false);
    out.set(put_rows(result, rows, values, !overwrite));
}

void scatter_grad(In indices, In updates, In dout, bool /*overwrite*/, Out dx, Out dupdates)
{
    need(!dupdates || !indices.rank() || updates.size(0) == indices.count(),
         "it has more updates than indices");
    index_select(dout, indices, 0, dupdates);
    if (dx)
        dx.set(put_rows(dout.clone(), indices.reshape({indices.count(), 1}), 0, false));
}

void scatter_nd_add_grad(In rows, In /*updates*/, In dout, Out dx, Out dupdates)
{
    if (dupdates)
        dupdates.set(gather_rows(dout, rows));
    dx.set(dout);
}

/* Paddle does not broadcast here: on the other axes it takes as much of x as `indices` covers. */
Array covered(In x, In indices, int64_t axis)
{
    Array part = x;
    for (int64_t other = 0; other < x.rank(); other++)
        if (other != axis_of(axis, x.rank()))
            part = part.narrow(other, 0, indices.size(other));
    return part;
}

Array take_along(In x, In indices, int64_t axis)
{
    return compute(DP_OP_TAKE_ALONG_AXIS, {covered(x, indices, axis), indices, axis});
}

Array put_along(In x, In indices, const Argument &values, int64_t axis, bool accumulate)
{
    const Array part = covered(x, indices, axis);
    part.assign(compute(DP_OP_PUT_ALONG_AXIS, {part, indices, values, axis, accumulate}, part));
    return x;
}

void take_along_grad(In x, In indices, In dout, int64_t axis, Out dx)
{
    dx.set(put_along(zeros(x.shape(), dout.dtype()), indices, dout, axis, true));
}

void need_plain(In indices, In values, Text reduction)
{
    need(reduction == "assign" || reduction == "add", "its reduction is neither assign nor add");
    need(indices.shape() == values.shape(), "its values and indices differ in shape");
}

void put_along_axis(In x, In indices, In values, int64_t axis, Text reduction, bool include_self,
                    Out out)
{
    need_plain(indices, values, reduction);
    const Array result = out.start_from(x);
    if (reduction == "add" && !include_self)
        put_along(result, indices, 0, axis, false);
    out.set(put_along(result, indices, values, axis, reduction == "add"));
}

/* Of values that were assigned to one place, only one counts. */
Array survivors(In x, In indices, int64_t axis)
{
    const Array numbers = iota(indices.count()).reshape(indices.shape());
    const Array written = put_along(zeros(x.shape(), DP_I64), indices, numbers, axis, false);
    return take_along(written, indices, axis) == numbers;
}

void put_along_axis_grad(In x, In indices, In values, In /*out*/, In dout, int64_t axis,
                         Text reduction, bool include_self, Out dx, Out dvalues)
{
    need_plain(indices, values, reduction);
    const bool adds = reduction == "add";
    if (dvalues) {
        const Array taken = take_along(dout, indices, axis);
        dvalues.set(adds ? taken : where(survivors(x, indices, axis), taken, 0));
    }
    if (dx)
        dx.set(adds && include_self ? dout : put_along(dout.clone(), indices, 0, axis, false));
}

void masked_select_grad(In x, In mask, In dout, Out dx)
{
    const Ints shape = broadcast_shape(x.shape(), mask.shape());
    const Array places = compute_some(DP_OP_NONZERO, {mask.expand(shape).flat()}, {true, true})[0];
    const Array spread = zeros({product(shape)}, dout.dtype());
    put_rows(spread, places.narrow(0, 0, dout.count()), dout, false);
    dx.set(sum_to(spread.reshape(shape), x));
}

const Registration KERNELS[] = {
    KERNEL(embedding, Embedding, REALS, embedding),
    KERNEL(embedding_grad, EmbeddingGrad, FLOATS, embedding_grad),
    KERNEL(index_select, IndexSelect, ALL, index_select),
    KERNEL(index_select_grad, IndexSelectGrad, REALS, index_select_grad),
    KERNEL(gather, Gather, ALL,
           [](In x, In indices, Number axis, Out out) {
               index_select(x, indices, axis.to<int64_t>(), out);
           }),
    KERNEL(gather_grad, GatherGrad, REALS,
           [](In x, In indices, In dout, Number axis, Out dx) {
               index_select_grad(x, indices, dout, axis.to<int64_t>(), dx);
           }),
    KERNEL(gather_nd, GatherNd, ALL, [](In x, In rows, Out out) { out.set(gather_rows(x, rows)); }),
    KERNEL(gather_nd_grad, GatherNdGrad, REALS,
           [](In x, In rows, In dout, Out dx) {
               dx.set(put_rows(zeros(x.shape(), dout.dtype()), rows, dout, true));
           }),
    KERNEL(index_add, IndexAdd, NUMBERS,
           [](In x, In indices, In source, int64_t axis, Out out) {
               out.set(DP_OP_INDEX_ADD, {x, indices, source, axis});
           }),
    KERNEL(index_add_grad, IndexAddGrad, REALS, index_add_grad),
    KERNEL(scatter, Scatter, NUMBERS, scatter),
    KERNEL(scatter_grad, ScatterGrad, REALS, scatter_grad),
    KERNEL(scatter_nd_add, ScatterNdAdd, NUMBERS,
           [](In x, In rows, In updates, Out out) {
               out.set(put_rows(out.start_from(x), rows, updates, true));
           }),
    KERNEL(scatter_nd_add_grad, ScatterNdAddGrad, REALS, scatter_nd_add_grad),
    KERNEL(take_along_axis, TakeAlongAxis, ALL,
           [](In x, In indices, int64_t axis, Out out) { out.set(take_along(x, indices, axis)); }),
    KERNEL(take_along_axis_grad, TakeAlongAxisGrad, REALS, take_along_grad),
    KERNEL(index_sample, IndexSample, NUMBERS,
           [](In x, In indices, Out out) {
               out.set(take_along(x, from_start(indices, x.size(1)), 1));
           }),
    KERNEL(index_sample_grad, IndexSampleGrad, REALS,
           [](In x, In indices, In dout, Out dx) { take_along_grad(x, indices, dout, 1, dx); }),
    KERNEL(put_along_axis, PutAlongAxis, NUMBERS, put_along_axis),
    KERNEL(put_along_axis_grad, PutAlongAxisGrad, REALS, put_along_axis_grad),
    KERNEL(nonzero, NonZero, ALL, [](In x, Out out) { out.replace(nonzero_rows(x)); }),
    KERNEL(masked_select, MaskedSelect, ALL,
           [](In x, In mask, Out out) {
               out.replace(counted(compute_some(DP_OP_MASKED_SELECT, {x, mask}, {true, true})));
           }),
    KERNEL(masked_select_grad, MaskedSelectGrad, REALS, masked_select_grad),
};

} // namespace

Array gather_rows(In x, In rows)
{
    const int64_t depth = rows.size(-1);
    if (depth == 1)
        return compute(DP_OP_INDEX_SELECT, {x, rows.select(-1, 0)});
    Array places = zeros(rows.shape(0, rows.rank() - 1), DP_I64);
    /* Looking each index up among its axis's own numbers checks it, and counts from the end. */
    for (int64_t axis = 0; axis < depth; axis++)
        places = places * x.size(axis) +
                 compute(DP_OP_INDEX_SELECT, {iota(x.size(axis)), rows.select(-1, axis)});
    const Ints merged = joined({product(x.shape(0, depth))}, x.shape(depth, x.rank()));
    return compute(DP_OP_INDEX_SELECT, {x.reshape(merged), places});
}

Array put_rows(In x, In rows, const Argument &values, bool accumulate)
{
    need(!accumulate || x.dtype() != DP_BOOL, "it adds bools");
    need(rows.size(-1) > 0, "its rows of indices are empty");
    x.assign(compute(DP_OP_INDEX_PUT, {x, rows, values, accumulate}, x));
    return x;
}

Array nonzero_rows(In x)
{
    return counted(compute_some(DP_OP_NONZERO, {x}, {true, true}));
}

} // namespace paddle_devplug::kernels
