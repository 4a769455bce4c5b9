/* A cast is a chain of simple steps through buffers in the first cache, by way of i32, i64, f32 and
 * f64. Only the last step that loses anything rounds to nearest: those before it round to odd,
 * which keeps a trace of the bits they drop. */
#include "vector/convert.h"
#include "move.h"
#include "vector/access.h"
#include "vector/rounding.h"

#include <devplug/numeric.h>

/* Steps take whole groups, so that a compiler vectorises their loops with no remainder. */
enum { GROUP = 64, BUFFER = 256, MAX_STEPS = 5, AHEAD = 4096 /* bytes */ };

typedef void step(void *restrict target, const void *restrict source, int64_t count);

INLINE void prefetch_group(const void *group, size_t bytes)
{
    UNROLLED
    for (size_t at = 0; at < bytes; at += 64)
        __builtin_prefetch((const void *)((uintptr_t)group + at + AHEAD));
}

/* Defines a step from a function or a cast of one element, or of one vector of `lanes`. */
#define STEP(name, target_type, source_type, lanes, function)                                      \
    static void name(void *restrict target, const void *restrict source, int64_t count)            \
    {                                                                                              \
        for (int64_t group = 0; group < count / (lanes); group += GROUP / (lanes)) {               \
            prefetch_group((const source_type *)source + group,                                    \
                           GROUP / (lanes) * sizeof(source_type));                                 \
            prefetch_group((const target_type *)target + group,                                    \
                           GROUP / (lanes) * sizeof(target_type));                                 \
            for (int64_t i = 0; i < GROUP / (lanes); i++) {                                        \
                typedef source_type loose_source __attribute__((aligned(1)));                      \
                typedef target_type loose_target __attribute__((aligned(1)));                      \
                ((loose_target *)target)[group + i] =                                              \
                    function(((const loose_source *)source)[group + i]);                           \
            }                                                                                      \
        }                                                                                          \
    }

#define DECODE_E4M3(bits) decode_f8(3, bits)
#define DECODE_E5M2(bits) decode_f8(2, bits)
#define ENCODE_E4M3(value) encode_f8(3, value)
#define ENCODE_E5M2(value) encode_f8(2, value)
#define IS_SET(value) ((value) != 0)

STEP(bool_to_i32, int32_t, uint8_t, 1, IS_SET)
STEP(u8_to_i32, int32_t, uint8_t, 1, (int32_t))
STEP(i8_to_i32, int32_t, int8_t, 1, (int32_t))
STEP(i16_to_i32, int32_t, int16_t, 1, (int32_t))
STEP(i32_to_bool, uint8_t, int32_t, 1, IS_SET)
STEP(i32_to_u8, uint8_t, int32_t, 1, as_u8)
STEP(i32_to_i8, int8_t, int32_t, 1, as_i8)
STEP(i32_to_i16, int16_t, int32_t, 1, as_i16)
STEP(i32_to_i64, int64_t, int32_t, 1, (int64_t))
STEP(i32_to_f32, float, int32_t, 1, (float))
STEP(i32_to_f64, double, int32_t, 1, (double))
STEP(i32_to_odd_f32, vfloat, vint, LANES, odd_floats)
STEP(i64_to_i32, int32_t, int64_t, 1, as_i32)
STEP(i64_to_f32, float, int64_t, 1, (float))
STEP(i64_to_f64, double, int64_t, 1, (double))
STEP(i64_to_odd_f64, wide_reals, wide_integers, WIDE_LANES, odd_doubles)
STEP(f64_to_bool, uint8_t, double, 1, IS_SET)
STEP(f64_to_i64, wide_integers, wide_reals, WIDE_LANES, truncate_doubles)
STEP(f64_to_i32, half_vint, wide_reals, WIDE_LANES, truncate_doubles_to_i32)
STEP(f64_to_f32, float, double, 1, (float))
STEP(f64_to_odd_f32, float, uint64_t, 1, odd_float)
STEP(f32_to_bool, uint8_t, float, 1, IS_SET)
STEP(f32_to_i32, vint, vfloat, LANES, truncate_floats)
STEP(f32_to_f64, double, float, 1, (double))
STEP(f32_to_f16, vshort, vfloat, LANES, vto_f16)
STEP(f32_to_bf16, vshort, vfloat, LANES, vto_bf16)
STEP(f16_to_f32, vfloat, vshort, LANES, vfrom_f16)
STEP(bf16_to_f32, vfloat, vshort, LANES, vfrom_bf16)
STEP(decode_e4m3, vfloat, vint, LANES, DECODE_E4M3)
STEP(decode_e5m2, vfloat, vint, LANES, DECODE_E5M2)
STEP(encode_e4m3, vint, vfloat, LANES, ENCODE_E4M3)
STEP(encode_e5m2, vint, vfloat, LANES, ENCODE_E5M2)

