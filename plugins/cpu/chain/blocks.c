#include "chain/blocks.h"

#include "../blocks.h"
#include "pool.h"

/* The elements of one pass that are worth a task. */
enum { GRAIN = 32768 };

static char *element_at(const dp_tensor *view, void *data, int64_t index)
{
    return (char *)data + dp_tensor_offset(view, index) * dp_dtype_bytes(view->dtype);
}

/* Copies `count` elements from `first` on into `room`, or with `writes` out of it. */
static void transfer(const dp_tensor *view, void *data, int64_t first, int64_t count, char *room,
                     bool writes)
{
    const int64_t bytes = dp_dtype_bytes(view->dtype), last = view->rank - 1;
    const int64_t width = view->shape[last], height = view->shape[last - 1];
    for (const int64_t end = first + count; first < end;) {
        const int64_t length = cpu_min(width - first % width, end - first);
        const int64_t runs =
            length < width ? 1 : cpu_min((end - first) / width, height - first / width % height);
        const map_runs own = {element_at(view, data, first), view->strides[last - 1],
                              view->strides[last]};
        const map_runs dense = {room, length, 1};
        cpu_move_runs(bytes, writes ? own : dense, writes ? dense : own, runs, length);
        first += runs * length;
        room += runs * length * bytes;
    }
}

/* The same into `room`, for a view whose runs each repeat one element. */
static void spread(const dp_tensor *view, void *data, int64_t first, int64_t count, char *room)
{
    const int64_t bytes = dp_dtype_bytes(view->dtype), last = view->rank - 1;
    const int64_t width = view->shape[last], plane = view->shape[last - 1] * width;
    for (const int64_t end = first + count; first < end; first += count, room += count * bytes) {
        const map_runs runs = {element_at(view, data, first), view->strides[last - 1], 0};
        count = cpu_min(end - first, plane - first % plane);
        cpu_spread_runs(bytes, runs, width - first % width, width, room, count);
    }
}

/* An element of the tensor fills the last step, so that nothing there is a slow case. */
static void copy_in(const dp_tensor *view, void *data, int64_t first, int64_t count, char *room)
{
    if (view->strides[view->rank - 1] == 0)
        spread(view, data, first, count, room);
    else
        transfer(view, data, first, count, room, false);
    if (count % MAP_STEP)
        map_repeat(view->dtype, room, room + count * dp_dtype_bytes(view->dtype));
}

static bool is_within_run(const dp_tensor *view, int64_t first, int64_t count)
{
    const int64_t width = view->shape[view->rank - 1];
    return first % width + count <= width;
}

/* Where the loops can take a block as it lies, or NULL. */
static char *place_of(const cpu_chain_layout *layout, void *data, int64_t first, int64_t count)
{
    const dp_tensor *view = &layout->view;
    if (count % MAP_STEP)
        return NULL;
    if (layout->is_dense)
        return (char *)data + first * dp_dtype_bytes(view->dtype);
    return view->strides[view->rank - 1] == 1 && is_within_run(view, first, count)
               ? element_at(view, data, first)
               : NULL;
}

static map_operand fetch(cpu_chain_worker *worker, uint32_t index, int64_t first, int64_t count)
{
    const cpu_chain_layout *layout = &((const cpu_chain_plan *)worker->call->plan)->operands[index];
    const dp_tensor *view = &layout->view;
    const int64_t bytes = dp_dtype_bytes(view->dtype);
    void *data = worker->call->args[index].as.tensor->data;
    char *room = worker->copies[index];
    if (layout->period)
        return (map_operand){room + first % layout->period * bytes, view->dtype, bytes};
    if (view->strides[view->rank - 1] == 0 && is_within_run(view, first, count))
        return map_repeat(view->dtype, element_at(view, data, first), room);
    char *place = place_of(layout, data, first, count);
    if (!place)
        copy_in(view, data, first, count, room);
    return (map_operand){place ? place : room, view->dtype, bytes};
}

static void set_constants(map_operand *values)
{
    static const float zeros[MAP_STEP], ones[] = {[0 ... MAP_STEP - 1] = 1};
    static const int16_t signs[] = {[0 ... MAP_STEP - 1] = INT16_MIN};
    static const int16_t sizes[] = {[0 ... MAP_STEP - 1] = INT16_MAX};
    values[CHAIN_ZERO] = (map_operand){(char *)zeros, DP_F32, 0};
    values[CHAIN_ONE] = (map_operand){(char *)ones, DP_F32, 0};
    values[CHAIN_SIGN_BIT] = (map_operand){(char *)signs, DP_I16, 0};
    values[CHAIN_SIZE_BITS] = (map_operand){(char *)sizes, DP_I16, 0};
}

