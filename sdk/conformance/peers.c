#include "peers.h"

bool dp_peers_open(dp_peers *peers, double seconds, dp_report *report)
{
    const dp_comm_options options = {
        .size = sizeof options, .transport = DP_TRANSPORT_MPI, .timeout_seconds = seconds};
    dp_job_info job = {.size = sizeof job, .ranks = 1};
    dp_device *ref = NULL;
    const bool good = dp_report_status(report, dp_job_get_info(&job)) &&
                      dp_report_status(report, dp_device_open("ref", &ref)) &&
                      dp_report_status(report, dp_stream_create(ref, &peers->stream)) &&
                      dp_report_status(report, dp_comm_create(ref, &options, &peers->comm));
    dp_device_close(ref);
    peers->rank = job.rank;
    peers->ranks = job.ranks;
    peers->lost = !good;
    return good;
}

dp_status dp_peers_close(dp_peers *peers)
{
    const dp_status status = dp_comm_destroy(peers->comm);
    const dp_status last = dp_stream_destroy(peers->stream);
    return status != DP_OK ? status : last;
}

static bool settle(dp_peers *peers, bool good, dp_report *report)
{
    const dp_status status = dp_stream_synchronize(peers->stream);
    peers->lost = !good || !dp_report_status(report, status);
    if (peers->lost)
        dp_report_set(report, "lost touch with the other ranks: %s", report->text);
    return !peers->lost;
}

bool dp_peers_share(dp_peers *peers, const void *own, size_t bytes, void *out_all,
                    dp_report *report)
{
    dp_stream *stream = peers->stream;
    const size_t total = bytes * (size_t)peers->ranks;
    void *all = NULL;
    if (!dp_report_status(report, dp_memory_alloc(stream, total, &all)))
        return settle(peers, false, report);
    char *place = (char *)all + bytes * (size_t)peers->rank;
    const bool good = dp_report_status(report, dp_copy_to_device(stream, place, own, bytes)) &&
                      dp_report_status(report, dp_comm_all_gather(stream, peers->comm, all, place,
                                                                  bytes, DP_U8)) &&
                      dp_report_status(report, dp_copy_to_host(stream, out_all, all, total));
    const dp_status freed = dp_memory_free(stream, all);
    return settle(peers, good && dp_report_status(report, freed), report);
}

bool dp_peers_meet(dp_peers *peers, dp_report *report)
{
    return settle(peers, dp_report_status(report, dp_comm_barrier(peers->stream, peers->comm)),
                  report);
}
