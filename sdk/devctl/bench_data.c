#include "bench_data.h"

#include "text.h"

#include <execute.h>
#include <stdlib.h>

/* 257 is prime, so rows of the usual lengths differ from their neighbours; copies stay aligned. */
enum { TILE_ELEMENTS = 257 * 64 };

/* Where a tensor lies in its block. */
typedef struct placement {
    dp_tensor view;
    uint64_t first; /* the byte of the element whose indices are all 0 */
    uint64_t bytes;
} placement;

/* Frees `host`, once the copy has run. */
static bool upload(bench_timer *timer, void *memory, void *host, uint64_t bytes)
{
    const bool copied = bench_check(timer, dp_copy_to_device(timer->stream, memory, host, bytes)) &&
                        bench_check(timer, dp_stream_synchronize(timer->stream));
    free(host);
    return copied;
}

bool bench_fill(bench_timer *timer, void *memory, uint64_t bytes, dp_dtype dtype,
                const dp_recipe *recipe)
{
    const int64_t count = (int64_t)bytes / dp_dtype_bytes(dtype);
    dp_tensor tile =
        dp_tensor_make(NULL, dtype, 1, &(int64_t){count < TILE_ELEMENTS ? count : TILE_ELEMENTS});
    uint64_t done = dp_tensor_bytes(&tile);
    uint64_t random = (uintptr_t)memory;
    tile.data = checked(calloc(done + 1, 1));
    dp_data_fill(&tile, recipe, &random);
    bool good = upload(timer, memory, tile.data, done);
    for (; good && done < bytes; done *= 2)
        good = bench_check(timer, dp_copy_on_device(timer->stream, (char *)memory + done, memory,
                                                    done < bytes - done ? done : bytes - done));
    return good;
}

static placement place(const dp_case *test, uint32_t index)
{
    placement result = {.view = test->call.tensors[index]};
    const int64_t offset = dp_variant_place(test, DP_VARIANT_PLAIN, 0, index, &result.view);
    int64_t begin;
    int64_t end;
    dp_tensor_span(&result.view, &begin, &end);
    result.first = (uint64_t)(offset * dp_dtype_bytes(result.view.dtype) - begin);
    result.bytes = result.first + (uint64_t)end;
    return result;
}

/* Outputs are filled too, so that no timed call is the first to touch a page. */
static bool fill_argument(bench_timer *timer, const bench_case *source, uint32_t index,
                          placement where, void *block)
{
    if (!bench_case_is_literal(source, index))
        return bench_fill(timer, block, where.bytes, where.view.dtype,
                          &source->test.recipes[index]);
    dp_tensor dense = source->test.call.tensors[index];
    char *image = checked(calloc(where.bytes + 1, 1));
    dense.data = checked(calloc(dp_tensor_bytes(&dense) + 1, 1));
    where.view.data = image + where.first;
    bench_case_values(source, index, &dense);
    dp_data_scatter(&where.view, dense.data);
    free(dense.data);
    return upload(timer, block, image, where.bytes);
}

static bool create_argument(bench_data *self, const bench_case *source, uint32_t index)
{
    bench_timer *timer = self->timer;
    const placement where = place(&source->test, index);
    for (bench_set *set = self->sets; set < self->sets + self->count; set++) {
        void **block = &set->blocks[index];
        if (!bench_check(timer, dp_memory_alloc(timer->stream, where.bytes, block)))
            return false;
        set->call.tensors[index] = where.view;
        set->call.tensors[index].data = *block ? (char *)*block + where.first : NULL;
        const bool filled =
            set == self->sets
                ? fill_argument(timer, source, index, where, *block)
                : bench_check(timer, dp_copy_on_device(timer->stream, *block,
                                                       self->sets->blocks[index], where.bytes));
        if (!filled)
            return false;
    }
    return true;
}

static bool pack_argument(bench_data *self, bench_set *set, uint32_t index)
{
    bench_timer *timer = self->timer;
    dp_tensor packed;
    if (!bench_check(timer, dp_tensor_pack(timer->stream, self->op, set->call.args, set->call.count,
                                           index, &packed)))
        return false;
    void *unpacked = NULL;
    if (packed.data != set->call.tensors[index].data) {
        unpacked = set->blocks[index];
        set->blocks[index] = packed.data;
    }
    set->call.tensors[index] = packed;
    return bench_check(timer, dp_memory_free(timer->stream, unpacked));
}

bool bench_data_create(bench_timer *timer, const bench_case *source, size_t count,
                       bench_data *out_data)
{
    const dp_case *test = &source->test;
    *out_data = (bench_data){.timer = timer,
                             .op = test->def->number,
                             .sets = checked(calloc(count, sizeof(bench_set))),
                             .count = count};
    for (size_t set = 0; set < count; set++)
        dp_operands_copy(&out_data->sets[set].call, &test->call);
    for (uint32_t i = 0; i < test->call.count; i++)
        if (dp_operands_has(&test->call, i) && !create_argument(out_data, source, i))
            return false;
    for (uint32_t i = 0; i < test->call.count; i++)
        for (size_t set = 0; test->recipes[i].constant && set < count; set++)
            if (!pack_argument(out_data, &out_data->sets[set], i))
                return false;
    return true;
}

static dp_status call_next(void *user)
{
    bench_data *self = user;
    const dp_operands *call = &self->sets[self->next].call;
    if (++self->next == self->count)
        self->next = 0;
    return dp_op_call(self->timer->stream, self->op, call->args, call->count);
}

bench_work bench_data_work(bench_data *self)
{
    return (bench_work){call_next, self};
}

bool bench_data_release(bench_data *self, bool succeeded)
{
    for (bench_set *set = self->sets; set < self->sets + self->count; set++)
        succeeded = dp_execute_release(self->timer->stream, set->blocks, set->call.count, succeeded,
                                       &self->timer->failure);
    free(self->sets);
    return succeeded;
}
