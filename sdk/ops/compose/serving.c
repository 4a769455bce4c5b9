/* The serving operators. Their lengths stay on the device, so they become masks and indices. */
#include "packing.h"
#include "views.h"

static dp_value integers(dp_composer *steps, uint32_t index)
{
    return dp_compose_as(steps, steps->call->args[index], DP_I64);
}

/* `places` is [T·H, 3]. Where `any` is false, the cache's first vectors are written back. */
static void write_tokens(dp_composer *steps, uint32_t tokens, uint32_t cache, dp_value sources,
                         dp_value places, dp_value any)
{
    const dp_value *args = steps->call->args;
    const dp_value old =
        dp_move_axis(steps, dp_slice(steps, dp_slice(steps, args[cache], 0, 0, 1), 2, 0, 1), 1, 2);
    const dp_tensor shape = dp_of(args[tokens]);
    const dp_value values = DO(WHERE, any, DO(INDEX_SELECT, args[tokens], sources),
                               dp_reshape(steps, old, 2, shape.shape + 1));
    DO(INDEX_PUT, args[cache], places,
       dp_reshape(steps, values, SHAPE(shape.shape[0] * shape.shape[1], shape.shape[2])), dp_none(),
       args[cache]);
}

/* No primitive skips an element, so a token that is skipped repeats one that is not. */
dp_status dp_compose_kv_cache_write(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const int64_t *shape = call->args[DP_KV_CACHE_WRITE_K_CACHE].as.tensor->shape;
    const int64_t count = dp_call_tensor(call, DP_KV_CACHE_WRITE_SLOTS)->shape[0];
    if (count == 0)
        return DP_OK;
    const dp_value given = integers(steps, DP_KV_CACHE_WRITE_SLOTS);
    dp_compose_fault_if(steps, DO(LESS, given, dp_int(-1)));
    const dp_value kept = DO(LESS, dp_int(-1), given);
    const dp_value own = dp_compose_count(steps, count);
    const dp_value sources = DO(WHERE, kept, own, DO(MAX, DO(WHERE, kept, own, dp_int(0))));
    const dp_value slots =
        dp_insert(steps, DO(MAXIMUM, DO(INDEX_SELECT, given, sources), dp_int(0)), 1);
    const dp_value parts[] = {DO(FLOOR_DIVIDE, slots, dp_int(shape[2])),
                              dp_compose_count(steps, shape[1]),
                              DO(REMAINDER, slots, dp_int(shape[2]))};
    const dp_value places = dp_stack_indices(steps, parts, 3, SHAPE(count, shape[1]));
    const dp_value any = DO(MAX, kept);
    write_tokens(steps, DP_KV_CACHE_WRITE_K, DP_KV_CACHE_WRITE_K_CACHE, sources, places, any);
    write_tokens(steps, DP_KV_CACHE_WRITE_V, DP_KV_CACHE_WRITE_V_CACHE, sources, places, any);
    return steps->status;
}

/* [G, L, H, D] from `tables` [G, M], with zeros where `filled` [G, L] is false. */
static dp_value gather_cache(dp_composer *steps, uint32_t index, dp_value tables, dp_value filled)
{
    const dp_tensor *cache = dp_call_tensor(steps->call, index);
    const dp_tensor keys = dp_of(filled);
    const dp_value pages =
        dp_move_axis(steps, DO(INDEX_SELECT, steps->call->args[index], tables), 2, 3);
    const dp_value vectors = dp_reshape(
        steps, pages, SHAPE(keys.shape[0], keys.shape[1], cache->shape[1], cache->shape[3]));
    return DO(WHERE, dp_insert(steps, dp_insert(steps, filled, 2), 3), vectors, dp_int(0));
}

/* `attention` of q [G, S, H, D] over the first `lengths` [G] keys of each of G block tables. A
 * query sees as many as `visible` [G, S] says. */
static dp_value attend(dp_composer *steps, dp_value q, dp_value tables, dp_value lengths,
                       dp_value visible)
{
    const int64_t page_size = dp_call_tensor(steps->call, DP_PAGED_ATTENTION_K_CACHE)->shape[2];
    const int64_t width = dp_of(tables).shape[1];
    const dp_value keys = dp_compose_count(steps, width * page_size);
    const dp_value filled = DO(LESS, keys, dp_insert(steps, lengths, 1));
    const dp_value needed =
        DO(LESS, DO(MULTIPLY, dp_compose_count(steps, width), dp_int(page_size)),
           dp_insert(steps, lengths, 1));
    const dp_value pages = DO(WHERE, needed, tables, dp_int(0));
    dp_compose_fault_if(steps, DO(LESS, pages, dp_int(0)));
    const dp_value k = gather_cache(steps, DP_PAGED_ATTENTION_K_CACHE, pages, filled);
    const dp_value v = gather_cache(steps, DP_PAGED_ATTENTION_V_CACHE, pages, filled);
    const dp_value mask = dp_insert(steps, DO(LESS, keys, dp_insert(steps, visible, 2)), 1);
    return DO(ATTENTION, q, k, v, mask, dp_none(), steps->call->args[DP_PAGED_ATTENTION_SCALE]);
}

/* With few tokens for each sequence, each token gathers its own keys. Otherwise each sequence
 * gathers them once, and attends with all tokens, of which the others' are masked. */
