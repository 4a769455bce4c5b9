/* The executor of the simt plugin catches each mistake that it should, and the arithmetic that the
 * conformance suite reaches only with huge tensors or rare values is right. */
#include <criterion/criterion.h>
#include <string.h>

#include <devplug/numeric.h>

#define GPU_LANES 16 /* the kernels below that depend on it ask `lanes` */
#define GPU_HAS_F64 1
#include <kernels/number.h>

#include <executor.h>
#include <host/divider.h>

enum { BLOCKS = 600, THREADS = BLOCKS * GPU_BLOCK };

static uint32_t results[THREADS];
static uint32_t counter;

static uint32_t *own_result(void)
{
    return &results[gpu_block() * GPU_BLOCK + gpu_thread()];
}

/* Empty if the launch succeeded. */
static const char *run(simt_kernel *kernel, uint32_t blocks, uint32_t lanes, uint64_t seed)
{
    static char complaint[SIMT_COMPLAINT_BYTES];
    const simt_launch launch = {kernel, &lanes, blocks, lanes, seed};
    simt_executor *executor = simt_executor_create();
    cr_assert(executor);
    const int has_run = simt_executor_run(executor, &launch, complaint);
    simt_executor_destroy(executor);
    cr_assert_eq(has_run, !*complaint);
    return complaint;
}

static void expect_complaint(simt_kernel *kernel, const char *part)
{
    for (uint32_t lanes = 16; lanes <= 64; lanes *= 2) {
        const char *complaint = run(kernel, 3, lanes, lanes);
        cr_expect(strstr(complaint, part), "at %u lanes: \"%s\"", lanes, complaint);
    }
}

static void mirror(const void *args)
{
    const uint32_t lanes = *(const uint32_t *)args;
    GPU_SHARED_ARRAY(shared, GPU_BLOCK);
    shared[gpu_thread()] = (float)gpu_shuffle(gpu_thread(), (gpu_thread() + 1) % lanes);
    gpu_barrier();
    *own_result() = gpu_block() + (uint32_t)shared[GPU_BLOCK - 1 - gpu_thread()];
}

Test(simt, threads_exchange_values)
{
    for (uint32_t lanes = 16; lanes <= 64; lanes *= 2) {
        uint32_t wrong = 0;
        cr_assert_str_empty(run(mirror, BLOCKS, lanes, lanes));
        for (uint32_t i = 0; i < THREADS; i++) {
            const uint32_t opposite = GPU_BLOCK - 1 - i % GPU_BLOCK;
            wrong +=
                results[i] != i / GPU_BLOCK + opposite / lanes * lanes + (opposite + 1) % lanes;
        }
        cr_expect_eq(wrong, 0);
    }
}

static void one_thread_returns(const void *args)
{
    (void)args;
    if (gpu_thread() != 77)
        gpu_barrier();
}

static void barriers_differ(const void *args)
{
    (void)args;
    if (gpu_thread() < 64) {
        gpu_barrier();
        return;
    }
    gpu_barrier();
}

static void one_group_shuffles(const void *args)
{
    if (gpu_thread() < *(const uint32_t *)args)
        gpu_shuffle_xor(0, 1);
}

static void lane_is_too_high(const void *args)
{
    gpu_shuffle(0, *(const uint32_t *)args);
}

static void pack_is_misaligned(const void *args)
{
    (void)args;
    *own_result() = gpu_read((uintptr_t)results | 8).x;
}

Test(simt, mistakes_fail_the_launch)
{
    expect_complaint(one_thread_returns, "thread 77 reached the end");
    expect_complaint(barriers_differ, "reached the barrier at");
    expect_complaint(one_group_shuffles, "the end after 1");
    expect_complaint(lane_is_too_high, "reads lane");
    expect_complaint(pack_is_misaligned, "is misaligned");
}

static void lacks_a_barrier(const void *args)
{
    (void)args;
    GPU_SHARED_ARRAY(shared, GPU_BLOCK);
    shared[gpu_thread()] = 1.0f;
    gpu_shuffle_xor(0, 1);
    *own_result() = isnan(shared[gpu_thread() ^ 128]) != 0;
}

