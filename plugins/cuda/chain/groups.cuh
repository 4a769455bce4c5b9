/* Reads and writes a group of `width` elements, which is CHAIN_WIDTH or 1. Templates choose the
 * code for each access: leaving that to the optimiser makes compiling much slower. */
#ifndef CUDA_CHAIN_GROUPS_CUH
#define CUDA_CHAIN_GROUPS_CUH

#include "chain_args.h"

typedef CHAIN_POSITION position; /* of an element in the space's order */

/* The inputs of a group as they lie in memory: a pack, or a word for each element. */
typedef struct group {
    uint32_t words[CHAIN_OUT][CHAIN_WIDTH];
} group;

constexpr chain_access accesses[] = {CHAIN_ACCESSES};

template <int operand, int width = 1> struct access {
    static constexpr uint32_t kind = accesses[operand].kind, dtype = accesses[operand].dtype;
    static constexpr uint32_t axes = accesses[operand].axes;
    static constexpr int bytes = dtype == GPU_F32 ? 4 : dtype == GPU_BOOL ? 1 : 2;
    static constexpr bool is_packed = kind == CHAIN_DENSE || kind == CHAIN_PACK;
    static constexpr int reads = kind == CHAIN_SCATTERED ? width : 1;
    static constexpr int read_bytes = is_packed ? bytes * width : bytes;
    /* From one element to the next in `group`, in bytes. */
    static constexpr int step = is_packed ? bytes : kind == CHAIN_SCATTERED ? 4 : 0;
};

GPU_FUNCTION position quotient(position number, const gpu_divider *by)
{
    if constexpr (sizeof number == 4)
        return narrow_quotient(number, by);
    else
        return wide_quotient(number, by);
}

template <int operand> GPU_FUNCTION uint64_t locate(const gpu_chain_args *args, position at)
{
    const gpu_operand *tensor = &args->operands[operand];
    uint64_t address = tensor->address;
    if constexpr (access<operand>::kind == CHAIN_DENSE) {
        address += (uint64_t)at * access<operand>::bytes;
    } else {
        GPU_UNROLL
        for (int axis = CHAIN_RANK - 1; axis >= 0; axis--) {
            const position outer = axis ? quotient(at, &args->space.by_shape[axis]) : 0;
            if (access<operand>::axes >> axis & 1)
                address += (at - outer * (position)args->space.shape[axis]) * tensor->strides[axis];
            at = outer;
        }
    }
    return address;
}

template <int bytes> GPU_FUNCTION void read_words(uint64_t address, uint32_t *words)
{
    if constexpr (bytes == 16) {
        const gpu_words pack = gpu_read(address);
        words[0] = pack.x, words[1] = pack.y, words[2] = pack.z, words[3] = pack.w;
    } else if constexpr (bytes == 8) {
        const uint2 pair = *CUDA_AT(uint2, address);
        words[0] = pair.x, words[1] = pair.y;
    } else if constexpr (bytes == 4) {
        words[0] = *CUDA_AT(uint32_t, address);
    } else {
        words[0] = bytes == 2 ? *CUDA_AT(uint16_t, address) : *CUDA_AT(uint8_t, address);
    }
}

template <int bytes> GPU_FUNCTION void write_words(uint64_t address, const uint32_t *words)
{
    if constexpr (bytes == 16)
        gpu_write(address, make_uint4(words[0], words[1], words[2], words[3]));
    else if constexpr (bytes == 8)
        *CUDA_AT(uint2, address) = make_uint2(words[0], words[1]);
    else if constexpr (bytes == 4)
        *CUDA_AT(uint32_t, address) = words[0];
    else if constexpr (bytes == 2)
        *CUDA_AT(uint16_t, address) = (uint16_t)words[0];
    else
        *CUDA_AT(uint8_t, address) = (uint8_t)words[0];
}

/* Starts the reads of the inputs from `operand` on, and waits for none. */
template <int width, int operand = 0>
GPU_FUNCTION void fetch(const gpu_chain_args *args, position at, group *inputs)
{
    typedef access<operand, width> way;
    if constexpr (way::kind > CHAIN_NUMBER) {
        GPU_UNROLL
        for (int i = 0; i < way::reads; i++)
            read_words<way::read_bytes>(locate<operand>(args, at + i), &inputs->words[operand][i]);
    }
    if constexpr (operand + 1 < CHAIN_OUT)
        fetch<width, operand + 1>(args, at, inputs);
}

template <int operand>
GPU_FUNCTION float input_at(const gpu_chain_args *args, const group *inputs, int index)
{
    typedef access<operand> way;
    if constexpr (way::kind <= CHAIN_NUMBER) {
        return args->numbers[operand];
    } else {
        const uint32_t word = inputs->words[operand][index * way::step / 4];
        const int shift = index * way::step % 4 * 8;
        if constexpr (way::dtype == GPU_BOOL)
            return (word >> shift & 0xff) != 0;
        else if constexpr (way::dtype == GPU_F16)
            return gpu_float_from_f16((uint16_t)(word >> shift));
        else if constexpr (way::dtype == GPU_BF16)
            return gpu_float_from_bits(shift ? word & 0xffff0000 : word << 16);
        else
            return gpu_float_from_bits(word);
    }
}

template <int width>
GPU_FUNCTION void put(const gpu_chain_args *args, position at, const float *results)
{
    typedef access<CHAIN_OUT> out;
    uint32_t words[width] = {0};
    GPU_UNROLL
    for (int i = 0; i < width; i++) {
        if constexpr (out::dtype == GPU_F32)
            words[i] = gpu_bits_from_float(results[i]);
        else if constexpr (out::dtype == GPU_BOOL)
            words[i / 4] |= (uint32_t)(results[i] != 0) << i % 4 * 8;
        else if (i % 2 == 0)
            words[i / 2] = narrow_pair(out::dtype, results[i], results[(i + 1) % width]);
    }
    write_words<width * out::bytes>(locate<CHAIN_OUT>(args, at), words);
}

#endif
