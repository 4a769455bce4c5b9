#include "summary.h"

#include "device.h"
#include "util.h"

#include <inttypes.h>
#include <stdlib.h>

void dpi_summary_init(dpi_summary *summary)
{
    pthread_mutex_init(&summary->lock, NULL);
}

void dpi_summary_release(dpi_summary *summary)
{
    pthread_mutex_destroy(&summary->lock);
    for (uint32_t i = 0; i < summary->count; i++)
        free((char *)summary->losses[i].name);
    free(summary->losses);
}

static dp_route_loss *find_or_append(dpi_summary *summary, const dp_route_loss *loss)
{
    for (uint32_t i = 0; i < summary->count; i++) {
        dp_route_loss *entry = &summary->losses[i];
        if (entry->op == loss->op && entry->dtype == loss->dtype &&
            (loss->op || strcmp(entry->name, loss->name) == 0))
            return entry;
    }
    dp_route_loss *losses = realloc(summary->losses, (summary->count + 1) * sizeof *losses);
    if (!losses)
        return NULL;
    summary->losses = losses;
    losses[summary->count] = (dp_route_loss){
        .size = sizeof *losses, .op = loss->op, .dtype = loss->dtype, .name = strdup(loss->name)};
    return losses[summary->count].name ? &losses[summary->count++] : NULL;
}

dp_status dpi_summary_add(dpi_summary *summary, dp_route_loss loss, bool *out_first)
{
    pthread_mutex_lock(&summary->lock);
    dp_route_loss *entry = find_or_append(summary, &loss);
    *out_first = entry && entry->calls == 0;
    if (entry) {
        dp_route_loss sum = *entry;
        sum.calls += loss.calls;
        sum.copied_bytes += loss.copied_bytes;
        sum.seconds += loss.seconds;
        for (; entry > summary->losses && entry[-1].seconds < sum.seconds; entry--)
            entry[0] = entry[-1];
        *entry = sum;
    }
    pthread_mutex_unlock(&summary->lock);
    return entry ? DP_OK : dpi_no_host_memory();
}

dp_status dp_device_route_summary(dp_device *device, dp_route_loss *losses, uint32_t capacity,
                                  uint32_t *out_count)
{
    if (!device || !out_count || (!losses && capacity > 0))
        return dpi_null_argument();
    const uint32_t size = capacity > 0 ? losses->size : sizeof *losses;
    if (size <= sizeof size)
        return dpi_invalid("dp_device_route_summary: set losses[0].size to sizeof *losses");
    if (dpi_device_is_inherited(device))
        return dpi_device_check(device);
    dpi_summary *summary = &device->summary;
    pthread_mutex_lock(&summary->lock);
    *out_count = summary->count;
    for (uint32_t i = 0; i < summary->count && i < capacity; i++)
        dpi_copy_sized_by((char *)losses + (size_t)i * size, size, &summary->losses[i],
                          _Alignof(dp_route_loss));
    pthread_mutex_unlock(&summary->lock);
    return DP_OK;
}

void dpi_summary_log(dp_device *device)
{
    const uint64_t native = device->route_counts[DP_ROUTE_NATIVE];
    const uint64_t composed = device->route_counts[DP_ROUTE_COMPOSED];
    const uint64_t host = device->route_counts[DP_ROUTE_HOST];
    if (native + composed + host == 0)
        return;
    dpi_log(DP_LOG_INFO, "%s: routes: %" PRIu64 " native, %" PRIu64 " composed, %" PRIu64 " host%s",
            device->id, native, composed, host, host ? "; the time lost, by operator:" : "");
    dpi_summary *summary = &device->summary;
    pthread_mutex_lock(&summary->lock);
    double total = 0;
    for (uint32_t i = 0; i < summary->count; i++)
        total += summary->losses[i].seconds;
    for (uint32_t i = 0; i < summary->count; i++) {
        const dp_route_loss *loss = &summary->losses[i];
        dpi_log(DP_LOG_INFO,
                "%s: %3u. %-24s %-6s %10.3f ms %3.0f%% %8" PRIu64 " calls %10.1f MB copied",
                device->id, i + 1, loss->name, loss->dtype ? dp_dtype_name(loss->dtype) : "",
                1e3 * loss->seconds, total > 0 ? 100 * loss->seconds / total : 0, loss->calls,
                1e-6 * (double)loss->copied_bytes);
    }
    pthread_mutex_unlock(&summary->lock);
}