void cpu_chain_start(cpu_chain_worker *worker, const dp_call *call)
{
    const cpu_chain_plan *plan = call->plan;
    worker->call = call;
    set_constants(worker->values);
    for (uint32_t i = 0; i < CHAIN_OPERANDS; i++) {
        const cpu_chain_layout *layout = &plan->operands[i];
        if (plan->numbers >> i & 1)
            worker->values[CHAIN_FIRST_OPERAND + i] =
                map_repeat(DP_F32, &(float){(float)call->args[i].as.real}, worker->copies[i]);
        else if (layout->period)
            copy_in(&layout->view, call->args[i].as.tensor->data, 0, layout->period + CHAIN_BLOCK,
                    worker->copies[i]);
    }
}

/* A pass whose inputs each repeat one element gives such a result too, unless it is the last. */
static void run_block(cpu_chain_worker *worker, int64_t first, int64_t count, char *target,
                      bool streamed)
{
    const cpu_chain_plan *plan = worker->call->plan;
    for (uint32_t left = plan->tensors; left; left &= left - 1) {
        const uint32_t index = (uint32_t)__builtin_ctz(left);
        worker->values[CHAIN_FIRST_OPERAND + index] = fetch(worker, index, first, count);
    }
    for (uint32_t index = 0; index < plan->pass_count; index++) {
        const cpu_chain_pass *pass = &plan->passes[index];
        const bool is_last = index + 1 == plan->pass_count;
        bool varies = is_last;
        map_span span;
        for (uint32_t i = 0; i < pass->input_count; i++) {
            span.in[i] = worker->values[pass->inputs[i]];
            varies |= span.in[i].bytes != 0;
        }
        span.out = worker->values[CHAIN_FIRST_STEP + index] =
            (map_operand){is_last ? target : worker->rooms[pass->room], pass->dtype,
                          varies ? dp_dtype_bytes(pass->dtype) : 0};
        span.count = varies ? count : MAP_STEP;
        span.streamed = is_last && streamed;
        pass->loop(&span);
    }
}

/* What ends within a step goes through copies, so a long block leaves that to the next. */
static int64_t block_length(const cpu_chain_plan *plan, int64_t first, int64_t end)
{
    int64_t count = cpu_min(CHAIN_BLOCK, end - first);
    if (plan->run < plan->count)
        count = cpu_min(count, plan->run - first % plan->run);
    return count > CHAIN_BLOCK / 2 ? count - count % MAP_STEP : count;
}

void cpu_chain_evaluate(cpu_chain_worker *worker, int64_t first, int64_t count, char *target)
{
    const cpu_chain_plan *plan = worker->call->plan;
    const int64_t bytes = dp_dtype_bytes(plan->passes[plan->pass_count - 1].dtype);
    for (int64_t done = 0, length; done < count; done += length) {
        length = block_length(plan, first + done, first + count);
        run_block(worker, first + done, length, target + done * bytes, false);
    }
}

typedef struct {
    const dp_call *call;
    int64_t blocks, tasks;
} map_job;

static void map_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const map_job *job = data;
    const cpu_chain_plan *plan = job->call->plan;
    const dp_tensor *out = job->call->args[CHAIN_ARG_OUT].as.tensor;
    const bool is_large = dp_tensor_bytes(out) >= CPU_STREAMING_BYTES;
    const int64_t end =
        cpu_min(cpu_share(job->blocks, job->tasks, task + 1) * CHAIN_BLOCK, plan->count);
    cpu_chain_worker worker;
    cpu_chain_start(&worker, job->call);
    char *room = worker.rooms[plan->passes[plan->pass_count - 1].room];
    for (int64_t first = cpu_share(job->blocks, job->tasks, task) * CHAIN_BLOCK, count; first < end;
         first += count) {
        count = block_length(plan, first, end);
        char *place = place_of(&plan->out, out->data, first, count);
        run_block(&worker, first, count, place ? place : room,
                  is_large && place && (uintptr_t)place % CPU_CACHE_LINE == 0);
        if (!place)
            transfer(&plan->out.view, out->data, first, count, room, true);
    }
    if (is_large)
        cpu_finish_streaming();
}

int64_t cpu_chain_tasks(const cpu_chain_plan *plan)
{
    return cpu_pool_split(plan->count * (plan->pass_count + 1), GRAIN);
}

void cpu_chain_map(const dp_call *call)
{
    const cpu_chain_plan *plan = call->plan;
    const int64_t blocks = cpu_divide_up(plan->count, CHAIN_BLOCK);
    const map_job job = {call, blocks, cpu_min(blocks, cpu_chain_tasks(plan))};
    cpu_pool_run(map_task, &job, job.tasks);
}
