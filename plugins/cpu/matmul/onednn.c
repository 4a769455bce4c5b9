/* oneDNN runs inside our own tasks, held to one OpenMP thread. So it starts no threads that would
 * compete with ours, and never waits for those of an OpenMP team that a fork has left behind.
 * dnnl_sgemm is the same in versions 2 and 3, and needs no header. */
#include "matmul/onednn.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

static struct {
    pthread_mutex_t lock;
    bool tried, ready;
    int (*sgemm)(char transpose_a, char transpose_b, int64_t m, int64_t n, int64_t k, float alpha,
                 const void *a, int64_t a_row, const void *b, int64_t b_row, float beta, void *c,
                 int64_t c_row);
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
    loaded.sgemm = dlsym(handle, "dnnl_sgemm");
    loaded.get_threads = openmp_function(handle, "omp_get_max_threads");
    loaded.set_threads = openmp_function(handle, "omp_set_num_threads");
    if (!loaded.sgemm)
        return "it has no dnnl_sgemm";
    return dlsym(handle, "omp_set_num_threads") && loaded.get_threads ? NULL
                                                                      : "it does not use OpenMP";
}

dp_status cpu_onednn_load(const cpu_onednn *library)
{
    pthread_mutex_lock(&loaded.lock);
    if (!loaded.tried) {
        const char *problem = load(library->path);
        if (problem)
            dp_log(DP_LOG_WARN, "cpu: going on without oneDNN (%s): %s", library->path, problem);
        loaded.tried = true;
        loaded.ready = !problem;
    }
    const bool ready = loaded.ready;
    pthread_mutex_unlock(&loaded.lock);
    return ready ? DP_OK : dp_fail(DP_ERROR_UNSUPPORTED, "oneDNN could not be loaded");
}

static bool is_row_major(cpu_matrix matrix)
{
    return matrix.column_stride == 1 && matrix.row_stride >= matrix.columns &&
           matrix.rows * matrix.row_stride <= INT32_MAX / 4;
}

bool cpu_onednn_takes(const cpu_matrix *a, const cpu_matrix *b, const cpu_matrix *out)
{
    return (is_row_major(*a) || is_row_major(cpu_matrix_transposed(*a))) &&
           (is_row_major(*b) || is_row_major(cpu_matrix_transposed(*b))) && is_row_major(*out);
}

int cpu_onednn_multiply(const cpu_matrix *a, const cpu_matrix *b, const cpu_matrix *out)
{
    const int threads = loaded.get_threads();
    loaded.set_threads(1);
    const int status = loaded.sgemm(
        a->column_stride == 1 ? 'N' : 'T', b->column_stride == 1 ? 'N' : 'T', out->rows,
        out->columns, a->columns, 1, a->data, cpu_max(a->row_stride, a->column_stride), b->data,
        cpu_max(b->row_stride, b->column_stride), 0, out->data, out->row_stride);
    loaded.set_threads(threads);
    return status;
}
