/* Reductions, running sums and sorting, and their gradients. */
#include "kernel.h"

#include <paddle/phi/kernels/arg_min_max_kernel.h>
#include <paddle/phi/kernels/argsort_grad_kernel.h>
#include <paddle/phi/kernels/argsort_kernel.h>
#include <paddle/phi/kernels/cum_grad_kernel.h>
#include <paddle/phi/kernels/cum_kernel.h>
#include <paddle/phi/kernels/logsumexp_grad_kernel.h>
#include <paddle/phi/kernels/logsumexp_kernel.h>
#include <paddle/phi/kernels/mean_all_grad_kernel.h>
#include <paddle/phi/kernels/mean_all_kernel.h>
#include <paddle/phi/kernels/p_norm_grad_kernel.h>
#include <paddle/phi/kernels/p_norm_kernel.h>
#include <paddle/phi/kernels/prod_grad_kernel.h>
#include <paddle/phi/kernels/prod_kernel.h>
#include <paddle/phi/kernels/reduce_all_kernel.h>
#include <paddle/phi/kernels/reduce_amax_grad_kernel.h>
#include <paddle/phi/kernels/reduce_amax_kernel.h>
#include <paddle/phi/kernels/reduce_amin_grad_kernel.h>
#include <paddle/phi/kernels/reduce_amin_kernel.h>
#include <paddle/phi/kernels/reduce_any_kernel.h>
#include <paddle/phi/kernels/reduce_max_grad_kernel.h>
#include <paddle/phi/kernels/reduce_max_kernel.h>
#include <paddle/phi/kernels/reduce_mean_grad_kernel.h>
#include <paddle/phi/kernels/reduce_mean_kernel.h>
#include <paddle/phi/kernels/reduce_min_grad_kernel.h>
#include <paddle/phi/kernels/reduce_min_kernel.h>
#include <paddle/phi/kernels/reduce_sum_grad_kernel.h>
#include <paddle/phi/kernels/reduce_sum_kernel.h>
#include <paddle/phi/kernels/squared_l2_norm_grad_kernel.h>
#include <paddle/phi/kernels/squared_l2_norm_kernel.h>
#include <paddle/phi/kernels/top_k_grad_kernel.h>
#include <paddle/phi/kernels/top_k_kernel.h>

