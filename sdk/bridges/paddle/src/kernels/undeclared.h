/* Kernels whose header Paddle's wheel lacks, or cannot compile without libraries that it lacks.
 * Loading checks each against Paddle's own for the CPU. The norms and the rotary embedding have
 * none, and take the arguments of their functions in Paddle's api.h. */
#ifndef PADDLE_DEVPLUG_KERNELS_UNDECLARED_H
#define PADDLE_DEVPLUG_KERNELS_UNDECLARED_H

#include "array.h"

namespace paddle_devplug::kernels::undeclared
{

using Input = const phi::DenseTensor &;
using Optional = const paddle::optional<phi::DenseTensor> &;
using Inputs = const std::vector<const phi::DenseTensor *> &;
using Longs = const Ints &;
using Result = phi::DenseTensor *;

#define DECLARE(Name, ...)                                                                         \
    template <class T, class Context> void Name##Kernel(const Context &, __VA_ARGS__)

DECLARE(DenseAssign, Input, Result);
DECLARE(LinearV2Grad, Input, Input, Input, Input, bool, Result, Result, Result);
DECLARE(IndexElementwisePutWithTensor, Input, Inputs, Input, Longs, Longs, Longs, Longs, int64_t,
        Result);
DECLARE(IndexElementwisePutWithTensorGrad, Input, Inputs, Input, Input, Longs, Longs, Longs, Longs,
        int64_t, Result, Result);
DECLARE(RMSNormFwd, Input, Optional, Longs, double, Result, Result);
DECLARE(RMSNormBwd, Input, Optional, Input, Input, Longs, double, Result, Result);
DECLARE(RMSLnFwd, Input, Input, float, Result, Result);
DECLARE(RMSLnBwd, Input, Input, Input, Input, float, Result, Result);
DECLARE(FusedRope, Input, Optional, Optional, Optional, Optional, Optional, bool, bool, float,
        Result, Result, Result);
DECLARE(FusedRopeGrad, Optional, Optional, Optional, Input, Optional, Optional, bool, bool, float,
        Result, Result, Result);

#undef DECLARE

} // namespace paddle_devplug::kernels::undeclared

namespace phi
{
using namespace paddle_devplug::kernels::undeclared;
}

#endif
