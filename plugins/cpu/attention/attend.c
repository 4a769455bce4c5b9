/* Two forms. Many queries lie across the lanes, so both products run on the register-blocked kernel
 * and the softmax needs no sum across lanes; the multipliers bound that. A few queries read the
 * cache where it lies, page by page, which memory bounds. */
#include "attention/attend.h"
#include "matmul/thin.h"
#include "vector/access.h"
#include "vector/functions.h"

#include <float.h>
#include <math.h>

/* Keys per round of each form, and the most queries of one token that count as few. */
enum { WIDE_KEYS = 48, THIN_KEYS = 256, FEW = 8 };

typedef struct {
    float *queries, *sums; /* MAX_QUERIES heads each */
    float *weights;
    float *staged; /* WIDE_KEYS keys or values in f32 */
    float *largest, *total;
} workspace;

int64_t PER_ISA(cpu_attend_scratch)(int64_t head_size)
{
    return (2 * MAX_QUERIES + WIDE_KEYS) * head_size + (WIDE_KEYS + 2) * MAX_QUERIES;
}

static workspace start_workspace(float *scratch, int64_t head_size)
{
    _Static_assert(FEW * THIN_KEYS <= WIDE_KEYS * MAX_QUERIES, "both forms share `weights`");
    workspace space = {.largest = scratch, .total = scratch + MAX_QUERIES};
    space.weights = space.total + MAX_QUERIES;
    space.queries = space.weights + WIDE_KEYS * MAX_QUERIES;
    space.sums = space.queries + MAX_QUERIES * head_size;
    space.staged = space.sums + MAX_QUERIES * head_size;
    /* Finite, so that a first round of nothing but -inf gives weights of 0 and not NaN. */
    for (int query = 0; query < MAX_QUERIES; query++) {
        space.largest[query] = -FLT_MAX;
        space.total[query] = 0;
    }
    return space;
}

/* Moves one query's head between q or out and floats that are `stride` apart. */
static void transfer(const cpu_queries *of, const dp_tensor *tensor, int64_t query, float *floats,
                     int64_t stride)
{
    const int64_t place[] = {of->first_token + query / of->heads,
                             of->first_head + query % of->heads};
    const cpu_row head = cpu_tensor_row(tensor, 3, place);
    const cpu_row row = {(char *)floats, stride, DP_F32, false};
    const bool outwards = tensor == of->out;
    PER_ISA(cpu_convert_row)(outwards ? &head : &row, outwards ? &row : &head, tensor->shape[2]);
}

/* A query's partial result is its sums, then these. */
enum { LARGEST, TOTAL, EXTRAS };

static void keep_partial(const cpu_queries *of, const workspace *space, int64_t query,
                         const cpu_row *sums)
{
    const int64_t size = of->q->shape[2];
    float *partial = of->partial + query * (size + EXTRAS);
    const cpu_row target = cpu_float_row(partial);
    PER_ISA(cpu_convert_row)(&target, sums, size);
    partial[size + LARGEST] = space->largest[query];
    partial[size + TOTAL] = space->total[query];
}

/* The keys or values from `key` on, up to `end` or the end of their page. */
static cpu_matrix cached(const cpu_queries *of, const dp_tensor *cache, int64_t key, int64_t end)
{
    const int64_t size = cache->shape[2];
    const int64_t place[] = {of->pages[key / size * of->page_stride], of->cache_head, key % size};
    return (cpu_matrix){cpu_tensor_row(cache, 4, place).data,
                        cache->dtype,
                        cpu_min(end - key, size - place[2]),
                        cache->shape[3],
                        cache->strides[2],
                        cache->strides[3]};
}

static void stage(const cpu_queries *of, const dp_tensor *cache, int64_t key, int64_t end,
                  float *staged)
{
    while (key < end) {
        cpu_matrix run = cached(of, cache, key, end);
        key += run.rows;
        if (run.row_stride == run.columns * run.column_stride) {
            run.columns *= run.rows;
            run.rows = 1;
        }
        for (int64_t row = 0; row < run.rows; row++, staged += run.columns) {
            const cpu_row source = cpu_matrix_row(&run, row), target = cpu_float_row(staged);
            PER_ISA(cpu_convert_row)(&target, &source, run.columns);
        }
    }
}

