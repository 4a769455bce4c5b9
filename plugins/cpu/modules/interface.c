#include "interface.h"

#include <ffi.h>
#include <stdbool.h>
#include <stdlib.h>

/* The block, the parameters, and the second half of the one that is split. */
enum { MAX_SLOTS = 1 + DP_MAX_ARGS + 1 };
enum { WORD = 8 };

struct cpu_interface {
    ffi_cif cif;
    uint32_t count;
    uint32_t split; /* the parameter that travels as two, or `count` */
    ffi_type *slots[MAX_SLOTS];
    ffi_type structs[]; /* and after them their lists of fields, each ended by NULL */
};

/* Where the next struct's type and list go. */
typedef struct {
    ffi_type *structs;
    ffi_type **fields;
} type_store;

static void count_types(const dp_parameter *parent, size_t *structs, size_t *fields)
{
    for (uint32_t i = 0; i < parent->field_count; i++) {
        const dp_parameter *field = parent->fields[i];
        if (field->kind != DP_PARAMETER_STRUCT)
            continue;
        *structs += 1;
        *fields += field->field_count + 1;
        count_types(field, structs, fields);
    }
}

static ffi_type *scalar_type(const dp_parameter *scalar)
{
    const bool is_signed = scalar->kind == DP_PARAMETER_INT;
    if (scalar->kind == DP_PARAMETER_POINTER)
        return &ffi_type_pointer;
    if (scalar->kind == DP_PARAMETER_FLOAT)
        return scalar->bytes == sizeof(float) ? &ffi_type_float : &ffi_type_double;
    switch (scalar->bytes) {
    case 1:
        return is_signed ? &ffi_type_sint8 : &ffi_type_uint8;
    case 2:
        return is_signed ? &ffi_type_sint16 : &ffi_type_uint16;
    case 4:
        return is_signed ? &ffi_type_sint32 : &ffi_type_uint32;
    default:
        return is_signed ? &ffi_type_sint64 : &ffi_type_uint64;
    }
}

static ffi_type *type_of(const dp_parameter *parameter, type_store *store)
{
    if (parameter->kind != DP_PARAMETER_STRUCT)
        return scalar_type(parameter);
    ffi_type *type = store->structs++;
    *type = (ffi_type){.type = FFI_TYPE_STRUCT, .elements = store->fields};
    store->fields += parameter->field_count + 1;
    for (uint32_t i = 0; i < parameter->field_count; i++)
        type->elements[i] = type_of(parameter->fields[i], store);
    return type;
}

#ifdef __x86_64__
enum { INTEGER_REGISTERS = 6, FLOAT_REGISTERS = 8 };

/* Bit i: word i of a parameter of at most two words holds more than floats. */
static unsigned integer_words(const dp_parameter *parameter, uint32_t offset)
{
    if (parameter->kind != DP_PARAMETER_STRUCT)
        return parameter->kind == DP_PARAMETER_FLOAT ? 0 : 1U << offset / WORD;
    unsigned words = 0;
    for (uint32_t i = 0; i < parameter->field_count; i++)
        words |= integer_words(parameter->fields[i], offset + parameter->fields[i]->offset);
    return words;
}

/* When a struct of an integer word and a float word takes the last integer register, libffi 3.4.4
 * also writes its second word over the first float argument. As two scalars it takes the same
 * registers and does no harm. */
static uint32_t choose_split(const dp_parameter *signature)
{
    int integers = 1; /* the block */
    int floats = 0;
    for (uint32_t i = 0; i < signature->field_count; i++) {
        const dp_parameter *parameter = signature->fields[i];
        const int words = (int)(parameter->bytes + WORD - 1) / WORD;
        if (words > 2)
            continue;
        const unsigned mask = integer_words(parameter, 0);
        const int own = __builtin_popcount(mask);
        if (integers + own > INTEGER_REGISTERS || floats + words - own > FLOAT_REGISTERS)
            continue;
        integers += own;
        floats += words - own;
        if (words == 2 && mask == 1 && integers == INTEGER_REGISTERS)
            return i;
    }
    return signature->field_count;
}
#else
static uint32_t choose_split(const dp_parameter *signature)
{
    return signature->field_count;
}
#endif

static ffi_status prepare(cpu_interface *self, const dp_parameter *signature, type_store *store)
{
    unsigned used = 0;
    self->count = signature->field_count;
    self->split = choose_split(signature);
    self->slots[used++] = &ffi_type_pointer;
    for (uint32_t i = 0; i < self->count; i++) {
        const dp_parameter *parameter = signature->fields[i];
        if (i == self->split) {
            self->slots[used++] = &ffi_type_uint64;
            self->slots[used++] = parameter->bytes < 2 * WORD ? &ffi_type_float : &ffi_type_double;
        } else {
            self->slots[used++] = type_of(parameter, store);
        }
    }
    return ffi_prep_cif(&self->cif, FFI_DEFAULT_ABI, used, &ffi_type_void, self->slots);
}

dp_status cpu_interface_create(const dp_parameter *signature, cpu_interface **out_interface)
{
    if (signature->field_count > DP_MAX_ARGS)
        return dp_fail(DP_ERROR_UNSUPPORTED, "a function has at most %d parameters", DP_MAX_ARGS);
    size_t structs = 0;
    size_t fields = 0;
    count_types(signature, &structs, &fields);
    cpu_interface *self =
        calloc(1, sizeof *self + structs * sizeof(ffi_type) + fields * sizeof(ffi_type *));
    if (!self)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory for a function's parameters");
    type_store store = {self->structs, (ffi_type **)(self->structs + structs)};
    const ffi_status result = prepare(self, signature, &store);
    if (result != FFI_OK) {
        free(self);
        return dp_fail(DP_ERROR_UNSUPPORTED, "libffi refuses the signature (error %d)", result);
    }
    *out_interface = self;
    return DP_OK;
}

void cpu_interface_call(cpu_interface *interface, cpu_code *code, const dp_block *block,
                        void *const *values)
{
    /* Filled for each call: libffi points the slots of large structs at copies on its stack. */
    void *slots[MAX_SLOTS];
    uint32_t used = 0;
    slots[used++] = &block;
    for (uint32_t i = 0; i < interface->count; i++) {
        slots[used++] = values[i];
        if (i == interface->split)
            slots[used++] = (char *)values[i] + WORD;
    }
    ffi_call(&interface->cif, code, NULL, slots);
}
