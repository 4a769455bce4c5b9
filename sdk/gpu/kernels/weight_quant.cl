/* weight_quant. A team reads its span for the largest magnitude, and again, from the cache, for the
 * codes. The forms with packs need groups of whole runs; GPU_ANY takes a byte of q at a time. */
#include "matrices.h"
#include "team.h"

#include "weight_args.h"

/* A thread's part of a span: the items at `first`, `first + step` and so on below `end`. */
typedef struct span_part {
    int64_t row, group, first, step, end;
    int64_t second; /* where the next group starts */
} span_part;

GPU_FUNCTION int item_length(const gpu_weight_quant_args *args, int form)
{
    return form != GPU_ANY ? GPU_CODE_RUN : args->bits == 4 ? 2 : 1;
}

GPU_FUNCTION span_part take_span(const gpu_weight_quant_args *args, int form)
{
    const gpu_space *space = &args->space;
    const int64_t team = (block_index(space) * GPU_BLOCK + gpu_thread()) >> space->team_shift;
    const uint32_t member = gpu_thread() & ((1u << space->team_shift) - 1);
    span_part part;
    int64_t span;
    const int is_real = locate_element(space, team, &part.row, &span);
    part.group = args->span > args->group ? 2 * span : span;
    part.first = span * args->span + member * item_length(args, form);
    part.step = item_length(args, form) << space->team_shift;
    part.end = is_real ? smaller((span + 1) * args->span, args->k) : 0;
    part.second = span * args->span + args->group;
    return part;
}

GPU_FUNCTION int values_of(int form)
{
    return form == GPU_ANY ? 2 : GPU_CODE_RUN;
}

/* Elements that the item lacks are 0. */
GPU_FUNCTION void read_item(const gpu_weight_quant_args *args, int form, span_part part, int64_t k,
                            float *values)
{
    GPU_UNROLL
    for (int i = 0; i < values_of(form); i += width_of(form)) {
        const int wanted = form != GPU_ANY || (i < item_length(args, form) && k + i < part.end);
        unpack(form, fetch_at(wanted, form, &args->w, matrix_at(&args->w, part.row, k + i)),
               values + i);
    }
}

GPU_FUNCTION float largest_code(const gpu_weight_quant_args *args)
{
    return args->bits == 4 ? 7.0f : 127.0f;
}

/* Magnitudes are compared as bits, in which NaN is the largest. */
GPU_FUNCTION float find_scale(const gpu_weight_quant_args *args, GPU_SHARED float *shared, int form,
                              span_part part, int is_second)
{
    uint32_t most = 0;
    for (int64_t k = part.first; k < part.end; k += part.step) {
        float values[GPU_CODE_RUN];
        read_item(args, form, part, k, values);
        GPU_UNROLL
        for (int i = 0; i < values_of(form); i++) {
            const uint32_t size = gpu_bits_from_float(values[i]) & 0x7fffffff;
            if (size > most && (form != GPU_ANY || (k + i >= part.second) == is_second))
                most = size;
        }
    }
    const uint32_t team = 1u << args->space.team_shift;
    most = (uint32_t)team_reduce_integers(TEAM_MAX, team, shared, most);
    const float share = gpu_float_from_bits(most) / largest_code(args);
    const float scale = share == 0.0f ? 1.0f : share;
    if ((gpu_thread() & (team - 1)) == 0 && (is_second ? part.second : part.first) < part.end)
        GPU_AT(float, matrix_at(&args->scale, part.row, part.group + is_second)) = scale;
    return scale;
}

/* In two's complement, of which the low bits count. Adding 1.5 * 2^23 rounds to even. */
GPU_FUNCTION uint32_t code_of(float value, float scale, float largest)
{
    const float ratio = value / scale;
    const float kept = ratio > largest ? largest : ratio < -largest ? -largest : ratio;
    return ratio == ratio ? gpu_bits_from_float(kept + 12582912.0f) : 0;
}

GPU_FUNCTION void weight_quant(const gpu_weight_quant_args *args, GPU_SHARED float *shared,
                               int form)
{
    const span_part part = take_span(args, form);
    const float scale = find_scale(args, shared, form, part, 0);
    const float next = form == GPU_ANY ? find_scale(args, shared, form, part, 1) : scale;
    const int bits = (int)args->bits;
    for (int64_t k = part.first; k < part.end; k += part.step) {
        float values[GPU_CODE_RUN];
        uint32_t halves[2] = {0, 0};
        read_item(args, form, part, k, values);
        GPU_UNROLL
        for (int i = 0; i < values_of(form); i++) {
            const uint32_t code =
                code_of(values[i], k + i < part.second ? scale : next, largest_code(args));
            halves[i / 4] |= (code & ((1u << bits) - 1)) << i % 4 * bits;
        }
        const uint64_t target = matrix_at(&args->q, part.row, bits == 4 ? k >> 1 : k);
        if (form == GPU_ANY)
            GPU_AT(uint8_t, target) = (uint8_t)halves[0];
        else if (bits == 4)
            GPU_AT(uint32_t, target) = halves[1] << 16 | halves[0];
        else
            GPU_AT(uint64_t, target) = (uint64_t)halves[1] << 32 | halves[0];
    }
}
GPU_ENTRIES(weight_quant, gpu_weight_quant_args, GPU_TEAM_WORDS, 40)
