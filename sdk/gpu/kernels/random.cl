/* Operators whose elements depend on their number in row-major order: arange, uniform, normal and
 * dropout. The random ones have the dtype for their form, and make a pack at a time whatever the
 * strides. Philox bounds them for 16-bit floats, and memory for the others. */
#include "items.h"
#include "philox.h"

/* The first of `width` elements that a thread takes in that step. */
GPU_FUNCTION int64_t first_element(const gpu_space *space, int step, int width)
{
    return ((block_index(space) * GPU_FLAT_STEPS + step) * GPU_BLOCK + gpu_thread()) * width;
}

GPU_FUNCTION void arange(const gpu_arange_args *args, GPU_SHARED float *shared, int form)
{
    const uint32_t dtype = args->out.dtype;
    GPU_UNROLL
    for (int step = 0; step < GPU_FLAT_STEPS; step++) {
        const int64_t index = first_element(&args->space, step, 1);
        const uint64_t address = args->out.address + index * args->out.strides[0];
        if (index >= args->space.columns)
            return;
        if (is_integer(dtype))
            write_integer(dtype, address, args->first + index * args->step);
        else
#if GPU_HAS_F64
            write_double(dtype, address,
                         gpu_double_from_bits(args->first) +
                             (double)index * gpu_double_from_bits(args->step));
#else
            write_float(dtype, address, args->narrow_first + (float)index * args->narrow_step);
#endif
    }
}
GPU_ANY_ENTRY(arange, gpu_arange_args, 1, 32)

GPU_FUNCTION int pack_width(int form)
{
    return GPU_PACK_BYTES / bytes_of(form);
}

GPU_FUNCTION uint64_t element_address(const gpu_space *space, const gpu_operand *operand,
                                      int64_t index)
{
    return address_of(GPU_ANY, row_at(space, operand, 0), index);
}

GPU_FUNCTION gpu_words read_elements(const gpu_random_args *args, int form, int64_t first)
{
    const int bytes = bytes_of(form), width = pack_width(form);
    uint64_t elements[GPU_MAX_WIDTH];
    if (args->dense && first + width <= args->space.columns)
        return gpu_read(args->x.address + first * bytes);
    GPU_UNROLL
    for (int i = 0; i < width; i++)
        elements[i] = first + i < args->space.columns
                          ? read_bits(bytes, element_address(&args->space, &args->x, first + i))
                          : 0;
    return item_of(bytes, elements, width);
}

GPU_FUNCTION void write_elements(const gpu_random_args *args, const gpu_operand *operand, int bytes,
                                 int width, int64_t first, gpu_words item)
{
    if (args->dense && first + width <= args->space.columns) {
        write_item(bytes * width, operand->address + first * bytes, item);
        return;
    }
    GPU_NO_UNROLL
    for (int64_t i = first; i < smaller(first + width, args->space.columns); i++) {
        const uint64_t low = element_of(8, item, 0), high = element_of(8, item, 1);
        const int place = (int)(i - first) * bytes;
        write_bits(bytes, element_address(&args->space, operand, i),
                   (place < 8 ? low : high) >> place % 8 * 8);
    }
}

/* The call's `count` words from `first` on, which `count` divides: 2, 4 or 8. */
GPU_FUNCTION void draw_words(const gpu_random_args *args, uint64_t first, int count,
                             uint32_t *words)
{
    GPU_UNROLL
    for (int i = 0; i < count; i += 4) {
        const gpu_words block = philox(args->seed, args->offset + first / 4 + i / 4);
        const int later = count == 2 && first % 4 != 0;
        words[i] = later ? block.z : block.x;
        words[i + 1] = later ? block.w : block.y;
        words[i + 2] = block.z;
        words[i + 3] = block.w;
    }
}

GPU_FUNCTION float number_of(const gpu_random_args *args, int index)
{
    return gpu_float_from_bits((uint32_t)args->numbers[index]);
}

GPU_FUNCTION gpu_words pack_of(int form, const float *values)
{
    uint32_t words[4];
    GPU_UNROLL
    for (int i = 0; i < 4; i++)
        words[i] = form == GPU_F32 ? gpu_bits_from_float(values[i])
                                   : narrow_pair(form, values[2 * i], values[2 * i + 1]);
    const gpu_words pack = {words[0], words[1], words[2], words[3]};
    return pack;
}

#if GPU_HAS_F64
GPU_FUNCTION double wide_number_of(const gpu_random_args *args, int index)
{
    return gpu_double_from_bits(args->numbers[index]);
}

GPU_FUNCTION gpu_words pack_of_doubles(double first, double second)
{
    const uint64_t elements[2] = {gpu_bits_from_double(first), gpu_bits_from_double(second)};
    return item_of(8, elements, 2);
}

GPU_FUNCTION double wide_uniform(const gpu_random_args *args, uint32_t low_word, uint32_t high_word)
{
    const double low = wide_number_of(args, 0), top = wide_number_of(args, 2);
    const double twice = (double)(((uint64_t)high_word << 32 | low_word) >> 11) * 0x1p-52;
    double value = gpu_fma(twice, wide_number_of(args, 1), low);
    value = value < top ? value : top;
    return value > low ? value : low;
}
#endif

