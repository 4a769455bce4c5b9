/* Sums of 16-bit floats by index, which are kept in f32 and rounded once.
 *
 * Rows of values first claim their rows of the table in a hash table. A row that is alone with its
 * target is added to it at once, in packs and with no atomic. Of the others, the first to claim a
 * target starts an f32 sum, the rest add to that, and the first rounds it. Work and scratch memory
 * go by the values, however large the table is.
 *
 * Where single elements cover much of the table, index.cl adds them into an f32 table instead, and
 * merge_sums adds that to x. */
#include "lookup.h"

GPU_FUNCTION uint64_t claim_at(const gpu_lookup_args *args, int64_t row)
{
    return args->claims + row * sizeof(gpu_claim);
}

GPU_FUNCTION void set_role(const gpu_lookup_args *args, int64_t row, int64_t role)
{
    GPU_AT(gpu_claim, claim_at(args, row)).role = role;
}

/* A bucket holds 0, or 1 + a row. At least half of them stay empty. */
GPU_FUNCTION void claim_rows(const gpu_lookup_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    const int64_t row = block_index(space) * GPU_BLOCK + gpu_thread();
    gpu_place place;
    if (row >= space->rows)
        return;
    find_places(args, space->row_rank, space->rows, 1, &place);
    apply_keys(args, 1, &place);
    if (!place.is_live) {
        set_role(args, row, GPU_LEFT_OUT);
        return;
    }
    gpu_atomic_store64(claim_at(args, row), place.table);
    gpu_fence();
    uint64_t bucket = place.table * 0x9e3779b97f4a7c15u >> (64 - args->bucket_bits);
    for (;; bucket = (bucket + 1) & (bit((int)args->bucket_bits) - 1)) {
        const int64_t holder = gpu_atomic_cas64(args->buckets + 8 * bucket, 0, row + 1);
        if (holder == 0)
            return;
        gpu_fence();
        if (gpu_atomic_load64(claim_at(args, holder - 1)) == place.table) {
            set_role(args, row, holder);
            set_role(args, holder - 1, GPU_FOLLOWED);
            return;
        }
    }
}
GPU_ANY_ENTRY(claim_rows, gpu_lookup_args, 1, 32)

typedef struct claimed_pack {
    int64_t row, column;
    gpu_claim claim;
} claimed_pack;

GPU_FUNCTION void take_packs(const gpu_lookup_args *args, int form, claimed_pack *packs)
{
    const gpu_space *space = &args->space;
    const int64_t first = block_index(space) * GPU_SUM_PACKS * GPU_BLOCK + gpu_thread();
    GPU_UNROLL
    for (int i = 0; i < GPU_SUM_PACKS; i++) {
        claimed_pack *pack = &packs[i];
        pack->claim.target = 0;
        pack->claim.role = GPU_LEFT_OUT;
        if (locate_element(space, (first + i * GPU_BLOCK) * width_of(form), &pack->row,
                           &pack->column)) {
            /* HIP assigns no whole struct from another address space. */
            const uint64_t claim = claim_at(args, pack->row);
            pack->claim.target = GPU_AT(gpu_claim, claim).target;
            pack->claim.role = GPU_AT(gpu_claim, claim).role;
        }
    }
}

GPU_FUNCTION gpu_row target_of(const gpu_lookup_args *args, const claimed_pack *pack)
{
    const gpu_row row = {pack->claim.target, &args->space, &args->table};
    return row;
}

GPU_FUNCTION gpu_words fetch_values(int wanted, const gpu_lookup_args *args, int form,
                                    const claimed_pack *pack)
{
    return fetch_if(wanted, form, row_of(&args->space, &args->values, pack->row), pack->column);
}

/* A row's sums are ordered by their place in a pack, so that neighbouring threads are neighbours
 * there too. */
GPU_FUNCTION uint64_t sum_at(const gpu_lookup_args *args, int form, int64_t row, int64_t column,
                             int place)
{
    const uint64_t columns = args->space.columns;
    return args->sums + 4 * (row * columns + place * (columns / width_of(form)) +
                             (uint64_t)column / width_of(form));
}

GPU_FUNCTION void start_sum(const gpu_lookup_args *args, int form, const claimed_pack *pack,
                            gpu_words start, gpu_words values)
{
    float sums[GPU_MAX_WIDTH], terms[GPU_MAX_WIDTH];
    unpack(form, start, sums);
    unpack(form, values, terms);
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i++)
        sums[i] += gpu_float_from_bits((uint32_t)args->alpha) * terms[i];
    if (pack->claim.role == GPU_ALONE) {
        store(form, target_of(args, pack), pack->column, sums);
    } else if (pack->claim.role == GPU_FOLLOWED) {
        GPU_UNROLL
        for (int i = 0; i < width_of(form); i++)
            GPU_AT(float, sum_at(args, form, pack->row, pack->column, i)) = sums[i];
    }
}

