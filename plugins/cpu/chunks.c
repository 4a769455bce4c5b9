#include "chunks.h"
#include "move.h"
#include "pool.h"

typedef struct {
    cpu_chunk_function *function;
    const void *user;
    int64_t total, chunks, tasks;
} chunk_job;

static void chunk_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const chunk_job *job = data;
    const int64_t end = cpu_share(job->chunks, job->tasks, task + 1);
    for (int64_t chunk = cpu_share(job->chunks, job->tasks, task); chunk < end; chunk++)
        job->function(job->user, chunk * CPU_CHUNK,
                      cpu_min(CPU_CHUNK, job->total - chunk * CPU_CHUNK));
}

void cpu_walk_chunks(cpu_chunk_function *function, const void *user, int64_t total, int64_t grain)
{
    const int64_t chunks = cpu_divide_up(total, CPU_CHUNK);
    const chunk_job job = {function, user, total, chunks,
                           cpu_min(chunks, cpu_pool_split(total, grain))};
    cpu_pool_run(chunk_task, &job, job.tasks);
}

/* The tensor is not contiguous, so it has an axis. */
static void transfer(const dp_tensor *tensor, int64_t first, int64_t count, cpu_row row, bool read)
{
    const int64_t width = dp_dtype_bytes(tensor->dtype), columns = tensor->shape[tensor->rank - 1];
    for (int64_t done = 0, length; done < count; done += length) {
        const cpu_row dense = cpu_row_from(row, done);
        const cpu_row own = {(char *)tensor->data + dp_tensor_offset(tensor, first + done) * width,
                             tensor->strides[tensor->rank - 1], tensor->dtype, false};
        length = cpu_min(count - done, columns - (first + done) % columns);
        cpu_copy_row(read ? &dense : &own, read ? &own : &dense, length);
    }
}

cpu_row cpu_chunk_row(const dp_tensor *tensor, int64_t first, cpu_chunk *spare)
{
    char *data = dp_tensor_is_contiguous(tensor)
                     ? (char *)tensor->data + first * dp_dtype_bytes(tensor->dtype)
                     : spare->bytes;
    return (cpu_row){data, 1, tensor->dtype, false};
}

cpu_row cpu_chunk_read(const dp_tensor *tensor, int64_t first, int64_t count, cpu_chunk *spare)
{
    const cpu_row row = cpu_chunk_row(tensor, first, spare);
    if (row.data == spare->bytes)
        transfer(tensor, first, count, row, true);
    return row;
}

void cpu_chunk_write(const dp_tensor *tensor, int64_t first, int64_t count, cpu_row row)
{
    if (!dp_tensor_is_contiguous(tensor))
        transfer(tensor, first, count, row, false);
}
