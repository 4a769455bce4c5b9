/* The timed loops of overhead.py.
 *
 *     overhead core PLUGIN_LIBRARY DEVICE
 *     overhead cuda PTX_FILE
 *
 * The loops of a group take turns, a batch each, so that all meet the same conditions. Each batch
 * prints a line: the loop's name and the nanoseconds of one pass. */
#include <devplug/devplug.h>
#include <devplug/modules.h>
#include <devplug/ops.h>
#include <devplug/plugin.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { WARM_ROUNDS = 20, ROUNDS = 500, HOST_BATCH = 2000 };
/* Well below the depth of the driver's queue, so that no launch waits for the GPU. */
enum { LAUNCH_BATCH = 200 };
enum { THREADS = 256, WIDTH = 4096, SHAPES = 8, HELD_BLOCKS = 1000 };

typedef struct {
    dp_tensor x, residual, weight, out, sum;
} operands;

/* The few functions of the CUDA driver that are needed, so that no toolkit is. */
typedef struct {
    int (*stream_context)(void *stream, void **out_context);
    int (*set_context)(void *context);
    int (*load)(void **out_module, const char *path);
    int (*find)(void **out_function, void *module, const char *name);
    int (*launch)(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                  unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                  void *stream, void **values, void **extra);
} cuda_driver;

typedef struct {
    dp_device *device;
    dp_stream *stream;
    operands calls[SHAPES];
    dp_status (*kernel)(const dp_call *call);
    dp_function *function;
    cuda_driver cuda;
    void *context, *native_stream, *native_function;
} fixture;

typedef struct {
    const char *name;
    void (*run)(const fixture *with, int passes);
    bool without_context;
} timed_loop;

static void require(bool good, const char *problem)
{
    if (good)
        return;
    fprintf(stderr, "overhead: %s\n", problem);
    exit(1);
}

static void check(dp_status status)
{
    if (status != DP_OK)
        require(false, dp_last_error());
}

static void check_cuda(int result, const char *function)
{
    if (result == 0)
        return;
    fprintf(stderr, "overhead: %s gives CUDA error %d\n", function, result);
    exit(1);
}

static void *symbol(const char *file, const char *name)
{
    void *library = dlopen(file, RTLD_NOW);
    void *address = library ? dlsym(library, name) : NULL;
    if (!address)
        require(false, dlerror());
    return address;
}

static double nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static dp_tensor new_tensor(dp_stream *stream, int32_t rank, const int64_t *shape)
{
    static const uint16_t zeros[SHAPES * WIDTH];
    dp_tensor tensor = dp_tensor_make(NULL, DP_BF16, rank, shape);
    check(dp_memory_alloc(stream, dp_tensor_bytes(&tensor), &tensor.data));
    check(dp_copy_to_device(stream, tensor.data, zeros, dp_tensor_bytes(&tensor)));
    return tensor;
}

static fixture open_fixture(const char *name)
{
    fixture made = {0};
    check(dp_device_open(name, &made.device));
    check(dp_stream_create(made.device, &made.stream));
    for (int i = 0; i < SHAPES; i++) {
        const int64_t shape[] = {i + 1, WIDTH};
        made.calls[i] = (operands){.x = new_tensor(made.stream, 2, shape),
                                   .residual = new_tensor(made.stream, 2, shape),
                                   .weight = new_tensor(made.stream, 1, shape + 1),
                                   .out = new_tensor(made.stream, 2, shape),
                                   .sum = new_tensor(made.stream, 2, shape)};
    }
    return made;
}

/* Also fails if an operator ran on anything but the device's own kernel. */
static void close_fixture(fixture *with)
{
    require(dp_device_route_count(with->device, DP_ROUTE_COMPOSED) == 0 &&
                dp_device_route_count(with->device, DP_ROUTE_HOST) == 0,
            "the operator did not take the native route");
    check(dp_stream_destroy(with->stream));
    dp_device_close(with->device);
}

/* The shapes change from call to call, as a model's do. */
static void call_operator(const fixture *with, int passes)
{
    for (int i = 0; i < passes; i++) {
        const operands *call = &with->calls[i % SHAPES];
        const dp_add_rms_norm_options options = {&call->weight, dp_float(1e-5)};
        check(dp_op_add_rms_norm_with(with->stream, &call->x, &call->residual, &call->out,
                                      &call->sum, &options));
    }
}

static void call_kernel(const fixture *with, int passes)
{
    for (int i = 0; i < passes; i++) {
        const operands *call = &with->calls[i % SHAPES];
        const dp_value args[] = {dp_tensor_value(&call->x),      dp_tensor_value(&call->residual),
                                 dp_tensor_value(&call->weight), dp_float(1e-5),
                                 dp_tensor_value(&call->out),    dp_tensor_value(&call->sum)};
        check(with->kernel(&(dp_call){.size = sizeof(dp_call), .args = args}));
    }
}

/* From 1 KiB to 16 MiB. */
static void allocate_and_free(const fixture *with, int passes)
{
    for (int i = 0; i < passes; i++) {
        void *memory = NULL;
        check(dp_memory_alloc(with->stream, UINT64_C(1024) << 2 * (i % 8), &memory));
        check(dp_memory_free(with->stream, memory));
    }
}

