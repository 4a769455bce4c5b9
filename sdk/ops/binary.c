/* Elementwise operators of two operands, either of which may be a number. */
#include "elementwise.h"

enum { X, Y, OUT };

static const dp_arg_def binary_args[] = {
    [X] = OPERAND("x", "any shape"),
    [Y] = OPERAND("y", "broadcasts with x"),
    [OUT] = OUTPUT("out", "the broadcast shape", .may_alias = BIT(X) | BIT(Y)),
};

static dp_status binary_infer(const dp_value *args, dp_tensor *outputs)
{
    return dp_verdict(dp_expect_operands(binary_args, args, OUT, X, &outputs[OUT]));
}

static const dp_arg_def comparison_args[] = {
    [X] = OPERAND("x", "any shape"),
    [Y] = OPERAND("y", "broadcasts with x"),
    [OUT] = OUTPUT("out", "bool, in the broadcast shape"),
};

static dp_status comparison_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_status status = binary_infer(args, outputs);
    outputs[OUT].dtype = DP_BOOL;
    return status;
}

static double real_remainder(double x, double y)
{
    const double rest = fmod(x, y);
    return copysign(rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest, y);
}

static double real_floor_quotient(double x, double y)
{
    if (y == 0)
        return x / y;
    const double rest = fmod(x, y);
    const double quotient = nearbyint((x - rest) / y) - (rest != 0 && (rest < 0) != (y < 0));
    return copysign(quotient, x / y);
}

