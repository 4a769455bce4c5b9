#include "conv/filters.h"
#include "blocks.h"
#include "matmul/panels.h"
#include "move.h"
#include "pool.h"

enum { GRAIN_BYTES = 64 << 10 };

typedef struct {
    const cpu_conv *conv;
    char *panels, *scratch;
    int64_t count, tasks, thread_bytes;
} pack_job;

static bool is_matrix(const dp_tensor *weight, cpu_matrix *out_matrix)
{
    const int64_t channels = weight->shape[CHANNEL], taps = cpu_pixels(weight);
    int64_t stride;
    *out_matrix = (cpu_matrix){weight->data,
                               weight->dtype,
                               channels * taps,
                               weight->shape[0],
                               taps == 1 ? weight->strides[CHANNEL] : 1,
                               weight->strides[0]};
    return taps == 1 || (cpu_has_even_pixels(weight, SPACE, &stride) && stride == channels);
}

bool PER_ISA(cpu_filter_matrix)(const cpu_conv *conv, cpu_matrix *out_matrix)
{
    return is_matrix(&conv->weight, out_matrix);
}

/* Filters that are no matrix become one in the cache, a panel at a time. */
static void pack_task(const void *data, int64_t task, int thread)
{
    const pack_job *job = data;
    const cpu_conv *conv = job->conv;
    const int64_t filters = cpu_group_filters(conv), panels = cpu_group_panels(conv);
    const int64_t end = cpu_share(job->count, job->tasks, task + 1);
    for (int64_t panel = cpu_share(job->count, job->tasks, task); panel < end; panel++) {
        const int64_t first = panel % panels * PANEL;
        const dp_tensor part = cpu_view_images(&conv->weight, panel / panels * filters + first,
                                               cpu_min(PANEL, filters - first));
        cpu_matrix matrix;
        if (!is_matrix(&part, &matrix)) {
            const dp_tensor copy =
                cpu_view_channels_last(&part, job->scratch + thread * job->thread_bytes);
            cpu_copy_tensor(&copy, &part);
            is_matrix(&copy, &matrix);
        }
        char *target = job->panels + panel * cpu_panel_bytes(matrix.dtype, matrix.rows);
        PER_ISA(cpu_pack_panels)(target, &matrix);
    }
}

dp_status PER_ISA(cpu_pack_filters)(const cpu_conv *conv, cpu_room *room, char *panels)
{
    pack_job job = {.conv = conv,
                    .panels = panels,
                    .count = conv->groups * cpu_group_panels(conv),
                    .thread_bytes = cpu_panel_bytes(conv->weight.dtype, cpu_conv_depth(conv))};
    job.tasks = cpu_min(job.count, cpu_pool_split(cpu_filter_bytes(conv), GRAIN_BYTES));
    const dp_status status = cpu_room_reserve(room, job.thread_bytes * cpu_pool_threads());
    job.scratch = room->data;
    if (status == DP_OK)
        cpu_pool_run(pack_task, &job, job.tasks);
    return status;
}
