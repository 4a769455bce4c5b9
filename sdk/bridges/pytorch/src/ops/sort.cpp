/* Sorting, and the searches and counts that build on it. */
#include "indexing.h"

#include <ATen/ExpandUtils.h>
#include <ATen/native/TypeProperties.h>

#include <cmath>

namespace torch_devplug::indexing
{
namespace
{

struct Sorted {
    Sorted(const Call &call, const Tensor &tensor, int64_t dim)
        : values(call.empty(tensor.sizes(), tensor.scalar_type())),
          indices(call.empty(tensor.sizes(), at::kLong))
    {
        call.run(DP_OP_SORT, tensor, dim, false, values, indices);
    }

    Tensor values;
    Tensor indices;
};

void sort(Call &call, const Tensor &self, std::optional<bool> /* stable */, int64_t dim,
          bool descending)
{
    dim = c10::maybe_wrap_dim(dim, self.dim());
    const Tensor values = call.result_like(self, self.scalar_type(), APART);
    const Tensor indices = call.result_like(self, at::kLong, APART);
    call.run(DP_OP_SORT, with_an_axis(self), dim, descending, with_an_axis(values),
             with_an_axis(indices));
}

void topk(Call &call, const Tensor &self, int64_t k, int64_t dim, bool largest, bool /* sorted */)
{
    dim = c10::maybe_wrap_dim(dim, self.dim());
    TORCH_CHECK(k >= 0 && k <= length_of(self, dim), "selected index k out of range");
    Ints sizes(self.sizes());
    if (!sizes.empty())
        sizes[dim] = k;
    const Tensor values = call.result(sizes, self.scalar_type(), {}, APART);
    const Tensor indices = call.result(sizes, at::kLong, {}, APART);
    call.run(DP_OP_TOPK, with_an_axis(self), sizes.empty() ? 1 : k, dim, largest,
             with_an_axis(values), with_an_axis(indices));
}

/* Gives the element of each line that rank(lines, sizes) picks from their order, and its index. */
template <class Rank>
void give_ranked(Call &call, const Tensor &self, int64_t dim, bool keepdim, const Rank &rank)
{
    dim = c10::maybe_wrap_dim(dim, self.dim());
    TORCH_CHECK_INDEX(length_of(self, dim) > 0, call.overload().schema.name(),
                      ": Expected reduction dim ", dim, " to have non-zero size.");
    const Tensor lines = self.dim() == 0 ? self.unsqueeze(0) : self;
    Ints sizes(lines.sizes());
    sizes[dim] = 1;
    const Tensor places = rank(lines, dim, sizes);
    const Sorted sorted(call, lines, dim);
    for (const Tensor &all : {sorted.values, sorted.indices}) {
        const Tensor one =
            computed(call, sizes, all.scalar_type(), DP_OP_TAKE_ALONG_AXIS, all, places, dim);
        call.give(keepdim && self.dim() > 0 ? one : one.squeeze(dim));
    }
}

void kthvalue(Call &call, const Tensor &self, int64_t k, int64_t dim, bool keepdim)
{
    const Tensor source = apart(call, self);
    give_ranked(call, source, dim, keepdim,
                [&](const Tensor &lines, int64_t axis, const Ints &sizes) {
                    TORCH_CHECK(k >= 1 && k <= lines.size(axis),
                                "kthvalue(): selected number k out of range for dimension ", axis);
                    return filled(call, sizes, at::kLong, k - 1);
                });
}

/* NaNs come last in order. Unless they are ignored, the first is the median. */
template <bool ignores_nan>
void median(Call &call, const Tensor &self, std::optional<int64_t> dim, std::optional<bool> keepdim)
{
    if (!dim && self.numel() == 0) {
        const bool floats = self.is_floating_point();
        call.give(filled(call, {}, self.scalar_type(), floats ? Scalar(NAN) : Scalar(0)));
        return;
    }
    const auto middle = [&](const Tensor &lines, int64_t axis, const Ints &sizes) {
        const auto integers = [&](dp_op op, const auto &...values) {
            return computed(call, sizes, at::kLong, op, values...);
        };
        const Tensor is_number =
            computed(call, lines.sizes(), at::kBool, DP_OP_EQUAL, lines, lines);
        const Tensor count = integers(DP_OP_SUM, is_number, IntArrayRef(axis), true);
        const Tensor last = integers(DP_OP_MAXIMUM, integers(DP_OP_SUBTRACT, count, 1), 0);
        Tensor half = integers(DP_OP_FLOOR_DIVIDE, last, 2);
        if (ignores_nan)
            return half;
        const Tensor has_nan =
            computed(call, sizes, at::kBool, DP_OP_LESS, count, lines.size(axis));
        return integers(DP_OP_WHERE, has_nan, count, half);
    };
    give_ranked(call, dim ? self : self.reshape(-1), dim.value_or(0), keepdim.value_or(false),
                middle);
}

/* An operand that may be a number, as a tensor that promotes as the number would. */
Tensor as_tensor(const c10::IValue &value)
{
    if (value.isTensor())
        return value.toTensor();
    const Scalar number = value.toScalar();
    Tensor tensor = at::scalar_tensor(number, at::device(at::kCPU).dtype(number.type()));
    tensor.unsafeGetTensorImpl()->set_wrapped_number(true);
    return tensor;
}

ScalarType common_dtype(const Tensor &a, const Tensor &b)
{
    using at::native::update_result_type_state;
    return at::native::result_type(update_result_type_state(b, update_result_type_state(a, {})));
}

/* How many of each sorted line come before each value of that line: a binary search, in which all
 * values take each step together. NaN comes after everything. */
Tensor count_before(const Call &call, const Tensor &lines, const Tensor &values, bool right)
{
    const IntArrayRef sizes = values.sizes();
    const int64_t length = lines.size(-1);
    Tensor last = filled(call, sizes, at::kLong, -1);
    const Tensor probe = call.empty(sizes, at::kLong);
    const Tensor found = call.empty(sizes, values.scalar_type());
    const Tensor too_far = call.empty(sizes, at::kBool);
    for (int64_t step = length > 0 ? int64_t{1} << std::ilogb(length) : 0; step > 0; step /= 2) {
        call.run(DP_OP_ADD, last, step, probe);
        call.run(DP_OP_MINIMUM, probe, length - 1, probe);
        call.run(lines.dim() == 1 ? DP_OP_INDEX_SELECT : DP_OP_TAKE_ALONG_AXIS, lines, probe, -1,
                 found);
        call.run(right ? DP_OP_GREATER : DP_OP_GREATER_EQUAL, found, values, too_far);
        call.run(DP_OP_WHERE, too_far, last, probe, last);
    }
    call.run(DP_OP_ADD, last, 1, last);
    return last;
}

void searchsorted(Call &call, const Tensor &sequence, const c10::IValue &self, bool out_int32,
                  bool right, const std::optional<std::string> &side, const Tensor &sorter)
{
    TORCH_CHECK(!side || *side == "right" || (*side == "left" && !right),
                "torch.searchsorted(): side must be 'left' or 'right', and agree with `right`");
    const Tensor values = as_tensor(self);
    const int64_t last = sequence.dim() - 1;
    TORCH_CHECK(last == 0 || (last > 0 && values.dim() == sequence.dim() &&
                              values.sizes().slice(0, last) == sequence.sizes().slice(0, last)),
                "torch.searchsorted(): boundaries must be a vector, or match the values in all but "
                "the last dimension, but got ",
                sequence.sizes(), " and ", values.sizes());
    const ScalarType dtype = common_dtype(sequence, values);
    Tensor lines = call.cast(sequence, dtype);
    if (sorter.defined()) {
        TORCH_CHECK(sorter.scalar_type() == at::kLong && sorter.sizes() == sequence.sizes(),
                    "torch.searchsorted(): sorter must be a long tensor of the boundaries' size");
        lines = computed(call, lines.sizes(), dtype, DP_OP_TAKE_ALONG_AXIS, lines,
                         without_wrapping(call, sorter), last);
    }
    const Tensor counts =
        count_before(call, lines, call.cast(values, dtype), right || side == "right");
    call.give(call.cast(counts, out_int32 ? at::kInt : at::kLong));
}

void bucketize(Call &call, const c10::IValue &self, const Tensor &boundaries, bool out_int32,
               bool right)
{
    TORCH_CHECK(boundaries.dim() == 1, "boundaries tensor must be 1 dimension, but got dim(",
                boundaries.dim(), ")");
    searchsorted(call, boundaries, self, out_int32, right, NONE, {});
}

/* Gives the value of each run of equal elements, each element's run, and the runs' lengths. If
 * `line` is self in another order, `origins` says where each element was. */
void give_runs(Call &call, const Tensor &self, const Tensor &line, const Tensor &origins,
               bool inverse, bool counts)
{
    const int64_t length = line.numel();
    const Tensor starts = filled(call, length, at::kBool, true);
    if (length > 1)
        call.run(DP_OP_NOT_EQUAL, line.slice(0, 1), line.slice(0, 0, -1), starts.slice(0, 1));
    const Tensor firsts = nonzero_rows(call, starts).select(1, 0);
    call.run(DP_OP_INDEX_SELECT, line, firsts, 0, call.result(firsts.numel(), line.scalar_type()));

    const Tensor runs = computed(call, length, at::kLong, DP_OP_CUMSUM, starts, 0);
    call.run(DP_OP_SUBTRACT, runs, 1, runs);
    const Tensor places = call.result(inverse ? self.sizes() : IntArrayRef(0), at::kLong).view(-1);
    if (inverse && origins.defined())
        call.run(DP_OP_PUT_ALONG_AXIS, places, origins, runs, 0, false, places);
    else if (inverse)
        call.run(DP_OP_COPY, runs, places);
    const Tensor lengths = filled(call, counts ? firsts.numel() : 0, at::kLong, 0);
    if (counts)
        call.run(DP_OP_PUT_ALONG_AXIS, lengths, runs, 1, 0, true, lengths);
    call.give(lengths);
}

void unique(Call &call, const Tensor &self, bool /* sorted */, bool inverse,
            std::optional<bool> counts)
{
    const Sorted sorted(call, self.reshape(-1), 0);
    give_runs(call, self, sorted.values, sorted.indices, inverse || counts.value_or(false),
              counts.value_or(false));
}

void unique_consecutive(Call &call, const Tensor &self, bool inverse, bool counts)
{
    give_runs(call, self, self.reshape(-1), {}, inverse, counts);
}

Scalar extreme(const Call &call, dp_op op, const Tensor &tensor)
{
    return computed(call, {}, tensor.scalar_type(), op, tensor, NONE, NONE).item();
}

void bincount(Call &call, const Tensor &self, const Tensor &weights, int64_t minlength)
{
    TORCH_CHECK(minlength >= 0, "minlength should be >= 0");
    if (self.dim() == 1 && self.numel() == 0) {
        call.give(filled(call, minlength, at::kLong, 0));
        return;
    }
    TORCH_CHECK(self.dim() == 1 && c10::isIntegralType(self.scalar_type(), false) &&
                    extreme(call, DP_OP_MIN, self).toLong() >= 0,
                "bincount only supports 1-d non-negative integral inputs.");
    TORCH_CHECK(!weights.defined() || weights.sizes() == self.sizes(),
                "weights should be 1-d and have the same length as input");
    const int64_t largest = extreme(call, DP_OP_MAX, self).toLong();
    TORCH_CHECK(largest < std::numeric_limits<int64_t>::max(), "maximum value of input overflowed");
    const ScalarType dtype = !weights.defined()                    ? at::kLong
                             : weights.scalar_type() == at::kFloat ? at::kFloat
                                                                   : at::kDouble;
    const Tensor bins = filled(call, std::max(minlength, largest + 1), dtype, 0);
    const Tensor terms = call.cast(weights, dtype);
    allow_any_order(call, terms, true);
    call.run(DP_OP_PUT_ALONG_AXIS, bins, call.cast(self, at::kLong),
             terms.defined() ? Argument(terms) : Argument(1), 0, true, bins);
    call.give(bins);
}

void histc(Call &call, const Tensor &self, int64_t bins, const Scalar &min, const Scalar &max)
{
    TORCH_CHECK(bins > 0, "bins must be > 0, but got ", bins);
    double low = min.toDouble();
    double high = max.toDouble();
    if (low == high && self.numel() > 0) {
        low = extreme(call, DP_OP_MIN, self).toDouble();
        high = extreme(call, DP_OP_MAX, self).toDouble();
    }
    if (low == high) {
        low -= 1;
        high += 1;
    }
    TORCH_CHECK(std::isfinite(low) && std::isfinite(high) && low < high, "torch.histc: range of [",
                low, ", ", high, "] is not finite, or max is not larger than min");
    const int64_t count = self.numel();
    const ScalarType wide = self.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
    const Tensor x = call.cast(self, wide).reshape(-1);
    const Tensor scaled = computed(call, count, wide, DP_OP_SUBTRACT, x, low);
    call.run(DP_OP_MULTIPLY, scaled, bins, scaled);
    call.run(DP_OP_DIVIDE, scaled, high - low, scaled);
    const Tensor places = computed(call, count, at::kLong, DP_OP_CAST, scaled, at::kLong);
    call.run(DP_OP_CLIP, places, 0, bins - 1, places);
    call.run(DP_OP_CLIP, x, low, high, scaled);
    const Tensor inside = computed(call, count, at::kBool, DP_OP_EQUAL, scaled, x);
    const Tensor counts = filled(call, bins, at::kLong, 0);
    call.run(DP_OP_PUT_ALONG_AXIS, counts, places, call.cast(inside, at::kLong), 0, true, counts);
    call.give(call.cast(counts, self.scalar_type()));
}

const Kernels kernels{
    {"sort.stable sort.values_stable", sort},
    {"topk topk.values", topk},
    {"kthvalue.values", kthvalue},
    {"median median.dim_values", median<false>},
    {"nanmedian nanmedian.dim_values", median<true>},
    {"searchsorted.Tensor searchsorted.Tensor_out searchsorted.Scalar searchsorted.Scalar_out",
     searchsorted},
    {"bucketize.Tensor bucketize.Tensor_out bucketize.Scalar", bucketize},
    {"_unique _unique2", unique},
    {"unique_consecutive", unique_consecutive},
    {"bincount", bincount},
    {"histc histc.out", histc},
};

} // namespace
} // namespace torch_devplug::indexing
