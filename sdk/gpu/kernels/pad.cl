/* pad, which memory bounds. A thread finds its source on all axes but one, and walks along that one
 * with all its reads in flight. `form` is the bytes of an item. */
#include "items.h"

#include "vision_args.h"

/* The place of x, or -1 if the value fills it. */
GPU_FUNCTION int64_t source_of(const gpu_pad_args *args, int axis, int64_t place)
{
    const gpu_border *border = &args->borders[axis];
    const int64_t source = place - border->before;
    if ((uint64_t)source < (uint64_t)border->length)
        return source;
    return args->fills ? -1 : (source < 0 ? border->low : border->high) + source * args->turn;
}

typedef struct pad_start {
    uint64_t x, out; /* at place 0 of the walk's axis */
    int64_t place;   /* on that axis */
    int32_t reads;
} pad_start;

GPU_FUNCTION pad_start start_of(const gpu_pad_args *args, uint64_t index)
{
    const gpu_space *space = &args->space;
    pad_start start = {args->x.address, args->out.address, 0, 1};
    GPU_NO_UNROLL
    for (int axis = space->rank - 1; axis >= 0; axis--) {
        const uint64_t outer = quotient_of(index, &space->by_shape[axis]);
        const int64_t place = index - outer * space->shape[axis];
        index = outer;
        if (axis == args->walk.axis) {
            start.place = place;
            continue;
        }
        const int64_t source = source_of(args, axis, place);
        start.reads &= source >= 0;
        start.x += source * args->x.strides[axis];
        start.out += place * args->out.strides[axis];
    }
    return start;
}

GPU_FUNCTION void pad(const gpu_pad_args *args, GPU_SHARED float *shared, int form)
{
    const int64_t index = block_index(&args->space) * GPU_BLOCK + gpu_thread();
    if (index >= args->space.rows)
        return;
    const pad_start start = start_of(args, index);
    const int axis = (int)args->walk.axis;
    const int64_t step = args->space.shape[axis];
    const int32_t steps = (int32_t)quotient_of(args->walk.length - start.place + step - 1,
                                               &args->space.by_shape[axis]);
    const uint64_t value = args->value * args->repeat;
    const gpu_words values = {(uint32_t)value, (uint32_t)(value >> 32), (uint32_t)value,
                              (uint32_t)(value >> 32)};
    const int64_t first = start.place - args->borders[axis].before;
    gpu_words items[GPU_PAD_STEPS(1)];
    if (first >= 0 && first + (steps - 1) * step < args->borders[axis].length) {
        uint64_t x = start.x + first * args->x.strides[axis];
        GPU_UNROLL
        for (int i = 0; i < GPU_PAD_STEPS(form); i++, x += args->x_step)
            items[i] = i < steps && start.reads ? read_item(form, x) : values;
    } else {
        GPU_UNROLL
        for (int i = 0; i < GPU_PAD_STEPS(form); i++) {
            const int64_t source = source_of(args, axis, start.place + i * step);
            items[i] = i < steps && start.reads && source >= 0
                           ? read_item(form, start.x + source * args->x.strides[axis])
                           : values;
        }
    }
    uint64_t out = start.out + start.place * args->out.strides[axis];
    GPU_UNROLL
    for (int i = 0; i < GPU_PAD_STEPS(form); i++, out += args->out_step)
        if (i < steps)
            write_item(form, out, items[i]);
}
GPU_ENTRY(pad_1_any, pad, gpu_pad_args, 1, 40, 1)
GPU_ENTRY(pad_2_any, pad, gpu_pad_args, 1, 40, 2)
GPU_ENTRY(pad_4_any, pad, gpu_pad_args, 1, 40, 4)
GPU_ENTRY(pad_8_any, pad, gpu_pad_args, 1, 40, 8)
GPU_ENTRY(pad_16_any, pad, gpu_pad_args, 1, 40, 16)
