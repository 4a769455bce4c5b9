#include "transport.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* What each rank tells all others: first of itself, then of how each step went. */
typedef struct report {
    int32_t wanted;
    int32_t host_addressable;
    char library[64];
    char hardware[160];  /* with the machine's name; empty if ranks may share it */
    char complaint[256]; /* why it cannot use the library, or empty */
    uint8_t id[DP_COMM_ID_VENDOR_BYTES];
} report;

typedef struct meeting {
    dp_comm *comm;
    const char *library; /* the plugin's own text, which outlasts the meeting */
    report own;
    report *all;
} meeting;

static void note(meeting *self, dp_status status)
{
    if (status != DP_OK)
        snprintf(self->own.complaint, sizeof self->own.complaint, "%s", dp_last_error());
}

static dp_status share(meeting *self)
{
    dp_comm *comm = self->comm;
    self->all[comm->rank] = self->own;
    if (!comm->mpi)
        return DP_OK;
    return dpi_plugin_result(
        comm->device, comm->mpi_calls->share(comm->mpi, self->all, &self->own, sizeof self->own),
        "creating a communicator");
}

/* Shares the reports, and makes the first complaint the communicator's reason. */
static dp_status confer(meeting *self)
{
    dp_comm *comm = self->comm;
    const dp_status status = share(self);
    for (int32_t rank = 0; status == DP_OK && !*comm->reason && rank < comm->ranks; rank++)
        if (*self->all[rank].complaint)
            snprintf(comm->reason, sizeof comm->reason, "on rank %d, %s", rank,
                     self->all[rank].complaint);
    return status;
}

static void introduce(meeting *self)
{
    const dp_comm *comm = self->comm;
    const char *hardware = NULL;
    char machine[65] = "";
    self->own.wanted = comm->wanted;
    self->own.host_addressable = comm->device->properties.host_addressable;
    const dp_status status = comm->wanted == DP_TRANSPORT_MPI
                                 ? dpi_error(DP_ERROR_UNSUPPORTED, "MPI was asked for")
                                 : dpi_native_open(comm->device, &self->library, &hardware);
    note(self, status);
    if (status != DP_OK)
        return;
    snprintf(self->own.library, sizeof self->own.library, "%s", self->library);
    if (hardware && gethostname(machine, sizeof machine - 1) != 0)
        note(self, dpi_error(DP_ERROR_SYSTEM, "the machine's name is unknown: %m"));
    if (hardware)
        snprintf(self->own.hardware, sizeof self->own.hardware, "%s on %s", hardware, machine);
}

/* Each rank looks for its own clash with an earlier one. */
static void compare(meeting *self)
{
    const report *own = &self->own;
    if (strcmp(own->library, self->all[0].library) != 0) {
        note(self, dpi_error(DP_ERROR_UNSUPPORTED, "the library is %s, and on rank 0 it is %s",
                             own->library, self->all[0].library));
        return;
    }
    for (int32_t rank = 0; *own->hardware && !*own->complaint && rank < self->comm->rank; rank++)
        if (strcmp(own->hardware, self->all[rank].hardware) == 0)
            note(self, dpi_error(DP_ERROR_UNSUPPORTED,
                                 "%s is the device of rank %d too, which %s does not allow",
                                 self->comm->device->id, rank, own->library));
}

static dp_status try_native(meeting *self)
{
    dp_comm *comm = self->comm;
    dp_device *device = comm->device;
    introduce(self);
    dp_status status = confer(self);
    if (status != DP_OK || *comm->reason)
        return status;

    compare(self);
    if (comm->rank == 0)
        note(self,
             dpi_plugin_result(device, device->collectives.make_id(device->context, self->own.id),
                               "making a communicator's id"));
    status = confer(self);
    if (status != DP_OK || *comm->reason)
        return status;

    note(self, dpi_native_create(comm, self->all[0].id));
    status = confer(self);
    if (status == DP_OK && *comm->reason) {
        dpi_native_abandon(comm->native);
        comm->native = NULL;
    }
    return status;
}

static dp_status accept_mpi(const meeting *self)
{
    const dp_comm *comm = self->comm;
    bool asked_for = false;
    bool staged = false;
    for (const report *item = self->all; item < self->all + comm->ranks; item++) {
        if (item->wanted == DP_TRANSPORT_NATIVE)
            return dpi_error(DP_ERROR_UNSUPPORTED, "%s: the native transport was asked for, but %s",
                             comm->device->id, comm->reason);
        asked_for |= item->wanted == DP_TRANSPORT_MPI;
        staged |= !item->host_addressable;
    }
    const bool quiet = asked_for || !staged || comm->device->fallback == DP_FALLBACK_ALLOW;
    if (comm->rank == 0 && comm->ranks > 1)
        dpi_log(quiet ? DP_LOG_INFO : DP_LOG_WARN, "%s: collectives go through the host (%s): %s",
                comm->device->id, comm->library, comm->reason);
    return DP_OK;
}

dp_status dpi_transport_choose(dp_comm *comm)
{
    meeting self = {.comm = comm, .all = calloc((size_t)comm->ranks, sizeof *self.all)};
    dp_status status = self.all ? try_native(&self) : dpi_no_host_memory();
    if (status == DP_OK && comm->native)
        comm->library = self.library;
    else if (status == DP_OK)
        status = accept_mpi(&self);
    free(self.all);
    return status;
}
