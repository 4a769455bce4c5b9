/* mpirun -n N all_reduce DEVICE: dp_comm_all_reduce beside a bare MPI_Allreduce of host memory, on
 * f32 sums. The two take turns, and a turn's time is that of its slowest rank. */
#include <devplug/collectives.h>
#include <devplug/devplug.h>

#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { TURNS = 31, TURN_BYTES = 64 << 20, MOST_CALLS = 200 };

typedef struct job {
    dp_stream *stream;
    dp_comm *comm;
    int rank, ranks;
} job;

typedef struct buffers {
    int count;
    float *source, *target;
    void *device_source, *device_target;
} buffers;

static void require(bool holds, const char *otherwise)
{
    if (holds)
        return;
    fprintf(stderr, "all_reduce: %s\n", otherwise);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static void check(dp_status status)
{
    require(status == DP_OK, dp_last_error());
}

static double time_turn(const job *self, const buffers *data, bool ours, int calls)
{
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    for (int call = 0; call < calls && ours; call++)
        check(dp_comm_all_reduce(self->stream, self->comm, data->device_target, data->device_source,
                                 (uint64_t)data->count, DP_F32, DP_REDUCE_SUM));
    for (int call = 0; call < calls && !ours; call++)
        MPI_Allreduce(data->source, data->target, data->count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    check(dp_stream_synchronize(self->stream));
    const double own = (MPI_Wtime() - start) / calls;
    double slowest = 0;
    MPI_Allreduce(&own, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return slowest;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values)
{
    qsort(values, TURNS, sizeof *values, by_value);
    return values[TURNS / 2];
}

static void measure(const job *self, int bytes)
{
    const uint64_t size = (uint64_t)bytes;
    buffers data = {.count = bytes / 4, .source = malloc(size), .target = malloc(size)};
    require(data.source && data.target, "out of memory");
    for (int i = 0; i < data.count; i++)
        data.source[i] = (float)((i + self->rank) % 1000);
    check(dp_memory_alloc(self->stream, size, &data.device_source));
    check(dp_memory_alloc(self->stream, size, &data.device_target));
    check(dp_copy_to_device(self->stream, data.device_source, data.source, size));

    const int calls = TURN_BYTES / bytes < MOST_CALLS ? TURN_BYTES / bytes : MOST_CALLS;
    double ours[TURNS];
    double bare[TURNS];
    for (int turn = 0; turn < TURNS; turn++) {
        ours[turn] = time_turn(self, &data, true, calls);
        bare[turn] = time_turn(self, &data, false, calls);
    }
    check(dp_copy_to_host(self->stream, data.source, data.device_target, size));
    check(dp_stream_synchronize(self->stream));
    for (int i = 0; i < data.count; i++)
        require(data.source[i] == data.target[i], "the two sums differ");
    if (self->rank == 0)
        printf("| %5d | %8d | %11.1f | %17.1f | %5.2f |\n", self->ranks, bytes, 1e6 * median(ours),
               1e6 * median(bare), median(bare) / median(ours));
    check(dp_memory_free(self->stream, data.device_source));
    check(dp_memory_free(self->stream, data.device_target));
    free(data.source);
    free(data.target);
}

int main(int argc, char **argv)
{
    job self = {0};
    int level = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &self.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &self.ranks);
    require(argc == 2, "usage: mpirun -n N all_reduce DEVICE");
    dp_device *device = NULL;
    check(dp_job_open_device(argv[1], &device));
    check(dp_stream_create(device, &self.stream));
    check(dp_comm_create(device, NULL, &self.comm));
    if (self.rank == 0)
        puts("| ranks |    bytes | devplug, µs | MPI_Allreduce, µs | ratio |\n"
             "| ----: | -------: | ----------: | ----------------: | ----: |");
    for (int bytes = 16; bytes <= 16 << 20; bytes *= 16)
        measure(&self, bytes);
    check(dp_comm_destroy(self.comm));
    check(dp_stream_destroy(self.stream));
    dp_device_close(device);
    return MPI_Finalize();
}