/* Turns the logits of LANES queries into weights, and shrinks what earlier rounds summed. */
static void weigh_wide(const cpu_queries *of, const workspace *space, int64_t query, int64_t key,
                       int64_t keys)
{
    const float scale = of->scale;
    const vfloat tokens =
        (__builtin_convertvector(vlanes(), vfloat) + ((float)query + 0.5F)) / (float)of->heads;
    const vfloat before = vload(space->largest + query);
    const int64_t shared = of->visible - key;
    float *weights = space->weights + query;
    vfloat largest = before;
    for (int64_t index = 0; index < keys; index++) {
        vfloat logit = vload(weights + index * MAX_QUERIES) * scale;
        if (index >= shared)
            logit = vselect(tokens > (float)(index - shared + 1), logit, vsplat(-INFINITY));
        vstore(weights + index * MAX_QUERIES, logit);
        largest = vmax(logit, largest);
    }
    vfloat total = vsplat(0);
    for (int64_t index = 0; index < keys; index++) {
        const vfloat weight = vexp(vload(weights + index * MAX_QUERIES) - largest);
        vstore(weights + index * MAX_QUERIES, weight);
        total += weight;
    }
    const vfloat shrink = vexp(before - largest);
    vstore(space->largest + query, largest);
    vstore(space->total + query, vfma(vload(space->total + query), shrink, total));
    float *sums = space->sums + query;
    for (int64_t left = key > of->first_key ? of->q->shape[2] : 0; left > 0;
         left--, sums += MAX_QUERIES)
        vstore(sums, vload(sums) * shrink);
}

/* A row without any weight gives 0. */
INLINE vfloat divisor(vfloat total)
{
    return vselect(total == 0, vsplat(1), total);
}

static void finish_wide(const cpu_queries *of, const workspace *space)
{
    const int64_t count = of->tokens * of->heads;
    if (of->partial) {
        for (int64_t query = 0; query < count; query++)
            keep_partial(of, space, query,
                         &(cpu_row){(char *)(space->sums + query), MAX_QUERIES, DP_F32, false});
        return;
    }
    for (int64_t i = 0; i < of->q->shape[2] * MAX_QUERIES; i += LANES)
        if (i % MAX_QUERIES < count)
            vstore(space->sums + i,
                   vload(space->sums + i) / divisor(vload(space->total + i % MAX_QUERIES)));
    for (int64_t query = 0; query < count; query++)
        transfer(of, of->out, query, space->sums + query, MAX_QUERIES);
}

/* Queries, weights and sums are all stored transposed, with one column for each query. */
static void attend_wide(const cpu_queries *of, const workspace *space)
{
    const int64_t size = of->q->shape[2], count = of->tokens * of->heads;
    const int64_t length = cpu_min(of->visible + of->tokens - 1, of->end_key);
    const int64_t padded = cpu_round_up(count, PANEL);
    memset(space->queries, 0, (size_t)(MAX_QUERIES * size) * sizeof(float));
    for (int64_t query = 0; query < count; query++)
        transfer(of, of->q, query, space->queries + query, MAX_QUERIES);

    cpu_product logits = {.a = space->staged,
                          .b_panel = PANEL * sizeof(float),
                          .b_step = MAX_QUERIES * sizeof(float),
                          .b_dtype = DP_F32,
                          .c_row = MAX_QUERIES,
                          .panels = padded / PANEL};
    cpu_product sums = logits;
    logits.a_row = logits.steps = sums.a_step = sums.rows = size;
    logits.a_step = sums.a_row = 1;
    logits.b = (const char *)space->queries;
    logits.c = space->weights;
    sums.b = (const char *)space->weights;
    sums.c = space->sums;
    for (int64_t key = of->first_key; key < length; key += WIDE_KEYS) {
        const int64_t keys = logits.rows = sums.steps = cpu_min(WIDE_KEYS, length - key);
        stage(of, of->k_cache, key, key + keys, space->staged);
        PER_ISA(cpu_multiply)(&logits);
        for (int64_t query = 0; query < padded; query += LANES)
            weigh_wide(of, space, query, key, keys);
        stage(of, of->v_cache, key, key + keys, space->staged);
        sums.accumulate = key > of->first_key;
        PER_ISA(cpu_multiply)(&sums);
    }
    finish_wide(of, space);
}

static void scale_floats(float *floats, int64_t length, float factor)
{
    const cpu_row row = cpu_float_row(floats);
    for (int64_t i = 0; i < length; i += LANES)
        store(DP_F32, row, i, length, load(DP_F32, row, i, length) * factor);
}

static void write_out(const cpu_queries *of, int64_t query, float *sums, float total)
{
    scale_floats(sums, of->q->shape[2], 1 / divisor(vsplat(total))[0]);
    transfer(of, of->out, query, sums, 1);
}

