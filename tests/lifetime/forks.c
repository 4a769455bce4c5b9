#include "handles.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

SUITE(forks);

enum { HANG_SECONDS = 30 };

/* Criterion's checks do not work in a child. */
static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "in the child: %s: %s\n", what, dp_last_error());
    _exit(1);
}

#define REQUIRE(condition) require(condition, #condition)

static pid_t fork_with_alarm(void)
{
    const pid_t child = fork();
    if (child == 0)
        alarm(HANG_SECONDS);
    return child;
}

static _Noreturn void compute_and_exit(const char *name)
{
    dp_device *own = NULL;
    dp_stream *queue = NULL;
    dp_tensor x = dp_tensor_make(NULL, DP_F32, 1, (int64_t[]){1});
    float value = 3;
    REQUIRE(dp_device_open(name, &own) == DP_OK && dp_stream_create(own, &queue) == DP_OK);
    REQUIRE(dp_memory_alloc(queue, sizeof value, &x.data) == DP_OK);
    REQUIRE(dp_copy_to_device(queue, x.data, &value, sizeof value) == DP_OK);
    REQUIRE(dp_op_add(queue, &x, &x, &x) == DP_OK);
    REQUIRE(dp_copy_to_host(queue, &value, x.data, sizeof value) == DP_OK);
    REQUIRE(dp_stream_destroy(queue) == DP_OK && value == 6);
    _exit(0);
}

Test(forks, listing_loads_no_plugin_and_a_child_can_open_each)
{
    setenv("DEVPLUG_PATH", TEST_PLUGINS "/discrete.json", 1);
    dp_plugin_list *list = NULL;
    const char *const *names = NULL;
    uint32_t count = 0;
    OK(dp_plugin_list_create(HANG_SECONDS, &list));
    cr_assert_eq(dp_plugin_list_at(list, 0)->device_count, 2);
    dp_plugin_list_destroy(list);
    OK(dp_device_numbering(&names, &count));
    cr_assert_geq(count, 2);
    cr_assert_null(dlopen(TEST_PLUGINS "/libdevplug-discrete.so", RTLD_NOW | RTLD_NOLOAD));
    for (uint32_t i = 0; i <= count; i++) {
        const pid_t child = fork_with_alarm();
        if (child == 0)
            compute_and_exit(i < count ? names[i] : "auto");
        expect_success(child);
    }
}

static void *destroy_graph(void *graph)
{
    return (void *)(intptr_t)dp_graph_destroy(graph);
}

/* Destroying a graph waits for its stream under that stream's lock. */
ON_ONE_DEVICE(forks, a_parents_handles_fail_in_the_child_though_their_locks_are_held)
{
    const handles parents = open_handles(ALL_EXTENSIONS);
    sem_t gate;
    pthread_t holder;
    OK(dp_graph_begin(parents.stream));
    dp_graph *held = NULL;
    OK(dp_graph_end(parents.stream, 0, &held));
    gate_close(parents.stream, &gate);
    cr_assert_eq(pthread_create(&holder, NULL, destroy_graph, held), 0);
    usleep(20000);
    const pid_t child = fork_with_alarm();
    if (child == 0) {
        const char *call = call_that_is_not_refused(&parents, "before this process was forked");
        require(!call, call);
        REQUIRE(dp_graph_end(parents.stream, 0, NULL) == DP_ERROR_DEVICE_LOST);
        REQUIRE(dp_memory_free(parents.stream, parents.tensor.data) == DP_OK);
        for (handle which = 0; which < HANDLE_COUNT; which++)
            REQUIRE(release_handle(&parents, which) == DP_OK);
        compute_and_exit("discrete");
    }
    expect_success(child);
    gate_open(&gate);
    void *destroyed = NULL;
    pthread_join(holder, &destroyed);
    cr_assert_null(destroyed);
    for (handle which = 0; which < HANDLE_COUNT; which++)
        OK(release_handle(&parents, which));
}

static sem_t inside, may_leave;

static void stall_in_log(void *parent, dp_log_level level, const char *line)
{
    (void)level;
    if (getpid() != (intptr_t)parent || !strstr(line, "opened ref"))
        return;
    sem_post(&inside);
    sem_wait(&may_leave);
}

static void *open_ref(void *out_device)
{
    return (void *)(intptr_t)dp_device_open("ref", out_device);
}

Test(forks, a_child_can_open_while_a_thread_of_its_parent_is_opening_and_logging)
{
    pthread_t opener;
    dp_device *opened = NULL;
    sem_init(&inside, 0, 0);
    sem_init(&may_leave, 0, 0);
    dp_log_set_level(DP_LOG_INFO);
    dp_log_set_handler(stall_in_log, (void *)(intptr_t)getpid());
    cr_assert_eq(pthread_create(&opener, NULL, open_ref, &opened), 0);
    sem_wait(&inside);
    const pid_t child = fork_with_alarm();
    if (child == 0)
        compute_and_exit("ref");
    expect_success(child);
    sem_post(&may_leave);
    pthread_join(opener, NULL);
    cr_assert_not_null(opened);
    dp_device_close(opened);
}
