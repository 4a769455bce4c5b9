/* Reductions of f32, f16 and bf16 in packs, which lie along the rows or across them.
 *
 * Memory bounds both: a thread has GPU_GROUP packs in flight and spends two to five operations on
 * an element. The kind of reduction is a branch around a row or a group, so all share one kernel.
 */
#include "reduce_packs.h"

/* As a gpu_partial, but an extreme is a float. Its `extra` is a sum of magnitudes, which is NaN if
 * a term is, and a place's `extra` is the bits of a column. */
typedef struct gpu_running {
    float value, extra;
} gpu_running;

GPU_FUNCTION gpu_running start_running(const gpu_reduce_args *args, int how)
{
    const gpu_running running = {seeks_extreme(how) ? -GPU_INFINITY : real(args->start), 0.0f};
    return running;
}

GPU_FUNCTION float weight_of(int form, float x)
{
    return form == GPU_F32 ? gpu_exp(x) : gpu_quick_exp2(x * 1.44269504f);
}

/* For all but a place. */
GPU_FUNCTION void absorb(int how, int form, gpu_running *running, const float *terms, int count)
{
    const float earlier = running->value;
    GPU_UNROLL
    for (int i = 0; i < count; i++) {
        running->value = how == GPU_REDUCE_ADD        ? running->value + terms[i]
                         : how == GPU_REDUCE_MULTIPLY ? running->value * terms[i]
                                                      : gpu_max(running->value, terms[i]);
        if (how == GPU_REDUCE_EXTREME)
            running->extra += gpu_abs(terms[i]);
    }
    if (how != GPU_REDUCE_LOGSUMEXP)
        return;
    running->value = gpu_min(running->value, -GPU_LOWEST);
    running->extra *= weight_of(form, earlier - running->value);
    GPU_UNROLL
    for (int i = 0; i < count; i++)
        running->extra += weight_of(form, terms[i] - running->value);
}

GPU_FUNCTION float extreme_of(gpu_running running)
{
    return running.extra == running.extra ? running.value : running.extra;
}

/* Whether `later` takes the place of `best`. The first NaN keeps it. */
GPU_FUNCTION int beats(float later, float best)
{
    return !(later <= best) & (best == best);
}

GPU_FUNCTION void unpack_terms(int how, int form, uint32_t flip, gpu_words pack, float *terms)
{
    const gpu_words flipped = {pack.x ^ flip, pack.y ^ flip, pack.z ^ flip, pack.w ^ flip};
    unpack(form, seeks_extreme(how) ? flipped : pack, terms);
}

GPU_FUNCTION gpu_partial settle(int how, int form, gpu_running running)
{
    if (!seeks_extreme(how))
        return float_partial(running.value, running.extra);
    const float extreme = how == GPU_REDUCE_PLACE ? running.value : extreme_of(running);
    const uint32_t bits =
        form == GPU_F32 ? gpu_bits_from_float(extreme) : narrow_pair(form, extreme, 0.0f);
    return make_partial((uint32_t)key_of(order_of(form), bits), gpu_bits_from_float(running.extra));
}

GPU_FUNCTION void absorb_along(int how, int form, uint32_t flip, const gpu_words *packs,
                               gpu_running *running)
{
    float terms[GPU_GROUP * GPU_MAX_WIDTH];
    GPU_UNROLL
    for (int pack = 0; pack < GPU_GROUP; pack++)
        unpack_terms(how, form, flip, packs[pack], terms + pack * width_of(form));
    absorb(how, form, running, terms, GPU_GROUP * width_of(form));
}

/* Keeps the first pack that holds the extreme, and its number; it is searched once, at the end. */
GPU_FUNCTION void keep_best_pack(int form, uint32_t flip, gpu_words pack, uint32_t number,
                                 gpu_running *running, gpu_words *best)
{
    float terms[GPU_MAX_WIDTH];
    unpack_terms(GPU_REDUCE_PLACE, form, flip, pack, terms);
    gpu_running own = {terms[0], gpu_abs(terms[0])};
    absorb(GPU_REDUCE_EXTREME, form, &own, terms + 1, width_of(form) - 1);
    const int wins = beats(extreme_of(own), running->value);
    running->value = wins ? extreme_of(own) : running->value;
    running->extra = wins ? gpu_float_from_bits(number) : running->extra;
    *best = wins ? pack : *best;
}

