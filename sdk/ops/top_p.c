/* top_p_sampling. */
#include "top_p.h"
#include "define.h"

#include <inttypes.h>
#include <stdlib.h>

enum { PROBS, P, U, TOP_K, IDS };
enum { MAX_VOCABULARY = 1 << 24 };

static const dp_arg_def top_p_args[] = {
    [PROBS] = INPUT("probs", "[B, V]: from 0 to 1; V is 1 to 2²⁴"),
    [P] = INPUT("p", "f32 [B]: the probability to keep; 0 is greedy"),
    [U] = INPUT("u", "f32 [B]: uniform numbers from 0 to 1"),
    [TOP_K] = INT_OPTION("top_k", 0, "the most tokens to keep, or 0 for no limit"),
    [IDS] = OUTPUT("ids", "i64 [B]"),
};

static bool expect_per_row(const dp_value *args, uint32_t index)
{
    const char *name = top_p_args[index].name;
    return dp_expect_dtype(name, args[index].as.tensor, DP_F32, DP_F32) &&
           dp_expect_shape(name, args[index].as.tensor, SHAPE(args[PROBS].as.tensor->shape[0]),
                           "one for each row of probs");
}

static dp_status top_p_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *probs = args[PROBS].as.tensor;
    const int64_t top_k = args[TOP_K].as.integer;
    if (!dp_expect_rank("probs", probs, 2, 2))
        return DP_ERROR_INVALID_ARGUMENT;
    const int64_t count = probs->shape[1];
    outputs[IDS] = dp_tensor_make(NULL, DP_I64, SHAPE(probs->shape[0]));
    return dp_verdict(((count >= 1 && count <= MAX_VOCABULARY) ||
                       dp_refuse("probs has rows of %" PRId64 " tokens; they take 1 to %d", count,
                                 MAX_VOCABULARY)) &&
                      expect_per_row(args, P) && expect_per_row(args, U) &&
                      (top_k >= 0 || dp_refuse("top_k is negative: %" PRId64, top_k)));
}

typedef struct token {
    double probability;
    int64_t id;
} token;

static int likelier_first(const void *left, const void *right)
{
    const token *a = left;
    const token *b = right;
    if (a->probability != b->probability)
        return a->probability > b->probability ? -1 : 1;
    return a->id < b->id ? -1 : 1;
}

static bool is_probability(double value)
{
    return value >= 0 && value <= 1;
}

static uint64_t weigh(double probability, int bits)
{
    return (uint64_t)ceil(ldexp(probability, bits));
}

/* Returns the id, or -1 for a row that deserves a fault. */
static int64_t sample_row(const dp_value *args, int64_t row, token *tokens)
{
    const dp_tensor probs = dp_view_row(args[PROBS].as.tensor, row);
    const int64_t count = probs.shape[0];
    const int64_t top_k = args[TOP_K].as.integer;
    const int bits = dp_top_p_bits(count);
    const double p = dp_get(args[P].as.tensor, row);
    const double u = dp_get(args[U].as.tensor, row);
    bool valid = p >= 0 && is_probability(u);
    for (int64_t i = 0; i < count; i++) {
        tokens[i] = (token){dp_get(&probs, i), i};
        valid = valid && is_probability(tokens[i].probability);
    }
    if (!valid)
        return -1;
    qsort(tokens, (size_t)count, sizeof *tokens, likelier_first);

    const uint64_t wanted = weigh(fmin(p, (double)count), bits);
    uint64_t total = weigh(tokens[0].probability, bits);
    if (total == 0)
        return -1;
    int64_t kept = 1;
    for (; kept < count && kept != top_k && total < wanted; kept++)
        total += weigh(tokens[kept].probability, bits);

    const unsigned __int128 share = (uint64_t)ldexp(u, DP_TOP_P_U_BITS);
    const uint64_t target = u < 1 ? (uint64_t)(share * total >> DP_TOP_P_U_BITS) : total - 1;
    int64_t pick = 0;
    for (uint64_t sum = 0; pick < kept - 1; pick++) {
        sum += weigh(tokens[pick].probability, bits);
        if (sum > target)
            break;
    }
    return tokens[pick].id;
}

