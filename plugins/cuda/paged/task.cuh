/* What a block works on, and the lengths that go with it. Lengths and tables come from the caller's
 * memory, so each is checked before an address is made from it. */
#ifndef CUDA_PAGED_TASK_CUH
#define CUDA_PAGED_TASK_CUH

#include <kernels/kernel.h>

#include "../hopper/ptx.cuh"
#include "args.h"

extern __shared__ __align__(1024) char shared[];

DEVICE uint32_t shared_start()
{
    return (uint32_t)__cvta_generic_to_shared(shared);
}

/* Without a branch, after which the compiler would not trust the warp to be together again. */
DEVICE void report_if(bool is_wrong, const paged_args &args, uint32_t fault)
{
    asm volatile("{\n"
                 ".reg .pred reports;\n"
                 ".reg .b64 earlier;\n"
                 "setp.ne.b32 reports, %0, 0;\n"
                 "mov.b64 earlier, 1;\n"
                 "@reports ld.volatile.b64 earlier, [%1];\n"
                 "setp.eq.b64 reports, earlier, 0;\n"
                 "@reports st.volatile.b64 [%1], %2;\n"
                 "}" ::"r"((uint32_t)is_wrong),
                 "l"(args.status), "l"(args.ticket | fault));
}

/* An entry that earlier kernels may still be writing must stay out of L1. */
enum class through { l1, l2 };

template <through CACHE>
DEVICE int32_t read_entry(const gpu_table &table, uint32_t row, uint32_t column = 0)
{
    const uint64_t address = table_at(&table, row, column);
    if constexpr (CACHE == through::l1)
        return *(const int32_t *)__cvta_global_to_generic(address);
    int32_t entry;
    asm volatile("ld.global.cg.s32 %0, [%1];" : "=r"(entry) : "l"(address));
    return entry;
}

DEVICE uint32_t divide_up(uint32_t count, uint32_t unit)
{
    return (count + unit - 1) / unit;
}

/* A sequence's, as the caller gave them. */
struct lengths {
    int32_t begin, end, keys;
};

template <through CACHE> DEVICE lengths read_lengths(const paged_args &args, int32_t sequence)
{
    return {read_entry<CACHE>(args.cu_seqlens_q, sequence),
            read_entry<CACHE>(args.cu_seqlens_q, sequence + 1),
            read_entry<CACHE>(args.kv_lens, sequence)};
}

DEVICE bool are_valid(const paged_args &args, int32_t sequence, lengths of)
{
    const uint32_t tokens = (uint32_t)of.end - (uint32_t)of.begin;
    return (sequence > 0 ? of.begin >= 0 : of.begin == 0) & (of.begin <= of.end) &
           (of.end <= args.tokens) &
           ((tokens == 0) | ((of.keys >= (int32_t)tokens) & (of.keys <= args.longest)));
}

struct task {
    int32_t sequence;
    paged_part part;            /* `count` is 0 if there is no task; `token` and `rows` are unset */
    int32_t start, stride, end; /* of its steps, in keys; the tile may end sooner */
    int32_t record;             /* its place in paged_args.parts */
    uint32_t next;              /* where in the block's share another follows, or 0 */
};

/* A part with its lengths. It has no rows and no keys if those are wrong. */
struct work {
    paged_part part;
    int32_t first_visible; /* the keys that the sequence's first new token sees */
    int32_t end;           /* of the keys that the part needs */
};

DEVICE int32_t token_of(const paged_args &args, const paged_part &part, int32_t row)
{
    return narrow_quotient(part.first_row + row, &args.by_group);
}

template <int ROWS> DEVICE work work_of(const paged_args &args, const task &given, lengths of)
{
    const int32_t tokens = are_valid(args, given.sequence, of) ? of.end - of.begin : 0;
    paged_part part = given.part;
    part.token = of.begin;
    part.rows = min(tokens * args.group - part.first_row, ROWS);
    const int32_t first_visible = tokens ? of.keys - tokens + 1 : 0;
    const int32_t last_visible = tokens ? first_visible + token_of(args, part, part.rows - 1) : 0;
    return {part, first_visible, min(last_visible, given.end)};
}

/* Where a tile's row starts in q or out. */
DEVICE uint64_t row_address(const paged_args &args, const gpu_table &tensor, const paged_part &part,
                            int32_t row)
{
    const int32_t token = token_of(args, part, row);
    const int32_t head = (part.kv_head - token) * args.group + part.first_row + row;
    return table_at(&tensor, part.token + token, head);
}

#endif