GPU_FUNCTION uint32_t place_in_pack(int form, uint32_t flip, gpu_words pack, float extreme)
{
    float terms[GPU_MAX_WIDTH];
    uint32_t place = 0;
    unpack_terms(GPU_REDUCE_PLACE, form, flip, pack, terms);
    GPU_UNROLL
    for (int i = width_of(form) - 1; i >= 0; i--)
        place = terms[i] == extreme || terms[i] != terms[i] ? i : place;
    return place;
}

/* A thread that finds nothing above −inf names the body's first column, which wins only if it is
 * right. */
GPU_FUNCTION void reduce_along(const gpu_reduce_args *args, int how, int form, gpu_stretch stretch,
                               GPU_SHARED float *shared)
{
    const uint32_t flip = (uint32_t)args->flip;
    const gpu_share share = stretch.share;
    const gpu_body body = stretch.body;
    gpu_words best = pack_of_two(args->filler);
    gpu_running running = start_running(args, how);
    GPU_NO_UNROLL
    for (uint32_t first = share.member; first < body.packs; first += GPU_GROUP * share.size) {
        gpu_words packs[GPU_GROUP];
        fetch_group(args->filler, stretch.body_start, GPU_PACK_BYTES, first, share.size, body.packs,
                    packs);
        if (how != GPU_REDUCE_PLACE) {
            absorb_along(how, form, flip, packs, &running);
            continue;
        }
        GPU_UNROLL
        for (int pack = 0; pack < GPU_GROUP; pack++)
            keep_best_pack(form, flip, packs[pack], first + pack * share.size, &running, &best);
    }
    if (how == GPU_REDUCE_PLACE)
        running.extra =
            gpu_float_from_bits(body.head + gpu_bits_from_float(running.extra) * width_of(form) +
                                place_in_pack(form, flip, best, running.value));
    finish_along(args, how, form, stretch, shared, settle(how, form, running));
}

GPU_FUNCTION void along(const gpu_reduce_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_stretch stretch = take_stretch(args, form);
    if (args->how == GPU_REDUCE_ADD)
        reduce_along(args, GPU_REDUCE_ADD, form, stretch, shared);
    else if (args->how == GPU_REDUCE_MULTIPLY)
        reduce_along(args, GPU_REDUCE_MULTIPLY, form, stretch, shared);
    else if (args->how == GPU_REDUCE_LOGSUMEXP)
        reduce_along(args, GPU_REDUCE_LOGSUMEXP, form, stretch, shared);
    else if (args->how == GPU_REDUCE_EXTREME)
        reduce_along(args, GPU_REDUCE_EXTREME, form, stretch, shared);
    else
        reduce_along(args, GPU_REDUCE_PLACE, form, stretch, shared);
}
GPU_ENTRY(along_f32, along, gpu_reduce_args, GPU_ALONG_WORDS, 48, GPU_F32)
GPU_ENTRY(along_f16, along, gpu_reduce_args, GPU_ALONG_WORDS, 64, GPU_F16)
GPU_ENTRY(along_bf16, along, gpu_reduce_args, GPU_ALONG_WORDS, 64, GPU_BF16)

GPU_FUNCTION void absorb_across(int how, int form, uint32_t flip, const gpu_words *packs,
                                uint32_t first, uint32_t step, gpu_running *running)
{
    float terms[GPU_GROUP][GPU_MAX_WIDTH];
    GPU_UNROLL
    for (int pack = 0; pack < GPU_GROUP; pack++)
        unpack_terms(how, form, flip, packs[pack], terms[pack]);
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i++) {
        float own[GPU_GROUP];
        GPU_UNROLL
        for (int pack = 0; pack < GPU_GROUP; pack++) {
            own[pack] = terms[pack][i];
            const int wins = how == GPU_REDUCE_PLACE && beats(own[pack], running[i].value);
            running[i].value = wins ? own[pack] : running[i].value;
            running[i].extra = wins ? gpu_float_from_bits(first + pack * step) : running[i].extra;
        }
        if (how != GPU_REDUCE_PLACE)
            absorb(how, form, &running[i], own, GPU_GROUP);
    }
}

