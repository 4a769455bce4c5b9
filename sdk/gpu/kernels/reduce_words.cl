/* Reductions of integers and f64 in packs, which lie along the rows or across them. Bools are read
 * as u8, and any and all read every dtype as the integer of its size.
 *
 * Memory bounds all but logsumexp: a thread has GPU_GROUP packs in flight, and spends one or two
 * operations on a byte. */
#include "tally.h"

#define SLOTS                                                                                      \
    (GPU_BLOCK + 1) /* for one element of every thread's pack; odd, to spread the banks            \
                     */

/* A thread that finds nothing above the least key names its first column, which wins only if it is
 * right. */
GPU_FUNCTION void along(const gpu_reduce_args *args, int how, int form, gpu_stretch stretch,
                        GPU_SHARED float *shared)
{
    const int width = terms_in_pack(form);
    const gpu_share share = stretch.share;
    gpu_partial tally = start_tally(args, how, form);
    GPU_NO_UNROLL
    for (uint32_t first = share.member, ordinal = 0; first < stretch.body.packs;
         first += GPU_GROUP * share.size, ordinal += GPU_GROUP * width) {
        gpu_words packs[GPU_GROUP];
        uint64_t terms[GPU_GROUP * GPU_PACK_BYTES];
        fetch_group(args->filler, stretch.body_start, GPU_PACK_BYTES, first, share.size,
                    stretch.body.packs, packs);
        prepare_group(args, how, form, packs);
        if (how == GPU_REDUCE_ADD_INTEGERS && bytes_of(form) == 1) {
            tally.value = (uint32_t)tally.value + sum_of_bytes(form, packs);
            continue;
        }
        GPU_UNROLL
        for (int i = 0; i < GPU_GROUP * width; i++)
            terms[i] = term_of(how, form, packs[i / width], i % width);
        tally = tally_terms(how, form, tally, terms, GPU_GROUP * width, ordinal);
    }
    gpu_partial own = settle_tally(how, form, tally);
    const uint32_t ordinal = (uint32_t)own.extra;
    if (how == GPU_REDUCE_PLACE)
        own.extra = stretch.body.head + (share.member + ordinal / width * share.size) * width +
                    ordinal % width;
    finish_along(args, how, form, stretch, shared, own);
}

/* The members of the teams meet in shared memory, and then a thread finishes one row. */
GPU_FUNCTION void join_across(const gpu_reduce_args *args, int how, int form, gpu_share share,
                              GPU_SHARED uint64_t *values, const gpu_partial *tallies)
{
    const int width = terms_in_pack(form), has_extras = !is_short(form) && extra_bits(how);
    GPU_SHARED uint64_t *extras = values + (has_extras ? width * SLOTS : 0);
    GPU_UNROLL
    for (int i = 0; i < width; i++) {
        values[i * SLOTS + gpu_thread()] = tallies[i].value;
        if (has_extras)
            extras[i * SLOTS + gpu_thread()] = tallies[i].extra;
    }
    gpu_barrier();
    GPU_NO_UNROLL
    for (uint32_t row = gpu_thread(); row < share.teams * width; row += GPU_BLOCK) {
        gpu_partial all = make_partial(0, 0);
        GPU_NO_UNROLL
        for (uint32_t member = 0; member < share.size; member++) {
            const uint32_t slot = row % width * SLOTS + row / width + member * share.teams;
            gpu_partial own =
                settle_tally(how, form, make_partial(values[slot], has_extras ? extras[slot] : 0));
            own.extra = how == GPU_REDUCE_PLACE ? member + own.extra * share.size : own.extra;
            all = member ? join_trimmed(how, form, all, own) : own;
        }
        if (share.first_row + row < args->space.rows)
            deliver_share(args, how, form, share, share.first_row + row, all);
    }
}

