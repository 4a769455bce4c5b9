/* oneDNN runs inside our own tasks, held to one OpenMP thread. So it starts no threads that would
 * compete with ours, and never waits for those of an OpenMP team that a fork has left behind.
 * Its gemm functions are the same in versions 2 and 3, and need no header. */
#include "matmul/onednn.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

static struct {
    pthread_mutex_t lock;
    bool tried, ready, probed, exact;
    void *handle;
    int (*sgemm)(char transpose_a, char transpose_b, int64_t m, int64_t n, int64_t k, float alpha,
                 const void *a, int64_t a_row, const void *b, int64_t b_row, float beta, void *c,
                 int64_t c_row);
    int (*byte_gemm)(char transpose_a, char transpose_b, char offset_kind, int64_t m, int64_t n,
                     int64_t k, float alpha, const void *a, int64_t a_row, int8_t a_offset,
                     const void *b, int64_t b_row, int8_t b_offset, float beta, void *c,
                     int64_t c_row, const int32_t *c_offset);
    int (*get_threads)(void);
    void (*set_threads)(int threads);
} loaded = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The version is the end of the file's real name. */
static bool use_file(const char *path, cpu_onednn *library)
{
    if (!realpath(path, library->path)) {
        library->path[0] = '\0';
        return false;
    }
    const char *suffix = strstr(strrchr(library->path, '/'), ".so.");
    snprintf(library->version, sizeof library->version, "%s", suffix ? suffix + 4 : "unknown");
    return true;
}

static bool search_folder(const char *folder, cpu_onednn *library)
{
    char path[PATH_MAX];
    for (int major = 3; major >= 2 && folder[0] == '/'; major--) {
        snprintf(path, sizeof path, "%s/libdnnl.so.%d", folder, major);
        if (use_file(path, library))
            return true;
    }
    return false;
}

/* The folders that the dynamic linker searches for the program, LD_LIBRARY_PATH among them. */
static bool search_linker_folders(cpu_onednn *library)
{
    bool found = false;
#ifdef __GLIBC__
    void *program = dlopen(NULL, RTLD_LAZY);
    Dl_serinfo size, *folders = NULL;
    if (program && dlinfo(program, RTLD_DI_SERINFOSIZE, &size) == 0)
        folders = malloc(size.dls_size);
    if (folders) {
        *folders = size;
        const unsigned count = dlinfo(program, RTLD_DI_SERINFO, folders) == 0 ? size.dls_cnt : 0;
        for (const Dl_serpath *path = folders->dls_serpath;
             !found && path < folders->dls_serpath + count; path++)
            found = search_folder(path->dls_name, library);
    }
    free(folders);
    if (program)
        dlclose(program);
#endif
    return found || search_folder("/usr/local/lib", library);
}

dp_status cpu_onednn_find(bool wanted, cpu_onednn *out_library)
{
    const char *setting = secure_getenv("DEVPLUG_CPU_ONEDNN");
    *out_library = (cpu_onednn){.version = "off"};
    if (!setting || !*setting) {
        if (wanted && !search_linker_folders(out_library))
            *out_library = (cpu_onednn){.version = "not found"};
    } else if (strcmp(setting, "off") != 0 && !use_file(setting, out_library)) {
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "DEVPLUG_CPU_ONEDNN is \"%s\": %s; use off or the path of libdnnl.so",
                       setting, strerror(errno));
    }
    return DP_OK;
}

/* In the order in which the library's own references are resolved. */
static void *openmp_function(void *handle, const char *name)
{
    void *function = dlsym(RTLD_DEFAULT, name);
    return function ? function : dlsym(handle, name);
}

/* NULL, or what went wrong. The library is never unloaded. */
static const char *load(const char *path)
{
    /* Under OMP_PROC_BIND, OpenMP pins the thread that loads it, and our workers would inherit. */
    cpu_set_t allowed;
    const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return dlerror();
    if (known && sched_setaffinity(0, sizeof allowed, &allowed) != 0)
        dp_log(DP_LOG_DEBUG, "cpu: cannot restore the thread's affinity: %s", strerror(errno));
    loaded.handle = handle;
    loaded.sgemm = dlsym(handle, "dnnl_sgemm");
    loaded.byte_gemm = dlsym(handle, "dnnl_gemm_s8s8s32");
    loaded.get_threads = openmp_function(handle, "omp_get_max_threads");
    loaded.set_threads = openmp_function(handle, "omp_set_num_threads");
    if (!loaded.sgemm)
        return "it has no dnnl_sgemm";
    return dlsym(handle, "omp_set_num_threads") && loaded.get_threads ? NULL
                                                                      : "it does not use OpenMP";
}

