/* Reductions and scans. */
#include "elementwise.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/WrapDimUtilsMulti.h>

#include <cmath>

namespace torch_devplug
{
namespace
{

/* Which axes of a tensor are reduced, and what is left. */
class Reduction
{
  public:
    /* `dim` is an int or a list. None means all axes, and so does an empty list unless told. */
    Reduction(Call &call, const Tensor &self, const Operand &dim, std::optional<bool> keepdim,
              bool empty_means_all = true)
        : call_(call), keep_(keepdim.value_or(false))
    {
        const Ints dims = dim.isNone()  ? Ints()
                          : dim.isInt() ? Ints{dim.toInt()}
                                        : Unbox<Ints>::from(dim);
        const bool all = dim.isNone() || (dims.empty() && empty_means_all);
        const auto chosen = at::dim_list_to_bitset(IntArrayRef(dims), self.dim());
        for (int64_t axis = 0; axis < self.dim(); axis++) {
            const bool is_reduced = all || chosen[axis];
            if (is_reduced) {
                axes_.push_back(axis);
                count_ *= self.size(axis);
            }
            if (!is_reduced || keep_)
                sizes_.push_back(is_reduced ? 1 : self.size(axis));
        }
    }

    /* How many elements make one of the result. */
    int64_t count() const
    {
        return count_;
    }
    void require_elements(const Operand &dim) const
    {
        const std::string &name = call_.overload().schema.name();
        TORCH_CHECK_INDEX(count_ > 0 ||
                              !(dim.isInt() || (dim.isList() && !dim.toListRef().empty())),
                          name, ": Expected reduction dim ", dim, " to have non-zero size.");
        TORCH_CHECK(count_ > 0, name, ": Expected reduction dim to be specified for ",
                    "input.numel() == 0. Specify the reduction dim with the 'dim' argument.");
    }

    Tensor result(ScalarType dtype, unsigned flags = 0) const
    {
        return call_.result(sizes_, dtype, {}, flags | APART);
    }
    /* Into a temporary. */
    Value of(dp_op op, const Value &x) const
    {
        const Tensor out = call_.empty(sizes_, dtype_from(op, x.dtype()));
        write(op, x, out);
        return out;
    }
    /* `out` may have any dtype. */
    void write(dp_op op, const Value &x, const Tensor &out) const
    {
        if (out.scalar_type() != dtype_from(op, x.dtype()))
            copy_on_device(out, of(op, x).tensor());
        else if (op == DP_OP_ARGMAX || op == DP_OP_ARGMIN)
            call_.run(op, x.tensor(), axes_.size() == 1 ? dp_int(axes_[0]) : dp_none(), keep_, out);
        else
            call_.run(op, x.tensor(), axes_, keep_, out);
    }

  private:
    static ScalarType dtype_from(dp_op op, ScalarType input)
    {
        if (op == DP_OP_ANY || op == DP_OP_ALL)
            return at::kBool;
        const bool widens = (op == DP_OP_SUM || op == DP_OP_PROD) && !at::isFloatingType(input);
        return widens || op == DP_OP_ARGMAX || op == DP_OP_ARGMIN ? at::kLong : input;
    }