/* A pack holds one column of neighbouring rows. */
GPU_FUNCTION void across(const gpu_reduce_args *args, int how, int form, gpu_stretch stretch,
                         GPU_SHARED float *shared)
{
    const gpu_share share = stretch.share;
    gpu_partial tallies[GPU_PACK_BYTES];
    GPU_UNROLL
    for (int i = 0; i < terms_in_pack(form); i++)
        tallies[i] = start_tally(args, how, form);
    GPU_NO_UNROLL
    for (uint32_t first = share.member, ordinal = 0; first < share.length;
         first += GPU_GROUP * share.size, ordinal += GPU_GROUP) {
        gpu_words packs[GPU_GROUP];
        fetch_group(args->filler, stretch.start, args->x.strides[args->space.row_rank], first,
                    share.size, share.length, packs);
        prepare_group(args, how, form, packs);
        GPU_UNROLL
        for (int i = 0; i < terms_in_pack(form); i++) {
            uint64_t terms[GPU_GROUP];
            GPU_UNROLL
            for (int pack = 0; pack < GPU_GROUP; pack++)
                terms[pack] = term_of(how, form, packs[pack], i);
            tallies[i] = tally_terms(how, form, tallies[i], terms, GPU_GROUP, ordinal);
        }
    }
    join_across(args, how, form, share, (GPU_SHARED uint64_t *)shared, tallies);
}

GPU_FUNCTION void reduce_as(const gpu_reduce_args *args, int is_across, int how, int form,
                            gpu_stretch stretch, GPU_SHARED float *shared)
{
    if (is_across)
        across(args, how, form, stretch, shared);
    else
        along(args, how, form, stretch, shared);
}

GPU_FUNCTION void reduce(const gpu_reduce_args *args, int is_across, int form,
                         GPU_SHARED float *shared)
{
    const int add = form == GPU_F64 ? GPU_REDUCE_ADD_F64 : GPU_REDUCE_ADD_INTEGERS;
    const int multiply = add + GPU_REDUCE_MULTIPLY;
    const gpu_stretch stretch =
        is_across ? take_stretch_across(args, form) : take_stretch(args, form);
    if ((int)args->how == add)
        reduce_as(args, is_across, add, form, stretch, shared);
    else if ((int)args->how == multiply)
        reduce_as(args, is_across, multiply, form, stretch, shared);
    else if (args->how == GPU_REDUCE_PLACE)
        reduce_as(args, is_across, GPU_REDUCE_PLACE, form, stretch, shared);
    else if (form == GPU_F64 && args->how == GPU_REDUCE_LOGSUMEXP_F64)
        reduce_as(args, is_across, GPU_REDUCE_LOGSUMEXP_F64, form, stretch, shared);
    else
        reduce_as(args, is_across, GPU_REDUCE_EXTREME, form, stretch, shared);
}

GPU_FUNCTION void rows(const gpu_reduce_args *args, GPU_SHARED float *shared, int form)
{
    reduce(args, 0, form, shared);
}

GPU_FUNCTION void columns(const gpu_reduce_args *args, GPU_SHARED float *shared, int form)
{
    reduce(args, 1, form, shared);
}

/* `fields` is the number of 64-bit fields that the tallies of a pack have. */
#define ENTRIES(name, form, fields, along_registers)                                               \
    GPU_ENTRY(along_##name##_any, rows, gpu_reduce_args, GPU_ALONG_WORDS, along_registers, form)   \
    GPU_ENTRY(across_##name##_any, columns, gpu_reduce_args, 2 * SLOTS * (fields), 64, form)

ENTRIES(u8, GPU_U8, 16, 40)
ENTRIES(i8, GPU_I8, 16, 40)
ENTRIES(i16, GPU_I16, 8, 40)
ENTRIES(i32, GPU_I32, 8, 40)
ENTRIES(i64, GPU_I64, 4, 40)
#if GPU_HAS_F64
ENTRIES(f64, GPU_F64, 4, 64)
#endif
