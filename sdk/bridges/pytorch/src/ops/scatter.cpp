/* gather and scatter. Where an index is shorter than its tensor devplug broadcasts, and PyTorch
 * leaves the rest of the tensor out. */
#include "formula.h"
#include "indexing.h"

namespace torch_devplug::indexing
{
namespace
{

constexpr int64_t NO_AXIS = -1;

void check_covers(const Call &call, const char *name, const Tensor &tensor, const Tensor &index,
                  int64_t free_axis)
{
    const int64_t rank = std::max<int64_t>(index.dim(), 1);
    TORCH_CHECK(rank == std::max<int64_t>(tensor.dim(), 1), call.overload().schema.name(),
                ": Index tensor must have the same number of dimensions as ", name, " tensor");
    for (int64_t axis = 0; axis < rank; axis++)
        TORCH_CHECK(axis == free_axis || length_of(index, axis) <= length_of(tensor, axis),
                    call.overload().schema.name(), ": Expected index ", index.sizes(),
                    " to be no larger than ", name, " ", tensor.sizes(), " in dimension ", axis);
}

dp_tensor covered(const Tensor &tensor, const Tensor &index, int64_t free_axis)
{
    dp_tensor view = with_an_axis(tensor);
    for (int32_t axis = 0; axis < view.rank; axis++)
        view.shape[axis] = axis == free_axis ? view.shape[axis] : length_of(index, axis);
    return view;
}

/* What repeats along an axis of an index is converted once. */
Tensor places_of(const Call &call, const Tensor &index)
{
    Ints distinct(index.sizes());
    for (size_t axis = 0; axis < distinct.size(); axis++)
        distinct[axis] = index.strides()[axis] == 0 ? 1 : distinct[axis];
    if (index.sizes() == IntArrayRef(distinct))
        return without_wrapping(call, index);
    return without_wrapping(call, index.as_strided(distinct, index.strides()))
        .expand(index.sizes());
}

void gather(Call &call, const Tensor &self, int64_t dim, const Tensor &index,
            bool /* sparse_grad */)
{
    dim = c10::maybe_wrap_dim(dim, self.dim());
    const Tensor source = apart(call, self);
    if (index.numel() == 0) {
        call.result(index.sizes(), self.scalar_type());
        return;
    }
    check_index(call, index);
    check_covers(call, "input", self, index, dim);
    const Tensor places = places_of(call, index);
    const Tensor &given = call.given();
    const Tensor out = call.result(index.sizes(), self.scalar_type());
    if (given.defined())
        at::assert_no_partial_overlap(given, index);
    call.run(DP_OP_TAKE_ALONG_AXIS, covered(source, index, dim), with_an_axis(places), dim,
             with_an_axis(out));
}

/* A checked call of any of the scatters. */
class Scatter
{
  public:
    Scatter(Call &call, const Tensor &self, int64_t dim, const Tensor &index,
            const c10::IValue &source, bool adds)
        : call_(call), dim_(c10::maybe_wrap_dim(dim, self.dim())), adds_(adds)
    {
        if (source.isTensor()) {
            check_same_dtype(call, self, source.toTensor());
            allow_any_order(call, source.toTensor(), adds);
            source_ = apart(call, source.toTensor());
        } else {
            number_ = checked_number(source.toScalar(), self.scalar_type());
        }
        if (index.numel() > 0) {
            check_index(call, index);
            check_covers(call, "self", self, index, dim_);
            if (source_.defined())
                check_covers(call, "src", source_, index, NO_AXIS);
            TORCH_CHECK_INDEX(self.numel() > 0, "index is out of bounds for dimension with size 0");
            places_ = places_of(call, apart(call, index));
        }
        out = result_from(call, self);
    }

    void put(const Tensor &target, const Argument &values, bool adds) const
    {
        if (!places_.defined())
            return;
        const dp_tensor view = covered(target, places_, dim_);
        call_.run(DP_OP_PUT_ALONG_AXIS, view, with_an_axis(places_), values, dim_, adds, view);
    }

    void put_source() const
    {
        if (!places_.defined())
            return;
        accumulating(call_, adds_, out, source_, [&](const Tensor &target, const Tensor &terms) {
            if (terms.defined())
                put(target, covered(terms, places_, NO_AXIS), adds_);
            else
                put(target, number_, adds_);
        });
    }

    Tensor out;

  private:
    const Call &call_;
    int64_t dim_;
    bool adds_;
    Tensor places_; /* undefined if there are none */
    Tensor source_; /* undefined for a number */
    Scalar number_;
};

[[noreturn]] void decline_reduction(const std::string &reduce)
{
    throw Declined("devplug scatters with sums, but not with " + reduce);
}

void scatter(Call &call, const Tensor &self, int64_t dim, const Tensor &index,
             const c10::IValue &source, const std::optional<std::string> &reduce)
{
    if (reduce && *reduce != "add")
        decline_reduction(*reduce);
    Scatter(call, self, dim, index, source, reduce.has_value()).put_source();
}

void scatter_add(Call &call, const Tensor &self, int64_t dim, const Tensor &index,
                 const c10::IValue &source)
{
    Scatter(call, self, dim, index, source, true).put_source();
}

void scatter_reduce(Call &call, const Tensor &self, int64_t dim, const Tensor &index,
                    const c10::IValue &source, const std::string &reduce, bool include_self)
{
    const bool averages = reduce == "mean" && self.scalar_type() != at::kBool;
    if (reduce != "sum" && !averages)
        decline_reduction(reduce);
    const Scatter scatter(call, self, dim, index, source, true);
    const Tensor &out = scatter.out;
    if (!include_self)
        scatter.put(out, 0, false);
    scatter.put_source();
    if (!averages)
        return;
    const Tensor counts = filled(call, out.sizes(), out.scalar_type(), include_self ? 1 : 0);
    scatter.put(counts, 1, true);
    call.run(DP_OP_MAXIMUM, counts, 1, counts);
    call.run(out.is_floating_point() ? DP_OP_DIVIDE : DP_OP_FLOOR_DIVIDE, out, counts, out);
}

const Kernels kernels{
    {"gather gather.out", gather},
    {"scatter.src scatter_.src scatter.src_out scatter.value scatter_.value scatter.value_out "
     "scatter.reduce scatter_.reduce scatter.reduce_out scatter.value_reduce "
     "scatter_.value_reduce scatter.value_reduce_out",
     scatter},
    {"scatter_add scatter_add_ scatter_add.out", scatter_add},
    {"scatter_reduce.two scatter_reduce_.two scatter_reduce.two_out", scatter_reduce},
};

} // namespace
} // namespace torch_devplug::indexing