static dp_status top_p_reference(const dp_call *call)
{
    const int64_t *shape = call->args[PROBS].as.tensor->shape;
    token *tokens = calloc((size_t)shape[1], sizeof *tokens);
    if (!tokens)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "the host has no room for a row of probabilities");
    for (int64_t row = 0; row < shape[0]; row++) {
        const int64_t id = sample_row(call->args, row, tokens);
        if (id < 0)
            dp_call_fault(call, DP_FAULT_WEIGHT);
        else
            dp_set_int(call->args[IDS].as.tensor, row, id);
    }
    free(tokens);
    return DP_OK;
}

#define DRAWS(rows, p) ":fixed p=f32[" #rows "]" p ":fixed u=f32[" #rows "]:uniform(0,1):fixed"
#define GIVEN(rows, p, u)                                                                          \
    ":fixed p=f32[" #rows "]:values(" p "):fixed u=f32[" #rows "]:values(" u "):fixed"
#define ANY_P ":uniform(0,1)"

static const dp_op_case top_p_cases[] = {
    CASE("small", "probs=[9,67]:uniform(0,0.03)" DRAWS(9, ANY_P)),
    CASE("known", "probs=[5,4]:values(0.4,0.3,0.3,0)" GIVEN(
                      5, "0.6", "0,0.56,0.58,0.99999994,1") " ids:expect(0,0,1,1,1)"),
    CASE("reaches_exactly", "probs=[4,4]:values(0.125,0.25,0.5,0.125)" GIVEN(
                                4, "0.75,0.75000006,1,1", "1,1,0.5,0.875") " ids:expect(1,0,1,3)"),
    CASE("greedy", "probs=[2,300]:uniform(0,0.001):put(70,72,0.25):put(599,600,0.5)" DRAWS(
                       2, ":values(0,-0.0)") " ids:expect(70,299)"),
    CASE("never_reached",
         "probs=[3,5]:values(0,0.25,-0.0,0.125,0)" GIVEN(3, "1,7,inf", "1") " ids:expect(3)"),
    CASE("top_1", "probs=[4,515]:uniform(0,0.004)" DRAWS(4, ":values(1)") " top_k=1"),
    CASE("top_k", "probs=[16,1031]:uniform(0,0.002)" DRAWS(16, ":uniform(0,0.2)") " top_k=50"),
    CASE("top_k_within_ties",
         "probs=[8,700]:values(0.001,0.002,0,0.001)" DRAWS(8, ":values(1)") " top_k=333"),
    CASE("top_k_beyond", "probs=[4,9]:uniform(0,0.2)" DRAWS(4, ":values(2)") " top_k=4294967297"),
    CASE("all_equal", "probs=[6,4096]:values(0.000244140625)" GIVEN(
                          6, "1,1,1,0.5,0.5,0", "0,0.5,1") " ids:expect(0,2048,4095,0,1024,0)"),
    CASE("ones",
         "probs=[3,1024]:values(1)" GIVEN(3, "1,inf,inf", "1,1,0.25") " ids:expect(0,1023,256)"),
    CASE("last_bits", "probs=[12,999]:uniform(0.001,0.00100001)" DRAWS(12, ANY_P) " @dtypes(f32)"),
    CASE("tiny", "probs=[8,6]:values(1e-30,1e-38,0,1e-20,1e-30,1e-25)" DRAWS(
                     8, ":values(1)") " @dtypes(f32,bf16)"),
    CASE("wide_range",
         "probs=[8,330]:values(1e-9,0.01,3e-5,0,2e-3,1e-7,7e-4,1e-13,1e-3,4e-6,1e-4)" DRAWS(
             8, ":uniform(0.4,0.42)")),
    CASE("one_token", "probs=[3,1]:values(1,0.5)" DRAWS(3, ":values(0,1,0.7)") " ids:expect(0)"),
    CASE("long", "probs=[3,50257]:uniform(0,4e-5)" DRAWS(3, ":values(0.9,1,0.3)")),
    CASE("long_peaked",
         "probs=[2,40008]:uniform(0,1e-6):put(39990,39994,0.24):put(40008,40009,0.9)" DRAWS(
             2, ":values(0.97)") " top_k=2000 @dtypes(f32,bf16)"),
    CASE("long_ties", "probs=[1,256000]:values(3.814697265625e-6)" GIVEN(
                          1, "0.5", "0.75") " ids:expect(98304) @dtypes(f32)"),
    CASE("long_crowded", "probs=[3,9000]:values(1e-4,2e-4,0,1e-4,2e-4)" DRAWS(3, ANY_P)),
    CASE("long_periodic", "probs=[3,8192]:values(0,1e-4,1e-4,2e-4)" DRAWS(3, ANY_P)),
    CASE("long_nan",
         "probs=[2,5000]:uniform(0,4e-4):put(7001,7002,nan)" DRAWS(2, ANY_P) " @fault(weight)"),
    CASE("many_rows", "probs=[70000,2]:uniform(0.01,0.5)" DRAWS(70000, ANY_P) " @dtypes(bf16)"),
    CASE("no_rows", "probs=[0,4]" DRAWS(0, ANY_P)),
    CASE("negative",
         "probs=[2,67]:uniform(0,0.03):put(80,81,-0.001)" DRAWS(2, ANY_P) " @fault(weight)"),
    CASE("nan", "probs=[2,67]:uniform(0,0.03):put(133,134,nan)" DRAWS(2, ANY_P) " @fault(weight)"),
    CASE("above_1", "probs=[2,67]:uniform(0,0.03):put(0,1,1.5)" DRAWS(2, ANY_P) " @fault(weight)"),
    CASE("all_zero",
         "probs=[2,67]:uniform(0,0.03):put(67,134,0)" DRAWS(2, ANY_P) " @fault(weight)"),
    CASE("p_negative", "probs=[2,4]:values(0.25)" GIVEN(2, "1,-0.5", "0.5") " @fault(weight)"),
    CASE("p_nan", "probs=[2,4]:values(0.25)" GIVEN(2, "nan,1", "0.5") " @fault(weight)"),
    CASE("u_above_1", "probs=[2,4]:values(0.25)" GIVEN(2, "1", "0.5,1.5") " @fault(weight)"),
    CASE("u_nan", "probs=[2,4]:values(0.25)" GIVEN(2, "1", "nan,0.5") " @fault(weight)"),
    BENCHMARK(
        "vocabulary",
        "probs=[{64},128256]:uniform(0,1.56e-5) p=f32[{64}]:values(0.9) u=f32[{64}]:uniform(0,1)"),
};

const dp_op_def dp_def_top_p_sampling = {
    OPERATOR(top_p_sampling, top_p_args),
    .doc = "Orders a row's tokens by falling probability, and equal ones by rising index. Keeps "
           "the shortest prefix whose sum reaches p: "
           "at least one token, all if p is never reached, and at most `top_k`. Takes the first "
           "token whose running sum exceeds u times the prefix's sum, "
           "so never one of probability 0. The row need not sum to 1. A probability or u outside 0 "
           "to 1, a negative p, a NaN and a row of zeros are faults.\n\n"
           "The sums are integers, so every device gives the same token. With b = 62 − ⌈log₂ V⌉, "
           "each probability, and min(p, V), is multiplied by 2ᵇ and rounded up. "
           "The running sum must exceed ⌊total·⌊u·2³¹⌋/2³¹⌋, or total − 1 if u is 1.",
    .dtypes = dp_float_dtypes,
    .infer = top_p_infer,
    .reference = top_p_reference,
    .compose = dp_compose_top_p_sampling,
    CASES(top_p_cases),
};