GPU_FUNCTION gpu_words uniform_pack(const gpu_random_args *args, int form, int64_t first)
{
    uint32_t words[GPU_MAX_WIDTH];
    float values[GPU_MAX_WIDTH];
#if GPU_HAS_F64
    if (form == GPU_F64) {
        draw_words(args, 2 * first, 4, words);
        return pack_of_doubles(wide_uniform(args, words[0], words[1]),
                               wide_uniform(args, words[2], words[3]));
    }
#endif
    const float low = number_of(args, 0), top = number_of(args, 2);
    draw_words(args, first, pack_width(form), words);
    GPU_UNROLL
    for (int i = 0; i < pack_width(form); i++) {
        float value = gpu_fma((float)(words[i] >> 8) * 0x1p-23f, number_of(args, 1), low);
        value = value < top ? value : top;
        values[i] = value > low ? value : low;
    }
    return pack_of(form, values);
}

GPU_FUNCTION gpu_words normal_pack(const gpu_random_args *args, int form, int64_t first)
{
    uint32_t words[GPU_MAX_WIDTH];
    float values[GPU_MAX_WIDTH];
    draw_words(args, first, pack_width(form), words);
    GPU_UNROLL
    for (int i = 0; i < pack_width(form); i += 2)
        normal_pair(words[i], words[i + 1], values + i);
#if GPU_HAS_F64
    const double mean = wide_number_of(args, 0), spread = wide_number_of(args, 1);
    if (form == GPU_F64)
        return pack_of_doubles(gpu_fma((double)values[0], spread, mean),
                               gpu_fma((double)values[1], spread, mean));
#endif
    GPU_UNROLL
    for (int i = 0; i < pack_width(form); i++)
        values[i] = gpu_fma(values[i], number_of(args, 1), number_of(args, 0));
    return pack_of(form, values);
}

/* Also writes the mask. */
GPU_FUNCTION gpu_words dropout_pack(const gpu_random_args *args, int form, int64_t first)
{
    const int width = pack_width(form);
    const gpu_words x = read_elements(args, form, first);
    uint32_t words[GPU_MAX_WIDTH];
    uint64_t kept[GPU_MAX_WIDTH];
    float values[GPU_MAX_WIDTH];
    draw_words(args, first, width, words);
    GPU_UNROLL
    for (int i = 0; i < width; i++)
        kept[i] = words[i] >> 8 >= args->least_kept;
    if (args->mask.address)
        write_elements(args, &args->mask, 1, width, first, item_of(1, kept, width));
#if GPU_HAS_F64
    const double scale = wide_number_of(args, 0);
    if (form == GPU_F64)
        return pack_of_doubles(kept[0] ? gpu_double_from_bits(element_of(8, x, 0)) * scale : 0.0,
                               kept[1] ? gpu_double_from_bits(element_of(8, x, 1)) * scale : 0.0);
#endif
    unpack(form, x, values);
    GPU_UNROLL
    for (int i = 0; i < width; i++)
        values[i] = kept[i] ? values[i] * number_of(args, 0) : 0.0f;
    return pack_of(form, values);
}

enum { UNIFORM, NORMAL, DROPOUT };

GPU_FUNCTION void draw(const gpu_random_args *args, int what, int form)
{
    GPU_NO_UNROLL
    for (int step = 0; step < GPU_FLAT_STEPS; step++) {
        const int64_t first = first_element(&args->space, step, pack_width(form));
        if (first >= args->space.columns)
            return;
        const gpu_words pack = what == UNIFORM  ? uniform_pack(args, form, first)
                               : what == NORMAL ? normal_pack(args, form, first)
                                                : dropout_pack(args, form, first);
        write_elements(args, &args->out, bytes_of(form), pack_width(form), first, pack);
    }
}

GPU_FUNCTION void uniform(const gpu_random_args *args, GPU_SHARED float *shared, int form)
{
    draw(args, UNIFORM, form);
}
GPU_FLOAT_ENTRIES(uniform, gpu_random_args, 1, 40)

GPU_FUNCTION void normal(const gpu_random_args *args, GPU_SHARED float *shared, int form)
{
    draw(args, NORMAL, form);
}
GPU_FLOAT_ENTRIES(normal, gpu_random_args, 1, 48)

GPU_FUNCTION void dropout(const gpu_random_args *args, GPU_SHARED float *shared, int form)
{
    draw(args, DROPOUT, form);
}
GPU_FLOAT_ENTRIES(dropout, gpu_random_args, 1, 40)

/* The planner reaches f64 by the name of the form GPU_ANY. */
#if GPU_HAS_F64
GPU_ENTRY(uniform_any, uniform, gpu_random_args, 1, 40, GPU_F64)
GPU_ENTRY(normal_any, normal, gpu_random_args, 1, 40, GPU_F64)
GPU_ENTRY(dropout_any, dropout, gpu_random_args, 1, 40, GPU_F64)
#endif
