/* What the launcher says of this process, and the MPI module. */
#include "comm.h"

#include "core/library.h"
#include "core/search.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static dp_status read_number(const char *variable, int32_t least, int32_t most, int32_t *out_number)
{
    const char *text = secure_getenv(variable);
    char *end = NULL;
    const long number = text ? strtol(text, &end, 10) : 0;
    if (!text || end == text || *end || number < least || number > most)
        return dpi_invalid("%s is \"%.40s\"; mpirun sets it to a number from %d to %d", variable,
                           text ? text : "", least, most);
    *out_number = (int32_t)number;
    return DP_OK;
}

/* Their ranks would each take themselves for a whole job, and compute wrong sums. */
static dp_status refuse_other_launchers(void)
{
    static const char *const signs[] = {"TORCHELASTIC_RUN_ID", "PMIX_RANK", "PMI_RANK"};
    for (size_t i = 0; i < DP_COUNT_OF(signs); i++)
        if (secure_getenv(signs[i]))
            return dpi_error(DP_ERROR_UNSUPPORTED,
                             "%s is set, so Open MPI's mpirun did not start this job; use mpirun, "
                             "or dp_comm_create_from_id",
                             signs[i]);
    return DP_OK;
}

dp_status dpi_job_read(dp_job_info *out_job)
{
    *out_job = (dp_job_info){.size = sizeof *out_job, .ranks = 1};
    if (!secure_getenv("OMPI_COMM_WORLD_SIZE"))
        return refuse_other_launchers();
    dp_status status = read_number("OMPI_COMM_WORLD_SIZE", 1, 1 << 24, &out_job->ranks);
    if (status == DP_OK)
        status = read_number("OMPI_COMM_WORLD_RANK", 0, out_job->ranks - 1, &out_job->rank);
    if (status == DP_OK)
        status =
            read_number("OMPI_COMM_WORLD_LOCAL_RANK", 0, out_job->ranks - 1, &out_job->local_rank);
    return status;
}

dp_status dp_job_get_info(dp_job_info *info)
{
    dp_job_info job;
    const dp_status status = info ? dpi_job_read(&job) : dpi_null_argument();
    return status == DP_OK ? dpi_give_sized(info, &job, "a dp_job_info") : status;
}

dp_status dp_job_open_device(const char *name, dp_device **out_device)
{
    if (!name || !out_device)
        return dpi_null_argument();
    *out_device = NULL;
    dp_job_info job;
    const dp_status status = dpi_job_read(&job);
    return status == DP_OK ? dpi_device_open_in_turn(name, job.local_rank, out_device) : status;
}

dp_status dpi_job_load_mpi(const dpi_mpi_calls **out_calls)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/devplug-mpi.so", dpi_own_folder());
    if (access(path, F_OK) != 0)
        return dpi_error(DP_ERROR_UNSUPPORTED,
                         "this devplug has no MPI module (%s: %m); install Open MPI's headers, "
                         "such as libopenmpi-dev, and build it again",
                         path);
    void *library = NULL;
    const dp_status status = dpi_library_open(path, &library);
    if (status != DP_OK) {
        dpi_error_prefix("the MPI module");
        return status;
    }
    const dpi_mpi_calls *(*entry)(const dp_host *) = NULL;
    *(void **)&entry = dlsym(library, "dp_mpi_entry");
    *out_calls = entry ? entry(dp_plugin_host) : NULL;
    if (!*out_calls || strcmp((*out_calls)->release, dp_version()) != 0)
        return dpi_error(DP_ERROR_PLUGIN, "%s is not the MPI module of devplug %s", path,
                         dp_version());
    return DP_OK;
}
