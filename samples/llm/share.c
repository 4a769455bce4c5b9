#include "share.h"

/* Cuts at multiples of this leave the rows of the matrices aligned. */
enum { PLAIN_UNIT = 32 };

/* Attention needs as many query heads for each of its key heads. So a rank takes whole key heads,
 * or where there are too few, some of the query heads of one that it shares with its neighbours. */
static void share_heads(const model_config *config, const team *crew, model_share *share)
{
    const int64_t queries = config->heads / config->kv_heads;
    if (crew->ranks <= config->kv_heads) {
        share->kv_heads = share_of(config->kv_heads, crew->ranks, crew->rank);
        share->heads = times(share->kv_heads, queries);
        return;
    }
    const int64_t key = holder_of(crew->ranks, config->kv_heads, crew->rank);
    const extent neighbours = share_of(crew->ranks, config->kv_heads, key);
    const extent own = share_of(queries, neighbours.count, crew->rank - neighbours.first);
    share->heads = (extent){config->heads, key * queries + own.first, own.count};
    share->kv_heads = (extent){config->kv_heads, key, own.count > 0};
}

/* The columns of the units from `first` up to `end`. The last unit of all may be short. */
static extent of_units(int64_t whole, int64_t unit, int64_t first, int64_t end)
{
    const int64_t start = smaller(first * unit, whole);
    return (extent){whole, start, smaller(end * unit, whole) - start};
}

static extent whole_groups(extent columns)
{
    return of_units(columns.whole, GROUP_WEIGHTS, columns.first / GROUP_WEIGHTS,
                    divide_up(columns.first + columns.count, GROUP_WEIGHTS));
}

model_share share_plan(const model_config *config, const team *crew, bool quantized)
{
    const int64_t unit = quantized ? GROUP_WEIGHTS : PLAIN_UNIT;
    const extent units = share_of(divide_up(config->intermediate, unit), crew->ranks, crew->rank);
    model_share share = {
        .comm = crew->devices,
        .leads = crew->rank == 0,
        .inner = of_units(config->intermediate, unit, units.first, units.first + units.count)};
    share_heads(config, crew, &share);
    share.attended = times(share.heads, config->head_size);
    if (quantized && share.heads.count)
        share.attended = whole_groups(share.attended);
    return share;
}
