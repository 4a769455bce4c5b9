#include "arguments.h"

#include "util.h"

#include <devplug/numeric.h>

#include <inttypes.h>

/* Bounds shapes and reaches, so that kernels can add a few of them without overflow. */
static const int64_t MAX_BYTES = INT64_C(1) << 60;

static const char *kind_name(uint32_t kind)
{
    static const char *const names[] = {"nothing", "a tensor", "an int",         "a float",
                                        "a bool",  "a dtype",  "a list of ints", "a string"};
    return kind < DP_COUNT_OF(names) ? names[kind] : "a value of unknown kind";
}

static dp_status read_absent(const dp_arg_def *def, bool required, dp_value *value)
{
    if (value->as.integer != 0)
        return dpi_invalid(
            "%s has a value but no kind; make it with dp_int, dp_float or their like", def->name);
    if (required)
        return dpi_invalid("%s is required", def->name);
    *value = def->default_value;
    return DP_OK;
}

static inline dp_status read_value(const dp_arg_def *def, bool required, dp_value *value)
{
    if (value->kind == DP_VALUE_NONE || (value->kind == DP_VALUE_TENSOR && !value->as.tensor))
        return read_absent(def, required, value);
    if (value->kind != def->kind) {
        if (def->flags & DP_ARG_SCALAR && value->kind >= DP_VALUE_INT &&
            value->kind <= DP_VALUE_BOOL)
            return DP_OK;
        if (value->kind != DP_VALUE_INT || def->kind != DP_VALUE_FLOAT)
            return dpi_invalid("%s must be %s, not %s", def->name, kind_name(def->kind),
                               kind_name(value->kind));
        *value = dp_float((double)value->as.integer);
    }
    if (value->kind == DP_VALUE_TENSOR && (uint32_t)value->as.tensor->rank > DP_MAX_RANK)
        return dpi_invalid("%s has rank %d; ranks run from 0 to %d", def->name,
                           value->as.tensor->rank, DP_MAX_RANK);
    if (value->kind == DP_VALUE_INTS &&
        (value->count > DPI_MAX_LIST_LENGTH || (value->count && !value->as.integers)))
        return dpi_invalid("%s must be a list of at most %d ints", def->name, DPI_MAX_LIST_LENGTH);
    return DP_OK;
}

static dp_status read_scalar(const char *name, dp_dtype dtype, dp_value *value)
{
    const int64_t integer = value->as.integer;
    const bool real = value->kind == DP_VALUE_FLOAT;
    if (dtype == DP_F64) {
        *value = dp_float(real ? value->as.real : (double)integer);
        return DP_OK;
    }
    if (dp_dtype_is_float(dtype)) {
        *value = dp_float(real ? (float)value->as.real : (float)integer);
        return DP_OK;
    }
    if (real)
        return dpi_invalid("%s is the float %g, but the call is in %s; nothing is promoted", name,
                           value->as.real, dp_dtype_name(dtype));
    const int bits = (int)dp_dtype_bytes(dtype) * 8;
    const int64_t highest = dtype == DP_BOOL ? 1
                            : dtype == DP_U8 ? UINT8_MAX
                                             : INT64_MAX >> (-bits & 63);
    const int64_t lowest = dtype == DP_BOOL || dtype == DP_U8 ? 0 : -highest - 1;
    if (integer < lowest || integer > highest)
        return dpi_invalid("%s is %" PRId64 ", which %s cannot hold", name, integer,
                           dp_dtype_name(dtype));
    *value = dp_int(integer);
    return DP_OK;
}

static dp_status read_scalars(dpi_arguments *arguments)
{
    const dp_op_def *def = &arguments->op->def;
    const dp_dtype dtype = dpi_arguments_dtype(arguments);
    const dp_arg_def *source = &def->args[def->dtype_arg];
    if (source->flags & DP_ARG_SCALAR && !(arguments->tensors & arguments->op->operands))
        return dpi_invalid("%s is a number, and no other operand is a tensor that gives the dtype",
                           source->name);
    dp_status status = DP_OK;
    DPI_FOR_EACH_BIT (i, arguments->op->scalars & ~arguments->tensors)
        if (status == DP_OK && arguments->values[i].kind != DP_VALUE_NONE)
            status = read_scalar(def->args[i].name, dtype, &arguments->values[i]);
    return status;
}

