/* Collectives in a job of one: their checks, their order and their lifetimes. The Python tests
 * have more ranks. */
#include "fixture.h"

#include <devplug/collectives.h>

#include <math.h>

SUITE(collectives);

#define INVALID(call, text) FAILS(call, DP_ERROR_INVALID_ARGUMENT, text)

static dp_comm *new_comm(void)
{
    dp_comm *comm = NULL;
    OK(dp_comm_create(device, NULL, &comm));
    return comm;
}

ON_EVERY_DEVICE(collectives, one_rank_gets_its_own_data)
{
    dp_comm *comm = new_comm();
    const dp_tensor x = new_tensor(DP_F32, SHAPE(4), VALUES(1, 2, 3, 4));
    const dp_tensor y = new_tensor(DP_F32, SHAPE(4), VALUES(0, 0, 0, 0));
    const uint64_t three = 3;
    OK(dp_comm_all_reduce(stream, comm, y.data, x.data, 4, DP_F32, DP_REDUCE_MEAN));
    OK(dp_comm_all_to_all(stream, comm, (float *)y.data + 1, &three, y.data, &three, DP_F32));
    OK(dp_comm_all_gather(stream, comm, NULL, NULL, 0, DP_F32));
    OK(dp_comm_barrier(stream, comm));
    expect_values(&y, VALUES(1, 1, 2, 3), 0);
    OK(dp_comm_destroy(comm));
}

ON_ONE_DEVICE(collectives, bad_calls_are_named_and_harm_nothing)
{
    open_device("discrete", "");
    dp_comm *comm = new_comm();
    char *x = new_memory(stream, 64);
    const uint64_t counts[] = {1, 2, UINT64_MAX};
    INVALID(dp_comm_all_reduce(stream, NULL, x, x, 1, DP_F32, 0), "a required argument is NULL");
    INVALID(dp_comm_all_reduce(stream, comm, NULL, x, 1, DP_F32, 0),
            "discrete:0: all_reduce: the target is NULL");
    INVALID(dp_comm_all_reduce(stream, comm, x, x, 1, 7, 0), "0x7 is no dtype");
    INVALID(dp_comm_all_reduce(stream, comm, x, x, 1, DP_F32, 5), "5 is no DP_REDUCE_*");
    INVALID(dp_comm_all_reduce(stream, comm, x, x, 1, DP_F8E4M3, 0), "cannot be reduced");
    INVALID(dp_comm_all_reduce(stream, comm, x, x, 1, DP_BOOL, 0), "bool takes DP_REDUCE_MIN");
    INVALID(dp_comm_all_reduce(stream, comm, x, x, 1, DP_I32, DP_REDUCE_MEAN), "is for floats");
    INVALID(dp_comm_all_reduce(stream, comm, x + 4, x, 2, DP_F32, 0), "overlap");
    INVALID(dp_comm_all_gather(stream, comm, x + 4, x, 2, DP_F32), "overlap");
    INVALID(dp_comm_reduce_scatter(stream, comm, x + 4, x, 2, DP_F32, 0), "overlap");
    INVALID(dp_comm_all_gather(stream, comm, x, x + 34, 1, DP_F32), "the source is not aligned");
    INVALID(dp_comm_all_gather(stream, comm, x, x, UINT64_C(1) << 62, DP_F32), "overflows");
    INVALID(dp_comm_all_to_all(stream, comm, x, counts + 2, x, counts + 2, DP_U8), "overflows");
    INVALID(dp_comm_all_to_all(stream, comm, x, counts, x + 32, counts + 1, DP_U8),
            "rank 0 sends itself 2 elements, and expects 1");
    INVALID(dp_comm_broadcast(stream, comm, x, 1, DP_F32, 1), "there is no rank 1 among 1");
    INVALID(dp_comm_receive(stream, comm, x, 1, DP_F32, -1), "there is no rank -1");
    INVALID(dp_comm_send(stream, comm, x, 1, DP_F32, 0), "would wait for itself");
    INVALID(dp_comm_set_timeout(comm, NAN), "is not above 0");
    OK(dp_comm_barrier(stream, comm));
    OK(dp_comm_destroy(comm));
}