namespace paddle_devplug::kernels
{
namespace
{

/* To Paddle no axes mean all. Results keep their axes, which setting an output then drops. */
Ints axes_of(In x, List given, bool all = false)
{
    Ints axes(x.rank());
    std::iota(axes.begin(), axes.end(), 0);
    return all || given.empty() || x.rank() == 0 ? axes : given;
}

/* A result or its gradient, with the reduced axes back at length 1. */
Array kept(In result, In x, List axes)
{
    Ints shape = x.shape();
    for (const int64_t axis : axes)
        shape[axis_of(axis, x.rank())] = 1;
    return result.reshape(shape);
}

double terms(In x, List axes)
{
    double count = 1;
    for (const int64_t axis : axes)
        count *= static_cast<double>(x.size(axis));
    return count;
}

Array at_least_1d(In x)
{
    return x.rank() ? x : x.flat();
}

template <dp_op op> void reduce(In x, List axes, bool /*keepdim*/, Out out)
{
    out.set(op, {x, axes_of(x, axes), true});
}

void reduce_sum(In x, List axes, Type /*type*/, bool /*keepdim*/, Out out)
{
    const dp_dtype dtype = out.dtype();
    out.set(sum(x.as(dtype), axes_of(x, axes)).as(dtype));
}

void reduce_sum_grad(In x, In dout, List axes, bool /*keepdim*/, bool all, Out dx)
{
    dx.set(kept(dout, x, axes_of(x, axes, all)).as(x.dtype()).expand(x.shape()));
}

void reduce_mean_grad(In x, In dout, List given, bool /*keepdim*/, bool all, Out dx)
{
    const Ints axes = axes_of(x, given, all);
    dx.set((kept(dout, x, axes) / terms(x, axes)).expand(x.shape()));
}

/* Equal extremes share the gradient. */
void extremum_grad(In x, In out, In dout, List given, bool /*keepdim*/, bool all, Out dx)
{
    const Ints axes = axes_of(x, given, all);
    const Array chosen = x == kept(out, x, axes);
    dx.set(where(chosen, kept(dout, x, axes) / sum(chosen, axes).as(x.dtype()), 0));
}

void prod(In x, List axes, bool /*keepdim*/, bool all, Out out)
{
    out.set(compute(DP_OP_PROD, {x, axes_of(x, axes, all), true}).as(x.dtype()));
}

void prod_grad(In x, In out, In dout, List given, bool /*keepdim*/, bool all, Out dx)
{
    dx.set(kept(dout * out, x, axes_of(x, given, all)) / x);
}

void logsumexp_grad(In x, In out, In dout, List given, bool /*keepdim*/, bool all, Out dx)
{
    const Ints axes = axes_of(x, given, all);
    dx.set(kept(dout, x, axes) * exp(x - kept(out, x, axes)));
}

void p_norm(In x, double p, int64_t axis, double /*epsilon*/, bool /*keepdim*/, bool all, Out out)
{
    const Ints axes = axes_of(x, {axis}, all);
    if (x.count() == 0)
        out.set(zeros(out.shape(), x.dtype()));
    else if (std::isinf(p))
        out.set(compute(p > 0 ? DP_OP_MAX : DP_OP_MIN, {abs(x), axes, true}));
    else if (p == 0)
        out.set(sum(x != 0, axes).as(x.dtype()));
    else
        out.set(p == 2 ? sqrt(sum(x * x, axes)) : pow(sum(pow(abs(x), p), axes), 1 / p));
}

void p_norm_grad(In x, In out, In dout, double p, int64_t axis, double epsilon, bool /*keepdim*/,
                 bool all, Out dx)
{
    const Ints axes = axes_of(x, {axis}, all);
    const Array norm = kept(out, x, axes), each = kept(dout, x, axes) * sign(x);
    if (std::isinf(p)) {
        const Array chosen = abs(x) == norm;
        dx.set(where(chosen, each / sum(chosen, axes).as(x.dtype()), 0));
    } else if (p == 0) {
        dx.set(zeros(x.shape(), x.dtype()));
    } else {
        dx.set(each * pow(abs(x), p - 1) / (pow(norm, p - 1) + epsilon));
    }
}

template <dp_op op>
void search(In x, Number axis, bool /*keepdim*/, bool flatten, Type /*type*/, Out out)
{
    const dp_value along = flatten || x.rank() == 0 ? dp_none() : dp_int(axis.to<int64_t>());
    out.set(compute(op, {x, along}).as(out.dtype()));
}

Array running_sum(In input, Number along, bool flatten, bool exclusive, bool reverse)
{
    const int64_t axis = flatten ? 0 : along.to<int64_t>();
    const Array line = flatten ? input.flat() : at_least_1d(input);
    const Array x = reverse ? line.flip(axis) : line;
    Array sums = compute(DP_OP_CUMSUM, {x, axis}).as(x.dtype());
    if (exclusive && x.count()) {
        const int64_t rest = x.size(axis) - 1;
        const Array shifted = zeros(x.shape(), x.dtype());
        shifted.narrow(axis, 1, rest).assign(sums.narrow(axis, 0, rest));
        sums = shifted;
    }
    return reverse ? sums.flip(axis) : sums;
}

void cumsum(In x, Number axis, bool flatten, bool exclusive, bool reverse, Out out)
{
    out.set(running_sum(x.as(out.dtype()), axis, flatten, exclusive, reverse));
}

void cumsum_grad(In x, In dout, Number axis, bool flatten, bool exclusive, bool reverse, Out dx)
{
    dx.set(running_sum(dout, axis, flatten, exclusive, !reverse).reshape(x.shape()));
}

void argsort(In x, int64_t axis, bool descending, bool /*stable*/, Out out, Out indices)
{
    const Arrays made = compute_some(DP_OP_SORT, {at_least_1d(x), axis, descending}, {true, true});
    out.set(made[0]);
    indices.set(made[1]);
}

void topk(In x, Number k, int64_t axis, bool largest, bool /*sorted*/, Out out, Out indices)
{
    const Arrays made =
        compute_some(DP_OP_TOPK, {at_least_1d(x), k.to<int64_t>(), axis, largest}, {true, true});
    out.set(made[0]);
    indices.set(made[1]);
}

Array unsorted(In x, In indices, In dout, int64_t axis)
{
    const Array dx = zeros(at_least_1d(x).shape(), dout.dtype());
    return compute(DP_OP_PUT_ALONG_AXIS, {dx, at_least_1d(indices), dout, axis}, dx);
}

const Registration KERNELS[] = {
    KERNEL(sum, Sum, ALL, reduce_sum),
    KERNEL(sum_grad, ReduceSumGrad, REALS, reduce_sum_grad),
    KERNEL(mean, Mean, REALS, reduce<DP_OP_MEAN>),
    KERNEL(mean_grad, ReduceMeanGrad, REALS, reduce_mean_grad),
    KERNEL(mean_all, MeanAll, REALS, [](In x, Out out) { out.set(DP_OP_MEAN, {x}); }),
    KERNEL(mean_all_grad, MeanAllGrad, REALS,
           [](In x, In dout, Out dx) { reduce_mean_grad(x, dout, {}, false, true, dx); }),
    KERNEL(max, Max, ALL, reduce<DP_OP_MAX>),
    KERNEL(min, Min, ALL, reduce<DP_OP_MIN>),
    KERNEL(amax, AMax, ALL, reduce<DP_OP_MAX>),
    KERNEL(amin, AMin, ALL, reduce<DP_OP_MIN>),
    FORMULA(max_grad, ReduceMaxGrad, REALS, extremum_grad),
    FORMULA(min_grad, ReduceMinGrad, REALS, extremum_grad),
    FORMULA(amax_grad, ReduceAMaxGrad, REALS, extremum_grad),
    FORMULA(amin_grad, ReduceAMinGrad, REALS, extremum_grad),
    KERNEL(any, Any, ALL, reduce<DP_OP_ANY>),
    KERNEL(all, All, ALL, reduce<DP_OP_ALL>),
    KERNEL(prod, Prod, NUMBERS, prod),
    FORMULA(prod_grad, ProdGrad, REALS, prod_grad),
    KERNEL(logsumexp, Logsumexp, REALS,
           [](In x, List axes, bool, bool all, Out out) {
               out.set(DP_OP_LOGSUMEXP, {x, axes_of(x, axes, all), true});
           }),
    FORMULA(logsumexp_grad, LogsumexpGrad, REALS, logsumexp_grad),
    FORMULA(p_norm, PNorm, REALS, p_norm),
    FORMULA(p_norm_grad, PNormGrad, REALS, p_norm_grad),
    FORMULA(squared_l2_norm, SquaredL2Norm, REALS, [](In x, Out out) { out.set(total(x * x)); }),
    FORMULA(squared_l2_norm_grad, SquaredL2NormGrad, REALS,
            [](In x, In dout, Out dx) { dx.set(x * (dout.reshape({}) * 2)); }),
    KERNEL(argmax, ArgMax, ALL, search<DP_OP_ARGMAX>),
    KERNEL(argmin, ArgMin, ALL, search<DP_OP_ARGMIN>),
    KERNEL(cumsum, Cumsum, NUMBERS, cumsum),
    KERNEL(cumsum_grad, CumsumGrad, REALS, cumsum_grad),
    KERNEL(argsort, Argsort, NUMBERS, argsort),
    KERNEL(argsort_grad, ArgsortGrad, REALS,
           [](In indices, In x, In dout, int64_t axis, bool, bool, Out dx) {
               dx.set(unsorted(x, indices, dout, axis));
           }),
    KERNEL(topk, Topk, NUMBERS, topk),
    KERNEL(topk_grad, TopkGrad, REALS,
           [](In x, In indices, In dout, Number, int64_t axis, bool, bool, Out dx) {
               dx.set(unsorted(x, indices, dout, axis));
           }),
};

} // namespace
} // namespace paddle_devplug::kernels