/* Without `with_outputs`, outputs are left out whatever `args` says. */
static inline dp_status read_values(dp_op op, const dp_value *args, uint32_t count,
                                    bool with_outputs, dpi_arguments *arguments)
{
    arguments->op = dpi_op_by_number(op);
    if (!arguments->op)
        return dpi_error(DP_ERROR_NOT_FOUND, "there is no operator number %u", op);
    if (!args && count > 0)
        return dpi_invalid("the arguments are NULL");
    const dp_op_def *def = &arguments->op->def;
    for (uint32_t i = def->arg_count; i < count; i++)
        if (args[i].kind != DP_VALUE_NONE)
            return dpi_invalid("argument %u is set, and this devplug knows only %u", i + 1,
                               def->arg_count);
    uint32_t tensors = 0;
    for (uint32_t i = 0; i < def->arg_count; i++) {
        const dp_arg_def *arg = &def->args[i];
        const bool ignored = !with_outputs && arg->flags & DP_ARG_OUTPUT;
        dp_value *value = &arguments->values[i];
        *value = i < count && !ignored ? args[i] : dp_none();
        const dp_status status =
            read_value(arg, !ignored && !(arg->flags & DP_ARG_OPTIONAL), value);
        if (status != DP_OK)
            return status;
        tensors |= (uint32_t)(value->kind == DP_VALUE_TENSOR) << i;
    }
    arguments->tensors = tensors;
    return arguments->op->scalars & ~tensors ? read_scalars(arguments) : DP_OK;
}

dp_status dpi_arguments_read(dp_op op, const dp_value *args, uint32_t count,
                             dpi_arguments *out_arguments)
{
    return read_values(op, args, count, true, out_arguments);
}

static bool is_dtype(int64_t dtype)
{
    for (const dp_dtype_entry *entry = dp_dtype_table(); entry->dtype; entry++)
        if (entry->dtype == dtype)
            return true;
    return false;
}

static dp_status check_shape(const char *name, const dp_tensor *tensor)
{
    if (!is_dtype(tensor->dtype))
        return dpi_invalid("%s has the unknown dtype 0x%x", name, tensor->dtype);
    int64_t bytes = dp_dtype_bytes(tensor->dtype);
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        const int64_t length = tensor->shape[axis];
        if (length < 0)
            return dpi_invalid("%s has the negative length %" PRId64 " on axis %d", name, length,
                               axis);
        if (__builtin_mul_overflow(bytes, length ? length : 1, &bytes) || bytes > MAX_BYTES)
            return dpi_invalid("the size of %s overflows", name);
    }
    return DP_OK;
}

static dp_status check_placement(const char *name, const dp_tensor *tensor, bool written)
{
    const int64_t width = dp_dtype_bytes(tensor->dtype);
    if ((uintptr_t)tensor->data % (uintptr_t)width != 0)
        return dpi_invalid("the address of %s is not aligned to its %s elements", name,
                           dp_dtype_name(tensor->dtype));
    if (tensor->layout != 0)
        return written ? dpi_invalid("%s is packed, so it cannot be written", name) : DP_OK;
    int64_t room = MAX_BYTES / width;
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        const int64_t stride = tensor->strides[axis];
        const int64_t steps = tensor->shape[axis] > 1 ? tensor->shape[axis] - 1 : 0;
        int64_t reach = 0;
        if (stride < -MAX_BYTES / width || stride > MAX_BYTES / width ||
            __builtin_mul_overflow(steps, stride < 0 ? -stride : stride, &reach) || reach > room)
            return dpi_invalid("the strides of %s overflow", name);
        room -= reach;
    }
    if (written && dpi_tensor_overlaps_itself(tensor))
        return dpi_invalid("%s is written, and its strides let elements overlap", name);
    return DP_OK;
}

static dp_status check_attribute(const dp_arg_def *def, const dp_value *value)
{
    const int64_t integer = value->as.integer;
    if (value->kind == DP_VALUE_DTYPE && !is_dtype(integer))
        return dpi_invalid("%s is the unknown dtype 0x%" PRIx64, def->name, (uint64_t)integer);
    if (value->kind == DP_VALUE_BOOL && integer != 0 && integer != 1)
        return dpi_invalid("%s is a bool that is neither 0 nor 1", def->name);
    if (value->kind != DP_VALUE_INT || !def->choices)
        return DP_OK;
    dpi_text names;
    dpi_text_clear(&names);
    for (int64_t choice = 0; def->choices[choice]; choice++) {
        if (choice == integer)
            return DP_OK;
        dpi_text_separate(&names, ", ");
        dpi_text_add(&names, "%" PRId64 " (%s)", choice, def->choices[choice]);
    }
    return dpi_invalid("%s is %" PRId64 "; it takes %s", def->name, integer, names.data);
}

