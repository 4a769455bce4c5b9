#include "plan.h"

#include "stream.h"
#include "util.h"

#include <stdlib.h>

enum { MAX_PLANS = 1024, MAX_WORDS = 1 + DP_MAX_ARGS * (2 + 2 * DP_MAX_RANK) };

/* Everything of a call that checking and routing may look at. */
typedef struct key {
    uint32_t count;
    uint64_t hash;
    uint64_t words[MAX_WORDS];
} key;

static inline uint64_t *describe_tensor(const dp_tensor *tensor, uint64_t *word)
{
    const uint64_t alignment = (uint64_t)__builtin_ctzll((uintptr_t)tensor->data | 256);
    *word++ = DP_VALUE_TENSOR | alignment << 8 | (uint64_t)tensor->rank << 16 |
              (uint64_t)tensor->dtype << 32;
    *word++ = tensor->layout;
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        *word++ = (uint64_t)tensor->shape[axis];
        *word++ = (uint64_t)tensor->strides[axis];
    }
    return word;
}

static inline void describe(const dpi_arguments *arguments, key *out_key)
{
    uint64_t *word = out_key->words;
    *word++ = arguments->op->def.number;
    for (uint32_t i = 0; i < arguments->op->def.arg_count; i++) {
        const dp_value *value = &arguments->values[i];
        if (value->kind == DP_VALUE_TENSOR) {
            word = describe_tensor(value->as.tensor, word);
        } else if (value->kind == DP_VALUE_INTS) {
            *word++ = DP_VALUE_INTS | value->count << 8;
            for (uint32_t item = 0; item < value->count; item++)
                *word++ = (uint64_t)value->as.integers[item];
        } else {
            *word++ = value->kind;
            *word++ = (uint64_t)value->as.integer;
        }
    }
    out_key->count = (uint32_t)(word - out_key->words);
    /* The multiplications do not depend on each other, so they overlap. */
    uint64_t hash = 0;
    for (uint32_t i = 0; i < out_key->count; i++)
        hash = (hash << 7 | hash >> 57) ^ out_key->words[i] * UINT64_C(0xff51afd7ed558ccd);
    out_key->hash = hash;
}

static void unlink_plan(dpi_plan_cache *cache, dpi_plan *plan)
{
    *(plan->newer ? &plan->newer->older : &cache->newest) = plan->older;
    *(plan->older ? &plan->older->newer : &cache->oldest) = plan->newer;
}

static void link_as_newest(dpi_plan_cache *cache, dpi_plan *plan)
{
    plan->newer = NULL;
    plan->older = cache->newest;
    *(cache->newest ? &cache->newest->newer : &cache->oldest) = plan;
    cache->newest = plan;
}

static void destroy_plan(dp_device *device, dpi_plan *plan)
{
    dpi_choice_release(device, &plan->choice);
    free(plan->why);
    free(plan);
}

static void evict(dp_stream *stream)
{
    dpi_plan_cache *cache = &stream->plans;
    dpi_plan *plan = cache->oldest;
    while (plan && plan->running)
        plan = plan->newer;
    if (!plan)
        return;
    unlink_plan(cache, plan);
    dpi_table_remove(&cache->table, &plan->node);
    destroy_plan(stream->device, plan);
}

static dp_status make_plan(dp_stream *stream, dpi_arguments *arguments, const dpi_frame *parent,
                           const key *wanted, dpi_plan **out_plan)
{
    const dp_op_def *def = &arguments->op->def;
    dp_status status = dpi_arguments_check(arguments);
    if (status != DP_OK) {
        dpi_error_prefix("%s: %s", stream->device->id, def->name);
        return status;
    }
    const size_t key_bytes = wanted->count * sizeof *wanted->words;
    dpi_plan *plan = calloc(1, sizeof *plan + key_bytes + def->arg_count * sizeof(dpi_span));
    if (!plan)
        return dpi_no_host_memory();
    plan->node.key = wanted->hash;
    plan->word_count = wanted->count;
    memcpy(plan->words, wanted->words, key_bytes);
    plan->spans = (dpi_span *)(plan->words + wanted->count);
    DPI_FOR_EACH_BIT (i, arguments->tensors)
        plan->spans[i] = dpi_span_of(dpi_argument_tensor(arguments, i));

    dpi_text why;
    status = dpi_route_choose(stream->device, arguments, parent, &plan->choice, &why);
    if (status == DP_OK && plan->choice.method == DPI_HOST && !(plan->why = strdup(why.data)))
        status = dpi_no_host_memory();
    if (status != DP_OK) {
        destroy_plan(stream->device, plan);
        return status;
    }
    dpi_log(DP_LOG_DEBUG, "%s: planned %s in %s: %s", stream->device->id, def->name,
            dp_dtype_name(dpi_arguments_dtype(arguments)), why.data);
    if (stream->plans.table.count >= MAX_PLANS)
        evict(stream);
    dpi_table_insert(&stream->plans.table, &plan->node);
    link_as_newest(&stream->plans, plan);
    *out_plan = plan;
    return DP_OK;
}

dp_status dpi_plan_get(dp_stream *stream, dpi_arguments *arguments, const dpi_frame *parent,
                       dpi_plan **out_plan)
{
    dpi_plan_cache *cache = &stream->plans;
    key wanted;
    describe(arguments, &wanted);
    for (dpi_node *node = dpi_table_find(&cache->table, wanted.hash); node;
         node = dpi_node_match(node->next, wanted.hash)) {
        dpi_plan *plan = (dpi_plan *)node;
        if (plan->word_count != wanted.count ||
            memcmp(plan->words, wanted.words, wanted.count * sizeof *wanted.words) != 0)
            continue;
        unlink_plan(cache, plan);
        link_as_newest(cache, plan);
        *out_plan = plan;
        return DP_OK;
    }
    return make_plan(stream, arguments, parent, &wanted, out_plan);
}

void dpi_plan_cache_release(dp_stream *stream)
{
    for (dpi_node *node = dpi_table_drain(&stream->plans.table), *next; node; node = next) {
        next = node->next;
        destroy_plan(stream->device, (dpi_plan *)node);
    }
}
