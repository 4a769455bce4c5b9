/* What each rank sends, and what it must get. */
#include "exchange.h"

#include "random.h"

#include <devplug/numeric.h>

#include <inttypes.h>
#include <math.h>

/* So many factors between 1/2 and 2 keep every partial product a normal f16. The rest are +-1. */
enum { MOST_FACTORS = 8 };

static uint64_t state_of(const dp_exchange *exchange, int32_t rank, uint64_t index)
{
    uint64_t state = exchange->seed + ((uint64_t)rank << 40 | index);
    return dp_random_bits(&state);
}

/* Any bits, so a move in which floats are computed with loses a NaN's. */
static uint64_t bits_of(const dp_exchange *exchange, int32_t rank, uint64_t index)
{
    const dp_collective *call = &exchange->call;
    const uint64_t bits = state_of(exchange, rank, index);
    if (call->dtype == DP_BOOL && !dp_kind_reduces(call->kind))
        return bits & 1;
    /* Both keep the result from being the same everywhere once there are many ranks. */
    if (call->dtype == DP_BOOL)
        return (bits % (uint64_t)(exchange->ranks + 1) == 0) == (call->reduction == DP_REDUCE_MAX);
    return call->reduction == DP_REDUCE_PRODUCT ? bits | 1 : bits;
}

static bool is_rounded(const dp_exchange *exchange)
{
    /* Multiplying by 1 / ranks first is a fair way to a mean, so none is exact. */
    return exchange->test->variant->rounded || exchange->call.reduction == DP_REDUCE_MEAN;
}

/* Unless the case is rounded, every partial result in any order is a number of the dtype: terms are
 * whole numbers that share its digits, and all factors but one are powers of two. */
static double real_of(const dp_exchange *exchange, int32_t rank, uint64_t index)
{
    const dp_reduction reduction = exchange->call.reduction;
    const int64_t one = INT64_C(1) << dp_dtype_fraction_bits(exchange->call.dtype);
    const int64_t turn = (int64_t)((index + (uint64_t)rank) % (uint64_t)exchange->ranks);
    const uint64_t bits = state_of(exchange, rank, index);
    const double sign = bits >> 63 ? -1 : 1;
    const double scale = bits >> 62 & 1 ? 1 : 0.5;
    const double digits = 1 + (double)(bits & (uint64_t)(one - 1)) / (double)one;
    if (reduction == DP_REDUCE_PRODUCT && turn >= MOST_FACTORS)
        return sign;
    if (reduction == DP_REDUCE_PRODUCT)
        return sign * scale * (turn == 0 || is_rounded(exchange) ? digits : 1);
    if (reduction != DP_REDUCE_SUM || is_rounded(exchange))
        return sign * scale * digits * (bits >> 61 & 1 ? 4 : 1);
    const int64_t most = (2 * one + turn) / exchange->ranks;
    return sign * (double)((bits << 1 >> 1) % (uint64_t)(most + 1));
}

static void store_bits(dp_dtype dtype, void *data, uint64_t index, uint64_t bits)
{
    switch (dp_dtype_bytes(dtype)) {
    case 1:
        ((uint8_t *)data)[index] = (uint8_t)bits;
        break;
    case 2:
        ((uint16_t *)data)[index] = (uint16_t)bits;
        break;
    case 4:
        ((uint32_t *)data)[index] = (uint32_t)bits;
        break;
    default:
        ((uint64_t *)data)[index] = bits;
    }
}

static uint64_t cut_to_width(dp_dtype dtype, uint64_t bits)
{
    return bits & UINT64_MAX >> (64 - 8 * dp_dtype_bytes(dtype));
}

static uint64_t load_bits(dp_dtype dtype, const void *data, uint64_t index)
{
    const dp_dtype whole = DP_DTYPE(0, 8 * (uint32_t)dp_dtype_bytes(dtype), 1);
    return cut_to_width(dtype, (uint64_t)dp_load_int(whole, data, (int64_t)index));
}

static bool reduces_floats(const dp_collective *call)
{
    return dp_kind_reduces(call->kind) && dp_dtype_is_float(call->dtype);
}

void dp_exchange_fill(const dp_exchange *exchange, uint8_t *image)
{
    const dp_collective *call = &exchange->call;
    void *source = image + exchange->source_at;
    for (uint64_t index = 0; index < call->source_count; index++)
        if (reduces_floats(call))
            dp_store(call->dtype, source, (int64_t)index, real_of(exchange, exchange->rank, index));
        else
            store_bits(call->dtype, source, index, bits_of(exchange, exchange->rank, index));
}

static uint64_t reduce_integers(const dp_exchange *exchange, uint64_t index)
{
    const dp_collective *call = &exchange->call;
    const bool is_signed = call->dtype != DP_U8 && call->dtype != DP_BOOL;
    /* Flipping the sign bit puts signed numbers in the order of unsigned ones. */
    const uint64_t flip = (uint64_t)is_signed << (8 * dp_dtype_bytes(call->dtype) - 1);
    uint64_t result = cut_to_width(call->dtype, bits_of(exchange, 0, index));
    for (int32_t rank = 1; rank < exchange->ranks; rank++) {
        const uint64_t next = cut_to_width(call->dtype, bits_of(exchange, rank, index));
        if (call->reduction == DP_REDUCE_SUM)
            result += next;
        else if (call->reduction == DP_REDUCE_PRODUCT)
            result *= next;
        else if (((next ^ flip) < (result ^ flip)) == (call->reduction == DP_REDUCE_MIN))
            result = next;
    }
    return cut_to_width(call->dtype, result);
}

