/* Einstein summation of one or two operands, as a matrix product, and its gradient. */
#include "kernel.h"

#include <paddle/phi/kernels/einsum_grad_kernel.h>
#include <paddle/phi/kernels/einsum_kernel.h>

namespace paddle_devplug::kernels
{
namespace
{

using Labels = std::string;

bool has(const Labels &labels, char label)
{
    return labels.find(label) != Labels::npos;
}

template <class Keep> Labels filtered(const Labels &labels, const Keep &keep)
{
    Labels kept;
    for (const char label : labels)
        if (keep(label) && !has(kept, label))
            kept += label;
    return kept;
}

/* An array with a label for each axis. A label that is repeated stands for a diagonal. */
struct Term {
    /* A view with the axes in that order, and of length 1 for a label that it lacks. */
    Array arranged(const Labels &order) const
    {
        Ints shape(order.size(), 1), strides(order.size(), 0);
        for (int64_t axis = 0; axis < array.rank(); axis++) {
            const size_t place = order.find(labels.at(axis));
            if (place == Labels::npos || array.size(axis) == 1)
                continue;
            shape[place] = array.size(axis);
            strides[place] += array.view().strides[axis];
        }
        return array.restrided(shape, strides);
    }

    /* An axis of length 1 broadcasts, so its label is as good as absent. */
    Labels spanned() const
    {
        return filtered(labels, [&](char label) { return arranged({label}).count() != 1; });
    }

    Term summed_to(const Labels &needed) const
    {
        const Labels own = spanned();
        const Labels kept = filtered(own, [&](char label) { return has(needed, label); });
        if (kept == own)
            return *this;
        const Array ordered = arranged(filtered(kept + own, [](char) { return true; }));
        Ints axes(own.size() - kept.size());
        std::iota(axes.begin(), axes.end(), kept.size());
        return {compute(DP_OP_SUM, {ordered, axes}), kept};
    }

    Array matrices(const Labels &batch, const Labels &rows, const Labels &columns) const
    {
        const Ints shape = {arranged(batch).count(), arranged(rows).count(),
                            arranged(columns).count()};
        return arranged(batch + rows + columns).reshape(shape);
    }

    Array array;
    Labels labels;
};

Term contract(const Term &first, const Term &second, const Labels &wanted)
{
    const Term a = first.summed_to(wanted + second.spanned());
    const Term b = second.summed_to(wanted + first.spanned());
    const Labels in_a = a.spanned(), in_b = b.spanned();
    const Labels batch = filtered(in_a, [&](char c) { return has(in_b, c) && has(wanted, c); });
    const Labels inner = filtered(in_a, [&](char c) { return !has(wanted, c); });
    const Labels rows = filtered(in_a, [&](char c) { return !has(in_b, c); });
    const Labels columns = filtered(in_b, [&](char c) { return !has(in_a, c); });
    const Array made =
        compute(DP_OP_MATMUL, {a.matrices(batch, rows, inner), b.matrices(batch, inner, columns)});
    return {made.reshape(joined(a.arranged(batch + rows).shape(), b.arranged(columns).shape())),
            batch + rows + columns};
}

/* A lone operand is multiplied by 1. */
struct Equation {
    Equation(Text text, Ins operands)
    {
        const size_t arrow = text.find("->"), comma = std::min(text.find(','), arrow);
        need(arrow != Labels::npos && !has(text, '.'), "its equation does not name every axis");
        result = text.substr(arrow + 2);
        need(filtered(result, [](char) { return true; }) == result, "its result is a diagonal");
        terms[0] = {operands.at(0), text.substr(0, comma)};
        terms[1] = comma == arrow ? Term{full({}, 1, operands[0].dtype()), ""}
                                  : Term{operands.at(1), text.substr(comma + 1, arrow - comma - 1)};
    }

    Term terms[2];
    Labels result;
};

/* The gradient gets the operands' values only from `saved`. */
void einsum(Ins operands, Text text, Out out, Outs saved, Outs /*shapes*/)
{
    const Equation equation(text, operands);
    out.set(
        contract(equation.terms[0], equation.terms[1], equation.result).arranged(equation.result));
    for (size_t i = 0; i < saved.size(); i++)
        if (saved[i])
            saved[i].replace(operands.at(i));
}

void einsum_grad(Ins /*shapes*/, Ins operands, In dout, Text text, Outs gradients)
{
    const Equation equation(text, operands);
    for (size_t i = 0; i < gradients.size(); i++) {
        if (!gradients[i])
            continue;
        const Labels own = equation.terms[i].spanned();
        const Term whole{zeros(operands.at(i).shape(), dout.dtype()), equation.terms[i].labels};
        whole.arranged(own).assign(
            contract({dout, equation.result}, equation.terms[1 - i], own).arranged(own));
        gradients[i].set(whole.array);
    }
}

const Registration KERNELS[] = {
    KERNEL(einsum, Einsum, FLOATS, einsum),
    KERNEL(einsum_grad, EinsumGrad, FLOATS, einsum_grad),
};

} // namespace
} // namespace paddle_devplug::kernels
