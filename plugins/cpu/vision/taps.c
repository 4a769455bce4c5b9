/* The tables of filter.h. */
#include "rows.h"
#include "vision/filter.h"

enum { WIDEST_VECTOR = 16 };

static dp_status make_table(const dp_call *call, int64_t source, int64_t result, int64_t taps,
                            cpu_taps *table)
{
    *table = (cpu_taps){.source = source, .taps = taps, .length = result};
    const int64_t entries = taps * result + WIDEST_VECTOR;
    void *memory = NULL;
    if (entries > INT64_C(1) << 56)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "the table of the windows is too large");
    const dp_status status =
        dp_call_scratch(call, (uint64_t)entries * (sizeof(int32_t) + sizeof(float)), &memory);
    if (status != DP_OK)
        return status;
    table->places = memory;
    table->weights = (float *)(table->places + entries);
    for (int64_t i = 0; i < entries; i++) {
        table->places[i] = (int32_t)source;
        table->weights[i] = 0;
    }
    return DP_OK;
}

static void set_tap(const cpu_taps *table, int64_t result, int64_t tap, int64_t source,
                    float weight)
{
    table->places[tap * table->length + result] = (int32_t)source;
    table->weights[tap * table->length + result] = weight;
}

static float weight_of(const gpu_pool_window *pool, int axis, gpu_pool_places span)
{
    if (pool->divisor)
        return axis ? 1 : 1 / (float)pool->divisor;
    return 1 / (float)(pool->counts_padding ? span.padded : span.count);
}

dp_status cpu_pool_taps(const dp_call *call, const gpu_pool_window *pool, int axis, bool backward,
                        cpu_taps *out_taps)
{
    const gpu_pool_side *along = &pool->axes[axis];
    const dp_status status =
        backward ? make_table(call, along->output, along->input, gpu_pool_deepest(along), out_taps)
                 : make_table(call, along->input, along->output, gpu_pool_longest(along), out_taps);
    for (int64_t window = 0; status == DP_OK && window < along->output; window++) {
        const gpu_pool_places span = gpu_pool_span(along, window);
        const float weight = weight_of(pool, axis, span);
        /* The windows that hold a place are consecutive, so these taps differ. */
        const int64_t turn = window % out_taps->taps;
        for (int64_t tap = 0; tap < span.count; tap++) {
            const int64_t place = span.first + tap * span.step;
            if (backward)
                set_tap(out_taps, place, turn, window, weight);
            else
                set_tap(out_taps, window, tap, place, weight);
        }
    }
    return status;
}

dp_status cpu_resize_taps(const dp_call *call, const gpu_resize_side *axis, cpu_taps *out_taps)
{
    const dp_status status = make_table(call, axis->input, axis->output, axis->taps, out_taps);
    for (int64_t place = 0; status == DP_OK && place < axis->output; place++) {
        const gpu_resize_taps taps = gpu_resize_taps_at(axis, place);
        for (int tap = 0; tap < axis->taps; tap++)
            set_tap(out_taps, place, tap, taps.places[tap], (float)taps.weights[tap]);
    }
    return status;
}