/* *out_magnitude is what each rounding is relative to, at the most. */
static long double reduce_floats(const dp_exchange *exchange, uint64_t index,
                                 long double *out_magnitude)
{
    const dp_reduction reduction = exchange->call.reduction;
    long double result = real_of(exchange, 0, index);
    long double magnitudes = fabsl(result);
    for (int32_t rank = 1; rank < exchange->ranks; rank++) {
        const double next = real_of(exchange, rank, index);
        magnitudes += fabs(next);
        if (reduction == DP_REDUCE_SUM || reduction == DP_REDUCE_MEAN)
            result += next;
        else if (reduction == DP_REDUCE_PRODUCT)
            result *= next;
        else if ((next < result) == (reduction == DP_REDUCE_MIN))
            result = next;
    }
    const long double divisor = reduction == DP_REDUCE_MEAN ? exchange->ranks : 1;
    *out_magnitude = reduction == DP_REDUCE_PRODUCT ? fabsl(result) : magnitudes / divisor;
    return result / divisor;
}

/* A ring rounds to the dtype at each hop, and a mean also rounds 1 / ranks and the product with it.
 * The hundredth is for the reference's own error in f64. */
static double relative_bound(const dp_exchange *exchange)
{
    const double unit = ldexp(1.01, -1 - dp_dtype_fraction_bits(exchange->call.dtype));
    const int roundings = exchange->ranks + (exchange->call.reduction == DP_REDUCE_MEAN ? 1 : -1);
    return is_rounded(exchange) ? expm1(roundings * log1p(unit)) : 0;
}

/* These three count the wrong elements, and describe the first. */

static uint64_t check_floats(const dp_exchange *exchange, const void *target, dp_report *report)
{
    const uint64_t start = dp_exchange_start(exchange, 0, exchange->rank);
    const double bound = relative_bound(exchange);
    uint64_t wrong = 0;
    for (uint64_t index = 0; index < exchange->call.target_count; index++) {
        long double magnitude;
        const long double wanted = reduce_floats(exchange, start + index, &magnitude);
        const double found = dp_load(exchange->call.dtype, target, (int64_t)index);
        if (!(fabsl(found - wanted) <= bound * magnitude) && wrong++ == 0)
            dp_report_set(report, "target[%" PRIu64 "] is %.17g, but should be %.17Lg +- %.2Lg",
                          index, found, wanted, bound * magnitude);
    }
    return wrong;
}

static uint64_t check_integers(const dp_exchange *exchange, const void *target, dp_report *report)
{
    const uint64_t start = dp_exchange_start(exchange, 0, exchange->rank);
    uint64_t wrong = 0;
    for (uint64_t index = 0; index < exchange->call.target_count; index++) {
        const uint64_t wanted = reduce_integers(exchange, start + index);
        const uint64_t found = load_bits(exchange->call.dtype, target, index);
        if (found != wanted && wrong++ == 0)
            dp_report_set(report, "target[%" PRIu64 "] is 0x%" PRIx64 ", but should be 0x%" PRIx64,
                          index, found, wanted);
    }
    return wrong;
}

static uint64_t check_moves(const dp_exchange *exchange, const void *target, dp_report *report)
{
    const dp_collective *call = &exchange->call;
    uint64_t wrong = 0;
    uint64_t index = 0;
    for (int32_t from = 0; from < exchange->ranks; from++) {
        if (!dp_kind_has_blocks(call->kind) && from != call->from)
            continue;
        const uint64_t start = dp_exchange_start(exchange, from, exchange->rank);
        const uint64_t end = start + dp_exchange_count(exchange, from, exchange->rank);
        for (uint64_t sent = start; sent < end; sent++, index++) {
            const uint64_t wanted = cut_to_width(call->dtype, bits_of(exchange, from, sent));
            const uint64_t found = load_bits(call->dtype, target, index);
            if (found != wanted && wrong++ == 0)
                dp_report_set(report,
                              "target[%" PRIu64 "] is 0x%" PRIx64 ", but rank %d sent 0x%" PRIx64,
                              index, found, from, wanted);
        }
    }
    return wrong;
}

static bool check_untouched(const dp_exchange *exchange, const uint8_t *before,
                            const uint8_t *after, dp_report *report)
{
    const uint64_t width = (uint64_t)dp_dtype_bytes(exchange->call.dtype);
    const uint64_t target_end = exchange->target_at + exchange->call.target_count * width;
    const uint64_t source_end = exchange->source_at + exchange->call.source_count * width;
    for (uint64_t at = 0; at < exchange->bytes; at++) {
        if (before[at] == after[at] || (at >= exchange->target_at && at < target_end))
            continue;
        if (at >= exchange->source_at && at < source_end)
            return dp_report_fail(report, "byte %" PRIu64 " of the source was changed",
                                  at - exchange->source_at);
        if (at >= target_end)
            return dp_report_fail(report, "byte %" PRIu64 " after the target was changed",
                                  at - target_end + 1);
        return dp_report_fail(report, "byte %" PRIu64 " before the target was changed",
                              exchange->target_at - at);
    }
    return true;
}

bool dp_exchange_check(const dp_exchange *exchange, const uint8_t *before, const uint8_t *after,
                       dp_report *report)
{
    const dp_collective *call = &exchange->call;
    const void *target = after + exchange->target_at;
    const uint64_t wrong = reduces_floats(call)          ? check_floats(exchange, target, report)
                           : dp_kind_reduces(call->kind) ? check_integers(exchange, target, report)
                                                         : check_moves(exchange, target, report);
    if (wrong > 0)
        return dp_report_fail(report, "%s; %" PRIu64 " of %" PRIu64 " elements are wrong",
                              report->text, wrong, call->target_count);
    return check_untouched(exchange, before, after, report);
}