Test(simt, a_missing_barrier_reads_nan_in_every_block)
{
    uint32_t poisoned = 0;
    cr_assert_str_empty(run(lacks_a_barrier, 5, 32, 0));
    for (uint32_t i = 0; i < 5 * GPU_BLOCK; i++)
        poisoned += results[i];
    cr_expect_eq(poisoned, 5 * GPU_BLOCK / 2);
}

static void take_tickets(const void *args)
{
    (void)args;
    results[gpu_atomic_add32((uintptr_t)&counter, 1)] = gpu_block() * GPU_BLOCK + gpu_thread();
}

static uint32_t first_to_run(uint64_t seed)
{
    counter = 0;
    cr_assert_str_empty(run(take_tickets, 7, 32, seed));
    cr_assert_eq(counter, 7 * GPU_BLOCK);
    return results[0];
}

Test(simt, the_seed_decides_the_order)
{
    const uint32_t first = first_to_run(0);
    int blocks_differ = 0, threads_differ = 0;
    cr_expect_eq(first_to_run(0), first);
    for (uint64_t seed = 1; seed < 8; seed++) {
        const uint32_t other = first_to_run(seed);
        blocks_differ |= other / GPU_BLOCK != first / GPU_BLOCK;
        threads_differ |= other % GPU_BLOCK != first % GPU_BLOCK;
    }
    cr_expect(blocks_differ && threads_differ);
}

/* Of any length up to 63 bits, and often next to a power of two. */
static uint64_t some_size(uint64_t seed)
{
    const uint64_t bits = simt_mix(seed);
    if (bits % 2)
        return simt_mix(bits) >> (1 + bits / 2 % 63);
    return (((uint64_t)1 << bits / 2 % 64) + bits / 128 % 3 - 1) & INT64_MAX;
}

Test(simt, dividers_divide)
{
    for (uint64_t i = 0; i < 1000000; i += 2) {
        const uint64_t divisor = some_size(i) ? some_size(i) : 1;
        const uint64_t number = some_size(i + 1);
        const uint64_t whole = number - number % divisor;
        const gpu_divider by = gpu_divider_of((int64_t)divisor);
        if (quotient_of(number, &by) != number / divisor ||
            quotient_of(whole, &by) != whole / divisor ||
            (whole && quotient_of(whole - 1, &by) != whole / divisor - 1))
            cr_assert_fail("%ju / %ju", (uintmax_t)number, (uintmax_t)divisor);
    }
}

Test(simt, offsets_are_right_past_2_to_the_32)
{
    gpu_space space = {.rank = 4, .shape = {70001, 3, 100003, 77}};
    const gpu_operand operand = {.strides = {2, -1000000007, 140002, 0x123456789}};
    for (int axis = 0; axis < 4; axis++)
        space.by_shape[axis] = gpu_divider_of(space.shape[axis]);
    for (uint64_t i = 0; i < 100000; i++) {
        const int64_t index = (int64_t)(some_size(i) % (70001ull * 3 * 100003 * 77));
        int64_t expected = 0;
        for (int64_t axis = 3, rest = index; axis >= 0; rest /= space.shape[axis--])
            expected += rest % space.shape[axis] * operand.strides[axis];
        if (offset_of(&space, &operand, 0, 3, index) != expected)
            cr_assert_fail("element %jd", (intmax_t)index);
    }
}

/* Just off a tie, rounding to f32 first would land on it. */
static void expect_one_rounding(dp_dtype dtype, uint32_t code, uint32_t infinity)
{
    for (uint32_t below = 0; below + 1 < infinity; below++) {
        const double tie =
            (dp_small_float_decode(dtype, below) + dp_small_float_decode(dtype, below + 1)) / 2;
        uint16_t bits[3];
        write_double(code, (uintptr_t)&bits[0], nextafter(tie, 0));
        write_double(code, (uintptr_t)&bits[1], tie);
        write_double(code, (uintptr_t)&bits[2], nextafter(tie, INFINITY));
        if (bits[0] != below || bits[1] != below + below % 2 || bits[2] != below + 1)
            cr_assert_fail("around %a", tie);
    }
}

Test(simt, a_double_is_rounded_once)
{
    expect_one_rounding(DP_F16, GPU_F16, 0x7c00);
    expect_one_rounding(DP_BF16, GPU_BF16, 0x7f80);
}