    Call &call_;
    bool keep_;
    Ints axes_;
    Ints sizes_;
    int64_t count_ = 1;
};

using Keep = std::optional<bool>;
using Dtype = std::optional<ScalarType>;

/* The dtype that was asked for, or else that of `out=`, or else the operator's own. */
ScalarType chosen_dtype(const Call &call, Dtype dtype, ScalarType own)
{
    const ScalarType chosen =
        dtype.value_or(call.given().defined() ? call.given().scalar_type() : own);
    known_dtype(chosen);
    return chosen;
}

ScalarType total_dtype(const Call &call, const Tensor &self, Dtype dtype)
{
    return chosen_dtype(call, dtype, self.is_floating_point() ? self.scalar_type() : at::kLong);
}

/* PyTorch casts before it adds. devplug makes i64 of every integer by itself. */
Value terms(const Value &x, ScalarType dtype)
{
    return dtype == at::kLong && !at::isFloatingType(x.dtype()) ? x : x.to(dtype);
}

template <dp_op op>
void total(Call &call, const Tensor &self, const Operand &dim, Keep keep, Dtype dtype)
{
    const Reduction reduction(call, self, dim, keep);
    const ScalarType type = total_dtype(call, self, dtype);
    reduction.write(op, terms(self, type), reduction.result(type));
}

void nansum(Call &call, const Tensor &self, const Operand &dim, Keep keep, Dtype dtype)
{
    const Value x = self;
    total<DP_OP_SUM>(call, self.is_floating_point() ? where(is_nan(x), 0, x).evaluate() : self, dim,
                     keep, dtype);
}

void mean(Call &call, const Tensor &self, const Operand &dim, Keep keep, Dtype dtype)
{
    const ScalarType asked = dtype.value_or(self.scalar_type());
    TORCH_CHECK(!at::isIntegralType(asked, true), "mean(): could not infer output dtype. ",
                dtype ? "Optional" : "Input",
                " dtype must be either a floating point or complex dtype. Got: ", asked);
    const Reduction reduction(call, self, dim, keep);
    const ScalarType type = chosen_dtype(call, dtype, asked);
    reduction.write(DP_OP_MEAN, Value(self).to(type), reduction.result(type));
}

template <void (*kernel)(Call &, const Tensor &, const Operand &, Keep, Dtype)>
void of_all(Call &call, const Tensor &self, Dtype dtype)
{
    kernel(call, self, {}, false, dtype);
}

void trace(Call &call, const Tensor &self)
{
    TORCH_CHECK(self.dim() == 2, "trace: expected a matrix, but got tensor with dim ", self.dim());
    total<DP_OP_SUM>(call, self.diagonal(), {}, false, {});
}

/* One result for each operator. */
template <dp_op... ops> void extremes(Call &call, const Tensor &self, const Operand &dim, Keep keep)
{
    const Reduction reduction(call, self, dim, keep);
    reduction.require_elements(dim);
    const auto result_of = [&](dp_op op) {
        const bool is_index = op == DP_OP_ARGMAX || op == DP_OP_ARGMIN;
        return reduction.result(is_index ? at::kLong : self.scalar_type());
    };
    const std::array results{result_of(ops)...};
    if (results.size() > 1)
        at::assert_no_overlap(results.front(), results.back());
    auto result = results.begin();
    (reduction.write(ops, self, *result++), ...);
}

template <dp_op op> void truth(Call &call, const Tensor &self, const Operand &dim, Keep keep)
{
    const Reduction reduction(call, self, dim, keep, false);
    const ScalarType type =
        chosen_dtype(call, {}, self.scalar_type() == at::kByte ? at::kByte : at::kBool);
    TORCH_CHECK(type == at::kBool || type == at::kByte, call.overload().schema.name(),
                " only supports bool tensor for result, got: ", type);
    reduction.write(op, self, reduction.result(type));
}

void count_nonzero(Call &call, const Tensor &self, const Operand &dim)
{
    const Reduction reduction(call, self, dim, false);
    reduction.write(DP_OP_SUM, Value(self).to(at::kBool), reduction.result(at::kLong));
}

void logsumexp(Call &call, const Tensor &self, const Operand &dim, Keep keep)
{
    const Reduction reduction(call, self, dim, keep);
    const ScalarType type = float_dtype(self.scalar_type());
    reduction.write(DP_OP_LOGSUMEXP, Value(self).to(type), reduction.result(type, MAY_CAST));
}

/* Two passes, since the mean of squares less the square of the mean cancels. */
template <bool takes_root, bool gives_mean>
void spread(Call &call, const Tensor &self, const Operand &dim,
            const std::optional<Scalar> &correction, Keep keep)
{
    TORCH_CHECK(self.is_floating_point(),
                "std and var only support floating point and complex dtypes");
    const Reduction reduction(call, self, dim, keep);
    const Value x = Value(self).wide();
    const Value centre = Reduction(call, self, dim, true).of(DP_OP_MEAN, x);
    const Value deviation = x - centre;
    const double freedom =
        static_cast<double>(reduction.count()) - correction.value_or(1).toDouble();
    if (freedom <= 0) {
        TORCH_WARN(call.overload().schema.name(), ": degrees of freedom is <= 0. Correction ",
                   "should be strictly less than the reduction factor.");
    }
    const Step variance = reduction.of(DP_OP_SUM, deviation * deviation) / std::max(freedom, 0.0);
    const Tensor out = reduction.result(self.scalar_type(), MAY_CAST);
    (takes_root ? sqrt(variance) : variance).write(out);
    if (gives_mean)
        call.give(centre.to(self.scalar_type()).tensor().view(out.sizes()));
}

void write_norm(const Reduction &reduction, const Value &x, double order, const Tensor &out)
{
    if (order == 0)
        reduction.write(DP_OP_SUM, x != 0, out);
    else if (std::isinf(order))
        reduction.write(order > 0 ? DP_OP_MAX : DP_OP_MIN, abs(x), out);
    else if (order == 1 || reduction.count() == 1)
        reduction.write(DP_OP_SUM, abs(x), out);
    else if (const Value wide = x.wide(); order == 2)
        sqrt(reduction.of(DP_OP_SUM, wide * wide)).write(out);
    else
        pow(reduction.of(DP_OP_SUM, pow(abs(wide), order)), 1 / order).write(out);
}

void vector_norm(Call &call, const Tensor &self, const std::optional<Scalar> &ord,
                 const Operand &dim, Keep keep, Dtype dtype)
{
    const ScalarType type = dtype.value_or(self.scalar_type());
    TORCH_CHECK(self.is_floating_point(),
                "linalg.vector_norm: Expected a floating point or complex tensor as input. Got ",
                self.scalar_type());
    TORCH_CHECK(at::isFloatingType(type) && at::promoteTypes(self.scalar_type(), type) == type,
                "linalg.vector_norm: the dtype of the input (", self.scalar_type(),
                ") should be convertible without narrowing to the specified dtype (", type, ")");
    const Reduction reduction(call, self, dim, keep);
    const double order = ord.value_or(2).toDouble();
    TORCH_CHECK(reduction.count() > 0 || (order >= 0 && !std::isinf(order)),
                "linalg.vector_norm cannot compute the ", order,
                " norm on an empty dimension because the operation does not have an identity");
    write_norm(reduction, Value(self).to(type), order, reduction.result(type));
}

void cumsum(Call &call, const Tensor &self, int64_t dim, Dtype dtype)
{
    const int64_t axis = at::maybe_wrap_dim(dim, self.dim());
    const ScalarType type = total_dtype(call, self, dtype);
    const Tensor x = terms(self, type).tensor();
    const Tensor out = call.result(self.sizes(), type);
    if (self.dim() == 0)
        return copy_on_device(out, x);
    const bool narrows = type != at::kLong && !at::isFloatingType(type);
    const Tensor sums = narrows ? call.empty(self.sizes(), at::kLong) : out;
    call.run(DP_OP_CUMSUM, x, axis, sums);
    if (narrows)
        copy_on_device(out, sums);
}

/* Each round doubles the number of factors that an element holds. */
void cumprod(Call &call, const Tensor &self, int64_t dim, Dtype dtype)
{
    const int64_t axis = at::maybe_wrap_dim(dim, self.dim());
    const ScalarType type = total_dtype(call, self, dtype);
    const Tensor products = copy(Value(self).to(type).wide()).evaluate();
    const int64_t length = self.dim() == 0 ? 1 : self.size(axis);
    for (int64_t held = 1; held < length; held *= 2) {
        const Tensor later = products.narrow(axis, held, length - held);
        const Value earlier = products.narrow(axis, 0, length - held);
        copy(earlier * Value(later)).write(later);
    }
    copy_on_device(call.result(self.sizes(), type), products);
}

void equal(Call &call, const Operand &self, const Operand &other)
{
    if (self.toTensor().sizes() != other.toTensor().sizes())
        return call.give(false);
    const ScalarType type = common_dtype({self, other});
    const Value same = value_of(self, type).rounded() == value_of(other, type).rounded();
    const Value all = Reduction(call, same.tensor(), {}, false).of(DP_OP_ALL, same);
    call.give(all.tensor().item<bool>());
}

/* For each element the last candidate that is not above it, or else the least, by bisection. */
Value nearest_below(const Call &call, const Tensor &elements, const Tensor &candidates)
{
    const int64_t count = candidates.numel();
    const Tensor sorted = call.empty({count}, candidates.scalar_type());
    call.run(DP_OP_SORT, candidates, 0, false, sorted);
    const auto at_places = [&](const Value &places) {
        const Tensor found = call.empty(elements.sizes(), sorted.scalar_type());
        call.run(DP_OP_TAKE_ALONG_AXIS, sorted, places.tensor(), 0, found);
        return Value(found);
    };
    Value places = Value(0).to(at::kLong).tensor().expand(elements.sizes());
    for (int64_t left = count; left > 1; left -= left / 2) {
        const Value probes = places + left / 2;
        places = where(at_places(probes) <= Value(elements), probes, places);
    }
    return at_places(places);
}

void isin(Call &call, const Operand &elements, const Operand &tests, bool /*assume_unique*/,
          bool invert)
{
    constexpr int64_t MOST_COMPARED_WITH_EACH = 32;
    require_dtype(call, at::kBool,
                  own_dtype(elements) != at::kBool && own_dtype(tests) != at::kBool);
    const ScalarType type = common_dtype({elements, tests});
    const Tensor x = value_of(elements, type).tensor();
    const Tensor candidates = value_of(tests, type).tensor().reshape({-1});
    const Tensor out = call.result(x.sizes(), at::kBool, {}, APART);
    const dp_op compare = invert ? DP_OP_NOT_EQUAL : DP_OP_EQUAL;
    if (candidates.numel() > MOST_COMPARED_WITH_EACH) {
        const Value nearest = nearest_below(call, x.reshape({-1}), candidates);
        return Step(compare, x, nearest.tensor().view(x.sizes())).write(out);
    }
    const Tensor pairs = Step(compare, x.unsqueeze(-1), candidates).evaluate();
    Reduction(call, pairs, -1, false).write(invert ? DP_OP_ALL : DP_OP_ANY, pairs, out);
}

const Kernels kernels{
    {"sum.dim_IntList sum.IntList_out", total<DP_OP_SUM>},
    {"sum", of_all<total<DP_OP_SUM>>},
    {"prod.dim_int prod.int_out", total<DP_OP_PROD>},
    {"prod", of_all<total<DP_OP_PROD>>},
    {"mean.dim mean.out", mean},
    {"mean", of_all<mean>},
    {"nansum nansum.out", nansum},
    {"trace", trace},
    {"amax amax.out max max.unary_out", extremes<DP_OP_MAX>},
    {"amin amin.out min min.unary_out", extremes<DP_OP_MIN>},
    {"argmax argmax.out", extremes<DP_OP_ARGMAX>},
    {"argmin argmin.out", extremes<DP_OP_ARGMIN>},
    {"max.dim max.dim_max", extremes<DP_OP_MAX, DP_OP_ARGMAX>},
    {"min.dim min.dim_min", extremes<DP_OP_MIN, DP_OP_ARGMIN>},
    {"aminmax aminmax.out", extremes<DP_OP_MIN, DP_OP_MAX>},
    {"any any.all_out any.dim any.out any.dims any.dims_out", truth<DP_OP_ANY>},
    {"all all.all_out all.dim all.out all.dims all.dims_out", truth<DP_OP_ALL>},
    {"count_nonzero.dim_IntList", count_nonzero},
    {"logsumexp logsumexp.out", logsumexp},
    {"var.correction var.correction_out", spread<false, false>},
    {"std.correction std.correction_out", spread<true, false>},
    {"var_mean.correction", spread<false, true>},
    {"std_mean.correction", spread<true, true>},
    {"linalg_vector_norm linalg_vector_norm.out norm.ScalarOpt_dim norm.out "
     "norm.ScalarOpt_dim_dtype norm.dtype_out",
     vector_norm},
    {"cumsum cumsum_ cumsum.out", cumsum},
    {"cumprod cumprod_ cumprod.out", cumprod},
    {"equal", equal},
    {"isin.Tensor_Tensor isin.Tensor_Tensor_out isin.Tensor_Scalar isin.Tensor_Scalar_out "
     "isin.Scalar_Tensor isin.Scalar_Tensor_out",
     isin},
};

} // namespace
} // namespace torch_devplug