static void launch_function(const fixture *with, int passes)
{
    for (int i = 0; i < passes; i++) {
        const operands *call = &with->calls[i % SHAPES];
        const dp_value args[] = {dp_pointer(call->x.data), dp_pointer(call->out.data), dp_float(2),
                                 dp_int(i)};
        const dp_launch launch = dp_launch_linear(THREADS, THREADS);
        check(dp_function_launch(with->stream, with->function, &launch, args, DP_COUNT_OF(args)));
    }
}

static void launch_raw(const fixture *with, int passes)
{
    for (int i = 0; i < passes; i++) {
        const operands *call = &with->calls[i % SHAPES];
        void *values[] = {&(void *){call->x.data}, &(void *){call->out.data}, &(float){2},
                          &(int64_t){i}};
        check_cuda(with->cuda.launch(with->native_function, 1, 1, 1, THREADS, 1, 1, 0,
                                     with->native_stream, values, NULL),
                   "cuLaunchKernel");
    }
}

/* Each round starts with another loop, so that none always comes first. */
static void measure(const fixture *with, const timed_loop *loops, int count, int passes)
{
    for (int round = 0; round < WARM_ROUNDS + ROUNDS; round++) {
        for (int turn = 0; turn < count; turn++) {
            const timed_loop *loop = &loops[(round + turn) % count];
            if (with->context)
                check_cuda(with->cuda.set_context(loop->without_context ? NULL : with->context),
                           "cuCtxSetCurrent");
            check(dp_stream_synchronize(with->stream));
            const double start = nanoseconds();
            loop->run(with, passes);
            const double elapsed = nanoseconds() - start;
            if (round >= WARM_ROUNDS)
                printf("%s %.2f\n", loop->name, elapsed / passes);
        }
    }
}

static void measure_calls(const char *plugin_library)
{
    static const timed_loop loops[] = {{.name = "call", .run = call_operator},
                                       {.name = "kernel", .run = call_kernel}};
    fixture with = open_fixture("null");
    with.kernel = symbol(plugin_library, "null_kernel");
    measure(&with, loops, DP_COUNT_OF(loops), HOST_BATCH);
    close_fixture(&with);
}

/* Beside as many live blocks as a model has weights. */
static void measure_allocations(const char *device)
{
    static const timed_loop loop = {.name = "allocation", .run = allocate_and_free};
    fixture with = open_fixture(device);
    for (int i = 0; i < HELD_BLOCKS; i++)
        check(dp_memory_alloc(with.stream, WIDTH, &(void *){NULL}));
    measure(&with, &loop, 1, HOST_BATCH);
    close_fixture(&with);
}

static void load_raw(fixture *with, const char *path)
{
    static const char file[] = "libcuda.so.1";
    with->cuda = (cuda_driver){.stream_context = symbol(file, "cuStreamGetCtx"),
                               .set_context = symbol(file, "cuCtxSetCurrent"),
                               .load = symbol(file, "cuModuleLoad"),
                               .find = symbol(file, "cuModuleGetFunction"),
                               .launch = symbol(file, "cuLaunchKernel")};
    void *module = NULL;
    check(dp_stream_native(with->stream, &with->native_stream));
    check_cuda(with->cuda.stream_context(with->native_stream, &with->context), "cuStreamGetCtx");
    check_cuda(with->cuda.set_context(with->context), "cuCtxSetCurrent");
    check_cuda(with->cuda.load(&module, path), "cuModuleLoad");
    check_cuda(with->cuda.find(&with->native_function, module, "nothing"), "cuModuleGetFunction");
}

static void measure_launches(const char *path)
{
    static const timed_loop loops[] = {
        {.name = "raw", .run = launch_raw},
        {.name = "launch", .run = launch_function},
        {.name = "launch_without_context", .run = launch_function, .without_context = true},
        {.name = "operator", .run = call_operator},
    };
    fixture with = open_fixture("cuda");
    dp_module *module = NULL;
    check(dp_module_load_file(with.device, path, &module));
    check(dp_module_function(module, "nothing", "ptr, ptr, f32, i64", &with.function));
    load_raw(&with, path);
    measure(&with, loops, DP_COUNT_OF(loops), LAUNCH_BATCH);
    check(dp_module_destroy(module));
    close_fixture(&with);
}

static void *do_nothing(void *argument)
{
    return argument;
}

int main(int argc, char **argv)
{
    /* glibc's locks are cheaper until a second thread has existed, and every framework has one. */
    pthread_t thread;
    require(pthread_create(&thread, NULL, do_nothing, NULL) == 0, "cannot start a thread");
    pthread_join(thread, NULL);

    if (argc == 4 && strcmp(argv[1], "core") == 0) {
        measure_calls(argv[2]);
        measure_allocations(argv[3]);
    } else {
        require(argc == 3 && strcmp(argv[1], "cuda") == 0, "run this through overhead.py");
        measure_launches(argv[2]);
    }
    return 0;
}