static dp_status check_call_dtype(const dpi_arguments *arguments)
{
    const dp_op_def *def = &arguments->op->def;
    const dp_dtype dtype = dpi_arguments_dtype(arguments);
    if (dpi_dtype_position(def->dtypes, dtype) >= 0)
        return DP_OK;
    dpi_text names;
    dpi_text_clear(&names);
    for (const dp_dtype *allowed = def->dtypes; *allowed; allowed++) {
        dpi_text_separate(&names, allowed[1] ? ", " : " or ");
        dpi_text_add(&names, "%s", dp_dtype_name(*allowed));
    }
    uint32_t source = def->dtype_arg;
    const bool named = def->args[source].kind == DP_VALUE_DTYPE;
    if (!named && !(arguments->tensors >> source & 1))
        source = (uint32_t)__builtin_ctz(arguments->tensors & arguments->op->operands);
    return dpi_invalid("%s %s %s; it must be %s", def->args[source].name,
                       named ? "is" : "has dtype", dp_dtype_name(dtype), names.data);
}

/* `outputs` has an element for each argument of the schema. */
static dp_status infer(const dpi_arguments *arguments, dp_tensor *outputs)
{
    const dp_op_def *def = &arguments->op->def;
    dp_status status = DP_OK;
    for (uint32_t i = 0; status == DP_OK && i < def->arg_count; i++)
        status = arguments->tensors >> i & 1
                     ? check_shape(def->args[i].name, dpi_argument_tensor(arguments, i))
                     : check_attribute(&def->args[i], &arguments->values[i]);
    if (status == DP_OK)
        status = check_call_dtype(arguments);
    if (status != DP_OK)
        return status;
    memset(outputs, 0, def->arg_count * sizeof *outputs);
    status = def->infer(arguments->values, outputs);
    if (status != DP_OK) {
        dpi_error_claim(status);
        return status;
    }
    DPI_FOR_EACH_BIT (i, arguments->op->outputs) {
        if ((uint32_t)outputs[i].rank > DP_MAX_RANK)
            return dpi_invalid("%s would have rank %d; ranks run from 0 to %d", def->args[i].name,
                               outputs[i].rank, DP_MAX_RANK);
        status = check_shape(def->args[i].name, &outputs[i]);
        if (status != DP_OK)
            return status;
    }
    return DP_OK;
}

static dp_status check_output(const char *name, const dp_tensor *given, const dp_tensor *wanted)
{
    if (given->dtype == wanted->dtype && given->rank == wanted->rank &&
        memcmp(given->shape, wanted->shape, (size_t)given->rank * sizeof *given->shape) == 0)
        return DP_OK;
    dpi_text text;
    dpi_text_clear(&text);
    dpi_text_add_shape(&text, given);
    dpi_text_add(&text, ", but the inputs give ");
    dpi_text_add_shape(&text, wanted);
    return dpi_invalid("%s has dtype and shape %s", name, text.data);
}

dp_status dpi_arguments_check(const dpi_arguments *arguments)
{
    dp_tensor outputs[DP_MAX_ARGS];
    dp_status status = infer(arguments, outputs);
    DPI_FOR_EACH_BIT (i, arguments->tensors) {
        const char *name = arguments->op->def.args[i].name;
        const dp_tensor *tensor = dpi_argument_tensor(arguments, i);
        if (status == DP_OK && arguments->op->outputs >> i & 1)
            status = check_output(name, tensor, &outputs[i]);
        if (status == DP_OK)
            status = check_placement(name, tensor, dpi_arguments_written(arguments) >> i & 1);
    }
    return status;
}

bool dpi_values_equal(const dp_value *a, const dp_value *b)
{
    if (a->kind != b->kind)
        return false;
    if (a->kind != DP_VALUE_INTS)
        return a->as.integer == b->as.integer;
    return a->count == b->count && (!a->count || memcmp(a->as.integers, b->as.integers,
                                                        a->count * sizeof *a->as.integers) == 0);
}

uint32_t dpi_arguments_packed(const dpi_arguments *arguments)
{
    uint32_t packed = 0;
    DPI_FOR_EACH_BIT (i, arguments->tensors)
        packed |= (uint32_t)(dpi_argument_tensor(arguments, i)->layout != 0) << i;
    return packed;
}

dp_status dp_op_infer(dp_op op, const dp_value *args, uint32_t count, dp_tensor *out_tensors)
{
    if (!out_tensors)
        return dpi_null_argument();
    dpi_arguments arguments;
    dp_tensor outputs[DP_MAX_ARGS];
    dp_status status = read_values(op, args, count, false, &arguments);
    if (status == DP_OK)
        status = infer(&arguments, outputs);
    if (status != DP_OK) {
        if (arguments.op)
            dpi_error_prefix("%s", arguments.op->def.name);
        return status;
    }
    DPI_FOR_EACH_BIT (i, arguments.op->outputs)
        if (i < count)
            out_tensors[i] =
                dp_tensor_make(NULL, outputs[i].dtype, outputs[i].rank, outputs[i].shape);
    return DP_OK;
}
