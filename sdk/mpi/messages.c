#include "messages.h"

#include "core/util.h"

enum { KIND_BITS = 3, TAG_BITS = 15 }; /* MPI promises no more */

/* Open MPI copies a message of up to this size when it is sent. */
enum { COPIED_BYTES = 2 << 10 };

int messages_tag(const dp_collective *call, uint64_t bytes, bool last)
{
    const uint64_t root = call->kind == DP_COLLECTIVE_BROADCAST ? (uint64_t)call->from : 0;
    const uint64_t fields[] = {bytes, call->dtype, (uint64_t)call->reduction, root};
    uint64_t hash = 0;
    for (size_t i = 0; i < DP_COUNT_OF(fields); i++)
        hash = (hash ^ hash >> 29 ^ fields[i]) * UINT64_C(0x9e3779b97f4a7c15);
    hash >>= 64 - (TAG_BITS - KIND_BITS - 1);
    return (int)((hash << 1 | last) << KIND_BITS | call->kind);
}

void messages_add(post *self, int32_t peer, bool incoming, int tag, char *at, uint64_t bytes)
{
    message *added = &self->messages[self->count++];
    *added = (message){.peer = peer, .incoming = incoming, .tag = tag, .bytes = bytes};
    added->at = at;
}

static dp_status check(int code, const char *function)
{
    return code == MPI_SUCCESS ? DP_OK : job_fail_with_code(code, function);
}

static dp_status check_arrival(const message *wanted, const MPI_Status *arrived)
{
    const uint32_t kind = (uint32_t)arrived->MPI_TAG % (1 << KIND_BITS);
    const uint32_t own_kind = (uint32_t)wanted->tag % (1 << KIND_BITS);
    int bytes = 0;
    const dp_status status = check(MPI_Get_count(arrived, MPI_BYTE, &bytes), "MPI_Get_count");
    if (status != DP_OK || (arrived->MPI_TAG == wanted->tag && (uint64_t)bytes == wanted->bytes))
        return status;
    if (kind != own_kind)
        return job_fail("rank %d called %s where this rank called %s", wanted->peer,
                        dp_collective_name(kind), dp_collective_name(own_kind));
    return job_fail("rank %d called %s with another count, dtype, reduction or root", wanted->peer,
                    dp_collective_name(kind));
}

/* A message is looked at before it is received, so one that does not fit touches no memory. */
static dp_status start_receiving(const post *self, message *item)
{
    int found = 0;
    MPI_Message match = MPI_MESSAGE_NULL;
    MPI_Status arrived;
    dp_status status = check(
        MPI_Improbe(item->peer, MPI_ANY_TAG, self->comm, &found, &match, &arrived), "MPI_Improbe");
    if (status == DP_OK && found)
        status = check_arrival(item, &arrived);
    if (status == DP_OK && found)
        status = check(MPI_Imrecv(item->at, (int)item->bytes, MPI_BYTE, &match, &item->request),
                       "MPI_Imrecv");
    item->started = found;
    return status;
}

static dp_status start_sending(const post *self, message *item)
{
    item->started = true;
    /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Test */
    return check(MPI_Isend(item->at, (int)item->bytes, MPI_BYTE, item->peer, item->tag, self->comm,
                           &item->request),
                 "MPI_Isend");
}

/* The receiver of a larger message reads the sender's memory, even if the sender has given up and
 * put something else there. So an empty message follows, which says that it has not. */
static dp_status start_sealing(const post *self, message *item)
{
    item->bytes = 0;
    item->started = false;
    return item->incoming ? DP_OK : start_sending(self, item);
}

static dp_status advance(const post *self, message *item)
{
    int done = 0;
    dp_status status = item->started ? DP_OK : start_receiving(self, item);
    if (status == DP_OK && item->started)
        status = check(MPI_Test(&item->request, &done, MPI_STATUS_IGNORE), "MPI_Test");
    if (status == DP_OK && done && item->bytes > COPIED_BYTES)
        return start_sealing(self, item);
    item->done = done;
    return status;
}

static dp_status bide(const post *self, double waited)
{
    const double timeout = *self->timeout;
    if (waited > timeout) {
        const message *late = self->messages;
        while (late->done)
            late++;
        return job_fail("rank %d did not answer within %g s; " DPI_LATE_REMEDY, late->peer,
                        timeout);
    }
    dpi_bide(waited);
    return DP_OK;
}

static dp_status check_job(void)
{
    return job_failure() ? job_fail("%s", job_failure()) : DP_OK;
}

dp_status messages_move(post *self)
{
    message *const end = self->messages + self->count;
    dp_status status = check_job();
    for (message *item = self->messages; status == DP_OK && item < end; item++)
        if (!item->incoming)
            status = start_sending(self, item);
    double since = dpi_seconds();
    for (uint32_t left = self->count; status == DP_OK && left > 0;) {
        /* Read first, so that a process that was stopped looks once more before it gives up. */
        const double now = dpi_seconds();
        const uint32_t before = left;
        status = check_job();
        for (message *item = self->messages; status == DP_OK && item < end; item++) {
            if (item->done)
                continue;
            status = advance(self, item);
            left -= item->done;
        }
        if (left < before)
            since = dpi_seconds();
        else if (status == DP_OK)
            status = bide(self, now - since);
    }
    self->count = 0;
    return status; /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Test */
}
