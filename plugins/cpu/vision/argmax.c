/* Maximum pooling that needs the places of the maxima. Lanes hold channels in either layout. */
#include "pool.h"
#include "vector/access.h"
#include "vector/greatest.h"
#include "vision/filter.h"

enum { GRAIN = 16384, WIDEST_BLOCK = 64 };

typedef struct {
    gpu_pool_window pool;
    const dp_tensor *x, *pooled; /* `pooled` is out, or dout */
    const dp_tensor *indices, *dx;
    float *sums; /* for the gradient: `floats` for each task, as [H, W, channels] */
    int64_t floats;
    int64_t channels; /* of a block */
    int64_t blocks, units, tasks;
} search_job;

/* Some channels of one image. */
typedef struct {
    int64_t image, channel, count;
} block;

static block block_at(const search_job *job, int64_t number)
{
    const int64_t channel = number % job->blocks * job->channels;
    return (block){number / job->blocks, channel,
                   cpu_min(job->x->shape[1] - channel, job->channels)};
}

INLINE cpu_row pixel_of(const dp_tensor *tensor, block of, int64_t row, int64_t column)
{
    const int64_t *strides = tensor->strides;
    const int64_t offset =
        of.image * strides[0] + of.channel * strides[1] + row * strides[2] + column * strides[3];
    return (cpu_row){(char *)tensor->data + offset * dp_dtype_bytes(tensor->dtype), strides[1],
                     tensor->dtype, false};
}

/* Of one window, for each channel of a block. */
typedef struct {
    float values[WIDEST_BLOCK];
    int32_t places[WIDEST_BLOCK];
} maxima;

INLINE void search(dp_dtype dense, const dp_tensor *x, block of, gpu_pool_places rows,
                   gpu_pool_places columns, maxima *found)
{
    const cpu_row corner = pixel_of(x, of, rows.first, columns.first);
    const int64_t down = rows.step * x->strides[2] * dp_dtype_bytes(x->dtype);
    const int64_t across = columns.step * x->strides[3] * dp_dtype_bytes(x->dtype);
    const vuint first = (vuint){0} + (uint32_t)(rows.first * x->shape[3] + columns.first);
    for (int64_t channel = 0; channel < of.count; channel += LANES) {
        vfloat largest = vsplat(-INFINITY);
        vuint best = first, start = first;
        for (int64_t i = 0; i < rows.count; i++, start += (uint32_t)(rows.step * x->shape[3])) {
            vuint place = start;
            for (int64_t j = 0; j < columns.count; j++, place += (uint32_t)columns.step) {
                const cpu_row pixel = {corner.data + i * down + j * across, corner.stride,
                                       corner.dtype, false};
                const vfloat value = load(dense, pixel, channel, of.count);
                const vint kept = (value <= largest) | visnan(largest);
                largest = vselect(kept, largest, value);
                best = (vuint)vselect_int(kept, (vint)best, (vint)place);
            }
        }
        vstore(found->values + channel, largest);
        vstore(found->places + channel, (vfloat)best);
    }
}

static void search_window(const search_job *job, block of, gpu_pool_places rows, int64_t window,
                          maxima *found)
{
    const gpu_pool_places columns = gpu_pool_span(&job->pool.axes[1], window);
    if (job->x->strides[1] == 1 && job->x->dtype == DP_F32)
        search(DP_F32, job->x, of, rows, columns, found);
    else if (job->x->strides[1] == 1 && job->x->dtype == DP_BF16)
        search(DP_BF16, job->x, of, rows, columns, found);
    else
        search(0, job->x, of, rows, columns, found);
}

static void store_pixel(cpu_row pixel, const float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES)
        store(0, pixel, i, count, vload(values + i));
}

static void store_places(cpu_row pixel, const int32_t *places, int64_t count)
{
    int64_t *target = (int64_t *)pixel.data;
    if (pixel.stride == 1) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            target[i] = places[i];
        return;
    }
    for (int64_t i = 0; i < count; i++)
        target[i * pixel.stride] = places[i];
}

