#include "handles.h"

#include <sys/wait.h>

static const dp_launch one_thread = {sizeof one_thread, {1, 1, 1}, {1, 1, 1}, 0};

static dp_status launch(const handles *self)
{
    return dp_function_launch(self->stream, self->function, &one_thread,
                              (dp_value[]){dp_tensor_value(&self->tensor)}, 1);
}

static dp_status reduce(const handles *self)
{
    return dp_comm_all_reduce(self->stream, self->comm, self->tensor.data, self->tensor.data, 1,
                              DP_F32, DP_REDUCE_SUM);
}

static void capture(handles *self)
{
    OK(dp_graph_begin(stream));
    const dp_tensor middle = new_tensor(DP_F32, SHAPE(1), NULL);
    OK(dp_op_add(stream, &self->tensor, &self->tensor, &middle));
    OK(dp_op_add(stream, &middle, &middle, &self->tensor));
    OK(dp_memory_free(stream, middle.data));
    OK(launch(self));
    self->graph = end_graph(0);
}

handles open_handles(const char *traits)
{
    open_device("discrete", traits);
    handles self = {device, stream, new_event(DP_EVENT_TIMED),
                    .tensor = new_tensor(DP_F32, SHAPE(1), VALUES(1))};
    OK(dp_pinned_alloc(device, sizeof(float), &self.pinned));
    OK(dp_module_load(device, "text", 4, &self.module));
    OK(dp_module_function(self.module, "increment", "ptr", &self.function));
    OK(dp_comm_create(device, NULL, &self.comm));
    capture(&self);
    OK(dp_graph_replay(stream, self.graph));
    OK(launch(&self));
    OK(reduce(&self));
    OK(dp_event_record(self.event, stream));
    device = NULL;
    stream = NULL;
    return self;
}

dp_status release_handle(const handles *self, handle which)
{
    switch (which) {
    case DEVICE:
        dp_device_close(self->device);
        return DP_OK;
    case STREAM:
        return dp_stream_destroy(self->stream);
    case EVENT:
        dp_event_destroy(self->event);
        return DP_OK;
    case PINNED:
        return dp_pinned_free(self->device, self->pinned);
    case MODULE:
        return dp_module_destroy(self->module);
    case GRAPH:
        return dp_graph_destroy(self->graph);
    default:
        return dp_comm_destroy(self->comm);
    }
}

#define REFUSED(call)                                                                              \
    if ((call) != DP_ERROR_DEVICE_LOST || !strstr(dp_last_error(), text))                          \
    return #call

static const char *device_call_not_refused(const handles *self, const char *text)
{
    dp_memory_stats stats = {.size = sizeof stats};
    handles made;
    REFUSED(dp_stream_create(self->device, &made.stream));
    REFUSED(dp_stream_wrap(self->device, &made, &made.stream));
    REFUSED(dp_event_create(self->device, 0, &made.event));
    REFUSED(dp_pinned_alloc(self->device, 1, &made.pinned));
    REFUSED(dp_memory_get_stats(self->device, &stats));
    REFUSED(dp_memory_set_limit(self->device, 0));
    REFUSED(dp_memory_trim(self->device));
    REFUSED(dp_memory_register(self->device, &made, 1));
    REFUSED(dp_device_set_allocator(self->device, NULL));
    REFUSED(dp_module_load(self->device, "text", 4, &made.module));
    REFUSED(dp_module_function(self->module, "increment", "ptr", &made.function));
    REFUSED(dp_comm_create(self->device, NULL, &made.comm));
    REFUSED(dp_event_query(self->event, &(int32_t){0}));
    REFUSED(dp_event_synchronize(self->event));
    REFUSED(dp_event_elapsed(self->event, self->event, &(double){0}));
    return NULL;
}

const char *call_that_is_not_refused(const handles *self, const char *text)
{
    const dp_tensor *x = &self->tensor;
    void *made = NULL;
    REFUSED(dp_stream_synchronize(self->stream));
    REFUSED(dp_stream_native(self->stream, &made));
    REFUSED(dp_stream_callback(self->stream, free, NULL));
    REFUSED(dp_stream_wait(self->stream, self->event));
    REFUSED(dp_event_record(self->event, self->stream));
    REFUSED(dp_memory_alloc(self->stream, 1, &made));
    REFUSED(dp_memory_record_use(self->stream, x->data));
    REFUSED(dp_copy_to_host(self->stream, self->pinned, x->data, 1));
    REFUSED(dp_copy_to_device(self->stream, x->data, self->pinned, 1));
    REFUSED(dp_op_add(self->stream, x, x, x));
    REFUSED(launch(self));
    REFUSED(dp_graph_begin(self->stream));
    REFUSED(dp_graph_replay(self->stream, self->graph));
    REFUSED(reduce(self));
    REFUSED(dp_comm_barrier(self->stream, self->comm));
    return device_call_not_refused(self, text);
}

void expect_success(pid_t child)
{
    int ending = -1;
    cr_assert_eq(waitpid(child, &ending, 0), child);
    cr_assert_eq(ending, 0, "the child ended with 0x%x", ending);
}
