#include "nccl_library.h"

#include <pthread.h>
#include <stdio.h>

#include "library.h"

#define SYMBOL(result, name, ...) GPU_SYMBOL(gpu_nccl_library, name)

/* Earlier ones keep a call in progress with the thread, and not with the communicator. They may
 * refuse the next call though ncclCommGetAsyncError has said that they are ready. */
enum { OLDEST_VERSION = 21900 };

gpu_nccl_library gpu_nccl;

static gpu_library library;
static char title[48];

static void load(const gpu_nccl_vendor *vendor)
{
    static const gpu_symbol symbols[] = {NCCL_FUNCTIONS(SYMBOL)};
    gpu_nccl.vendor = vendor;
    const char *file =
        gpu_library_open_any(&library, vendor->files(), symbols, DP_COUNT_OF(symbols), &gpu_nccl);
    if (!file)
        return;
    int version = 0;
    const nccl_result result = gpu_nccl.ncclGetVersion(&version);
    snprintf(title, sizeof title, "%s %d.%d.%d", vendor->name, version / 10000, version / 100 % 100,
             version % 100);
    if (result != NCCL_SUCCESS)
        snprintf(library.problem, sizeof library.problem, "%s does not tell its version: %s", file,
                 gpu_nccl.ncclGetErrorString(result));
    else if (version < OLDEST_VERSION)
        snprintf(library.problem, sizeof library.problem,
                 "%s is too old: calls that do not block need 2.%d", title,
                 OLDEST_VERSION / 100 % 100);
}

dp_status gpu_nccl_open(const gpu_nccl_vendor *vendor, const char **out_title)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!gpu_nccl.vendor)
        load(vendor);
    pthread_mutex_unlock(&lock);
    if (library.problem[0])
        return dp_fail(DP_ERROR_UNSUPPORTED, "%s; %s", library.problem, vendor->remedy);
    *out_title = title;
    return DP_OK;
}

/* Ranks that disagree, or share a GPU, are the library's "invalid usage". Its last warning is that
 * of the whole process, and may be an older one. */
dp_status gpu_nccl_check(nccl_result result)
{
    if (result == NCCL_SUCCESS || result == NCCL_IN_PROGRESS)
        return DP_OK;
    const char *warning = gpu_nccl.ncclGetLastError(NULL);
    return dp_fail(result == NCCL_DRIVER_ERROR ? DP_ERROR_DEVICE : DP_ERROR_COMMUNICATION,
                   "%s: %s%s%.*s", gpu_nccl.vendor->name, gpu_nccl.ncclGetErrorString(result),
                   *warning ? "; its last warning: " : "", (int)strcspn(warning, "\n"), warning);
}