dp_status dp_compose_paged_attention(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value q = call->args[DP_PAGED_ATTENTION_Q];
    const int64_t *shape = q.as.tensor->shape;
    const int64_t *table_shape = call->args[DP_PAGED_ATTENTION_BLOCK_TABLES].as.tensor->shape;
    const int64_t longest =
        table_shape[1] * dp_call_tensor(call, DP_PAGED_ATTENTION_K_CACHE)->shape[2];
    const dp_packing rows =
        dp_compose_packing(steps, integers(steps, DP_PAGED_ATTENTION_CU_SEQLENS_Q), shape[0]);
    if (table_shape[0] == 0)
        return dp_compose_store(steps, dp_compose_full(steps, dp_int(0), DP_F32, 0, NULL),
                                DP_PAGED_ATTENTION_OUT);
    const dp_value lengths = DO(WHERE, DO(LESS, dp_int(0), rows.lengths),
                                integers(steps, DP_PAGED_ATTENTION_KV_LENS), dp_int(0));
    dp_compose_fault_if(
        steps, DO(LOGICAL_OR, DO(LESS, lengths, rows.lengths), DO(LESS, dp_int(longest), lengths)));
    const dp_value visible = dp_compose_causal_ends(steps, &rows, lengths);
    const dp_value tables = integers(steps, DP_PAGED_ATTENTION_BLOCK_TABLES);
    if (shape[0] <= 4 * table_shape[0]) {
        const dp_value out =
            attend(steps, dp_insert(steps, q, 1), DO(INDEX_SELECT, tables, rows.owners), visible,
                   dp_insert(steps, visible, 1));
        return dp_compose_store(steps, out, DP_PAGED_ATTENTION_OUT);
    }
    const dp_value own =
        DO(EQUAL, dp_insert(steps, dp_compose_count(steps, table_shape[0]), 1), rows.owners);
    const dp_value all =
        attend(steps, dp_expand(steps, q, SHAPE(table_shape[0], shape[0], shape[1], shape[2])),
               tables, lengths, DO(WHERE, own, visible, dp_int(0)));
    return dp_compose_store(steps,
                            DO(TAKE_ALONG_AXIS, all, dp_along(steps, rows.owners, 1, 4), dp_int(0)),
                            DP_PAGED_ATTENTION_OUT);
}

static dp_value pack_tokens(dp_composer *steps, const dp_packing *rows, dp_value drafted)
{
    const dp_value *args = steps->call->args;
    const dp_value inputs = args[DP_SPECULATE_PRE_PROCESS_INPUT_IDS];
    const dp_value sources =
        dp_compose_join(steps, inputs, args[DP_SPECULATE_PRE_PROCESS_DRAFT_TOKENS]);
    const dp_tensor both = dp_of(sources);
    const dp_value firsts =
        DO(ADD, DO(MULTIPLY, dp_compose_count(steps, both.shape[0]), dp_int(both.shape[1])),
           DO(MULTIPLY, dp_compose_as(steps, drafted, DP_I64), dp_int(inputs.as.tensor->shape[1])));
    return DO(INDEX_SELECT, dp_reshape(steps, sources, SHAPE(dp_tensor_count(&both))),
              DO(ADD, DO(INDEX_SELECT, firsts, rows->owners), rows->places));
}

dp_status dp_compose_speculate_pre_process(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const int64_t tokens = call->args[DP_SPECULATE_PRE_PROCESS_TOKEN_NUM].as.integer;
    const int64_t *input_shape = call->args[DP_SPECULATE_PRE_PROCESS_INPUT_IDS].as.tensor->shape;
    const int64_t draft_width =
        dp_call_tensor(call, DP_SPECULATE_PRE_PROCESS_DRAFT_TOKENS)->shape[1];
    const dp_value lengths = integers(steps, DP_SPECULATE_PRE_PROCESS_SEQ_LENS);
    const dp_value encoded = integers(steps, DP_SPECULATE_PRE_PROCESS_SEQ_LENS_ENCODER);
    const dp_value drafted = DO(LESS, encoded, dp_int(draft_width > 0 ? 1 : INT64_MIN));
    const dp_value room =
        DO(WHERE, drafted, dp_compose_full(steps, dp_int(draft_width), DP_I64, 0, NULL),
           dp_int(input_shape[1]));
    dp_compose_fault_if(steps, DO(LESS, room, lengths));
    dp_compose_fault_if(steps, DO(NOT_EQUAL, DO(SUM, lengths), dp_int(tokens)));

    const dp_value sums = dp_compose_starts(steps, lengths);
    const dp_packing rows = dp_compose_packing(steps, sums, tokens);
    const dp_value output_sums = dp_compose_starts(
        steps, DO(WHERE, DO(EQUAL, encoded, dp_int(0)), lengths, DO(MINIMUM, lengths, dp_int(1))));
    const dp_packing output_rows = dp_compose_packing(steps, output_sums, tokens);
    dp_compose_store(steps, pack_tokens(steps, &rows, drafted),
                     DP_SPECULATE_PRE_PROCESS_IDS_REMOVE_PADDING);
    dp_compose_store(steps, rows.owners, DP_SPECULATE_PRE_PROCESS_BATCH_ID_PER_TOKEN);
    dp_compose_store(steps, sums, DP_SPECULATE_PRE_PROCESS_CU_SEQLENS_Q);
    dp_compose_store(steps, sums, DP_SPECULATE_PRE_PROCESS_CU_SEQLENS_K);
    dp_compose_store(steps, output_sums, DP_SPECULATE_PRE_PROCESS_CU_SEQ_LENS_Q_OUTPUT);
    dp_compose_store(steps, DO(WHERE, output_rows.owned, output_rows.owners, dp_int(-1)),
                     DP_SPECULATE_PRE_PROCESS_BATCH_ID_PER_TOKEN_OUTPUT);
    return dp_compose_store(steps, dp_slice(steps, output_sums, 0, input_shape[0], 1),
                            DP_SPECULATE_PRE_PROCESS_REAL_OUTPUT_TOKEN_NUM);
}
