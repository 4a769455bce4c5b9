/* A communicator's life. */
#include "transport.h"

#include "core/setting.h"
#include "core/util.h"

#include <stdio.h>
#include <stdlib.h>

static const double DEFAULT_TIMEOUT = 600;

/* What a dp_comm_id holds. The library's name keeps an id from reaching another vendor. */
typedef struct labelled_id {
    char library[sizeof(dp_comm_id) - DP_COMM_ID_VENDOR_BYTES];
    uint8_t vendors[DP_COMM_ID_VENDOR_BYTES];
} labelled_id;

/* Not by strtod, whose decimal point is that of the host program's locale. */
static dp_status read_timeout_setting(double *out_seconds)
{
    const char *setting = secure_getenv("DEVPLUG_COMM_TIMEOUT");
    *out_seconds = DEFAULT_TIMEOUT;
    if (!setting || !*setting)
        return DP_OK;
    json_t *number = json_loads(setting, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    *out_seconds = json_number_value(number);
    json_decref(number);
    return *out_seconds > 0 ? DP_OK
                            : dpi_invalid("DEVPLUG_COMM_TIMEOUT is \"%.40s\"; it takes a number of "
                                          "seconds above 0, such as 30 or 0.5",
                                          setting);
}

static dp_status read_transport_setting(int32_t *out_transport)
{
    static const char *const names[] = {
        [DP_TRANSPORT_AUTO] = "auto", [DP_TRANSPORT_NATIVE] = "native", [DP_TRANSPORT_MPI] = "mpi"};
    return dpi_setting_choose("DEVPLUG_COMM_TRANSPORT", names, DP_COUNT_OF(names), out_transport);
}

static dp_status check_timeout(const dp_device *device, double seconds)
{
    return seconds > 0 ? DP_OK
                       : dpi_invalid("%s: a timeout of %g s is not above 0", device->id, seconds);
}

static dp_status read_options(const dp_device *device, const dp_comm_options *given,
                              dp_comm_options *out_options)
{
    *out_options = (dp_comm_options){0};
    if (given && given->size < offsetof(dp_comm_options, timeout_seconds))
        return dpi_invalid("%s: set the size of a dp_comm_options to its sizeof", device->id);
    if (given)
        dpi_copy_sized(out_options, sizeof *out_options, given);
    if (out_options->transport < DP_TRANSPORT_AUTO || out_options->transport > DP_TRANSPORT_MPI)
        return dpi_invalid("%s: %d is no DP_TRANSPORT_* value", device->id, out_options->transport);
    if (!out_options->members != !out_options->member_count)
        return dpi_invalid("%s: set both members and member_count, or neither", device->id);
    dp_status status = dpi_device_check(device);
    if (status == DP_OK && out_options->timeout_seconds == 0)
        status = read_timeout_setting(&out_options->timeout_seconds);
    return status == DP_OK ? check_timeout(device, out_options->timeout_seconds) : status;
}

static dp_comm *allocate(dp_device *device, const dp_comm_options *options)
{
    dp_comm *comm = calloc(1, sizeof *comm);
    if (!comm)
        return NULL;
    comm->device = device;
    comm->timeout = options->timeout_seconds;
    comm->wanted = options->transport;
    comm->library = "none";
    pthread_mutex_init(&comm->lock, NULL);
    dpi_device_retain(device);
    return comm;
}

static void release(dp_comm *comm)
{
    dpi_text message;
    dpi_error_save(&message);
    dpi_native_abandon(comm->native);
    if (comm->mpi)
        comm->mpi_calls->destroy(comm->mpi);
    if (comm->latest)
        dpi_stream_drop(comm->latest);
    pthread_mutex_destroy(&comm->lock);
    dp_device_close(comm->device);
    free(comm);
    dpi_error_restore(&message);
}

static dp_status hand_out(dp_comm *comm, dp_status status, dp_comm **out_comm)
{
    if (status == DP_OK)
        *out_comm = comm;
    else
        release(comm);
    return status;
}

/* `members` has room for the job's ranks, and is all 0. Sets the communicator's rank and size. */
static dp_status list_members(dp_comm *comm, const dp_job_info *job, const dp_comm_options *options,
                              int32_t *members)
{
    const char *id = comm->device->id;
    for (uint32_t i = 0; i < options->member_count; i++) {
        const int32_t member = options->members[i];
        if (member < 0 || member >= job->ranks)
            return dpi_invalid("%s: member %d is no rank of this job of %d", id, member,
                               job->ranks);
        if (members[member]++)
            return dpi_invalid("%s: rank %d is a member twice", id, member);
    }
    if (options->members && !members[job->rank])
        return dpi_invalid("%s: this process, rank %d, is not among the members", id, job->rank);
    comm->ranks = options->members ? (int32_t)options->member_count : job->ranks;
    for (int32_t rank = 0; rank < comm->ranks; rank++) {
        members[rank] = options->members ? options->members[rank] : rank;
        if (members[rank] == job->rank)
            comm->rank = rank;
    }
    return DP_OK;
}

static dp_status join_over_mpi(dp_comm *comm, const dp_job_info *job, const int32_t *members)
{
    dp_device *device = comm->device;
    const dpi_mpi_setup setup = {.job = *job,
                                 .members = members,
                                 .rank = comm->rank,
                                 .ranks = comm->ranks,
                                 .timeout = &comm->timeout,
                                 .device = &device->calls,
                                 .context = device->context,
                                 .has_streams = device->plugin->has_streams,
                                 .host_addressable = device->properties.host_addressable};
    dp_status status = dpi_job_load_mpi(&comm->mpi_calls);
    if (status == DP_OK)
        status = dpi_plugin_result(device, comm->mpi_calls->create(&setup, &comm->mpi),
                                   "creating a communicator");
    if (status == DP_OK)
        comm->library = comm->mpi_calls->library();
    return status;
}

dp_status dp_comm_create(dp_device *device, const dp_comm_options *options, dp_comm **out_comm)
{
    if (!device || !out_comm)
        return dpi_null_argument();
    *out_comm = NULL;
    dp_comm_options chosen;
    dp_job_info job;
    dp_status status = read_options(device, options, &chosen);
    if (status == DP_OK && chosen.transport == DP_TRANSPORT_AUTO)
        status = read_transport_setting(&chosen.transport);
    if (status == DP_OK)
        status = dpi_job_read(&job);
    if (status != DP_OK)
        return status;
    dp_comm *comm = allocate(device, &chosen);
    if (!comm)
        return dpi_no_host_memory();
    int32_t *members = calloc((size_t)job.ranks, sizeof *members);
    status = members ? list_members(comm, &job, &chosen, members) : dpi_no_host_memory();
    if (status == DP_OK && job.ranks > 1)
        status = join_over_mpi(comm, &job, members);
    free(members);
    return hand_out(comm, status == DP_OK ? dpi_transport_choose(comm) : status, out_comm);
}

dp_status dp_comm_id_create(dp_device *device, dp_comm_id *out_id)
{
    if (!device || !out_id)
        return dpi_null_argument();
    const char *library = NULL;
    const char *hardware = NULL;
    labelled_id id = {0};
    dp_status status = dpi_device_check(device);
    if (status == DP_OK)
        status = dpi_native_open(device, &library, &hardware);
    if (status == DP_OK)
        status = dpi_plugin_result(device, device->collectives.make_id(device->context, id.vendors),
                                   "making a communicator's id");
    if (status == DP_OK)
        snprintf(id.library, sizeof id.library, "%s", library);
    memcpy(out_id, &id, sizeof id);
    return status;
}

static dp_status join_by_id(dp_comm *comm, const dp_comm_id *given)
{
    labelled_id id;
    memcpy(&id, given, sizeof id);
    const char *hardware = NULL;
    const dp_status status = dpi_native_open(comm->device, &comm->library, &hardware);
    if (status != DP_OK)
        return status;
    if (strncmp(id.library, comm->library, sizeof id.library - 1) != 0)
        return dpi_invalid("%s: the id was not made by dp_comm_id_create with %s", comm->device->id,
                           comm->library);
    return dpi_native_create(comm, id.vendors);
}

dp_status dp_comm_create_from_id(dp_device *device, const dp_comm_id *id, int32_t rank,
                                 int32_t ranks, const dp_comm_options *options, dp_comm **out_comm)
{
    if (!device || !id || !out_comm)
        return dpi_null_argument();
    *out_comm = NULL;
    dp_comm_options chosen;
    const dp_status status = read_options(device, options, &chosen);
    if (status != DP_OK)
        return status;
    if (rank < 0 || rank >= ranks)
        return dpi_invalid("%s: there is no rank %d among %d", device->id, rank, ranks);
    if (chosen.members || chosen.transport == DP_TRANSPORT_MPI)
        return dpi_invalid("%s: members and MPI are for dp_comm_create, not for an id", device->id);
    dp_comm *comm = allocate(device, &chosen);
    if (!comm)
        return dpi_no_host_memory();
    comm->rank = rank;
    comm->ranks = ranks;
    return hand_out(comm, join_by_id(comm, id), out_comm);
}

dp_status dp_comm_destroy(dp_comm *comm)
{
    if (!comm || dpi_device_is_inherited(comm->device))
        return DP_OK;
    dp_status status = comm->latest ? dpi_stream_outlast(comm->latest, "a communicator") : DP_OK;
    if (status == DP_ERROR_UNSUPPORTED)
        return status;
    if (status == DP_OK) {
        status = dpi_native_destroy(comm->native);
        comm->native = NULL;
    }
    release(comm);
    return status;
}

dp_status dp_comm_get_info(const dp_comm *comm, dp_comm_info *info)
{
    if (!comm || !info)
        return dpi_null_argument();
    const dp_comm_info whole = {.size = sizeof whole,
                                .rank = comm->rank,
                                .ranks = comm->ranks,
                                .transport = comm->native ? DP_TRANSPORT_NATIVE : DP_TRANSPORT_MPI,
                                .timeout_seconds = comm->timeout,
                                .library = comm->library,
                                .reason = comm->reason};
    return dpi_give_sized(info, &whole, "a dp_comm_info");
}

dp_status dp_comm_set_timeout(dp_comm *comm, double seconds)
{
    const dp_status status = comm ? check_timeout(comm->device, seconds) : dpi_null_argument();
    if (status == DP_OK)
        comm->timeout = seconds;
    return status;
}