GPU_FUNCTION void start_sums(const gpu_lookup_args *args, GPU_SHARED float *shared, int form)
{
    claimed_pack packs[GPU_SUM_PACKS];
    gpu_words starts[GPU_SUM_PACKS], values[GPU_SUM_PACKS];
    take_packs(args, form, packs);
    GPU_UNROLL
    for (int i = 0; i < GPU_SUM_PACKS; i++) {
        const int leads = packs[i].claim.role == GPU_ALONE || packs[i].claim.role == GPU_FOLLOWED;
        starts[i] = fetch_if(leads, form, target_of(args, &packs[i]), packs[i].column);
        values[i] = fetch_values(leads, args, form, &packs[i]);
    }
    GPU_UNROLL
    for (int i = 0; i < GPU_SUM_PACKS; i++)
        start_sum(args, form, &packs[i], starts[i], values[i]);
}

GPU_FUNCTION void add_to_sums(const gpu_lookup_args *args, GPU_SHARED float *shared, int form)
{
    claimed_pack packs[GPU_SUM_PACKS];
    gpu_words values[GPU_SUM_PACKS];
    take_packs(args, form, packs);
    GPU_UNROLL
    for (int i = 0; i < GPU_SUM_PACKS; i++)
        values[i] = fetch_values(packs[i].claim.role > 0, args, form, &packs[i]);
    GPU_UNROLL
    for (int i = 0; i < GPU_SUM_PACKS; i++) {
        float terms[GPU_MAX_WIDTH];
        if (packs[i].claim.role <= 0)
            continue;
        unpack(form, values[i], terms);
        GPU_UNROLL
        for (int place = 0; place < width_of(form); place++)
            gpu_atomic_add_f32(sum_at(args, form, packs[i].claim.role - 1, packs[i].column, place),
                               gpu_float_from_bits((uint32_t)args->alpha) * terms[place]);
    }
}

GPU_FUNCTION void round_sums(const gpu_lookup_args *args, GPU_SHARED float *shared, int form)
{
    claimed_pack packs[GPU_SUM_PACKS];
    take_packs(args, form, packs);
    GPU_UNROLL
    for (int i = 0; i < GPU_SUM_PACKS; i++) {
        float sums[GPU_MAX_WIDTH];
        if (packs[i].claim.role != GPU_FOLLOWED)
            continue;
        GPU_UNROLL
        for (int place = 0; place < width_of(form); place++)
            sums[place] = GPU_AT(float, sum_at(args, form, packs[i].row, packs[i].column, place));
        store(form, target_of(args, &packs[i]), packs[i].column, sums);
    }
}

/* Two elements of x, each with its sum added if it has one. */
GPU_FUNCTION uint32_t merge_pair(uint32_t dtype, uint32_t pair, const float *sums)
{
    const gpu_words pack = {pair, 0, 0, 0};
    const uint32_t kept = (gpu_bits_from_float(sums[0]) == GPU_NO_SUM ? 0xffffu : 0) |
                          (gpu_bits_from_float(sums[1]) == GPU_NO_SUM ? 0xffff0000u : 0);
    float x[GPU_MAX_WIDTH];
    if (dtype == GPU_F16)
        unpack(GPU_F16, pack, x);
    else
        unpack(GPU_BF16, pack, x);
    return (pair & kept) | (narrow_pair(dtype, x[0] + sums[0], x[1] + sums[1]) & ~kept);
}

/* y is the f32 table. An x that was left out is 0. */
GPU_FUNCTION void merge_sums(const gpu_map_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    float sums[GPU_MAX_WIDTH] = {0};
    int64_t row, column;
    if (!take_columns(space, width_of(form), &row, &column))
        return;
    const uint64_t from = address_of(form, row_of(space, &args->x, row), column);
    const uint64_t to = address_of(form, row_of(space, &args->out, row), column);
    gpu_words x = {0, 0, 0, 0};
    if (args->x.address && form == GPU_ANY)
        x.x = GPU_AT(uint16_t, from);
    else if (args->x.address)
        x = gpu_read(from);
    load_mixed(form, row_of(space, &args->y, row), column, sums);
    const uint32_t dtype = form == GPU_ANY ? args->out.dtype : (uint32_t)form;
    const gpu_words out = {merge_pair(dtype, x.x, sums), merge_pair(dtype, x.y, sums + 2),
                           merge_pair(dtype, x.z, sums + 4), merge_pair(dtype, x.w, sums + 6)};
    if (form == GPU_ANY)
        GPU_AT(uint16_t, to) = (uint16_t)out.x;
    else
        gpu_write(to, out);
}

#define HALF_ENTRIES(body, args_type, registers)                                                   \
    GPU_ENTRY(body##_f16, body, args_type, 1, registers, GPU_F16)                                  \
    GPU_ENTRY(body##_bf16, body, args_type, 1, registers, GPU_BF16)                                \
    GPU_ANY_ENTRY(body, args_type, 1, registers)

HALF_ENTRIES(start_sums, gpu_lookup_args, 48)
HALF_ENTRIES(add_to_sums, gpu_lookup_args, 40)
HALF_ENTRIES(round_sums, gpu_lookup_args, 32)
HALF_ENTRIES(merge_sums, gpu_map_args, 32)