/* Most groups fit i32, to which every instruction set converts vectors. */
static void f32_to_i64(void *restrict target, const void *restrict source, int64_t count)
{
    const int32_t limit = 0x4f000000; /* the bits of 2^31 */
    for (int64_t first = 0; first < count; first += GROUP) {
        const float *from = (const float *)source + first;
        int64_t *to = (int64_t *)target + first;
        int32_t largest = 0;
        for (int i = 0; i < GROUP; i++) {
            int32_t bits;
            memcpy(&bits, from + i, sizeof bits);
            largest = (bits & INT32_MAX) > largest ? bits & INT32_MAX : largest;
        }
        if (largest >= limit) {
            double wide[GROUP];
            f32_to_f64(wide, from, GROUP);
            f64_to_i64(to, wide, GROUP);
            continue;
        }
        prefetch_group(from, GROUP * sizeof *from);
        prefetch_group(to, GROUP * sizeof *to);
        for (int i = 0; i < GROUP; i++)
            to[i] = (int32_t)from[i];
    }
}

/* Short cuts for pairs that are too cheap to bear a second step. */
#define F32_AS_I16(value) vupper_halves((vuint)truncate_within(value, INT16_MIN, INT16_MAX) << 16)
#define BF16_AS_I16(bits) F32_AS_I16(vfrom_bf16(bits))
#define I32_AS_BF16(value) vto_bf16(odd_floats(value))
#define BF16_AS_I32(bits) truncate_floats(vfrom_bf16(bits))
#define F16_AS_F64(bits) __builtin_convertvector(vfrom_f16(bits), vdouble)
#define BF16_AS_F64(bits) __builtin_convertvector(vfrom_bf16(bits), vdouble)
#define HALF_IS_SET(bits) IS_SET((uint16_t)((bits) << 1))
typedef double vdouble __attribute__((vector_size(8 * LANES)));
STEP(byte_to_bool, uint8_t, uint8_t, 1, IS_SET)
STEP(bool_to_i16, int16_t, uint8_t, 1, IS_SET)
STEP(u8_to_i16, int16_t, uint8_t, 1, (int16_t))
STEP(i8_to_i16, int16_t, int8_t, 1, (int16_t))
STEP(u8_to_i8, int8_t, uint8_t, 1, as_i8)
STEP(i8_to_u8, uint8_t, int8_t, 1, as_u8)
STEP(i16_to_bool, uint8_t, int16_t, 1, IS_SET)
STEP(i16_to_u8, uint8_t, int16_t, 1, as_u8)
STEP(i16_to_i8, int8_t, int16_t, 1, as_i8)
STEP(u8_to_f32, float, uint8_t, 1, (float))
STEP(i8_to_f32, float, int8_t, 1, (float))
STEP(bool_to_i64, int64_t, uint8_t, 1, IS_SET)
STEP(u8_to_i64, int64_t, uint8_t, 1, (int64_t))
STEP(i8_to_i64, int64_t, int8_t, 1, (int64_t))
STEP(i16_to_i64, int64_t, int16_t, 1, (int64_t))
STEP(i16_to_f32, float, int16_t, 1, (float))
STEP(i16_to_f64, double, int16_t, 1, (double))
STEP(u8_to_f64, double, uint8_t, 1, (double))
STEP(i64_to_bool, uint8_t, int64_t, 1, IS_SET)
STEP(i64_to_u8, uint8_t, int64_t, 1, long_as_u8)
STEP(i64_to_i16, int16_t, int64_t, 1, long_as_i16)
STEP(i32_to_bf16, vshort, vint, LANES, I32_AS_BF16)
STEP(f32_to_i16, vshort, vfloat, LANES, F32_AS_I16)
STEP(bf16_to_i16, vshort, vshort, LANES, BF16_AS_I16)
STEP(bf16_to_i32, vint, vshort, LANES, BF16_AS_I32)
STEP(f16_to_f64, vdouble, vshort, LANES, F16_AS_F64)
STEP(bf16_to_f64, vdouble, vshort, LANES, BF16_AS_F64)
STEP(u8_to_bf16, uint16_t, uint8_t, 1, byte_as_bf16)
STEP(half_to_bool, uint8_t, uint16_t, 1, HALF_IS_SET)