GPU_FUNCTION void store_results(const gpu_reduce_args *args, int form, int64_t row,
                                const gpu_running *running)
{
    float results[GPU_MAX_WIDTH];
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i++) {
        if (args->how == GPU_REDUCE_EXTREME)
            results[i] = args->flip ? -extreme_of(running[i]) : extreme_of(running[i]);
        else
            results[i] = float_result(args, args->how, running[i].value, running[i].extra);
    }
    store(form, row_of(&args->space, &args->out, row), 0, results);
}

/* The members of the teams meet in shared memory, and then a thread finishes one row. */
GPU_FUNCTION void join_across(const gpu_reduce_args *args, int form, gpu_share share,
                              GPU_SHARED uint32_t *values, const gpu_running *running)
{
    GPU_SHARED uint32_t *extras = values + GPU_BLOCK * width_of(form);
    const uint32_t rows = share.teams * width_of(form);
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i++) {
        const gpu_partial own = settle(args->how, form, running[i]);
        values[gpu_thread() * width_of(form) + i] = (uint32_t)own.value;
        extras[gpu_thread() * width_of(form) + i] = (uint32_t)own.extra;
    }
    gpu_barrier();
    GPU_NO_UNROLL
    for (uint32_t row = gpu_thread(); row < rows; row += GPU_BLOCK) {
        gpu_partial all = make_partial(values[row], extras[row]);
        GPU_NO_UNROLL
        for (uint32_t i = row + rows; i < GPU_BLOCK * width_of(form); i += rows)
            all = join_floats(args->how, make_partial((uint32_t)all.value, (uint32_t)all.extra),
                              make_partial(values[i], extras[i]));
        all.extra += args->how == GPU_REDUCE_PLACE ? share.begin : 0;
        if (share.first_row + row < args->space.rows)
            deliver(args, args->how % GPU_REDUCE_TRUTH, form, share.first_row + row, share.part,
                    all);
    }
}

/* A pack holds one column of neighbouring rows. */
GPU_FUNCTION void across(const gpu_reduce_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_stretch stretch = take_stretch_across(args, form);
    const gpu_share share = stretch.share;
    const int64_t stride = args->x.strides[args->space.row_rank];
    const uint32_t flip = (uint32_t)args->flip;
    gpu_running running[GPU_MAX_WIDTH];
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i++)
        running[i] = start_running(args, args->how);
    GPU_NO_UNROLL
    for (uint32_t first = share.member; first < share.length; first += GPU_GROUP * share.size) {
        gpu_words packs[GPU_GROUP];
        fetch_group(args->filler, stretch.start, stride, first, share.size, share.length, packs);
        if (args->how == GPU_REDUCE_ADD)
            absorb_across(GPU_REDUCE_ADD, form, flip, packs, first, share.size, running);
        else if (args->how == GPU_REDUCE_MULTIPLY)
            absorb_across(GPU_REDUCE_MULTIPLY, form, flip, packs, first, share.size, running);
        else if (args->how == GPU_REDUCE_LOGSUMEXP)
            absorb_across(GPU_REDUCE_LOGSUMEXP, form, flip, packs, first, share.size, running);
        else if (args->how == GPU_REDUCE_EXTREME)
            absorb_across(GPU_REDUCE_EXTREME, form, flip, packs, first, share.size, running);
        else
            absorb_across(GPU_REDUCE_PLACE, form, flip, packs, first, share.size, running);
    }
    if (!args->writes_packs)
        join_across(args, form, share, (GPU_SHARED uint32_t *)shared, running);
    else if (share.length > 0)
        store_results(args, form, share.row, running);
}
GPU_FLOAT_ENTRIES(across, gpu_reduce_args, 2 * GPU_BLOCK * GPU_MAX_WIDTH, 64)