/* A unit is a block's row of the result. */
static void indices_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const search_job *job = data;
    const int64_t height = job->pooled->shape[2];
    const int64_t end = cpu_share(job->units, job->tasks, task + 1);
    maxima found = {0};
    for (int64_t unit = cpu_share(job->units, job->tasks, task); unit < end; unit++) {
        const block of = block_at(job, unit / height);
        const int64_t row = unit % height;
        const gpu_pool_places rows = gpu_pool_span(&job->pool.axes[0], row);
        for (int64_t column = 0; column < job->pooled->shape[3]; column++) {
            search_window(job, of, rows, column, &found);
            store_pixel(pixel_of(job->pooled, of, row, column), found.values, of.count);
            store_places(pixel_of(job->indices, of, row, column), found.places, of.count);
        }
    }
}

static void add_windows(const search_job *job, block of, float *sums)
{
    maxima found = {0};
    float terms[WIDEST_BLOCK] = {0};
    for (int64_t row = 0; row < job->pooled->shape[2]; row++) {
        const gpu_pool_places rows = gpu_pool_span(&job->pool.axes[0], row);
        for (int64_t column = 0; column < job->pooled->shape[3]; column++) {
            const cpu_row dout = pixel_of(job->pooled, of, row, column);
            for (int64_t i = 0; i < of.count; i += LANES)
                vstore(terms + i, load(0, dout, i, of.count));
            search_window(job, of, rows, column, &found);
            for (int64_t i = 0; i < of.count; i++)
                sums[found.places[i] * of.count + i] += terms[i];
        }
    }
}

/* A unit is a block, whose windows are added in order. */
static void gradient_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const search_job *job = data;
    const int64_t height = job->x->shape[2], width = job->x->shape[3];
    float *sums = job->sums + task * job->floats;
    const int64_t end = cpu_share(job->units, job->tasks, task + 1);
    for (int64_t unit = cpu_share(job->units, job->tasks, task); unit < end; unit++) {
        const block of = block_at(job, unit);
        memset(sums, 0, (size_t)job->floats * sizeof *sums);
        add_windows(job, of, sums);
        for (int64_t row = 0; row < height; row++)
            for (int64_t column = 0; column < width; column++)
                store_pixel(pixel_of(job->dx, of, row, column),
                            sums + (row * width + column) * of.count, of.count);
    }
}

/* Channels that lie apart are so many streams through memory, so a block has few of them. */
static search_job job_of(const gpu_pool_window *pool, const dp_tensor *x, const dp_tensor *pooled)
{
    const int64_t channels = cpu_min(x->shape[1], x->strides[1] == 1 ? WIDEST_BLOCK : LANES);
    return (search_job){.pool = *pool,
                        .x = x,
                        .pooled = pooled,
                        .channels = channels,
                        .blocks = cpu_divide_up(x->shape[1], channels)};
}

void PER_ISA(cpu_pool_indices)(const gpu_pool_window *pool, const dp_tensor *x,
                               const dp_tensor *out, const dp_tensor *indices)
{
    search_job job = job_of(pool, x, out);
    job.indices = indices;
    job.units = out->shape[0] * job.blocks * out->shape[2];
    job.tasks = cpu_min(job.units, cpu_pool_split(dp_tensor_count(x), GRAIN));
    cpu_pool_run(indices_task, &job, job.tasks);
}

dp_status PER_ISA(cpu_pool_max_gradient)(const dp_call *call, const gpu_pool_window *pool,
                                         const dp_tensor *dout, const dp_tensor *x,
                                         const dp_tensor *dx)
{
    search_job job = job_of(pool, x, dout);
    job.dx = dx;
    job.units = dx->shape[0] * job.blocks;
    job.tasks =
        cpu_min(cpu_min(job.units, cpu_pool_threads()), cpu_pool_split(dp_tensor_count(dx), GRAIN));
    job.floats = dx->shape[2] * dx->shape[3] * job.channels + LANES;
    const dp_status status = dp_call_scratch(
        call, (uint64_t)(job.tasks * job.floats) * sizeof(float), (void **)&job.sums);
    if (status == DP_OK)
        cpu_pool_run(gradient_task, &job, job.tasks);
    return status;
}