static const struct {
    dp_dtype from, to;
    step *function;
} short_cuts[] = {
    {DP_BOOL, DP_U8, byte_to_bool},  {DP_BOOL, DP_I8, byte_to_bool},
    {DP_U8, DP_BOOL, byte_to_bool},  {DP_I8, DP_BOOL, byte_to_bool},
    {DP_BOOL, DP_I16, bool_to_i16},  {DP_U8, DP_I16, u8_to_i16},
    {DP_I8, DP_I16, i8_to_i16},      {DP_U8, DP_I8, u8_to_i8},
    {DP_I8, DP_U8, i8_to_u8},        {DP_I16, DP_BOOL, i16_to_bool},
    {DP_I16, DP_U8, i16_to_u8},      {DP_I16, DP_I8, i16_to_i8},
    {DP_U8, DP_F32, u8_to_f32},      {DP_I8, DP_F32, i8_to_f32},
    {DP_BOOL, DP_I64, bool_to_i64},  {DP_U8, DP_I64, u8_to_i64},
    {DP_I8, DP_I64, i8_to_i64},      {DP_I16, DP_I64, i16_to_i64},
    {DP_I16, DP_F32, i16_to_f32},    {DP_I16, DP_F64, i16_to_f64},
    {DP_U8, DP_F64, u8_to_f64},      {DP_I64, DP_BOOL, i64_to_bool},
    {DP_I64, DP_U8, i64_to_u8},      {DP_I64, DP_I16, i64_to_i16},
    {DP_I32, DP_BF16, i32_to_bf16},  {DP_F32, DP_I16, f32_to_i16},
    {DP_BF16, DP_I16, bf16_to_i16},  {DP_BF16, DP_I32, bf16_to_i32},
    {DP_F16, DP_F64, f16_to_f64},    {DP_BF16, DP_F64, bf16_to_f64},
    {DP_F16, DP_BOOL, half_to_bool}, {DP_BF16, DP_BOOL, half_to_bool},
    {DP_U8, DP_BF16, u8_to_bf16},
};

typedef struct {
    dp_dtype dtype; /* what the steps so far give */
    int count;
    step *steps[MAX_STEPS];
} chain;

static void add(chain *self, step *next, dp_dtype dtype)
{
    self->steps[self->count++] = next;
    self->dtype = dtype;
}

/* Exactly, to four bytes. */
static void add_widening(chain *self)
{
    const dp_dtype from = self->dtype;
    if (from == DP_F16 || from == DP_BF16)
        add(self, from == DP_F16 ? f16_to_f32 : bf16_to_f32, DP_F32);
    else if (from == DP_I8 || from == DP_I16)
        add(self, from == DP_I8 ? i8_to_i32 : i16_to_i32, DP_I32);
    else if (dp_dtype_bytes(from) == 1)
        add(self, from == DP_BOOL ? bool_to_i32 : u8_to_i32, DP_I32);
    if (from == DP_F8E4M3 || from == DP_F8E5M2)
        add(self, from == DP_F8E4M3 ? decode_e4m3 : decode_e5m2, DP_F32);
}

static void add_to_integer(chain *self, dp_dtype to)
{
    if (to == DP_BOOL && (self->dtype == DP_F32 || self->dtype == DP_F64))
        add(self, self->dtype == DP_F32 ? f32_to_bool : f64_to_bool, to);
    if (self->dtype == DP_F32)
        add(self, to == DP_I64 ? f32_to_i64 : f32_to_i32, to == DP_I64 ? to : DP_I32);
    if (self->dtype == DP_F64)
        add(self, to == DP_I64 ? f64_to_i64 : f64_to_i32, to == DP_I64 ? to : DP_I32);
    if (self->dtype == DP_I64 && to != DP_I64)
        add(self, i64_to_i32, DP_I32);
    if (self->dtype == to)
        return;
    if (dp_dtype_bytes(to) > 1)
        add(self, to == DP_I64 ? i32_to_i64 : i32_to_i16, to);
    else if (to == DP_BOOL)
        add(self, i32_to_bool, to);
    else
        add(self, to == DP_U8 ? i32_to_u8 : i32_to_i8, to);
}

