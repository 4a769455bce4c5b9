#include "job.h"

#include "table.h"
#include "text.h"

#include <math.h>
#include <runtime_session.h>
#include <stdlib.h>

/* Starting MPI or a vendor's library is slow, however short the time for a call. */
static const double LEAST_START_SECONDS = 30;
/* For rank 0 to write its results. */
static const double WRITING_SECONDS = 2;

int job_refuse_ranks(const invocation *call)
{
    dp_job_info info = {.size = sizeof info};
    /* Under another launcher this fails, and the process may well be meant to work by itself. */
    if (dp_job_get_info(&info) != DP_OK || info.ranks == 1)
        return EXIT_DONE;
    return usage_error(call->command,
                       "each of these %d ranks would do the same work alone; add --collectives, or "
                       "leave out mpirun",
                       info.ranks);
}

int job_report(const job *self, const char *reason)
{
    return self->peers.ranks > 1 ? report("rank %d: %s", self->peers.rank, reason)
                                 : report("%s", reason);
}

void *job_share(job *self, const void *own, size_t bytes)
{
    dp_report reason;
    if (self->peers.lost)
        return NULL;
    void *all = checked(calloc((size_t)self->peers.ranks, bytes));
    if (dp_peers_share(&self->peers, own, bytes, all, &reason))
        return all;
    job_report(self, reason.text);
    free(all);
    return NULL;
}

int job_agree(job *self, bool good, const dp_report *reason)
{
    if (!good)
        job_report(self, reason->text);
    bool *all = job_share(self, &good, sizeof good);
    good = all != NULL;
    for (int32_t rank = 0; good && rank < self->peers.ranks; rank++)
        good = all[rank];
    free(all);
    return good ? EXIT_DONE : EXIT_FAILED;
}

static int compare_plans(job *self, const char *plan)
{
    dp_report own, reason;
    dp_report_set(&own, "%s", plan);
    dp_report *all = job_share(self, &own, sizeof own);
    if (!all)
        return EXIT_FAILED;
    dp_report_set(&reason, "asked for '%s', but rank 0 for '%s'; only the device may differ",
                  own.text, all[0].text);
    const bool same = strcmp(own.text, all[0].text) == 0;
    free(all);
    return job_agree(self, same, &reason) == EXIT_DONE ? EXIT_DONE : EXIT_USAGE;
}

static int describe_devices(job *self)
{
    dp_report own;
    dp_report_set(&own, "%s", dp_device_id(self->device));
    dp_report *all = job_share(self, &own, sizeof own);
    if (!all)
        return EXIT_FAILED;
    json_t *devices = json_array();
    for (int32_t rank = 0; rank < self->peers.ranks; rank++)
        json_array_append_new(devices, text_json(all[rank].text));
    self->description = json_pack("{si so}", "ranks", self->peers.ranks, "devices", devices);
    free(all);
    return EXIT_DONE;
}

static double start_seconds(const job *self)
{
    return self->seconds > 0 ? fmax(self->seconds, LEAST_START_SECONDS) : 0;
}

int job_start(job *self, const char *device_name, const char *plan)
{
    dp_report reason;
    if (!dp_peers_open(&self->peers, start_seconds(self), &reason))
        return job_report(self, reason.text);
    const int status = compare_plans(self, plan);
    if (status != EXIT_DONE)
        return status;
    const bool opened = dp_report_status(&reason, dp_job_open_device(device_name, &self->device));
    if (job_agree(self, opened, &reason) || describe_devices(self))
        return EXIT_FAILED;
    return job_connect(self);
}

static bool create_comm(job *self, dp_report *reason)
{
    const dp_comm_options options = {.size = sizeof options,
                                     .transport = self->transport,
                                     .timeout_seconds = start_seconds(self)};
    const dp_status destroyed = dp_comm_destroy(self->comm);
    self->comm = NULL;
    self->info.size = sizeof self->info;
    return dp_report_status(reason, destroyed) &&
           dp_report_status(reason, dp_comm_create(self->device, &options, &self->comm)) &&
           (self->seconds == 0 ||
            dp_report_status(reason, dp_comm_set_timeout(self->comm, self->seconds))) &&
           dp_report_status(reason, dp_comm_get_info(self->comm, &self->info));
}

int job_connect(job *self)
{
    dp_report reason;
    if (job_agree(self, create_comm(self, &reason), &reason) != EXIT_DONE)
        return EXIT_FAILED;
    const bool native = self->info.transport == DP_TRANSPORT_NATIVE;
    json_object_set_new(self->description, "transport", json_string(native ? "native" : "mpi"));
    json_object_set_new(self->description, "library", text_json(self->info.library));
    json_object_set_new(self->description, "reason", text_json(self->info.reason));
    /* Twice as long, to hear from a rank that has first waited in vain on the device. */
    const dp_status status = dp_comm_set_timeout(self->peers.comm, 2 * self->info.timeout_seconds);
    return job_agree(self, dp_report_status(&reason, status), &reason);
}

static void add_row(table *rows, const char *label, const char *text)
{
    table_cell(rows, STYLE_HEADING, "%s", label);
    table_cell(rows, STYLE_PLAIN, "%s", text);
    table_end_row(rows);
}

void job_print(const job *self)
{
    const json_t *devices = json_object_get(self->description, "devices");
    char *list = text_format("%d, on", self->peers.ranks);
    table rows = {0};
    for (size_t rank = 0; rank < json_array_size(devices); rank++)
        text_append(&list, " ", "%s", json_string_value(json_array_get(devices, rank)));
    add_row(&rows, "ranks", list);
    add_row(&rows, "transport", json_string_value(json_object_get(self->description, "transport")));
    add_row(&rows, "library", self->info.library);
    if (*self->info.reason)
        add_row(&rows, "not native", self->info.reason);
    table_print(&rows);
    print("\n");
    output_flush();
    free(list);
}

int job_finish(job *self, int status)
{
    dp_report reason;
    output_flush();
    const bool destroyed = dp_report_status(&reason, dp_comm_destroy(self->comm));
    const int agreed = job_agree(self, destroyed, &reason);
    /* Rank 0 finds out within this time, and mpirun ends the sleep when it has. */
    if (self->peers.lost && self->peers.rank > 0 && self->info.timeout_seconds > 0)
        dp_session_sleep(2 * self->info.timeout_seconds + WRITING_SECONDS);
    dp_device_close(self->device);
    json_decref(self->description);
    const int closed = check(dp_peers_close(&self->peers));
    if (status != EXIT_DONE)
        return status;
    return agreed || closed ? EXIT_FAILED : EXIT_DONE;
}
