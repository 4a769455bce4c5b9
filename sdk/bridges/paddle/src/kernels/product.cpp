/* Matrix products and their gradients. */
#include "kernel.h"
#include "undeclared.h"

#include <paddle/phi/kernels/addmm_grad_kernel.h>
#include <paddle/phi/kernels/addmm_kernel.h>
#include <paddle/phi/kernels/baddbmm_grad_kernel.h>
#include <paddle/phi/kernels/baddbmm_kernel.h>
#include <paddle/phi/kernels/bmm_grad_kernel.h>
#include <paddle/phi/kernels/bmm_kernel.h>
#include <paddle/phi/kernels/dot_grad_kernel.h>
#include <paddle/phi/kernels/dot_kernel.h>
#include <paddle/phi/kernels/linear_v2_kernel.h>
#include <paddle/phi/kernels/matmul_grad_kernel.h>
#include <paddle/phi/kernels/matmul_kernel.h>
#include <paddle/phi/kernels/mv_grad_kernel.h>
#include <paddle/phi/kernels/mv_kernel.h>

namespace paddle_devplug::kernels
{
namespace
{

/* All the rows of a batch as one matrix. */
Array rows_of(In x)
{
    return x.reshape({product(x.shape(0, x.rank() - 1)), x.size(-1)});
}

/* Two operands as matrices. A vector has no transpose, and a batch times one matrix is a single
 * product, whose gradient needs no sum over the batch. */
struct Factors {
    Factors(In x, In y, bool transpose_x, bool transpose_y)
        : flip_a(transpose_x && x.rank() > 1), flip_b(transpose_y && y.rank() > 1),
          a(x.rank() == 1 || (y.rank() <= 2 && !flip_a) ? rows_of(x) : x),
          b(y.rank() == 1 ? y.unsqueeze(1) : y)
    {
    }

    Ints shape() const
    {
        return joined(broadcast_shape(a.shape(0, a.rank() - 2), b.shape(0, b.rank() - 2)),
                      {a.size(flip_a ? -1 : -2), b.size(flip_b ? -2 : -1)});
    }

    bool flip_a, flip_b;
    Array a, b;
};

void matmul(In x, In y, bool transpose_x, bool transpose_y, Out out)
{
    const Factors f(x, y, transpose_x, transpose_y);
    out.set(times(f.a, f.b, f.flip_a, f.flip_b));
}

void matmul_grad(In x, In y, In dout, bool transpose_x, bool transpose_y, Out dx, Out dy)
{
    const Factors f(x, y, transpose_x, transpose_y);
    const Array d = dout.reshape(f.shape());
    if (dx)
        dx.set(sum_to(f.flip_a ? times(f.b, d, f.flip_b, true) : times(d, f.b, false, !f.flip_b),
                      f.a));
    if (dy)
        dy.set(sum_to(f.flip_b ? times(d, f.a, true, f.flip_a) : times(f.a, d, !f.flip_a), f.b));
}

void plain(In x, In y, Out out)
{
    matmul(x, y, false, false, out);
}

void plain_grad(In x, In y, In dout, Out dx, Out dy)
{
    matmul_grad(x, y, dout, false, false, dx, dy);
}

void linear(In x, In weight, In bias, bool transpose, Out out)
{
    const Factors f(x, weight, false, transpose);
    if (bias.shape() == Ints{f.shape().back()})
        out.set(DP_OP_MATMUL, {f.a, f.b, bias, false, f.flip_b});
    else
        out.set(times(f.a, f.b, false, f.flip_b).reshape(out.shape()) + bias);
}

void linear_grad(In x, In weight, In bias, In dout, bool transpose, Out dx, Out dweight, Out dbias)
{
    matmul_grad(x, weight, dout, false, transpose, dx, dweight);
    if (dbias)
        dbias.set(sum_to(dout, bias));
}

void addmm(In input, In x, In y, double beta, double alpha, Out out)
{
    const Array scaled = times(x, y).wide() * alpha;
    out.set((beta == 0 ? scaled : scaled + input.wide() * beta).as(x.dtype()));
}

void addmm_grad(In input, In x, In y, In dout, double alpha, double beta, Out dinput, Out dx,
                Out dy)
{
    matmul_grad(x, y, dout * alpha, false, false, dx, dy);
    if (dinput)
        dinput.set(sum_to(dout, input) * beta);
}

void dot_grad(In x, In y, In dout, Out dx, Out dy)
{
    const Array each = dout.reshape(joined(x.shape(0, x.rank() - 1), {1}));
    dx.set(DP_OP_MULTIPLY, {each, y});
    dy.set(DP_OP_MULTIPLY, {each, x});
}

const Registration KERNELS[] = {
    KERNEL(matmul, Matmul, FLOATS, matmul),
    KERNEL(matmul_grad, MatmulGrad, FLOATS, matmul_grad),
    KERNEL(bmm, Bmm, FLOATS, plain),
    KERNEL(bmm_grad, BmmGrad, FLOATS, plain_grad),
    KERNEL(linear_v2, LinearV2, FLOATS, linear),
    KERNEL(linear_v2_grad, LinearV2Grad, FLOATS, linear_grad),
    KERNEL(addmm, Addmm, FLOATS, addmm),
    KERNEL(addmm_grad, AddmmGrad, FLOATS, addmm_grad),
    FORMULA(dot, Dot, NUMBERS,
            [](In x, In y, Out out) { out.set(sum(x * y, {-1}).as(x.dtype())); }),
    KERNEL(dot_grad, DotGrad, REALS, dot_grad),
    KERNEL(baddbmm, Baddbmm, FLOATS, addmm),
    KERNEL(baddbmm_grad, BaddbmmGrad, FLOATS, addmm_grad),
    KERNEL(mv, Mv, FLOATS, plain),
    KERNEL(mv_grad, MvGrad, FLOATS, plain_grad),
};

} // namespace
} // namespace paddle_devplug::kernels