static dp_status create_with(dp_comm_options options)
{
    dp_comm *comm = NULL;
    options.size = sizeof options;
    const dp_status status = dp_comm_create(device, &options, &comm);
    cr_assert_null(comm);
    return status;
}

ON_ONE_DEVICE(collectives, bad_options_are_named)
{
    open_device("cpu", "");
    const int32_t members[] = {0, 0, 1};
    INVALID(create_with((dp_comm_options){.transport = 3}), "3 is no DP_TRANSPORT_*");
    INVALID(create_with((dp_comm_options){.timeout_seconds = -1}), "is not above 0");
    INVALID(create_with((dp_comm_options){.members = members}), "both members and member_count");
    INVALID(create_with((dp_comm_options){.members = members, .member_count = 2}), "twice");
    INVALID(create_with((dp_comm_options){.members = members + 2, .member_count = 1}),
            "member 1 is no rank of this job of 1");
    FAILS(create_with((dp_comm_options){.transport = DP_TRANSPORT_NATIVE}), DP_ERROR_UNSUPPORTED,
          "cpu:0 has no collectives of its own");
    dp_comm_id id;
    dp_comm *comm = NULL;
    FAILS(dp_comm_id_create(device, &id), DP_ERROR_UNSUPPORTED, "no collectives of its own");
    FAILS(dp_comm_create_from_id(device, &id, 0, 1, NULL, &comm), DP_ERROR_UNSUPPORTED, "own");
    INVALID(dp_comm_create_from_id(device, &id, 2, 2, NULL, &comm), "no rank 2 among 2");
    INVALID(dp_comm_create(device, &(dp_comm_options){0}, &comm), "to its sizeof");
    INVALID(dp_job_get_info(&(dp_job_info){0}), "to its sizeof");
    INVALID(dp_job_get_info(&(dp_job_info){.size = 0xcccccccc}), "to its sizeof");
}

ON_ONE_DEVICE(collectives, a_capture_refuses_them_and_goes_on)
{
    open_device("discrete", "");
    dp_comm *comm = new_comm();
    OK(dp_graph_begin(stream));
    FAILS(dp_comm_barrier(stream, comm), DP_ERROR_UNSUPPORTED, "cannot take part in a collective");
    OK(dp_graph_destroy(end_graph(0)));
    OK(dp_comm_destroy(comm));
}

ON_ONE_DEVICE(collectives, validation_sees_their_buffers)
{
    setenv("DEVPLUG_VALIDATE", "1", 1);
    open_device("discrete", "");
    dp_comm *comm = new_comm();
    void *x = new_memory(stream, 64);
    INVALID(dp_comm_broadcast(stream, comm, x, 17, DP_F32, 0), "broadcast");
    OK(dp_comm_broadcast(stream, comm, x, 16, DP_F32, 0));
    OK(dp_memory_free(stream, x));
    OK(dp_comm_destroy(comm));
}

Test(collectives, a_communicator_outlives_its_stream_and_serves_one_device)
{
    open_device("discrete", "");
    dp_comm *comm = new_comm();
    dp_device *other = NULL;
    dp_stream *foreign = NULL;
    OK(dp_device_open("discrete:1", &other));
    OK(dp_stream_create(other, &foreign));
    INVALID(dp_comm_barrier(foreign, comm), "cannot be used on a stream of discrete:1");
    OK(dp_stream_destroy(foreign));
    dp_device_close(other);

    OK(dp_comm_barrier(stream, comm));
    OK(dp_stream_destroy(stream));
    dp_device_close(device);
    cr_assert_eq(card->open_devices, 1);
    OK(dp_comm_destroy(comm));
    cr_assert_eq(card->open_devices, 0);
}
