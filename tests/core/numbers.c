/* Numbers that stand for tensors, and attributes that vary. */
#include "fixture.h"

SUITE(numbers);

static dp_status add_number(const dp_tensor *x, dp_value number)
{
    return dp_op_add_values(stream, dp_tensor_value(x), number, x);
}

ON_EVERY_DEVICE(numbers, stand_on_either_side)
{
    const dp_tensor x = new_tensor(DP_F32, SHAPE(2), VALUES(1, 4));
    OK(dp_op_subtract_values(stream, dp_int(10), dp_tensor_value(&x), &x));
    OK(dp_op_divide_values(stream, dp_tensor_value(&x), dp_float(0.5), &x));
    expect_values(&x, VALUES(18, 12), 0);
    cr_expect_eq(dp_device_route_count(device, DP_ROUTE_NATIVE), 2);
}

/* PyTorch: torch.tensor([0.25], dtype=torch.float16) * 131072 is 32768, though f16 ends at 65504.
 */
static void scale_beyond_f16(void)
{
    const dp_tensor x = new_tensor(DP_F16, SHAPE(1), VALUES(0.25));
    OK(dp_op_multiply_values(stream, dp_tensor_value(&x), dp_int(131072), &x));
    expect_values(&x, VALUES(32768), 0);
}

ON_EVERY_DEVICE(numbers, keep_the_precision_of_f32)
{
    scale_beyond_f16();
}

ON_ONE_DEVICE(numbers, become_tensors_for_a_kernel_that_takes_none)
{
    open_device("discrete", "no-scalars");
    scale_beyond_f16();
    const dp_tensor x = new_tensor(DP_I8, SHAPE(2), VALUES(1, 127));
    OK(add_number(&x, dp_int(2)));
    OK(add_number(&x, dp_int(3)));
    expect_values(&x, VALUES(6, -124), 0);
    cr_expect_eq(dp_device_route_count(device, DP_ROUTE_COMPOSED), 3);
}

ON_ONE_DEVICE(numbers, go_to_the_host_too)
{
    setenv("DISCRETE_OPS", "", 1);
    setenv("DEVPLUG_FALLBACK", "allow", 1);
    open_device("discrete", "");
    scale_beyond_f16();
}

ON_ONE_DEVICE(numbers, need_no_new_plan_for_each_value)
{
    open_device("discrete", "");
    const dp_tensor x = new_tensor(DP_F32, SHAPE(1), VALUES(0));
    const dp_tensor draws = new_tensor(DP_F32, SHAPE(1), NULL);
    for (int step = 1; step <= 100; step++) {
        OK(add_number(&x, dp_int(step)));
        OK(dp_op_uniform(stream, dp_ints(draws.shape, 1), DP_F32, step, &draws));
    }
    expect_values(&x, VALUES(5050), 0);
    cr_expect_eq(card->plans_made, 2);
}

ON_ONE_DEVICE(numbers, are_checked_on_every_call)
{
    open_device("cpu", "");
    const dp_tensor x = new_tensor(DP_U8, SHAPE(1), VALUES(1));
    OK(add_number(&x, dp_int(255)));
    FAILS(add_number(&x, dp_int(256)), DP_ERROR_INVALID_ARGUMENT,
          "add: y is 256, which u8 cannot hold");
    FAILS(add_number(&x, dp_int(-1)), DP_ERROR_INVALID_ARGUMENT, "y is -1, which u8 cannot hold");
    FAILS(add_number(&x, dp_float(2)), DP_ERROR_INVALID_ARGUMENT,
          "y is the float 2, but the call is in u8");
    FAILS(dp_op_add_values(stream, dp_int(1), dp_int(2), &x), DP_ERROR_INVALID_ARGUMENT,
          "no other operand is a tensor");
    FAILS(dp_op_divide_values(stream, dp_int(1), dp_tensor_value(&x), &x),
          DP_ERROR_INVALID_ARGUMENT, "y has dtype u8");
    expect_values(&x, VALUES(0), 0);
}