/* Without VNNI, oneDNN adds pairs of products in 16 bits, and saturates. The sum here is also odd
 * and beyond 2^24, so that a detour through f32 would show. */
static bool multiplies_bytes_exactly(void)
{
    enum { SIDE = 64, DEPTH = 1101 };
    struct {
        int32_t sums[SIDE * SIDE];
        char bytes[SIDE * DEPTH];
    } *room = loaded.byte_gemm ? malloc(sizeof *room) : NULL;
    if (!room)
        return false;
    memset(room->bytes, INT8_MAX, sizeof room->bytes);
    const cpu_matrix a = {room->bytes, DP_I8, SIDE, DEPTH, DEPTH, 1}, b = cpu_matrix_transposed(a);
    const cpu_matrix out = {(char *)room->sums, DP_I32, SIDE, SIDE, SIDE, 1};
    const bool exact =
        cpu_onednn_multiply(&a, &b, &out) == 0 && room->sums[0] == INT8_MAX * INT8_MAX * DEPTH;
    free(room);
    return exact;
}

dp_status cpu_onednn_load(const cpu_onednn *library, bool for_bytes)
{
    pthread_mutex_lock(&loaded.lock);
    if (!loaded.tried) {
        const char *problem = load(library->path);
        if (problem)
            dp_log(DP_LOG_WARN, "cpu: going on without oneDNN (%s): %s", library->path, problem);
        loaded.tried = true;
        loaded.ready = !problem;
    }
    if (loaded.ready && for_bytes && !loaded.probed) {
        loaded.probed = true;
        loaded.exact = multiplies_bytes_exactly();
    }
    const bool ready = loaded.ready, exact = loaded.exact;
    pthread_mutex_unlock(&loaded.lock);
    if (ready && for_bytes && !exact)
        return dp_fail(DP_ERROR_UNSUPPORTED, "oneDNN's i8 products are not exact here");
    return ready ? DP_OK : dp_fail(DP_ERROR_UNSUPPORTED, "oneDNN could not be loaded");
}

void *cpu_onednn_function(const char *name)
{
    return dlsym(loaded.handle, name);
}

int cpu_onednn_set_threads(int threads)
{
    const int before = loaded.get_threads();
    loaded.set_threads(threads);
    return before;
}

static bool is_row_major(cpu_matrix matrix)
{
    return matrix.column_stride == 1 && matrix.row_stride >= matrix.columns &&
           matrix.rows * matrix.row_stride <= INT32_MAX / 4;
}

bool cpu_onednn_takes(const cpu_matrix *a, const cpu_matrix *b, const cpu_matrix *out)
{
    /* Its sums of i8 start with 128 added to one side, and must not overflow even so. */
    if (a->dtype == DP_I8 && a->columns > INT32_MAX / (256 * 128))
        return false;
    return (is_row_major(*a) || is_row_major(cpu_matrix_transposed(*a))) &&
           (is_row_major(*b) || is_row_major(cpu_matrix_transposed(*b))) && is_row_major(*out);
}

int cpu_onednn_multiply(const cpu_matrix *a, const cpu_matrix *b, const cpu_matrix *out)
{
    const int threads = cpu_onednn_set_threads(1);
    const char a_form = a->column_stride == 1 ? 'N' : 'T',
               b_form = b->column_stride == 1 ? 'N' : 'T';
    const int64_t a_row = cpu_max(a->row_stride, a->column_stride);
    const int64_t b_row = cpu_max(b->row_stride, b->column_stride);
    const int status =
        a->dtype == DP_I8
            ? loaded.byte_gemm(a_form, b_form, 'F', out->rows, out->columns, a->columns, 1, a->data,
                               a_row, 0, b->data, b_row, 0, 0, out->data, out->row_stride,
                               &(const int32_t){0})
            : loaded.sgemm(a_form, b_form, out->rows, out->columns, a->columns, 1, a->data, a_row,
                           b->data, b_row, 0, out->data, out->row_stride);
    cpu_onednn_set_threads(threads);
    return status;
}