static int64_t integer_remainder(int64_t x, int64_t y)
{
    const int64_t rest = y == 0 || y == -1 ? 0 : x % y;
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

static int64_t integer_floor_quotient(int64_t x, int64_t y)
{
    if (y == 0 || y == -1)
        return WRAPPED(x, *, y);
    return x / y - (x % y != 0 && (x < 0) != (y < 0));
}

/* C's pow makes an exception of a signalling NaN here, and devices do not. */
static double real_power(double x, double y)
{
    return x == 1 || y == 0 ? 1 : pow(x, y);
}

static int64_t integer_power(int64_t x, int64_t y)
{
    if (y < 0)
        return x == 1 || x == -1 ? (y % 2 ? x : 1) : 0;
    if (y == 0)
        return 1;
    const int64_t root = integer_power(x, y / 2);
    return WRAPPED(WRAPPED(root, *, root), *, y % 2 ? x : 1);
}

static dp_status check_divisors(const dp_call *call)
{
    const dp_tensor y = dp_view_operand(&call->args[Y]);
    const int64_t count = dp_dtype_is_float(y.dtype) ? 0 : dp_tensor_count(&y);
    for (int64_t i = 0; i < count; i++)
        if (dp_get_int(&y, i) == 0)
            dp_call_fault(call, DP_FAULT_DIVISION);
    return DP_OK;
}

#define BANDWIDTH(fill) BENCHMARK("bandwidth", "x=[{8192},8192]" fill " y=[{8192},8192]" fill)

/* What every operator gets whose operands may have any value. */
#define COMMON_CASES(fill)                                                                         \
    CASE("small", "x=[5,67]" fill " y=[5,67]" fill),                                               \
        FLAGGED_CASE(DP_CASE_EXACT, "edges", "x=[2,256]:edges y=[2,256]:edges"),                   \
        CASE("number_y", "x=[80]" fill " y=1"), CASE("number_x", "x=1 y=[37]" fill),               \
        CASE("empty", "x=[0,5] y=[1,5]"), BANDWIDTH(fill)

/* Kernels walk their operands alike for all operators, so one of each kind gets these. */
#define LAYOUT_CASES(fill)                                                                         \
    CASE("scalars", "x=[] y=[]"), CASE("scalar_y", "x=[4,33]" fill " y=[]"),                       \
        CASE("row", "x=[7,64]" fill " y=[64]" fill),                                               \
        CASE("column", "x=[7,1]" fill " y=[7,48]" fill),                                           \
        CASE("odd_column", "x=[7,29]" fill " y=[7,1]" fill),                                       \
        CASE("short_rows", "x=[301,3]" fill " y=[3]" fill " @dtypes(f16,i64)"),                    \
        CASE("channel", "x=[2,3,5,16]" fill " y=[3,1,1]" fill),                                    \
        CASE("outer", "x=[3,1,5,1]" fill " y=[4,1,9]" fill),                                       \
        CASE("rank_8", "x=[2,1,2,3,1,2,2,3]" fill " y=[3,2,1,2,2,1,3] @dtypes(f32,i16)"),          \
        CASE("long", "x=[3,13339]" fill " y=[3,13339]" fill " @dtypes(bf16)"),                     \
        CASE("long_rows", "x=[70,528]" fill " y=[528]" fill " @dtypes(f32,u8)"),                   \
        BENCHMARK("rows", "x=[{8192},8192] y=[8192]"),                                             \
        BENCHMARK("columns", "x=[{8192},8192] y=[{8192},1]"),                                      \
        BENCHMARK("number", "x=[{8192},8192] y=1")

#define FRACTION_CASE CASE("fraction", "x=[128] y=0.1 @dtypes(floats)")
#define WITH_TIES ":integers(-2,2)"

static const dp_op_case add_cases[] = {
    COMMON_CASES(":normal(0,9)"),
    LAYOUT_CASES(":normal(0,9)"),
    FRACTION_CASE,
    CASE("past_2_53", "x=[9]:integers(0,9) y=9007199254740993 @dtypes(i64)"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31", "x=[8,34816] y=[34816] @rows(65536) @dtypes(bf16)"),
};

static const dp_op_case arithmetic_cases[] = {COMMON_CASES(":normal(0,9)"), FRACTION_CASE};

static const dp_op_case extreme_cases[] = {
    COMMON_CASES(WITH_TIES),
    CASE("nan", "x=[2]:values(nan,1) y=[2]:values(1,nan) out:expect(nan) @dtypes(floats)"),
};

static const dp_op_case comparison_cases[] = {COMMON_CASES(WITH_TIES)};

static const dp_op_case less_cases[] = {
    COMMON_CASES(WITH_TIES),
    LAYOUT_CASES(WITH_TIES),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=[8,34816]:edges y=[8,34816]:edges @rows(65536) @dtypes(u8)"),
};

static const dp_op_case logical_cases[] = {COMMON_CASES(":integers(0,1)")};
static const dp_op_case bitwise_cases[] = {COMMON_CASES(":integers(0,99)")};

#define SPECIAL "values(0,-0,1,-1,inf,-inf,nan,0.5,-0.5,2,-2,3,-3,7.5,-1e-30,6e4)"

/* For operators whose integer forms cannot take every y. */
#define QUOTIENT_CASES                                                                             \
    CASE("small", "x=[5,67]:normal(0,40) y=[5,67]:uniform(1,9)"),                                  \
        CASE("edges", "x=[2,256]:edges y=[2,256]:edges @dtypes(floats)"),                          \
        CASE("special", "x=[16,1]:" SPECIAL " y=[16]:" SPECIAL " @dtypes(floats)"),                \
        CASE("number_y", "x=[80]:normal(0,40) y=3"), CASE("number_x", "x=7 y=[37]:uniform(1,9)"),  \
        CASE("empty", "x=[0,5] y=[1,5]"), FRACTION_CASE, BANDWIDTH(":uniform(1,9)")

static const dp_op_case divide_cases[] = {QUOTIENT_CASES};

static const dp_op_case flooring_cases[] = {
    QUOTIENT_CASES,
    CASE("signs", "x=[448]:edges y=[448]:values(-1,1,-7,3,-128,127,-1e19) @dtypes(i8,i16,i32,i64)"),
    CASE("long", "x=[512]:integers(-5e14,5e14) y=[512]:values(1,-1,3,-7,1e7,-4e14) @dtypes(i64)"),
    CASE("longer", "x=[512]:integers(-4e18,4e18) y=[512]:values(1,-1,3,-7,1e7,-4e18) @dtypes(i64)"),
    CASE("lowest", "x=[16]:values(-1e19) y=-1 @dtypes(i8,i16,i32,i64)"),
    CASE("multiples", "x=[256]:integers(-30,30) y=[256]:values(3,-3,0.1,-0.25,7) @dtypes(floats)"),
    CASE("by_zero", "x=[67] y=[67]:integers(1,9):put(66,67,0) @dtypes(integers) @fault(division)"),
    CASE("by_the_number_zero", "x=[64] y=0 @dtypes(integers) @fault(division)"),
};

static const dp_op_case pow_cases[] = {
    QUOTIENT_CASES,
    CASE("positive", "x=[512]:uniform(0,4) y=[512]:normal(0,3) @dtypes(floats)"),
    CASE("steep", "x=[2048]:uniform(0.69,1.43) y=[2048]:uniform(-240,240) @dtypes(f32,f64)"),
    CASE("far", "x=[2048]:uniform(0,1e30) y=[2048]:uniform(-1.2,1.2) @dtypes(f32,f64)"),
    CASE("whole", "x=[256]:integers(-3,3) y=[256]:integers(-4,9)"),
    CASE("wrapping", "x=[64]:edges y=[64]:edges @dtypes(integers)"),
    CASE("square", "x=[64]:edges y=2"),
    CASE("cube", "x=[64]:normal(0,9) y=3"),
    CASE("root", "x=[16]:" SPECIAL " y=0.5 @dtypes(floats)"),
    CASE("inverse_root", "x=[16]:" SPECIAL " y=-0.5 @dtypes(floats)"),
    CASE("inverse", "x=[16]:" SPECIAL " y=-1 @dtypes(floats)"),
    CASE("inverse_square", "x=[16]:" SPECIAL " y=-2 @dtypes(floats)"),
    BENCHMARK("squares", "x=[{8192},8192] y=2"),
};

EXACT(add, binary, number, add, x + y, WRAPPED(x, +, y), "x + y.", .flags = DP_OP_PRIMITIVE);
EXACT(subtract, binary, number, arithmetic, x - y, WRAPPED(x, -, y), "x − y.");
EXACT(multiply, binary, number, arithmetic, (x * y), WRAPPED(x, *, y), "x·y.",
      .flags = DP_OP_PRIMITIVE);
WITHIN(divide, binary, real, divide, x / y, NO_RULE, dp_ulps(at, 2.5), "x/y.",
       .flags = DP_OP_PRIMITIVE);

/* A quotient below 2²⁰ has to be exact, since the next whole number is beyond this tolerance. */
REFERENCE(floor_divide, real_floor_quotient(x, y), integer_floor_quotient(x, y))
TOLERANCE(floor_divide, 16 * fabs(at.out))

static dp_status floor_divide_checked(const dp_call *call)
{
    check_divisors(call);
    return floor_divide_reference(call);
}

DEFINITION(floor_divide, binary, number, flooring,
           "The exact quotient x/y, rounded down, as Python's `//`: 1 over 0.1 is 9, an infinite x "
           "gives NaN, and −1 over infinity is −1. A float over 0 is x/y, and an integer a fault.",
           .reference = floor_divide_checked, .tolerance = floor_divide_tolerance,
           .flags = DP_OP_PRIMITIVE);

REFERENCE(remainder, real_remainder(x, y), integer_remainder(x, y))

static dp_status remainder_checked(const dp_call *call)
{
    check_divisors(call);
    return remainder_reference(call);
}

DEFINITION(remainder, binary, number, flooring,
           "x − y·floor_divide(x, y), as Python's `%`: it has y's sign, even if it is 0. A float "
           "over 0 leaves NaN, and an integer is a fault.",
           .reference = remainder_checked, .flags = DP_OP_PRIMITIVE);

/* A quick logarithm has an absolute error near 1 and a relative one elsewhere. */
WITHIN(pow, binary, number, pow, real_power(x, y), integer_power(x, y),
       dp_ulps(at, 16 + at.quick * (fabs(at.x) == 1 ? 0 : 2 * fabs(at.y)) +
                       at.quick * 4 * fabs(log(fabs(at.out)))),
       "x to the power y, with the special cases of C's `pow`. A negative power of an integer is "
       "0, unless that is 1 or −1.",
       .flags = DP_OP_PRIMITIVE);

WITHIN(maximum, binary, plain, extreme, dp_larger(x, y), x > y ? x : y, 0,
       "The larger of x and y, or NaN if either is. Of −0 and +0 it may be either.");
WITHIN(minimum, binary, plain, extreme, dp_smaller(x, y), x < y ? x : y, 0,
       "The smaller of x and y, or NaN if either is. Of −0 and +0 it may be either.");

EXACT(equal, comparison, plain, comparison, x == y, x == y, "x = y. NaN equals nothing.",
      .flags = DP_OP_PRIMITIVE);
EXACT(not_equal, comparison, plain, comparison, x != y, x != y, "x ≠ y, which is true of NaN.");
EXACT(less, comparison, plain, less, x < y, x < y, "x < y.", .flags = DP_OP_PRIMITIVE);
EXACT(less_equal, comparison, plain, comparison, x <= y, x <= y, "x ≤ y.");
EXACT(greater, comparison, plain, comparison, x > y, x > y, "x > y.");
EXACT(greater_equal, comparison, plain, comparison, x >= y, x >= y, "x ≥ y.");

EXACT(logical_and, binary, truth, logical, NO_RULE, (x && y), "Whether both are true.");
EXACT(logical_or, binary, truth, logical, NO_RULE, x || y, "Whether at least one is true.");
EXACT(logical_xor, binary, truth, logical, NO_RULE, x != y, "Whether exactly one is true.");
EXACT(bitwise_and, binary, bit, bitwise, NO_RULE, (x & y), "The bits that both have.",
      .flags = DP_OP_PRIMITIVE);
EXACT(bitwise_or, binary, bit, bitwise, NO_RULE, x | y, "The bits that at least one has.");
EXACT(bitwise_xor, binary, bit, bitwise, NO_RULE, x ^ y, "The bits that exactly one has.");
