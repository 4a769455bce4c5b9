#include "compiler.h"

#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include <host/cache.h>
#include <host/library.h>

/* Declared here, so that building the plugin needs no nvrtc.h. A result of 0 is success. */
typedef struct nvrtc_library {
    int (*nvrtcVersion)(int *major, int *minor);
    const char *(*nvrtcGetErrorString)(int result);
    int (*nvrtcCreateProgram)(void **program, const char *source, const char *name, int headers,
                              const char *const *texts, const char *const *names);
    int (*nvrtcDestroyProgram)(void **program);
    int (*nvrtcCompileProgram)(void *program, int count, const char *const *options);
    int (*nvrtcGetProgramLogSize)(void *program, size_t *bytes);
    int (*nvrtcGetProgramLog)(void *program, char *log);
    int (*nvrtcGetCUBINSize)(void *program, size_t *bytes);
    int (*nvrtcGetCUBIN)(void *program, char *cubin);
} nvrtc_library;

#define NVRTC_SYMBOL(function) GPU_SYMBOL(nvrtc_library, function)

enum { NVRTC_OUT_OF_MEMORY = 1, OPTIONS = 3 };

static nvrtc_library nvrtc;
static gpu_library library;
static gpu_cache_key common_key; /* of NVRTC's version and the headers */

static void add_text(gpu_cache_key *key, const char *text)
{
    gpu_cache_key_add(key, text, strlen(text));
}

static void open_library(void)
{
    /* clang-format off */
    static const gpu_symbol symbols[] = {
        NVRTC_SYMBOL(nvrtcVersion) NVRTC_SYMBOL(nvrtcGetErrorString)
        NVRTC_SYMBOL(nvrtcCreateProgram) NVRTC_SYMBOL(nvrtcDestroyProgram)
        NVRTC_SYMBOL(nvrtcCompileProgram) NVRTC_SYMBOL(nvrtcGetProgramLogSize)
        NVRTC_SYMBOL(nvrtcGetProgramLog) NVRTC_SYMBOL(nvrtcGetCUBINSize) NVRTC_SYMBOL(nvrtcGetCUBIN)
    };
    /* clang-format on */
    char file[32];
    int version[2] = {0};
    snprintf(file, sizeof file, "libnvrtc.so.%d", CUDA_VERSION / 1000);
    if (gpu_library_open(&library, file, symbols, DP_COUNT_OF(symbols), &nvrtc) &&
        nvrtc.nvrtcVersion(&version[0], &version[1]) != 0)
        snprintf(library.problem, sizeof library.problem, "%s does not tell its version", file);
    if (library.problem[0]) {
        dp_log(DP_LOG_INFO, "cuda: %s; install NVRTC to fuse chains of elementwise operators",
               library.problem);
        return;
    }
    common_key = gpu_cache_key_of("cuda");
    gpu_cache_key_add(&common_key, version, sizeof version);
    for (int i = 0; i < chain_header_count; i++) {
        add_text(&common_key, chain_header_names[i]);
        add_text(&common_key, chain_header_texts[i]);
    }
}

const char *chain_compiler_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_library);
    return library.problem[0] ? library.problem : NULL;
}

static dp_status fail(void *program, int result)
{
    if (result == NVRTC_OUT_OF_MEMORY)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for compiling a chain");
    size_t bytes = 0;
    char *log =
        program && nvrtc.nvrtcGetProgramLogSize(program, &bytes) == 0 ? malloc(bytes) : NULL;
    const char *detail = log && nvrtc.nvrtcGetProgramLog(program, log) == 0 ? log : "";
    const char *name = nvrtc.nvrtcGetErrorString(result);
    dp_log(DP_LOG_WARN, "cuda: NVRTC cannot compile a chain: %s: %s", name, detail);
    dp_fail(DP_ERROR_UNSUPPORTED, "NVRTC fails with %s", name);
    free(log);
    return DP_ERROR_UNSUPPORTED;
}

static dp_status run_nvrtc(const char *source, const char *const *options, void **out_cubin,
                           size_t *out_bytes)
{
    void *program = NULL;
    char *cubin = NULL;
    int result = nvrtc.nvrtcCreateProgram(&program, source, "chain.cu", chain_header_count,
                                          chain_header_texts, chain_header_names);
    if (result == 0)
        result = nvrtc.nvrtcCompileProgram(program, OPTIONS, options);
    if (result == 0)
        result = nvrtc.nvrtcGetCUBINSize(program, out_bytes);
    if (result == 0) {
        cubin = malloc(*out_bytes);
        result = cubin ? nvrtc.nvrtcGetCUBIN(program, cubin) : NVRTC_OUT_OF_MEMORY;
    }
    const dp_status status = result == 0 ? DP_OK : fail(program, result);
    if (program)
        nvrtc.nvrtcDestroyProgram(&program);
    if (status == DP_OK)
        *out_cubin = cubin;
    else
        free(cubin);
    return status;
}

dp_status chain_compile(const char *source, int architecture, void **out_cubin)
{
    char chip[32];
    snprintf(chip, sizeof chip, "-arch=sm_%d", architecture);
    const char *const options[OPTIONS] = {chip, "-std=c++17", "-w"};
    gpu_cache_key key = common_key;
    add_text(&key, source);
    for (int i = 0; i < OPTIONS; i++)
        add_text(&key, options[i]);
    size_t bytes = 0;
    if (gpu_cache_read(&key, out_cubin, &bytes))
        return DP_OK;
    dp_log(DP_LOG_DEBUG, "cuda: compiling a chain for sm_%d", architecture);
    const dp_status status = run_nvrtc(source, options, out_cubin, &bytes);
    if (status == DP_OK)
        gpu_cache_write(&key, *out_cubin, bytes);
    return status;
}
