#include "plan.h"

#include "stream.h"
#include "util.h"

#include <stdlib.h>

enum { MAX_PLANS = 1024, MAX_WORDS = 2 + DP_MAX_ARGS * (2 + 2 * DP_MAX_RANK) };
_Static_assert(DPI_MAX_LIST_LENGTH <= 2 * DP_MAX_RANK, "a list takes no more words than a tensor");

/* Everything of a call that checking and routing may look at. */
typedef struct key {
    uint32_t count;
    uint64_t hash;
    uint64_t words[MAX_WORDS];
} key;

typedef struct key_writer {
    uint64_t *next;
    uint64_t hash;
} key_writer;

/* Words are hashed as they are written, and in pairs: only the rotation waits for earlier ones. */
static inline void append(key_writer *writer, uint64_t first, uint64_t second)
{
    *writer->next++ = first;
    *writer->next++ = second;
    writer->hash = (writer->hash << 7 | writer->hash >> 57) ^
                   (first * UINT64_C(0xff51afd7ed558ccd) + second * UINT64_C(0xc4ceb9fe1a85ec53));
}

static inline void describe_tensor(const dp_tensor *tensor, key_writer *writer)
{
    const uint64_t alignment = (uint64_t)__builtin_ctzll((uintptr_t)tensor->data | 256);
    const int32_t rank = tensor->rank;
    append(writer,
           DP_VALUE_TENSOR | alignment << 8 | (uint64_t)rank << 16 | (uint64_t)tensor->dtype << 32,
           tensor->layout);
    for (int32_t axis = 0; axis < rank; axis++)
        append(writer, (uint64_t)tensor->shape[axis], (uint64_t)tensor->strides[axis]);
}

static inline void describe_list(const dp_value *list, key_writer *writer)
{
    append(writer, DP_VALUE_INTS, list->count);
    for (uint32_t item = 0; item < list->count; item += 2)
        append(writer, (uint64_t)list->as.integers[item],
               item + 1 < list->count ? (uint64_t)list->as.integers[item + 1] : 0);
}

static inline void describe(const dpi_arguments *arguments, key *out_key)
{
    const dp_op_def *def = &arguments->op->def;
    key_writer writer = {out_key->words, 0};
    append(&writer, def->number, 0);
    for (uint32_t i = 0; i < def->arg_count; i++) {
        const dp_value *value = &arguments->values[i];
        if (value->kind == DP_VALUE_TENSOR)
            describe_tensor(value->as.tensor, &writer);
        else if (value->kind == DP_VALUE_INTS)
            describe_list(value, &writer);
        else if (arguments->op->varying >> i & 1) /* an older kernel may need it at its default */
            append(&writer, value->kind,
                   def->args[i].flags & DP_ARG_OPTIONAL && dpi_argument_is_default(arguments, i));
        else
            append(&writer, value->kind, (uint64_t)value->as.integer);
    }
    out_key->count = (uint32_t)(writer.next - out_key->words);
    out_key->hash = writer.hash;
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
    if (stream->plans.table.count >= MAX_PLANS && !stream->plans.keeps_all)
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

void dpi_plan_cache_release(dp_device *device, dpi_plan_cache *cache)
{
    for (dpi_node *node = dpi_table_drain(&cache->table), *next; node; node = next) {
        next = node->next;
        destroy_plan(device, (dpi_plan *)node);
    }
}