static void weigh_thin(const cpu_queries *of, const workspace *space, int64_t query, int64_t keys)
{
    float *weights = space->weights + query * THIN_KEYS;
    const float before = space->largest[query];
    vfloat peaks = vsplat(before), total = vsplat(0);
    for (int64_t i = 0; i < keys; i += LANES) {
        const vfloat logit = vfirst(vload(weights + i) * of->scale, keys - i, -INFINITY);
        vstore(weights + i, logit);
        peaks = vmax(logit, peaks);
    }
    const float largest = space->largest[query] = vlargest(peaks);
    for (int64_t i = 0; i < keys; i += LANES) {
        const vfloat weight = vexp(vload(weights + i) - largest);
        vstore(weights + i, weight);
        total += weight;
    }
    const float shrink = vexp(vsplat(before - largest))[0];
    space->total[query] = space->total[query] * shrink + vsum(total);
    scale_floats(space->sums + query * of->q->shape[2], of->q->shape[2], shrink);
}

/* Pages lie anywhere, so the processor cannot guess the next. NULL beyond the last key. */
static const char *address_of(const cpu_queries *of, const dp_tensor *cache, int64_t key,
                              int64_t length)
{
    return key < length ? cached(of, cache, key, length).data : NULL;
}

static void attend_thin(const cpu_queries *of, const workspace *space)
{
    const int64_t size = of->q->shape[2], count = of->heads;
    const int64_t length = cpu_min(of->visible, of->end_key);
    memset(space->sums, 0, (size_t)(count * size) * sizeof(float));
    for (int64_t query = 0; query < count; query++)
        transfer(of, of->q, query, space->queries + query * size, 1);

    cpu_thin_product logits = {space->queries, size, .c_row = THIN_KEYS, .rows = count};
    cpu_thin_product sums = {.a_row = THIN_KEYS, .c = space->sums, .c_row = size, .rows = count};
    for (int64_t first = of->first_key; first < length; first += THIN_KEYS) {
        const int64_t end = cpu_min(first + THIN_KEYS, length);
        memset(space->weights, 0, (size_t)(count * THIN_KEYS) * sizeof(float));
        for (int64_t key = first; key < end; key += logits.b.columns) {
            logits.b = cpu_matrix_transposed(cached(of, of->k_cache, key, end));
            logits.next = key + logits.b.columns < end
                              ? address_of(of, of->k_cache, key + logits.b.columns, end)
                              : address_of(of, of->v_cache, first, end);
            logits.c = space->weights + (key - first);
            PER_ISA(cpu_multiply_thin)(&logits);
        }
        for (int64_t query = 0; query < count; query++)
            weigh_thin(of, space, query, end - first);
        for (int64_t key = first; key < end; key += sums.b.rows) {
            sums.b = cached(of, of->v_cache, key, end);
            sums.next = address_of(of, key + sums.b.rows < end ? of->v_cache : of->k_cache,
                                   key + sums.b.rows, length);
            sums.a = space->weights + (key - first);
            PER_ISA(cpu_multiply_thin)(&sums);
        }
    }
    for (int64_t query = 0; query < count; query++) {
        const cpu_row row = cpu_float_row(space->sums + query * size);
        if (of->partial)
            keep_partial(of, space, query, &row);
        else
            write_out(of, query, space->sums + query * size, space->total[query]);
    }
}

void PER_ISA(cpu_attend)(const cpu_queries *queries, float *scratch)
{
    const int64_t size = queries->q->shape[2];
    if (queries->tokens * queries->heads > FEW) {
        const workspace space = start_workspace(scratch, size);
        attend_wide(queries, &space);
        return;
    }
    cpu_queries token = *queries;
    for (int64_t left = queries->tokens; left > 0; left--, token.first_token++, token.visible++) {
        const workspace space = start_workspace(scratch, size);
        attend_thin(&token, &space);
        if (token.partial)
            token.partial += token.heads * (size + EXTRAS);
    }
}

static void add_partial(float *sums, const float *other, int64_t size)
{
    const float largest = fmaxf(sums[size + LARGEST], other[size + LARGEST]);
    const float own = expf(sums[size + LARGEST] - largest);
    const float others = expf(other[size + LARGEST] - largest);
#pragma omp simd
    for (int64_t i = 0; i < size + EXTRAS; i++)
        sums[i] = sums[i] * own + other[i] * others;
    sums[size + LARGEST] = largest;
}

void PER_ISA(cpu_join_partials)(const cpu_queries *queries, int64_t count)
{
    const int64_t size = queries->q->shape[2];
    for (int64_t query = 0; query < queries->tokens * queries->heads; query++) {
        float *sums = queries->partial + query * (size + EXTRAS);
        for (int64_t part = 1; part < count; part++)
            add_partial(sums, sums + part * cpu_partial_floats(size), size);
        write_out(queries, query, sums, sums[size + TOTAL]);
    }
}
