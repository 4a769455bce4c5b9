#include "spirv.h"

#define SPIRV_MAGIC "\x03\x02\x23\x07"

enum { HEADER_WORDS = 5, POINTER_BYTES = 8, MOST_TYPES = 4096, MOST_DEPTH = 32 };

/* The numbers are the SPIR-V specification's. */
enum {
    OP_MEMORY_MODEL = 14,
    OP_ENTRY_POINT = 15,
    OP_TYPE_INT = 21,
    OP_TYPE_FLOAT = 22,
    OP_TYPE_VECTOR = 23,
    OP_TYPE_ARRAY = 28,
    OP_TYPE_STRUCT = 30,
    OP_TYPE_POINTER = 32,
    OP_CONSTANT = 43,
    OP_FUNCTION = 54,
    OP_FUNCTION_PARAMETER = 55,
    OP_FUNCTION_END = 56,
    OP_DECORATE = 71,
};
enum { PHYSICAL_64 = 2, STORAGE_WORKGROUP = 4, STORAGE_FUNCTION = 7, DECORATION_PACKED = 10 };

/* An instruction, or with no words the end of the image. */
typedef struct instruction {
    gpu_bytes image;
    uint64_t start;
    uint32_t opcode;
    uint32_t words;
} instruction;

static instruction instruction_at(gpu_bytes image, uint64_t start)
{
    uint32_t first = 0;
    if (!gpu_bytes_read(image, 4 * start, 4, &first) || 4 * (start + (first >> 16)) > image.count)
        first = 0;
    return (instruction){image, start, first >> 16 ? first & 0xffff : 0, first >> 16};
}

static instruction next(instruction at)
{
    return instruction_at(at.image, at.start + at.words);
}

static uint32_t word(instruction at, uint32_t index)
{
    uint32_t value = 0;
    if (index < at.words)
        gpu_bytes_read(at.image, 4 * (at.start + index), sizeof value, &value);
    return value;
}

/* The first with an opcode from `least` to `most` whose word `index` is `id`. */
static instruction find(gpu_bytes image, uint32_t least, uint32_t most, uint32_t index, uint32_t id)
{
    instruction at = instruction_at(image, HEADER_WORDS);
    while (at.words && (at.opcode < least || at.opcode > most || word(at, index) != id))
        at = next(at);
    return at;
}

static instruction find_type(gpu_bytes image, uint32_t id)
{
    return find(image, OP_TYPE_INT, OP_TYPE_POINTER, 1, id);
}

static instruction find_function(instruction entry_point)
{
    return find(entry_point.image, OP_FUNCTION, OP_FUNCTION, 2, word(entry_point, 2));
}

const char *xpu_spirv_problem(gpu_bytes image)
{
    if (!gpu_bytes_start_with(image, SPIRV_MAGIC))
        return "is not a SPIR-V module; build it with clang and llvm-spirv";
    bool whole = true;
    uint32_t last = 0;
    instruction at = instruction_at(image, HEADER_WORDS);
    for (; at.words && whole; last = at.opcode, at = next(at)) {
        if (at.opcode == OP_MEMORY_MODEL && word(at, 1) != PHYSICAL_64)
            return "is SPIR-V without 64-bit addresses; build it for spir64";
        whole = at.opcode != OP_ENTRY_POINT || find_function(at).words;
    }
    whole &= 4 * at.start == image.count && last == OP_FUNCTION_END;
    return whole ? NULL : "is truncated SPIR-V, or has no function";
}

/* Of a type. Both are 0 if it is not known. */
typedef struct layout {
    uint64_t bytes;
    uint64_t alignment;
} layout;

static uint64_t round_up(uint64_t bytes, uint64_t alignment)
{
    return (bytes + alignment - 1) / alignment * alignment;
}