/* `small` says that f32 holds every integer of the source. */
static void add_to_float(chain *self, dp_dtype to, bool small)
{
    if (self->dtype == DP_I32 && to != DP_F64)
        add(self, small || to == DP_F32 ? i32_to_f32 : i32_to_odd_f32, DP_F32);
    else if (self->dtype == DP_I32)
        add(self, i32_to_f64, DP_F64);
    else if (self->dtype == DP_I64 && to == DP_F32)
        add(self, i64_to_f32, to);
    else if (self->dtype == DP_I64)
        add(self, to == DP_F64 ? i64_to_f64 : i64_to_odd_f64, DP_F64);
    if (self->dtype == DP_F64 && to != DP_F64)
        add(self, to == DP_F32 ? f64_to_f32 : f64_to_odd_f32, DP_F32);
    if (self->dtype == to)
        return;
    if (to == DP_F64) {
        add(self, f32_to_f64, to);
    } else if (dp_dtype_bytes(to) == 2) {
        add(self, to == DP_F16 ? f32_to_f16 : f32_to_bf16, to);
    } else {
        add(self, to == DP_F8E4M3 ? encode_e4m3 : encode_e5m2, DP_I32);
        add(self, i32_to_u8, to);
    }
}

static chain find_chain(dp_dtype from, dp_dtype to)
{
    for (size_t i = 0; i < DP_COUNT_OF(short_cuts); i++)
        if (short_cuts[i].from == from && short_cuts[i].to == to)
            return (chain){to, 1, {short_cuts[i].function}};
    chain steps = {.dtype = from};
    add_widening(&steps);
    if (dp_dtype_is_float(to))
        add_to_float(&steps, to, dp_dtype_bytes(from) < 4);
    else
        add_to_integer(&steps, to);
    return steps;
}

/* `count` is at most BUFFER. */
static void run_chain(const chain *self, cpu_row target, cpu_row source, int64_t count)
{
    _Alignas(64) char buffers[2][BUFFER * 8];
    const int64_t padded = cpu_round_up(count, GROUP), width = dp_dtype_bytes(source.dtype);
    const bool direct = target.stride == 1 && padded == count && target.data != source.data;
    char *from = source.data;
    if (source.stride != 1 || padded != count) {
        from = buffers[1];
        cpu_copy_row(&(cpu_row){from, 1, source.dtype, false}, &source, count);
        memset(from + count * width, 0, (size_t)((padded - count) * width));
    }
    for (int index = 0; index < self->count; index++) {
        char *to = direct && index == self->count - 1 ? target.data : buffers[index % 2];
        self->steps[index](to, from, padded);
        from = to;
    }
    if (!direct)
        cpu_copy_row(&target, &(cpu_row){from, 1, target.dtype, false}, count);
}

static bool is_usual_float(dp_dtype dtype)
{
    return dtype == DP_F32 || dtype == DP_F16 || dtype == DP_BF16;
}

void PER_ISA(cpu_cast_row)(const cpu_row *target, const cpu_row *source, int64_t length)
{
    if (target->dtype == source->dtype) {
        cpu_copy_row(target, source, length);
        return;
    }
    if (is_usual_float(target->dtype) && is_usual_float(source->dtype)) {
        PER_ISA(cpu_convert_row)(target, source, length);
        return;
    }
    const chain steps = find_chain(source->dtype, target->dtype);
    int64_t done = 0;
    if (steps.count == 1 && target->stride == 1 && source->stride == 1 &&
        target->data != source->data) {
        done = length / GROUP * GROUP;
        steps.steps[0](target->data, source->data, done);
    }
    for (; done < length; done += BUFFER)
        run_chain(&steps, cpu_row_from(*target, done), cpu_row_from(*source, done),
                  cpu_min(length - done, BUFFER));
}
