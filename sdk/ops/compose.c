#include "compose.h"
#include "shape.h"

void dp_compose_call(dp_composer *steps, dp_op op, const dp_value *args, uint32_t count)
{
    if (steps->status == DP_OK)
        steps->status = dp_call_op(steps->call, op, args, count);
}

static dp_value temporary(dp_composer *steps, const dp_tensor *model, dp_dtype dtype)
{
    if (steps->status == DP_OK && steps->temporary_count == DP_COUNT_OF(steps->temporaries))
        steps->status = dp_fail(DP_ERROR_UNSUPPORTED, "the composition has too many temporaries");
    if (steps->status != DP_OK)
        return dp_none();
    dp_tensor *tensor = &steps->temporaries[steps->temporary_count++];
    *tensor = dp_shaped_like(model, dtype);
    steps->status = dp_call_scratch(steps->call, dp_tensor_bytes(tensor), &tensor->data);
    return dp_tensor_value(tensor);
}

dp_value dp_compose_widen(dp_composer *steps, const dp_tensor *tensor)
{
    if (!tensor || tensor->dtype == DP_F32)
        return dp_tensor_value(tensor);
    const dp_value wide = temporary(steps, tensor, DP_F32);
    COMPOSE(steps, DP_OP_CAST, dp_tensor_value(tensor), dp_dtype_value(DP_F32), wide);
    return wide;
}

void dp_compose_narrow(dp_composer *steps, dp_value wide, const dp_tensor *target)
{
    if (wide.as.tensor != target)
        COMPOSE(steps, DP_OP_CAST, wide, dp_dtype_value(target->dtype), dp_tensor_value(target));
}