static bool is_packed(instruction type)
{
    for (instruction at = instruction_at(type.image, HEADER_WORDS); at.start < type.start;
         at = next(at))
        if (at.opcode == OP_DECORATE && word(at, 1) == word(type, 1) &&
            word(at, 2) == DECORATION_PACKED)
            return true;
    return false;
}

/* `budget` and `depth` end the walk of a damaged module. */
static layout layout_of(instruction type, uint32_t *budget, uint32_t depth);

static layout struct_layout(instruction type, uint32_t *budget, uint32_t depth)
{
    const bool packed = is_packed(type);
    layout whole = {0, 1};
    for (uint32_t i = 2; i < type.words; i++) {
        const layout field = layout_of(find_type(type.image, word(type, i)), budget, depth + 1);
        if (field.alignment == 0)
            return field;
        const uint64_t alignment = packed ? 1 : field.alignment;
        whole.bytes = round_up(whole.bytes, alignment) + field.bytes;
        whole.alignment = alignment > whole.alignment ? alignment : whole.alignment;
    }
    return (layout){round_up(whole.bytes, whole.alignment), whole.alignment};
}

static layout layout_of(instruction type, uint32_t *budget, uint32_t depth)
{
    if (*budget == 0 || depth > MOST_DEPTH)
        return (layout){0};
    --*budget;
    if (type.opcode == OP_TYPE_INT || type.opcode == OP_TYPE_FLOAT)
        return (layout){word(type, 2) / 8, word(type, 2) / 8};
    if (type.opcode == OP_TYPE_POINTER)
        return (layout){POINTER_BYTES, POINTER_BYTES};
    if (type.opcode == OP_TYPE_STRUCT)
        return struct_layout(type, budget, depth);
    if (type.opcode != OP_TYPE_VECTOR && type.opcode != OP_TYPE_ARRAY)
        return (layout){0};
    const layout element = layout_of(find_type(type.image, word(type, 2)), budget, depth + 1);
    if (type.opcode == OP_TYPE_VECTOR) {
        const uint64_t bytes = element.bytes * (word(type, 3) == 3 ? 4 : word(type, 3));
        return (layout){bytes, bytes};
    }
    const instruction length = find(type.image, OP_CONSTANT, OP_CONSTANT, 2, word(type, 3));
    return (layout){element.bytes * word(length, 3), element.alignment};
}

static void add_parameter(instruction parameter, xpu_spirv_kernel *kernel)
{
    uint32_t budget = MOST_TYPES;
    instruction type = find_type(parameter.image, word(parameter, 1));
    const uint32_t storage = type.opcode == OP_TYPE_POINTER ? word(type, 2) : 0;
    if (storage == STORAGE_WORKGROUP && next(parameter).opcode != OP_FUNCTION_PARAMETER) {
        kernel->takes_shared = true;
        return;
    }
    kernel->takes_other_shared |= storage == STORAGE_WORKGROUP;
    if (storage == STORAGE_FUNCTION) /* a struct by value */
        type = find_type(parameter.image, word(type, 3));
    gpu_add_parameter(&kernel->parameters, layout_of(type, &budget, 0).bytes);
}

static bool is_named(instruction entry_point, const char *name)
{
    const uint64_t bytes = strlen(name) + 1;
    return 4 * (uint64_t)entry_point.words >= 12 + bytes &&
           memcmp(entry_point.image.data + 4 * entry_point.start + 12, name, bytes) == 0;
}

bool xpu_spirv_find(gpu_bytes image, const char *name, xpu_spirv_kernel *out_kernel)
{
    instruction at = instruction_at(image, HEADER_WORDS);
    while (at.words && (at.opcode != OP_ENTRY_POINT || !is_named(at, name)))
        at = next(at);
    if (!at.words)
        return false;
    *out_kernel = (xpu_spirv_kernel){0};
    for (at = next(find_function(at)); at.opcode == OP_FUNCTION_PARAMETER; at = next(at))
        add_parameter(at, out_kernel);
    return true;
}
