#include "team.h"

#include "program.h"

#include <stdlib.h>

/* The start of a rank's reason, or "" if it has not failed. */
typedef struct verdict {
    char text[512];
} verdict;

bool team_join(team *out_team)
{
    team *self = out_team;
    dp_job_info job = {.size = sizeof job};
    const dp_status status = dp_job_get_info(&job);
    *self = (team){.ranks = 1};
    if (status != DP_OK || job.ranks == 1)
        return status == DP_ERROR_UNSUPPORTED || ok(status);
    *self = (team){.rank = job.rank, .ranks = job.ranks};
    const dp_comm_options over_mpi = {.size = sizeof over_mpi, .transport = DP_TRANSPORT_MPI};
    dp_device *host = NULL;
    const bool good = ok(dp_device_open("ref", &host)) &&
                      ok(dp_stream_create(host, &self->host_stream)) &&
                      ok(dp_comm_create(host, &over_mpi, &self->hosts));
    dp_device_close(host);
    return good;
}

bool team_release(team *self)
{
    bool good = ok(dp_comm_destroy(self->devices));
    good = ok(dp_comm_destroy(self->hosts)) && good;
    good = ok(dp_stream_destroy(self->host_stream)) && good;
    *self = (team){.rank = self->rank, .ranks = self->ranks};
    return good;
}

bool team_open_device(team *self, const char *name, dp_device **out_device)
{
    if (self->ranks == 1)
        return open_device(dp_device_open, name, out_device);
    return team_agree(self, open_device(dp_job_open_device, name, out_device)) &&
           ok(dp_comm_create(*out_device, NULL, &self->devices));
}

static bool finish(const team *self, dp_status queued)
{
    return ok(queued) && ok(dp_stream_synchronize(self->host_stream));
}

bool team_broadcast(const team *self, void *memory, size_t bytes)
{
    return self->ranks == 1 ||
           finish(self, dp_comm_broadcast(self->host_stream, self->hosts, memory, bytes, DP_U8, 0));
}

bool team_gather(const team *self, const void *own, size_t bytes, void *all)
{
    if (self->ranks > 1)
        return finish(self,
                      dp_comm_all_gather(self->host_stream, self->hosts, all, own, bytes, DP_U8));
    memcpy(all, own, bytes);
    return true;
}

bool team_hand_in(const team *self, int32_t from, void *memory, size_t bytes)
{
    dp_stream *stream = self->host_stream;
    if (from == 0 || (self->rank != 0 && self->rank != from))
        return true;
    return finish(self, self->rank
                            ? dp_comm_send(stream, self->hosts, memory, bytes, DP_U8, 0)
                            : dp_comm_receive(stream, self->hosts, memory, bytes, DP_U8, from));
}

bool team_agree(team *self, bool good)
{
    if (self->ranks == 1)
        return good;
    verdict own = {""};
    if (!good)
        snprintf(own.text, sizeof own.text, "%s", failure_message());
    verdict *all = allocate(self->ranks, sizeof *all);
    if (!all || !team_gather(self, &own, sizeof own, all)) {
        free(all);
        return good ? false : FAIL("%s; then %s", own.text, failure_message());
    }
    bool repeated = false;
    for (int32_t rank = 0; rank < self->ranks; rank++) {
        self->stopping |= all[rank].text[0] != '\0';
        repeated |= rank < self->rank && strcmp(all[rank].text, own.text) == 0;
    }
    self->silent = self->stopping && (good || repeated);
    free(all);
    return !self->stopping;
}

int team_complain(const team *self, const char *program, int status)
{
    if (self->rank)
        failure_set("rank %d: %s", self->rank, failure_message());
    if (!self->silent)
        complain(program, status);
    /* mpirun ends the job when one rank exits, so none may before all have spoken. */
    if (self->stopping && !finish(self, dp_comm_barrier(self->host_stream, self->hosts)))
        complain(program, EXIT_FAILURE);
    return status;
}

bool team_compare(team *self, const term *terms, size_t count)
{
    int64_t *values = allocate(count, sizeof *values);
    for (size_t i = 0; values && i < count; i++)
        values[i] = terms[i].value;
    const bool received = values && team_broadcast(self, values, count * sizeof *values);
    bool same = received;
    for (size_t i = 0; same && i < count; i++)
        same = values[i] == terms[i].value || FAIL("%s differs from rank 0's", terms[i].name);
    free(values);
    return received && team_agree(self, same);
}
